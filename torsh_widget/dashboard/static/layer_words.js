// What the map of layers says: its colour key, what its cells stand for, and a cell's tooltip.

import { make, setText } from "./dom.js";
import { between, whole } from "./heat.js";
import { tooltipOf, valueLabel } from "./hover.js";
import { FIGURES } from "./layer_cells.js";

/** @typedef {import("./layer_grid.js").Row} Row */
/** @typedef {import("./layer_grid.js").Cell} Cell */
/**
 * @typedef {object} Drawn What the map shows now.
 * @property {any} data See `layers.py`.
 * @property {import("./layer_cells.js").Samples} samples
 * @property {number} figure
 * @property {boolean} isChange
 * @property {import("./layer_grid.js").Scale} scale
 * @property {Row[]} rows
 * @property {Cell[][]} cells For each model.
 * @property {number[][]} holes
 */

/** @param {Cell} cell */
const samplesIn = (cell) => cell.columns.reduce((sum, { count }) => sum + count, 0);
/** @param {Drawn} drawn */
const isEstimate = ({ data, figure }) => data.is_estimate && FIGURES[figure] === "update_ratio";
/** Such as "4 layers and 12 samples". Empty for a single value. @param {number} layers @param {number} samples */
const members = (layers, samples) =>
  [layers > 1 && `${whole(layers)} layers`, samples > 1 && `${whole(samples)} samples`]
    .filter(Boolean)
    .join(" and ");

/** The colour key, and the line below it. */
export function makeKey() {
  const [low, ramp, high, meaning] = [make("span"), make("span", "ramp"), make("span"), make("span")];
  const [zero, bad, note] = [make("i"), make("i", "bad"), make("div", "note")];
  const legend = make(
    "span",
    "legend",
    make("span", "", zero, "0"),
    make("span", "", bad, "NaN or ∞"),
    make("span", "", make("i", "blank"), "not measured"),
  );

  /** @param {Drawn} drawn */
  function update(drawn) {
    const { data, scale, isChange, rows, cells } = drawn;
    setText(low, scale.ends[0]);
    setText(high, scale.ends[1]);
    const when = data.calm_until === null ? "" : ` before step ${whole(data.calm_until)}`;
    setText(meaning, isChange ? `of each layer's median${when}` : "on a log scale");
    ramp.style.background = `linear-gradient(to right, ${scale.ramp.join()})`;
    [zero.style.backgroundColor, bad.style.backgroundColor] = [scale.zero, scale.bad];
    const most = members(
      Math.max(...rows.map(({ layers }) => layers.length)),
      Math.max(...cells.flat().map(samplesIn)),
    );
    const facts = [
      data.shards,
      most && rows.length && `a cell shows the most extreme of up to ${most}`,
      isEstimate(drawn) && "large layers' ratios are estimated from a part of their weights",
    ];
    note.title = facts.filter(Boolean).join("; ");
    setText(note, note.title);
  }

  return {
    element: make("div", "key", make("span", "scale", low, ramp, high, meaning), legend, note),
    update,
  };
}

/** @param {Drawn} drawn @param {Row} row @param {Cell} cell */
export function cellTooltip(drawn, row, cell) {
  const { data, samples, figure, scale } = drawn;
  const [shown, title] = [scale.shown(row, cell), data.titles[FIGURES[figure]].toLowerCase()];
  const steps = between(cell.columns[0].first, cell.columns[cell.columns.length - 1].last);
  const among = members(row.layers.length, samplesIn(cell));
  if (!shown) {
    const others = row.layers.length > 1 ? ` and ${row.layers.length - 1} more` : "";
    const facts = [
      [samplesIn(cell) > 1 ? "steps" : "step", steps],
      [title, "not measured"],
    ];
    return tooltipOf(row.layers[0].label + others, "none", facts);
  }
  const { layer } = shown;
  const points = samples.points(shown.bucket, layer, figure);
  const isShown = (/** @type {{value: number}} */ { value }) =>
    Number.isNaN(shown.value) ? !Number.isFinite(value) : value === shown.value;
  const { step, value } = points.find(isShown) ?? points[0];
  const usual = samples.usual(layer, figure);
  const facts = [
    ["step", whole(step)],
    [title, (isEstimate(drawn) && value > 0 && Number.isFinite(value) ? "≈ " : "") + valueLabel(value, 6)],
  ];
  if (usual > 0) facts.push(["its median", valueLabel(usual, 3)]);
  if (usual > 0 && value > 0 && Number.isFinite(value)) {
    facts.push([
      "change",
      value < usual ? `÷${valueLabel(usual / value, 3)}` : `×${valueLabel(value / usual, 3)}`,
    ]);
  }
  if (among) facts.push(["most extreme of", among]);
  if (samplesIn(cell) > 1) facts.push(["in steps", steps]);
  return tooltipOf(layer.label, scale.colourOf(shown), facts);
}
