// Smoothing without the kernel: in a report, and while a cell is running. See `skipped.py`.

/**
 * @typedef {object} Skipped Runs of values that a curve does not draw, oldest first.
 * @property {Float64Array} before The drawn step that each precedes.
 * @property {Float64Array} count
 * @property {Float64Array} mean
 * @property {Float64Array} scale Of `sums`.
 * @property {Float64Array} [weights] An estimate has neither these nor sums.
 * @property {string} sums For each run, a 16-bit sum for each of `weights`, in base64.
 */

/**
 * How much of each fixed weighting makes up `weight ** age`. They are the Takenaka–Malmquist basis.
 * @param {number} weight @param {Float64Array} weights
 */
function mixOf(weight, weights) {
  let rest = 1;
  return weights.map((fixed) => {
    const share = (rest * Math.sqrt(1 - fixed ** 2)) / (1 - fixed * weight);
    rest *= (weight - fixed) / (1 - fixed * weight);
    return share;
  });
}

/** Gives a run's weighted sum of deviations from its mean. @param {Skipped | null} skipped @param {number} weight */
function deviations(skipped, weight) {
  if (!skipped?.weights) return () => 0;
  const sums = new Int16Array(Uint8Array.from(atob(skipped.sums), (byte) => byte.charCodeAt(0)).buffer);
  const mix = mixOf(weight, skipped.weights);
  return (/** @type {number} */ run) =>
    skipped.scale[run] * mix.reduce((sum, share, at) => sum + share * sums[run * mix.length + at], 0);
}

/**
 * The debiased exponential mean of all finite values, drawn or not, at each drawn point.
 * @param {{step: Float64Array, value: Float64Array, skipped: Skipped | null}} curve
 * @param {number} weight
 */
export function smoothed({ step, value, skipped }, weight) {
  const deviationOf = deviations(skipped, weight);
  let [mean, mass, run] = [0, 0, 0];
  /** @param {number} count @param {number} level @param {number} deviation */
  function add(count, level, deviation) {
    const [old, added] = [mass * weight ** count, (1 - weight ** count) / (1 - weight)];
    mass = old + added;
    mean = mean * (old / mass) + level * (added / mass) + deviation / mass;
  }
  return value.map((drawn, at) => {
    if (!Number.isFinite(drawn)) return Number.NaN;
    for (; skipped && skipped.before[run] <= step[at]; run++) {
      add(skipped.count[run], skipped.mean[run], deviationOf(run));
    }
    add(1, drawn, 0);
    return mean;
  });
}

/**
 * The same in the middle of each bucket of a thinned curve, whose values are taken to be equal.
 * @param {import("./lines.js").Curve} curve @param {import("./lines.js").Means} means
 * @param {Float64Array} smooth At the drawn points. Its first carries the steps before a zoom.
 * @param {number} weight
 */
export function smoothedMeans({ width }, { value, count, past }, smooth, weight) {
  let mean = smooth.find(Number.isFinite) ?? 0;
  let mass = 1 - weight ** ((past * count[0]) / width);
  return value.map((level, at) => {
    if (!Number.isFinite(level)) return Number.NaN;
    /** @param {number} values */
    const add = (values) => {
      const [old, added] = [mass * weight ** values, 1 - weight ** values];
      mass = old + added;
      mean = mean * (old / mass) + level * (added / mass);
      return mean;
    };
    const middle = add((count[at] + 1) / 2);
    add((count[at] - 1) / 2);
    return middle;
  });
}
