// Histograms of different edges on one axis.

/** @typedef {{counts: Float64Array, edges: Float64Array, nan: number, below: number, above: number, outside: number}} Histogram */

const TAIL = 0.002; // of a step's values, at each end, that the axis need not reach
const OUTLYING_STEPS = 0.05;
const REACH = 2; // times the usual width, beyond which a step is an outlier

/** @param {ArrayLike<number>} values */
export const sumOf = (values) => Array.from(values).reduce((sum, value) => sum + value, 0);

/** The edges of the bins that hold all but its tails. @param {Histogram} histogram */
export function bulkOf({ counts, edges }) {
  const tail = TAIL * sumOf(counts);
  let [first, last] = [0, counts.length - 1];
  for (let left = tail; first < last && counts[first] <= left; first++) left -= counts[first];
  for (let left = tail; last > first && counts[last] <= left; last--) left -= counts[last];
  return [edges[first], edges[last + 1]];
}

/** Rounded outwards, so that it seldom moves as steps come. @param {number[]} span */
export function roundSpan([low, high]) {
  const margin = high > low ? 0 : Math.abs(low) / 10 || 0.5;
  const unit = 10 ** Math.floor(Math.log10(high - low + 2 * margin)) / 4;
  const span = [Math.floor((low - margin) / unit) * unit, Math.ceil((high + margin) / unit) * unit];
  return span.every(Number.isFinite) && span[0] < span[1] ? span : [low - 0.5, high + 0.5];
}

/** The axis for these. A few steps that lie far from all others do not flatten them. @param {Histogram[]} histograms */
export function commonSpan(histograms) {
  const spans = histograms.filter(({ counts }) => counts.length).map(bulkOf);
  if (!spans.length) return [0, 1];
  const lows = Float64Array.from(spans, ([low]) => low).sort();
  const highs = Float64Array.from(spans, ([, high]) => high)
    .sort()
    .reverse();
  const spared = spans.length < 3 ? 0 : Math.ceil(OUTLYING_STEPS * spans.length);
  const reach = REACH * (highs[spared] - lows[spared]) || Number.POSITIVE_INFINITY;
  const low = lows.find((one) => one >= lows[spared] - reach) ?? lows[0];
  return roundSpan([low, highs.find((one) => one <= highs[spared] + reach) ?? highs[0]]);
}

/**
 * Its shares in even rows of the span, and those beyond. Each bin's count is split by how much of the bin a
 * row covers, so the shares add up to 1.
 * @param {Histogram} histogram @param {number[]} span @param {number} count
 */
export function rebinned({ counts, edges }, [start, end], count) {
  const [rows, total] = [new Float64Array(count + 2), sumOf(counts)];
  const placeOf = (/** @type {number} */ value) => ((value - start) / (end - start)) * count;
  const rowAt = (/** @type {number} */ place) =>
    place === count ? count : Math.max(0, Math.min(Math.floor(place) + 1, count + 1));
  counts.forEach((amount, at) => {
    const [from, to] = [placeOf(edges[at]), placeOf(edges[at + 1])];
    const [first, last] = [rowAt(from), rowAt(to)];
    if (first === last || !Number.isFinite(to - from)) {
      rows[first] += amount / total;
      return;
    }
    for (let row = first; row <= last; row++) {
      const covered = (row === last ? to : row) - (row === first ? from : row - 1);
      rows[row] += ((amount / total) * covered) / (to - from);
    }
  });
  return { rows: rows.subarray(1, -1), under: rows[0], over: rows[count + 1] };
}
