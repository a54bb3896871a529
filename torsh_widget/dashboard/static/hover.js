// What a line plot tells of the point that is nearest to the pointer.

import { make } from "./dom.js";
import { hasFewer } from "./line_sources.js";
import { spikeNear } from "./spikes.js";
import { clockLabel, dateLabel, durationLabel, isMetric } from "./ticks.js";

/** @typedef {import("./lines.js").Curve} Curve */
/**
 * @typedef {object} Shown What a line plot shows now.
 * @property {Curve[]} curves
 * @property {(Float64Array | undefined)[]} smooth
 * @property {import("./line_sources.js").HeightOf} heightOf
 * @property {number} floor The bottom of the y range.
 * @property {Map<string | undefined, number[]>} styles
 * @property {number} top Where findings are marked.
 * @property {number[]} crosses Where each curve's NaN and infinity are.
 * @property {string} unit Of the values.
 * @property {string} axis The unit of x.
 * @property {boolean} jitters Times and rates, which need fewer digits.
 * @property {{restarts?: {x: number[]}, findings?: {x: number[]}}} marks
 */

// In pixels: how much nearer a faint raw curve must be than a smoothed one, and the reach of points and marks.
const [FAINT_HANDICAP, POINT_REACH, LINE_REACH, FLAG_REACH] = [25, 3, 2.5, 6];
// In pixels: how near a click must be to open a run, and how far to each side a curve is looked at.
const [CLICK_REACH, SEARCH_REACH] = [5, 60];
const MOST_NEIGHBOURS = 4;

/** At least so many significant digits. A large number, such as a count of tokens, keeps its whole part. @param {number} value @param {number} digits */
export function valueLabel(value, digits) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : value > 0 ? "∞" : "−∞";
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) {
    return Number(value.toPrecision(digits)).toExponential().replace("e+", "e");
  }
  return String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

/** The rows from the last that is left of a range of x to the first that is right of it. @param {Float64Array} x @param {number} left @param {number} right */
function rowsAround(x, left, right) {
  let [first, last] = [0, x.length - 1];
  while (first < x.length - 1 && !(x[first] >= left)) first++;
  while (last > 0 && !(x[last] <= right)) last--;
  return [Math.max(Math.min(first, last) - 1, 0), Math.max(first, last) + 2];
}

/**
 * How far a line is from the pointer, and which of its points the pointer means.
 * @param {Pick<Curve, "attempt" | "value">} curve
 * @param {ArrayLike<number>} xs @param {ArrayLike<number>} ys Both from the pointer, in pixels.
 * @param {(at: number) => boolean} isInView
 */
function approach({ attempt, value }, xs, ys, isInView) {
  let [distance, at, least] = [Number.POSITIVE_INFINITY, -1, Number.POSITIVE_INFINITY];
  for (let one = 0; one < xs.length; one++) {
    const [x, y, dx, dy] = [xs[one], ys[one], xs[one + 1] - xs[one], ys[one + 1] - ys[one]];
    if (Number.isNaN(y)) continue;
    const isJoined =
      Number.isFinite(dy + value[one] + value[one + 1]) && attempt?.[one] === attempt?.[one + 1];
    const along = isJoined ? Math.max(0, Math.min(-(x * dx + y * dy) / (dx * dx + dy * dy) || 0, 1)) : 0;
    distance = Math.min(distance, along ? Math.hypot(x + along * dx, y + along * dy) : Math.hypot(x, y));
    // The point above or below the pointer wins, and of several there, the nearest.
    const cost = Math.max(Math.abs(x), POINT_REACH) + Math.min(Math.abs(y), 1e4) / 1e3;
    if (cost < least && isInView(one)) [least, at] = [cost, one];
  }
  return { distance, at };
}

/** Each curve's point, the nearest curve first. @param {Shown} shown @param {any} frame @param {number} sx @param {number} sy */
function byNearness({ curves, smooth, crosses }, frame, sx, sy) {
  const [left, right] = [-SEARCH_REACH, SEARCH_REACH].map((reach) => frame.x_scale.invert(sx + reach));
  const [toX, toY] = [frame.x_scale.s_compute, frame.y_scale.s_compute];
  const found = curves.flatMap((curve, index) => {
    const [first, stop] = rowsAround(curve.x, left, right);
    const near = { value: curve.value.subarray(first, stop), attempt: curve.attempt?.subarray(first, stop) };
    const xs = curve.x.subarray(first, stop).map((x) => toX(x) - sx);
    const isInView = (/** @type {number} */ at) => frame.bbox.contains(xs[at] + sx, sy);
    /** @param {Float64Array} values */
    const heightsOf = (values) =>
      values.subarray(first, stop).map((value) => toY(Number.isFinite(value) ? value : crosses[index]) - sy);
    const tip =
      curve.last_step || curve.group ? undefined : spikeNear(near.value, xs, heightsOf(curve.value));
    const isSpike = tip !== undefined && isInView(tip);
    const points = [curve.value, smooth[index]].flatMap((values) => {
      if (!values) return [];
      const ys = heightsOf(values);
      const { distance, at: nearest } = approach(near, xs, ys, isInView);
      const at = isSpike ? tip : nearest;
      const handicap = values === curve.value && smooth[index] && !curve.dotted ? FAINT_HANDICAP : 0;
      const place = { x: xs[at] + sx, y: ys[at] + sy };
      return at < 0 ? [] : [{ index, at: first + at, isSpike, distance: distance + handicap, ...place }];
    });
    return points.sort((one, other) => one.distance - other.distance).slice(0, 1);
  });
  return found.sort((one, other) => one.distance - other.distance);
}

