// The buttons at a plot's corner, which enlarge and save it.

import { button, make, setText } from "./dom.js";
import { makeEnlarging } from "./enlarging.js";
import { csvFile, download, fileStem } from "./files.js";
import { pictureOf, pngFile, svgFile } from "./picture.js";
import { shape } from "./svg.js";

const ICONS = {
  grow: "M7.5 1.5h3v3M10.5 1.5 7 5M4.5 10.5h-3v-3M1.5 10.5 5 7",
  shrink: "M10 5H7V2M7 5l3.5-3.5M2 7h3v3M5 7l-3.5 3.5",
  save: "M6 1v6.5M3.3 5 6 7.7 8.7 5M1.5 10.5h9",
};

/** @param {string} label @param {...(keyof typeof ICONS)} icons */
export function iconButton(label, ...icons) {
  const paths = icons.map((name) => shape("path", { d: ICONS[name], class: name }));
  const element = make(
    "button",
    "corner",
    shape("svg", { viewBox: "0 0 12 12", "aria-hidden": "true" }, ...paths),
  );
  element.ariaLabel = element.title = label;
  return element;
}

/**
 * @param {HTMLElement} box What is enlarged. The caller puts `element` into it.
 * @param {HTMLElement} body What the pictures show.
 * @param {import("./context.js").Context} context
 * @param {() => import("./context.js").Saved & {title: string}} describe
 */
export function makePlotControls(box, body, context, describe) {
  const [toggle, opener] = [iconButton("Enlarge", "grow", "shrink"), iconButton("Save", "save")];
  const enlarging = makeEnlarging(box, toggle);
  const [words, dismiss] = [make("span"), button("×", () => say(""))];
  const news = make("div", "news", words, dismiss);
  [words.role, dismiss.ariaLabel] = ["status", "Dismiss"];
  let isSaving = false;

  /** @param {string} text */
  function say(text) {
    news.hidden = !text;
    setText(words, text);
  }

  /** @param {string} format */
  async function write(format) {
    const saved = describe();
    const stem = fileStem(saved.title);
    if (format === "CSV") {
      const { columns, rows, suffix = "", caveat = "" } = await saved.table(say);
      download(csvFile(columns, rows), `${stem}${suffix}.csv`);
      return caveat;
    }
    const picture = pictureOf(saved, body, context.theme());
    download(format === "SVG" ? svgFile(picture) : await pngFile(picture), `${stem}.${format.toLowerCase()}`);
    return "";
  }

  /** @param {string} format */
  async function save(format) {
    showFormats(false);
    opener.focus({ preventScroll: true });
    if (isSaving) return;
    isSaving = true;
    say(await write(format).catch((error) => `The ${format} could not be saved: ${error}`));
    isSaving = false;
  }

  const formats = make("div", "formats", ...["PNG", "SVG", "CSV"].map((one) => button(one, () => save(one))));
  /** @param {boolean} isShown */
  function showFormats(isShown) {
    formats.hidden = !isShown;
    opener.ariaExpanded = String(isShown);
  }

  const buttons = make("div", "buttons", opener, formats, toggle);
  opener.onclick = () => showFormats(formats.hidden);
  // Safari gives a clicked button no focus, which would close the formats before the click is done.
  buttons.onmousedown = (event) => {
    event.preventDefault();
    /** @type {Element} */ (event.target).closest("button")?.focus({ preventScroll: true });
  };
  buttons.addEventListener("focusout", ({ relatedTarget }) => {
    if (relatedTarget !== opener && !formats.contains(/** @type {Node} */ (relatedTarget)))
      showFormats(false);
  });
  buttons.onkeydown = (event) => {
    if (event.key !== "Escape" || formats.hidden) return;
    opener.focus({ preventScroll: true });
    showFormats(false);
  };
  showFormats(false);
  say("");

  return {
    element: make("div", "plot-controls", buttons, news),
    /** Its plot has gone, or has become another. */
    reset() {
      enlarging.shrink();
      say("");
    },
  };
}
