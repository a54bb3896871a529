// The map of layers as rows and cells of whole pixels, and their colours.

import { valueLabel } from "./hover.js";
import { byChange, byValue, FIGURES, standingOut } from "./layer_cells.js";

/** @typedef {import("./layer_cells.js").Layer} Layer */
/** @typedef {import("./layer_cells.js").Samples} Samples */
/** @typedef {{left: number, right: number, columns: Samples["columns"][0]}} Cell Its ends are in pixels. */
/** @typedef {{top: number, bottom: number, layers: Layer[]}} Row */
/** @typedef {ReturnType<typeof makeScale>} Scale */

// In pixels. Layers and samples that would be smaller share a cell.
export const [LOWEST_ROW, NARROWEST_CELL, SPACED_ROW] = [2.5, 2, 9];
// The change that is halfway to the strongest colour, which its cube gets. Weights change less than the others.
const HALFWAY = [10, 2, 10];
const MOST_DECADES = 4; // beyond the layers' usual levels, or a blow-up would leave them all one colour

/** Rows of one model each. @param {Layer[]} layers @param {number} height @returns {Row[]} */
export function rowsOf(layers, height) {
  const size = Math.ceil((layers.length * LOWEST_ROW) / height);
  /** @type {Layer[][]} */
  const groups = [];
  for (const layer of layers) {
    const last = groups[groups.length - 1];
    if (last?.length < size && last[0].model === layer.model) last.push(layer);
    else groups.push([layer]);
  }
  const pitch = height / groups.length;
  return groups.map((group, at) => ({ top: at * pitch, bottom: (at + 1) * pitch, layers: group }));
}

/**
 * One model's cells, from left to right.
 * @param {Cell["columns"]} columns @param {{left: Float64Array, right: Float64Array}} edges In x.
 * @param {(x: number) => number} pixelOf @param {number} width
 */
export function cellsOf(columns, edges, pixelOf, width) {
  /** @type {Cell[]} */
  const cells = [];
  columns.forEach((column, at) => {
    const [left, right] = [Math.max(pixelOf(edges.left[at]), 0), Math.min(pixelOf(edges.right[at]), width)];
    if (!(left < width && right > 0)) return;
    const last = cells[cells.length - 1];
    // A wide cell never joins a narrow one, or one step's spike would seem to last.
    if (last && right - last.left < 2 * NARROWEST_CELL && left - last.left < NARROWEST_CELL) {
      last.columns.push(column);
      last.right = Math.max(last.right, right);
    } else {
      const start = Math.max(left, last?.right ?? 0);
      cells.push({ left: start, right: Math.max(right, start + NARROWEST_CELL), columns: [column] });
    }
  });
  return cells;
}

/** The powers of ten around the values, with a whole one midway. @param {Samples} samples @param {number} figure @param {number[]} levels Usual ones, ascending. */
function decades({ low, high }, figure, levels) {
  let [least, greatest] = [Number.POSITIVE_INFINITY, 0];
  for (let at = figure; at < high.length; at += FIGURES.length) {
    if (low[at] > 0 && low[at] < least) least = low[at];
    if (high[at] > greatest) greatest = high[at];
  }
  if (!greatest) return [-1, 1];
  // A bias that softmax cancels has a gradient of rounding errors, which must not stretch the scale either.
  const [lowLevel, highLevel] = [levels[Math.floor(levels.length / 4)] ?? 0, levels.at(-1) ?? greatest];
  const top = Math.ceil(Math.log10(Math.min(greatest, highLevel * 10 ** (MOST_DECADES / 2))));
  const bottom = Math.floor(Math.log10(Math.max(Math.min(least, greatest), lowLevel / 10 ** MOST_DECADES)));
  return [top - 2 * Math.max(Math.ceil((top - bottom) / 2), 1), top];
}

/**
 * What the colours mean.
 * @param {Samples} samples @param {number} figure @param {boolean} isChange
 * @param {Record<string, any[]>} palettes @param {boolean} dark
 */
