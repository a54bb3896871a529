// Where the values of a setting or a result lie on an axis, which is linear, logarithmic or of categories.
import { settingWriter } from "./board_columns.js";
import { compareCells } from "./board_values.js";
import { makeTickers, numberLabels } from "./ticks.js";

/** @typedef {import("./board_values.js").Cell} Cell */
/** @typedef {{kind: string, place: (cell: Cell) => number, start: number, end: number, ticks: Map<number, string>}} Axis */

const [WIDE_SETTING, WIDE_RESULT] = [30, 100]; // the ratio of the ends from which the scale is logarithmic
const [FEW_VALUES, SHORT_LABEL, MARGIN] = [7, 6, 0.08];

/** @param {Cell[]} cells @returns {Axis} */
function ofCategories(cells) {
  const values = [...new Set(cells)].sort((a, b) => compareCells(a, b));
  const [places, write] = [new Map(values.map((cell, at) => [cell, at])), settingWriter(values)];
  const ticks = new Map(values.map((cell, at) => [at, write(cell)]));
  return {
    kind: "categories",
    place: (cell) => places.get(cell) ?? 0,
    start: -0.5,
    end: values.length - 0.5,
    ticks,
  };
}

/** @param {any} Bokeh @param {number[]} numbers @param {boolean} isSetting @param {boolean} wantsLog @returns {Axis} */
function ofNumbers(Bokeh, numbers, isSetting, wantsLog) {
  const values = [...new Set(numbers)].sort((a, b) => a - b);
  // A setting such as weight decay is often off, or else spans decades. Its 0 gets a place of its own.
  const hasOff = isSetting && values[0] === 0;
  const [least, most] = [values[hasOff ? 1 : 0], values[values.length - 1]];
  const isCount = values.every(Number.isInteger) && values.length > most / 2;
  const isWide = most / least >= (isSetting ? WIDE_SETTING : WIDE_RESULT) && !isCount;
  const isLog = least > 0 && (wantsLog || isWide);
  const off = Math.log10(least) - Math.max(1, (Math.log10(most) - Math.log10(least)) / 4);
  const place = (/** @type {Cell} */ cell) => (!isLog ? Number(cell) : cell ? Math.log10(Number(cell)) : off);
  const [first, last] = [place(values[0]), place(most)];
  const margin = last * MARGIN - first * MARGIN || Math.abs(first) * MARGIN || 1;
  const [start, end] = [first - margin, last + margin];

  const isShort = (/** @type {number} */ value) => Number(value.toPrecision(SHORT_LABEL)) === value;
  const isOwn = isSetting && values.length <= FEW_VALUES && values.every(isShort);
  const [low, high] = [hasOff ? least : 10 ** start, Math.min(10 ** end, Number.MAX_VALUE)];
  const round = isLog
    ? [...(hasOff ? [0] : []), ...makeTickers(Bokeh).log(low, high)]
    : linearTicks(Bokeh, start, end, values.every(Number.isInteger));
  const at = isOwn ? values : round;
  const labels = isOwn ? at.map(settingWriter(at)) : numberLabels(at, isLog);
  const ticks = new Map(at.map((tick, index) => [place(tick), labels[index]]));
  return { kind: isLog ? "log" : "linear", place, start, end, ticks };
}

/** @param {any} Bokeh @param {number} start @param {number} end @param {boolean} areWhole @returns {number[]} */
function linearTicks(Bokeh, start, end, areWhole) {
  const ticker = new (Bokeh.Models.get("BasicTicker"))({
    num_minor_ticks: 0,
    min_interval: areWhole ? 1 : 0,
  });
  return ticker.get_ticks_no_defaults(start, end, 0, 5).major;
}

/** @param {any} Bokeh @param {Cell[]} cells @param {boolean} isSetting @returns {Axis} */
export function axisOf(Bokeh, cells, isSetting, wantsLog = false) {
  const numbers = cells.filter((cell) => typeof cell === "number");
  return cells.length && numbers.length === cells.length
    ? ofNumbers(Bokeh, numbers, isSetting, wantsLog)
    : ofCategories(cells);
}

/**
 * A run that blew up would flatten all others, so it gets a place of its own above them.
 * @param {any} Bokeh @param {Cell[]} cells @param {boolean[]} haveDiverged @param {boolean} wantsLog @returns {Axis}
 */
export function resultAxis(Bokeh, cells, haveDiverged, wantsLog) {
  const sound = cells.filter((_, at) => !haveDiverged[at]).map((cell) => Math.abs(Number(cell)));
  const limit = WIDE_RESULT * Math.max(0, ...sound) || Number.POSITIVE_INFINITY;
  const near = cells.filter((cell) => Number(cell) <= limit);
  const axis = axisOf(Bokeh, near, false, wantsLog);
  if (near.length === cells.length) return axis;
  const margin = (axis.end - axis.start) * MARGIN;
  const far = axis.end + margin;
  return {
    ...axis,
    place: (cell) => (Number(cell) > limit ? far : axis.place(cell)),
    end: far + margin,
    ticks: new Map([...axis.ticks, [far, "far above"]]),
  };
}
