// What a line plot says of the values that it does not show.

import { setText } from "./dom.js";
import { valueLabel } from "./hover.js";

const MOST_NAMED = 2;
const DWARFING = 20; // times the size of the middle run, as in `scaling.js`

/**
 * A remark has a line of its own above the plot, where it hides no data. That of an empty plot fills the plot.
 * @param {HTMLElement} remark @param {HTMLElement} body @param {string} text @param {boolean} isEmpty
 */
export function showRemark(remark, body, text, isEmpty) {
  setText(remark, text);
  remark.classList.toggle("alone", isEmpty);
  if (isEmpty && remark.parentElement !== body) body.append(remark);
  if (!isEmpty && remark.nextElementSibling !== body) body.before(remark);
}

/**
 * Whether the view may have points that the page has not got: it was drawn for other steps, or more coarsely.
 * @param {{curves: import("./lines.js").Curve[], window?: number[] | null}} data
 * @param {number[] | null} window @param {number[]} range Of x.
 */
export function lacksDetail({ curves, window: drawn }, window, [start, end]) {
  if (drawn === undefined || String(drawn) === String(window)) return false;
  if (!window || (drawn && (window[0] < drawn[0] || window[1] > drawn[1]))) return true;
  return curves.some(({ x, step, width }) => {
    const bucket = (width * (x[x.length - 1] - x[0])) / (step[step.length - 1] - step[0]);
    return width > 1 && x.some((one) => start - bucket <= one && one <= end + bucket);
  });
}

/**
 * Why a plot shows nothing.
 * @param {number[]} values All in view. @param {boolean} isZoomed
 */
export function whyEmpty(values, isZoomed) {
  const where = isZoomed ? " in these steps" : "";
  if (!values.length) return isZoomed ? "No points in these steps." : "No values to show.";
  if (values.every(Number.isNaN)) return `Every value${where} is NaN.`;
  if (!values.some(Number.isFinite)) return `Every value${where} is NaN or infinite.`;
  return `No value${where} is above 0, so a log scale shows none.`;
}

/**
 * @param {{name: string, values: number[]}[]} curves With their values in view.
 * @param {{start: number, end: number}} range @param {boolean} log
 */
export function whatIsLeftOut(curves, { start, end }, log) {
  const outside = curves.flatMap(({ name, values }) => {
    const drawable = values.filter((value) => Number.isFinite(value) && (!log || value > 0));
    const [low, high] = [Math.min(...drawable), Math.max(...drawable)];
    const ends = [low < start && `↓ ${valueLabel(low, 3)}`, high > end && `↑ ${valueLabel(high, 3)}`];
    const text = ends.filter(Boolean).join(" ");
    return text
      ? [{ text: curves.length > 1 ? `${name} ${text}` : text, far: Math.max(start - low, high - end) }]
      : [];
  });
  const named = outside.sort((one, other) => other.far - one.far).map(({ text }) => text);
  if (named.length > MOST_NAMED) named.splice(1, named.length, `${named.length - 1} more`);
  const dropsSome = log && curves.some(({ values }) => values.some((value) => value <= 0));
  return [
    named.length ? `out of range: ${named.join(", ")}` : "",
    dropsSome ? "values ≤ 0 are left out" : "",
  ];
}

/**
 * Tells the way out when one run makes the others look flat.
 * @param {{name: string, values: number[]}[]} curves @param {{start: number, end: number}} range
 */
export function whatDwarfs(curves, { start, end }) {
  const sizes = curves.map(({ name, values }) => {
    const inRange = values.filter((value) => start <= value && value <= end);
    return { name, size: inRange.reduce((most, value) => Math.max(most, Math.abs(value)), 0) };
  });
  const sorted = sizes.filter(({ size }) => size > 0).sort((one, other) => one.size - other.size);
  const [middle, largest] = [sorted[(sorted.length - 1) >> 1], sorted[sorted.length - 1]];
  return largest?.size > DWARFING * middle?.size ? `${largest.name} dwarfs the rest: try “no outliers”` : "";
}

/** The groups whose means are not of all their runs throughout. @param {{label: string, size: number, counts: number[]}[]} groups */
export function whoIsMissing(groups) {
  /** @type {Map<string, {least: number, size: number}>} */
  const short = new Map();
  for (const { label, size, counts } of groups) {
    const least = Math.min(short.get(label)?.least ?? size, ...counts);
    if (least < size) short.set(label, { least, size });
  }
  if (!short.size) return "";
  const [[label, { least, size }]] = [...short].sort(([, one], [, other]) => one.least - other.least);
  const fewest = `${least} of ${size}`;
  return `fewer runs where faint: ${short.size > 1 ? `down to ${fewest}` : `${label} (${fewest})`}`;
}