/**
 * The key of the run whose curve is under the pointer, and the step of the spike or the point beside it.
 * @param {Shown} shown @param {any} frame @param {number} sx @param {number} sy
 */
export function pointedAt(shown, frame, sx, sy) {
  const [points, { curves }] = [byNearness(shown, frame, sx, sy), shown];
  const run = points[0]?.distance <= CLICK_REACH ? curves[points[0].index].run : undefined;
  const beside = points.filter(({ index, at, x }) => {
    const { step, last_step = step, run: own } = curves[index];
    return (!run || own === run) && Math.abs(x - sx) <= CLICK_REACH && last_step[at] === step[at];
  });
  const point = beside.find(({ isSpike }) => isSpike) ?? beside.at(0);
  return { run, step: point && curves[point.index].step[point.at] };
}

/** @param {string} axis @param {number} x @param {number} pixel The x that a pixel spans. @returns {string[]} */
export function xRow(axis, x, pixel) {
  const decimals = Math.max(0, Math.min(Math.ceil(-Math.log10(pixel)), 6));
  if (axis === "elapsed") return ["time", durationLabel(x, decimals)];
  if (axis === "wall") return ["clock", `${dateLabel(x * 1000)} ${clockLabel(x, decimals)}`];
  if (isMetric(axis) && !(Number.isInteger(x) && Math.abs(x) < 2 ** 53)) {
    const digits = Math.max(6, Math.min(Math.ceil(Math.log10(Math.abs(x) / pixel)) || 0, 15));
    if (Math.abs(x) < 10 ** digits || Math.abs(x) >= 1e15) return [axis, valueLabel(x, digits)];
  }
  const maximumFractionDigits = axis === "epoch" ? Math.max(decimals, 2) : 0;
  return [axis, x.toLocaleString("en-US", { maximumFractionDigits })];
}

/** @param {Shown} shown @param {number} index @param {number} at @param {any} frame @returns {string[][]} */
function rowsOf({ curves, smooth, unit, axis, jitters }, index, at, frame) {
  const { x, step, value, low, high, last_step, width, is_guess, group } = curves[index];
  const [last, mean] = [last_step?.[at] ?? step[at], smooth[index]?.[at] ?? Number.NaN];
  const isMean = last > step[at];
  // Enough digits to tell apart what the plot does.
  const resolved = Math.log10(Math.abs(value[at]) / (frame.y_range.end - frame.y_range.start)) + 3;
  /** @param {number} number @param {number} digits */
  const rounded = (number, digits) =>
    valueLabel(number, Math.min(Math.max(digits, Math.ceil(resolved) || 0), 15));
  /** @param {string} text */
  const withUnit = (text) => (!unit ? text : unit.startsWith("%") ? text + unit : `${text} ${unit}`);
  const steps = [step[at], last].map((one) => one.toLocaleString("en-US"));
  const rows = Number.isNaN(step[at]) ? [] : [isMean ? ["steps", steps.join(" to ")] : ["step", steps[0]]];
  if (axis !== "step" || group) {
    const [label, text] = xRow(axis, x[at], (frame.x_range.end - frame.x_range.start) / frame.bbox.width);
    // Within a bucket, x is interpolated.
    const isRough =
      (width > 1 && !last_step && !isMetric(axis)) || is_guess?.[at] || (group && group.bucket > 1);
    rows.push([label, isRough ? `≈ ${text}` : text]);
  }
  const averaged = group ? 1 : (curves[index].averaged?.[at] ?? 1);
  const single = averaged === 1 ? "value" : averaged ? `mean of ${averaged} values` : "value or step's mean";
  rows.push([isMean || group ? "mean" : single, withUnit(rounded(value[at], jitters ? 4 : 6))]);
  if (Number.isFinite(mean)) rows.push(["smoothed", withUnit(rounded(mean, 4))]);
  if (group) {
    const { count, size, deviation, bucket, is_interpolated } = group;
    const spread = Number.isFinite(mean) ? "sample SD, smoothed" : "sample SD";
    if (count[at] > 1) rows.push([spread, withUnit(`± ${valueLabel(deviation[at], 4)}`)]);
    rows.push(["runs", `${count[at]} of ${size}${is_interpolated[at] ? ", interpolated" : ""}`]);
    if (bucket > 1) rows.push(["each run", `a mean over ${bucket.toLocaleString("en-US")} steps`]);
  } else if (low && high && low[at] < high[at] && (isMean || width === 1)) {
    rows.push(["range", withUnit(`${rounded(low[at], 4)} to ${rounded(high[at], 4)}`)]);
  }
  return rows;
}

