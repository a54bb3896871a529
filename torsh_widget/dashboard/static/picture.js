// A plot as a picture that stands alone. The PNG is painted from the SVG, so the two cannot differ.

import { lettering, moved, shape, stripes, traced, widthOf } from "./svg.js";

// In pixels.
const [MARGIN, Y_TITLE, LINE, SWATCH, ENTRY_GAP] = [14, 14, 16, 22, 14];
const [TITLE_SIZE, TEXT_SIZE] = [14, 11.5];
const PNG_SCALE = 3;
// What tells of the pointer, and what the picture says below its title instead.
const LEFT_OUT = ".ring, .remark, .note, .bk-Plot";

/** Breaks at spaces, and within a word that is longer than a line. @param {string} text @param {string} font @param {number} room */
function wrapped(text, font, room) {
  const words = (text.match(/\S+\s*/g) ?? []).flatMap((word) =>
    widthOf(word, font) > room ? [...word] : word,
  );
  /** @type {string[]} */
  const lines = [];
  for (const word of words) {
    if (lines.length && widthOf(lines.at(-1) + word, font) <= room) lines[lines.length - 1] += word;
    else lines.push(word);
  }
  return lines.map((line) => line.trim());
}

/** Bokeh paints its plot again, as shapes. @param {HTMLElement & {plot?: any}} body @returns {Node[]} */
function bokehShapes(body) {
  // The page's x title lies among the ticks, and keeps the first one away. The picture has its own.
  body.classList.add("untitled");
  try {
    const layer = body.plot?.export("svg", false);
    return [...(layer?.canvas.childNodes ?? [])].filter(
      (node) => node.nodeName !== "path" || node.hasAttribute("d"),
    );
  } finally {
    body.classList.remove("untitled");
  }
}

/** @param {import("./context.js").LegendEntry} entry @param {number} x @param {number} y */
function swatch([label, colour, dash], x, y) {
  if (label === "NaN or ∞")
    return shape("path", { d: `M${x + 5} ${y - 4}l8 8m0 -8l-8 8`, stroke: colour, "stroke-width": 2 });
  if (!dash) return shape("rect", { x: x + 8, y: y - 4.5, width: 9, height: 9, rx: 2, fill: colour });
  const look = { stroke: colour, "stroke-width": 2, "stroke-dasharray": dash.join(" ") || "none" };
  return shape("path", { d: `M${x} ${y}h17`, ...look });
}

/**
 * @param {import("./context.js").Saved & {title: string}} saved @param {HTMLElement} body
 * @param {import("./context.js").Theme} theme
 */
export function pictureOf({ title, axes, notes = [], legend = [], key, beneath = () => [] }, body, theme) {
  const [font, left] = [`${TEXT_SIZE}px ${theme.font}`, MARGIN + Y_TITLE];
  const width = left + body.clientWidth + MARGIN;
  const room = width - 2 * MARGIN;
  /** @type {Node[]} */
  const shapes = [];
  let y = MARGIN;
  /** @param {string[]} lines @param {number} x @param {number} size @param {Record<string, string | number>} [look] */
  function write(lines, x, size, look) {
    for (const line of lines) {
      shapes.push(lettering(line, x, y + LINE / 2, size, look));
      y += LINE + size - TEXT_SIZE;
    }
  }

  const bold = { fill: theme.ink, "font-weight": 600 };
  write(wrapped(title, `600 ${TITLE_SIZE}px ${theme.font}`, room), MARGIN, TITLE_SIZE, bold);
  write(wrapped(notes.filter(Boolean).join("; ").replaceAll(".; ", ". "), font, room), MARGIN, TEXT_SIZE);
  y = Math.round(y + 4);
  shapes.push(moved(left, y, [...beneath(), ...bokehShapes(body), ...traced(body, LEFT_OUT)]));
  const upright = {
    transform: `translate(${MARGIN + 4} ${y + body.clientHeight / 2}) rotate(-90)`,
    "text-anchor": "middle",
  };
  const [yTitle = "", ...rest] = wrapped(axes[1], font, body.clientHeight + 2 * LINE);
  shapes.push(lettering(rest.length ? `${yTitle}…` : yTitle, 0, 0, TEXT_SIZE, upright));
  y += body.clientHeight;
  write(wrapped(axes[0], font, room - 2 * left), left + body.clientWidth / 2, TEXT_SIZE, {
    "text-anchor": "middle",
  });

  if (key) {
    shapes.push(moved(left, y + 4, traced(key, LEFT_OUT)));
    y += key.clientHeight - (key.querySelector(".note")?.clientHeight ?? 0) + 6;
  }
  let x = Number.POSITIVE_INFINITY;
  for (const entry of legend) {
    const lines = wrapped(entry[0], font, room - SWATCH);
    const needed = lines.length > 1 ? room : SWATCH + widthOf(entry[0], font);
    // An entry that fits goes back up, beside the one before.
    if (x + needed <= MARGIN + room) y -= LINE;
    else x = MARGIN;
    shapes.push(swatch(entry, x, y + LINE / 2));
    write(lines.length ? lines : [""], x + SWATCH, TEXT_SIZE);
    x += needed + ENTRY_GAP;
  }

  const height = Math.ceil(y + MARGIN);
  return shape(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": theme.font, fill: theme.text },
    shape("title", {}, title),
    shape("defs", {}, stripes()),
    shape("rect", { width, height, fill: theme.paper }),
    ...shapes,
  );
}

/** @param {Element} picture */
export const svgFile = (picture) =>
  new Blob([new XMLSerializer().serializeToString(picture)], { type: "image/svg+xml" });

/** @param {Element} picture */
export async function pngFile(picture) {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(svgFile(picture)) });
  try {
    await image.decode();
    const canvas = new OffscreenCanvas(image.width * PNG_SCALE, image.height * PNG_SCALE);
    canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
    return await canvas.convertToBlob();
  } finally {
    URL.revokeObjectURL(image.src);
  }
}
