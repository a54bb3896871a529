// What the map of layers says: its colour key, what its cells stand for, and a cell's tooltip.

import { childAt, make, setChildren, setText } from "./dom.js";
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

const MANY = 100; // layers, from which they may share rows
const blankTick = make("span", "", make("span"), make("span", "ramp"));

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
  const ticks = make("span", "scale");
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
    setChildren(ticks, scale.ticks, blankTick, (tick, label, at) => {
      const stops = (scale.ramp.length - 1) / (scale.ticks.length - 1);
      const stretch = scale.ramp.slice(at * stops, (at + 1) * stops + 1);
      setText(childAt(tick, 0), label);
      childAt(tick, 1).hidden = at === scale.ticks.length - 1;
      childAt(tick, 1).style.background = `linear-gradient(to right, ${stretch.join()})`;
    });
    const when = data.calm_until === null ? "" : ` before step ${whole(data.calm_until)}`;
    [zero.style.backgroundColor, bad.style.backgroundColor] = [scale.zero, scale.bad];
    const most = members(
      Math.max(...rows.map(({ layers }) => layers.length)),
      Math.max(...cells.flat().map(samplesIn)),
    );
    const facts = [
      data.shards,
      isChange ? `against each layer's median${when}` : "log scale",
      most && rows.length && `a cell is the most extreme of up to ${most}`,
      isEstimate(drawn) && "large layers' ratios are estimated from a part of their weights",
    ];
    note.title = facts.filter(Boolean).join("; ");
    setText(note, note.title);
    // Its room depends on the run and not on the viewer's choices, so that the map keeps its size.
    note.classList.toggle(
      "long",
      Boolean(data.is_estimate || data.shards || drawn.samples.layers.length > MANY),
    );
  }

  return {
    element: make("div", "key", ticks, legend, note),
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
  if (value > 0 || usual > 0) facts.push(["its median", usual > 0 ? valueLabel(usual, 3) : "not known"]);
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