/** Marks have tooltips of their own. @param {Pick<Shown, "marks" | "top">} shown @param {any} frame @param {number} sx @param {number} sy */
export function isOnMark({ marks, top }, frame, sx, sy) {
  /** @param {number[]} xs @param {number} reach */
  const touches = (xs, reach) => xs.some((x) => Math.abs(frame.x_scale.compute(x) - sx) <= reach);
  const isAtTop = Math.abs(frame.y_scale.compute(top) - sy) <= FLAG_REACH;
  return (
    touches(marks.restarts?.x ?? [], LINE_REACH) || (isAtTop && touches(marks.findings?.x ?? [], FLAG_REACH))
  );
}

/** @param {string} name @param {string} colour @param {string[][]} rows Each a label and a text. */
export function tooltipOf(name, colour, rows) {
  const swatch = make("i");
  swatch.style.background = colour;
  const cells = rows.flatMap(([label, text]) => [
    make("span", "bk-tooltip-row-label", label),
    make("span", "bk-tooltip-row-value", text),
  ]);
  return make("div", "", make("div", "curve", swatch, name), make("div", "rows", ...cells));
}

/**
 * The next nearest runs or groups, in the same series, that have a point beside the nearest one's.
 * @param {Shown} shown @param {ReturnType<typeof byNearness>} points
 */
function neighboursOf({ curves, smooth, jitters }, [nearest, ...others]) {
  const beside = others.filter(
    ({ x, index }) =>
      curves[index].series === curves[nearest.index].series && Math.abs(x - nearest.x) <= 2 * POINT_REACH,
  );
  const cells = beside.slice(0, MOST_NEIGHBOURS).flatMap(({ index, at }) => {
    const [swatch, { name, label: own, colour, value, group }] = [make("i"), curves[index]];
    swatch.style.background = colour;
    const drawn = Number.isFinite(value[at]) ? (smooth[index] ?? value)[at] : value[at];
    const label = make("span", "curve", swatch, own ?? name);
    label.style.fontWeight = "400";
    const fewer = group && hasFewer(curves[index], at) ? ` (${group.count[at]} of ${group.size} runs)` : "";
    return [label, make("span", "bk-tooltip-row-value", valueLabel(drawn, jitters ? 3 : 4) + fewer)];
  });
  const more = beside.length - MOST_NEIGHBOURS;
  if (more > 0) cells.push(make("span", "bk-tooltip-row-label", `and ${more} more`));
  if (!cells.length) return [];
  const list = make("div", "rows", ...cells);
  list.style.cssText = "margin-top: 4px; padding-top: 4px; border-top: 1px solid var(--divider-color)";
  return [list];
}

/**
 * The function that fills Bokeh's tooltip. It also rings the point that it tells of.
 * @param {HTMLElement} ring @param {() => Shown | undefined} current
 */
export function makeTooltip(ring, current) {
  const hide = () => void Object.assign(ring, { hidden: true });
  /** @param {unknown} _source @param {{sx: number, sy: number, glyph_view: any}} pointer */
  return (_source, { sx, sy, glyph_view }) => {
    const [shown, { frame }] = [current(), glyph_view.renderer.plot_view];
    const points = shown && !isOnMark(shown, frame, sx, sy) ? byNearness(shown, frame, sx, sy) : [];
    const [point] = points;
    // The ring is placed in pixels, so a zoom would leave it off its curve. Bokeh connects a slot only once.
    for (const range of [frame.x_range, frame.y_range]) range.change.connect(hide);
    ring.hidden = !point || !frame.bbox.contains(point.x, point.y);
    if (!shown || !point) return null;
    const { name, colour, run, group } = shown.curves[point.index];
    Object.assign(ring.style, { left: `${point.x}px`, top: `${point.y}px`, color: colour });
    const rows = rowsOf(shown, point.index, point.at, frame);
    if (run && point.distance <= CLICK_REACH) rows.push(["click", "opens the run"]);
    const tooltip = tooltipOf(name, colour, rows);
    if (run || group) tooltip.append(...neighboursOf(shown, points));
    return tooltip;
  };
}
