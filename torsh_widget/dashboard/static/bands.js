// The mean and spread of several curves, which may differ in length and in their x.

/** @typedef {{x: Float64Array, value: Float64Array, attempt?: Float64Array}} Member Its x does not fall. */

const LEAST_GRID = 1024;

/** The most points that a mean of these needs. @param {Member[]} members */
export const gridSize = (members) => Math.max(LEAST_GRID, ...members.map(({ x }) => 2 * x.length));

/** Every x of every member. Of too many it is an even share, and the members' ends. @param {Member[]} members @param {number} most */
function commonGrid(members, most) {
  const all = new Set();
  for (const { x } of members) for (const one of x) all.add(one);
  const sorted = Float64Array.from(all).filter(Number.isFinite).sort();
  if (sorted.length <= most) return sorted;
  const ends = new Set(members.flatMap(({ x }) => [x[0], x[x.length - 1]]));
  const stride = Math.ceil(sorted.length / most);
  return sorted.filter((one, at) => at % stride === 0 || ends.has(one));
}

/**
 * A member's values on a grid. It has none past its ends, beside a NaN, or across a gap.
 * @param {Member} member @param {Float64Array} grid
 * @param {Float64Array} is_interpolated Is set where a value lies between two of the member's own.
 */
function resampled({ x, value, attempt }, grid, is_interpolated) {
  let before = -1;
  return grid.map((place, at) => {
    while (x[before + 1] <= place) before++;
    if (x[before] === place) return value[before];
    if (before < 0 || before + 1 === x.length || attempt?.[before] !== attempt?.[before + 1])
      return Number.NaN;
    const share = (place - x[before]) / (x[before + 1] - x[before]);
    const between = value[before] + share * (value[before + 1] - value[before]);
    if (Number.isFinite(between)) is_interpolated[at] = 1;
    return between;
  });
}

/**
 * At each x, the mean and the sample standard deviation of the members that have a finite value there.
 * `attempt` counts the changes in which members those are: a line across one would look like learning.
 * @param {Member[]} members @param {number} [mostPoints]
 */
export function meanAndBand(members, mostPoints = Number.POSITIVE_INFINITY) {
  const x = commonGrid(members, mostPoints);
  const [count, value, squares, changes, is_interpolated] = [0, 0, 0, 0, 0].map(() => x.map(() => 0));
  const least = x.map(() => Number.POSITIVE_INFINITY);
  for (const member of members) {
    const own = resampled(member, x, is_interpolated);
    for (let at = 0; at < x.length; at++) {
      if (Number.isFinite(own[at]) !== Number.isFinite(own[at - 1])) changes[at] = 1;
      if (!Number.isFinite(own[at])) continue;
      const off = own[at] - value[at];
      value[at] += off / ++count[at];
      squares[at] += off * (own[at] - value[at]);
      least[at] = Math.min(least[at], own[at]);
    }
  }
  // A gap that all members share has no x of its own.
  if (members.some((member) => member.attempt)) markGaps(members, x, changes);
  let stretch = 0;
  const deviation = squares.map((sum, at) => Math.sqrt(sum / (count[at] - 1)));
  /** @param {Float64Array} column */
  const kept = (column) => column.filter((_, at) => count[at] > 0);
  return {
    x: kept(x),
    value: kept(value),
    deviation: kept(deviation),
    low: kept(value.map((mean, at) => mean - deviation[at])),
    high: kept(value.map((mean, at) => mean + deviation[at])),
    least: kept(least),
    count: kept(count),
    attempt: kept(changes.map((change) => (stretch += change))),
    is_interpolated: kept(is_interpolated),
  };
}

/** @param {Member[]} members @param {Float64Array} grid @param {Float64Array} changes */
function markGaps(members, grid, changes) {
  for (const { x, attempt } of members) {
    attempt?.forEach((number, at) => {
      if (at && number !== attempt[at - 1]) changes[grid.findIndex((place) => place >= x[at])] = 1;
    });
  }
}