export function makeScale(samples, figure, isChange, palettes, dark) {
  const [ramp, zero, bad] = [isChange ? "change" : "value", "zero", "bad"].map((one) => palettes[one][+dark]);
  const levels = samples.layers.map((layer) => samples.usual(layer, figure)).filter((level) => level > 0);
  levels.sort((one, other) => one - other);
  const [bottom, top] = decades(samples, figure, levels);
  const judge = isChange ? byChange : byValue(levels[levels.length >> 1] ?? 1);
  const half = HALFWAY[figure];
  const powers = [bottom, (bottom + top) / 2, top];
  const ticks = isChange
    ? [`÷${half ** 3}`, `÷${half}`, "1", `×${half}`, `×${half ** 3}`]
    : powers.map(
        (power) => (power === bottom ? "≤ " : power === top ? "≥ " : "") + valueLabel(10 ** power, 1),
      );
  /** Its place on the ramp, from 0 to 1. @param {Layer} layer @param {number} value */
  function shareOf(layer, value) {
    if (!isChange) return (Math.log10(value) - bottom) / (top - bottom);
    // Small changes get most of the colours, so that the first move shows and a blow-up still has shades.
    const halves = Math.log(value / samples.usual(layer, figure)) / Math.log(half) || 0;
    return 0.5 + (Math.sign(halves) * Math.log2(1 + Math.abs(halves))) / 4;
  }
  return {
    ramp: /** @type {string[]} */ (ramp),
    zero: /** @type {string} */ (zero),
    bad: /** @type {string} */ (bad),
    /** The key's labels, at even distances along the ramp. */
    ticks,
    /** @param {Row} row @param {Cell} cell */
    shown: (row, cell) => standingOut(samples, row.layers, cell.columns, figure, judge),
    /** @param {{layer: Layer, value: number}} shown @returns {string} */
    colourOf({ layer, value }) {
      if (!(value > 0)) return value === 0 ? zero : bad;
      const share = Math.max(0, Math.min(shareOf(layer, value), 1));
      return ramp[Math.round(share * (ramp.length - 1))];
    },
  };
}

/** Stripes tell NaN from a high value without the help of its hue. @param {CanvasRenderingContext2D} pen @param {string} colour */
function striped(pen, colour) {
  const size = Math.round(6 * devicePixelRatio);
  const tile = /** @type {OffscreenCanvasRenderingContext2D} */ (
    new OffscreenCanvas(size, size).getContext("2d")
  );
  tile.fillStyle = colour;
  tile.fillRect(0, 0, size, size);
  Object.assign(tile, { strokeStyle: "#0007", lineWidth: size / 4 });
  for (const shift of [-size, 0, size])
    tile.stroke(new Path2D(`M${shift - 1} ${size + 1}l${size + 2} ${-size - 2}`));
  return pen.createPattern(tile.canvas, "repeat") ?? colour;
}

/**
 * The cells that have a value, and the stretches to clear afterwards.
 * @param {Row[]} rows @param {Cell[][]} cells For each model. @param {Scale} scale
 * @param {number[][]} holes The pixels between which the job did not train.
 */
export function cellBoxes(rows, cells, scale, holes) {
  const boxes = rows.flatMap((row) =>
    cells[row.layers[0].model].flatMap((cell) => {
      const [shown, { top, bottom }] = [scale.shown(row, cell), row];
      return shown
        ? { left: cell.left, right: cell.right, top, bottom, isSpaced: bottom - top >= SPACED_ROW, shown }
        : [];
    }),
  );
  // The cells at a hole's ends keep their least width.
  const gaps = holes
    .map(([left, right]) => [left + NARROWEST_CELL, right])
    .filter(([left, right]) => left < right);
  return { boxes, gaps };
}

/** @param {HTMLCanvasElement} canvas @param {Row[]} rows @param {Cell[][]} cells @param {Scale} scale @param {number[][]} holes */
export function paintCells(canvas, rows, cells, scale, holes) {
  const device = (/** @type {number} */ pixels) => Math.round(pixels * devicePixelRatio);
  [canvas.width, canvas.height] = [device(canvas.clientWidth), device(canvas.clientHeight)];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const [stripes, { boxes, gaps }] = [striped(pen, scale.bad), cellBoxes(rows, cells, scale, holes)];
  for (const { left, right, top, bottom, isSpaced, shown } of boxes) {
    pen.fillStyle = Number.isNaN(shown.value) ? stripes : scale.colourOf(shown);
    const height = device(bottom) - device(top) - (isSpaced ? 1 : 0);
    pen.fillRect(device(left), device(top), device(right) - device(left), height);
  }
  for (const [left, right] of gaps)
    pen.clearRect(device(left), 0, device(right) - device(left), canvas.height);
}
