// Finds the spike that a pointer means. A pixel spans many steps, so nobody could hit its very step.

// In pixels: how far to each side a spike is caught, and how far it must stand out from the curve.
const [REACH, LEAST_HEIGHT] = [4, 6];
const NEIGHBOURS = 8; // points on each side, which tell the curve's level and its noise
const TIMES_THE_NOISE = 2;

/** @param {number[]} values @param {number} share */
const quantile = (values, share) =>
  [...values].sort((one, other) => one - other)[Math.round(share * (values.length - 1))];

/** How far a peak or a dip stands out from both its sides, or else 0. @param {number[]} ys @param {number} at */
function heightOf(ys, at) {
  const sides = [ys.slice(Math.max(at - NEIGHBOURS, 0), at).reverse(), ys.slice(at + 1, at + 1 + NEIGHBOURS)]
    .map((side) => side.filter(Number.isFinite).map((y) => ys[at] - y))
    .filter((side) => side.length);
  if (!sides.length) return 0;
  const sign = Math.sign(sides[0][0] || quantile(sides[0], 0.5));
  if (sides.some((side) => sign * side[0] < 0)) return 0;
  const height = Math.min(...sides.map((side) => sign * quantile(side, 0.5)));
  // The way down from a spike is no noise, so the calmer side counts.
  const noise = Math.min(...sides.map((side) => quantile(side, 0.75) - quantile(side, 0.25)));
  return height > Math.max(LEAST_HEIGHT, TIMES_THE_NOISE * noise) ? height : 0;
}

/**
 * The spike whose tip is under the pointer, or else the tallest beside it. Where NaN begins is the tallest.
 * @param {ArrayLike<number>} values
 * @param {ArrayLike<number>} xs @param {ArrayLike<number>} heights Both from the pointer, in pixels.
 * @returns {number | undefined} Its row.
 */
export function spikeNear(values, xs, heights) {
  const ys = Array.from(heights, (y, at) => (Number.isFinite(values[at]) ? y : Number.NaN));
  const spikes = [...ys.keys()].flatMap((at) => {
    if (!(Math.abs(xs[at]) <= REACH)) return [];
    const breaks = !Number.isFinite(values[at]) && Number.isFinite(values[at - 1]);
    const height = breaks ? Number.MAX_VALUE : heightOf(ys, at);
    return height ? { at, height, away: Math.min(Math.hypot(xs[at], heights[at]) || REACH, REACH) } : [];
  });
  return spikes.sort((one, other) => one.away - other.away || other.height - one.height)[0]?.at;
}
