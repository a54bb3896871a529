// A plot against a metric that does not stand for the steps. It shows the steps in view, wherever they lie.

import { smoothed } from "./smoothing.js";

/** @typedef {import("./lines.js").Curve} Curve */

const MARGIN = 1 / 40;

/** The rows of these columns whose steps pass. @param {any} columns @param {(step: number) => boolean} passes */
function rowsWhere(columns, passes) {
  const { step } = columns;
  const isColumn = (/** @type {any} */ one) => one?.filter && one.length === step.length;
  const cut = (/** @type {any[]} */ column) => column.filter((_, at) => passes(step[at]));
  return Object.fromEntries(
    Object.entries(columns).map(([name, one]) => [name, isColumn(one) ? cut(one) : one]),
  );
}

/** @param {{x: ArrayLike<number>}[]} parts */
function rangeOf(parts) {
  let [low, high] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
  for (const x of parts.flatMap((part) => Array.from(part.x)))
    [low, high] = [Math.min(low, x), Math.max(high, x)];
  if (low > high) return null;
  const margin = (high - low || Math.abs(high) || 1) * MARGIN;
  return [low - margin, high + margin];
}

/** A line plot's content, with `own_range` if it has its own x. @param {any} content @param {import("./context.js").Context} context */
export function onOwnX(content, context) {
  const { data, sources = {} } = content;
  if (!data.own_x) return content;
  const { window, smoothing, superseded } = context.choices();
  const isInView = (/** @type {number} */ step) => !window || (window[0] <= step && step <= window[1]);
  const inView = (/** @type {any} */ columns) => rowsWhere(columns, isInView);
  const cut = Object.fromEntries(Object.entries(sources).map(([name, columns]) => [name, inView(columns)]));
  const own_range = rangeOf([
    ...data.curves.map(inView),
    ...(superseded && cut.superseded ? [cut.superseded] : []),
  ]);
  if (!data.x_turns) return { ...content, sources: cut, data: { ...data, own_range } };
  // Other steps may lie at the same x, so the range alone would not leave them out. A band would cross itself.
  const curves = data.curves.map((/** @type {Curve} */ curve) => {
    const isMade = !smoothing || data.from_zero || data.smoothing === smoothing;
    return inView({
      ...curve,
      low: undefined,
      high: undefined,
      smooth: isMade ? curve.smooth : smoothed(curve, smoothing),
    });
  });
  return { ...content, sources: cut, data: { ...data, curves, smoothing, own_range } };
}
