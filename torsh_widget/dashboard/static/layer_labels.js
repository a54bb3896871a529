// The names beside the map of layers. Where there is no room for each layer's, they name its modules.

import { childAt, make, setChildren, setText } from "./dom.js";
import { SPACED_ROW } from "./layer_grid.js";

/** @typedef {import("./layer_cells.js").Layer} Layer */
/** @typedef {import("./layer_grid.js").Row} Row */
/** @typedef {{text: string, top: number, bottom: number, layers: Layer[]}} Label It names these rows. */

const [LINE, ROUNDING] = [10.5, 0.01]; // pixels
const STRIDES = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000];
const LEAST_MODULES = 3; // none of those that get labels has over this fraction of the layers
const DEEPEST = 12;
const blankLabel = make("button", "", make("bdi"));

/** @param {Label} label */
const middleOf = ({ top, bottom }) => (top + bottom) / 2;
/** @param {Label} one @param {Label} other */
const apart = (one, other) => Math.abs(middleOf(one) - middleOf(other)) + ROUNDING;

/** Neighbours whose names agree up to the dot of this number. @param {Row[]} rows @param {number} depth */
function modulesOf(rows, depth) {
  /** @type {Label[]} */
  const modules = [];
  for (const { top, bottom, layers } of rows) {
    for (const layer of layers) {
      const [text, last] = [layer.label.split(".", depth).join("."), modules[modules.length - 1]];
      if (last?.text === text) {
        last.layers.push(layer);
        last.bottom = bottom;
      } else modules.push({ text, top, bottom, layers: [layer] });
    }
  }
  return modules.map((one) => (one.layers.length > 1 ? one : { ...one, text: one.layers[0].label }));
}

/** @param {Row[]} rows */
function candidates(rows) {
  const count = rows.reduce((sum, row) => sum + row.layers.length, 0);
  const isCrowded = rows.length && rows[0].bottom - rows[0].top < LINE;
  for (let depth = 1; isCrowded && depth < DEEPEST; depth++) {
    const modules = modulesOf(rows, depth);
    if (modules.every(({ layers }) => layers.length * LEAST_MODULES <= count)) return modules;
  }
  return modulesOf(rows, -1);
}

/** Labels that do not touch. The chosen layer's covers those near it, and moves no other. @param {Row[]} rows @param {Layer | undefined} chosen */
function labelsOf(rows, chosen) {
  const all = candidates(rows);
  const height = rows.at(-1)?.bottom ?? 0;
  const isCrowded = all.length * LINE > height;
  const room = isCrowded ? 1.2 * LINE : LINE;
  const stride = STRIDES.find((one) => one * height >= all.length * (isCrowded ? 1.4 * LINE : 0)) ?? 1;
  const isRound = (/** @type {Label} */ { text }) => Number(text.match(/\.(\d+)$/)?.[1] ?? 0) % stride === 0;
  /** @type {Label[]} */
  const kept = [];
  // Modules with round numbers go first, so that they count up evenly. Others fill the wide gaps.
  for (const [labels, least] of /** @type {[Label[], number][]} */ ([
    [all.filter(isRound), room],
    [all, 2 * room],
  ])) {
    for (const label of labels) if (kept.every((other) => apart(label, other) >= least)) kept.push(label);
  }
  const row = chosen && rows.find(({ layers }) => layers.includes(chosen));
  if (!row) return kept;
  const own = { ...row, text: chosen.label, layers: [chosen] };
  const clear = kept.filter((label) => apart(label, own) >= LINE);
  return [...clear, own].sort((one, other) => middleOf(one) - middleOf(other));
}

/** @param {(layer: Layer) => void} choose @param {(text: string) => void} narrow Shows only the names with this text. */
export function makeLabels(choose, narrow) {
  const [names, flags, outline] = [make("div", "names"), make("div", "flags"), make("div", "outline")];

  /** @param {Row[]} rows @param {Layer | undefined} chosen @param {{kind: string, rows: number[]}[]} named By findings. */
  function update(rows, chosen, named) {
    setChildren(names, labelsOf(rows, chosen), blankLabel, (button, label) => {
      const [first, isModule] = [label.layers[0], label.layers.length > 1];
      setText(childAt(button, 0), label.text);
      button.style.top = `${middleOf(label)}px`;
      button.title = isModule ? `Show only the ${label.layers.length} layers of ${label.text}` : label.text;
      button.ariaPressed = isModule ? null : String(first === chosen);
      button.onclick = () => (isModule ? narrow(`${label.text}.`) : choose(first));
    });
    const kindOf = new Map([...named].reverse().flatMap((one) => one.rows.map((row) => [row, one.kind])));
    /** @param {HTMLElement} element @param {Row} row */
    const place = (element, { top, bottom }) =>
      Object.assign(element.style, { top: `${top}px`, height: `${bottom - top}px` });
    const flagged = rows.flatMap((row) => {
      const layer = row.layers.find((one) => kindOf.has(one.row));
      return layer ? [{ row, layer }] : [];
    });
    setChildren(flags, flagged, make("i"), (flag, { row, layer }) => {
      place(flag, row);
      flag.title = `${kindOf.get(layer.row)}: ${layer.label}`;
    });
    const row = chosen && rows.find(({ layers }) => layers.includes(chosen));
    outline.hidden = !row;
    if (row) place(outline, row);
    outline.classList.toggle("thin", Boolean(row && row.bottom - row.top < SPACED_ROW));
  }

  return { elements: [names, flags, outline], update };
}
