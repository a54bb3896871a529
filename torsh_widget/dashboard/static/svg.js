// Shapes and text of a saved picture, and a copy in those of what the page shows as HTML.

const SVG = "http://www.w3.org/2000/svg";
// XML has no way to write these, and one of them would make the whole file unreadable.
const NOT_XML = /[\p{Cc}\p{Cs}\ufffe\uffff]/gu;
const PAINT = [
  "fill",
  "fill-opacity",
  "stroke",
  "stroke-opacity",
  "stroke-width",
  "stroke-dasharray",
  "opacity",
];
const LETTERING = ["font-size", "font-weight", "text-anchor", "dominant-baseline"];
const COLOUR = /rgba?\(.*?\)/g;

/** @param {string} tag @param {Record<string, string | number>} attributes @param {...(Node | string)} children */
export function shape(tag, attributes, ...children) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.map((one) => (typeof one === "string" ? one.replace(NOT_XML, "\ufffd") : one)));
  return element;
}

/** @param {number} x @param {number} y @param {Node[]} children */
export function moved(x, y, children) {
  const group = shape("g", { transform: `translate(${x} ${y})` });
  for (const child of children) group.append(child);
  return group;
}

/** A line of text whose middle is at this height. @param {string} text @param {number} x @param {number} y @param {number} size @param {Record<string, string | number>} [more] */
export const lettering = (text, x, y, size, more) =>
  shape("text", { x, y: y + 0.35 * size, "font-size": size, ...more }, text);

/** @type {OffscreenCanvasRenderingContext2D | undefined} */
let ruler;

/** @param {string} text @param {string} font */
export function widthOf(text, font) {
  ruler ??= /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(1, 1).getContext("2d"));
  ruler.font = font;
  return ruler.measureText(text).width;
}

/** As the page cuts a text that is too long for its box. @param {string} text @param {CSSStyleDeclaration} style @param {number} room */
function cutToFit(text, style, room) {
  const [letters, font] = [[...text], `${style.fontWeight} ${style.fontSize} ${style.fontFamily}`];
  const keepsEnd = style.direction === "rtl";
  /** @param {number} count */
  const cut = (count) =>
    keepsEnd ? `…${letters.slice(-count).join("")}` : `${letters.slice(0, count).join("")}…`;
  let count = Math.min(letters.length - 1, Math.ceil(room));
  while (count > 1 && widthOf(cut(count), font) > room) count--;
  return cut(count);
}

/** Stripes tell NaN from a high value without the help of its hue. */
export const STRIPES = "url(#stripes)";
export const stripes = () =>
  shape(
    "pattern",
    { id: "stripes", width: 4, height: 4, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" },
    shape("rect", { width: 1.5, height: 4, fill: "#000", "fill-opacity": 0.45 }),
  );

/** @param {CSSStyleDeclaration} style @param {Record<string, number>} box */
function backgroundOf({ backgroundColor, backgroundImage, boxShadow, outlineStyle, outlineColor }, box) {
  const shapes =
    backgroundColor === "rgba(0, 0, 0, 0)" ? [] : [shape("rect", { ...box, fill: backgroundColor })];
  if (backgroundImage.startsWith("repeating")) shapes.push(shape("rect", { ...box, fill: STRIPES }));
  else if (backgroundImage.startsWith("linear-gradient")) {
    const colours = backgroundImage.match(COLOUR) ?? [];
    const stops = colours.map((colour, at) =>
      shape("stop", { offset: at / (colours.length - 1), "stop-color": colour }),
    );
    const id = `ramp-${Math.round(box.x)}-${Math.round(box.y)}`;
    shapes.push(shape("linearGradient", { id }, ...stops), shape("rect", { ...box, fill: `url(#${id})` }));
  }
  const stroke = outlineStyle === "solid" ? outlineColor : boxShadow.match(COLOUR)?.[0];
  return stroke ? [...shapes, shape("rect", { ...box, fill: "none", stroke })] : shapes;
}

/** The page's style sheets do not travel with a copy. @param {Element} original @returns {Node} */
function styledCopy(original) {
  const style = getComputedStyle(original);
  const own = [...original.attributes].filter(
    ({ name }) => !/^(class|style|tabindex|aria-|data-)/.test(name),
  );
  const computed = [...PAINT, ...LETTERING].map((name) => [name, style.getPropertyValue(name)]);
  const children = [...original.childNodes].map((node) =>
    node instanceof Element ? styledCopy(node) : (node.textContent ?? ""),
  );
  return shape(
    original.localName,
    Object.fromEntries([...own.map((one) => [one.name, one.value]), ...computed]),
    ...children,
  );
}

/**
 * The coloured boxes, lines of text and inline SVG within an element, from its top left corner.
 * @param {Element} root @param {string} leftOut A selector.
 */
export function traced(root, leftOut) {
  const origin = root.getBoundingClientRect();
  /** @param {DOMRect} box */
  const placed = ({ x, y, width, height }) => ({ x: x - origin.x, y: y - origin.y, width, height });

  /** @param {Node} node @param {Element} parent */
  function textOf(node, parent) {
    const [range, style, text] = [new Range(), getComputedStyle(parent), node.textContent ?? ""];
    range.selectNode(node);
    const block = style.display === "inline" ? (parent.parentElement ?? parent) : parent;
    const [own, room] = [placed(range.getBoundingClientRect()), placed(block.getBoundingClientRect())];
    const isCut = own.width > room.width + 1 && getComputedStyle(block).textOverflow === "ellipsis";
    const shown = isCut ? cutToFit(text, getComputedStyle(block), room.width) : text;
    const look = { fill: style.color, "font-weight": style.fontWeight };
    return lettering(
      shown,
      (isCut ? room : own).x,
      own.y + own.height / 2,
      Number.parseFloat(style.fontSize),
      look,
    );
  }

  /** @param {Element} element @returns {Node[]} */
  function within(element) {
    return [...element.childNodes].flatMap((node) => {
      if (!(node instanceof Element)) return node.textContent?.trim() ? [textOf(node, element)] : [];
      if (node.matches(leftOut) || !node.checkVisibility()) return [];
      const box = placed(node.getBoundingClientRect());
      if (node instanceof SVGSVGElement) {
        const copy = /** @type {Element} */ (styledCopy(node));
        for (const [name, value] of Object.entries(box)) copy.setAttribute(name, String(value));
        return [copy];
      }
      // A button's own background and ring tell of the pointer and the focus.
      return [...(node.matches("button") ? [] : backgroundOf(getComputedStyle(node), box)), ...within(node)];
    });
  }

  return within(root);
}
