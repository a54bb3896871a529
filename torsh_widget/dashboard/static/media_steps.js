// Finds steps in a track, whose ascending steps come in several parts.

/** @typedef {import("./media.js").Track} Track */

/** How many of these are at most `step`. @param {Float64Array} steps @param {number} step */
function countUpTo(steps, step) {
  let [low, high] = [0, steps.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (steps[middle] <= step) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The last at or before `step`. @param {Track} track @param {number} [step] */
export function latestStep(track, step = Number.POSITIVE_INFINITY) {
  const part = track.steps.filter(({ steps }) => steps[0] <= step).at(-1);
  return part?.steps[countUpTo(part.steps, step) - 1];
}

/** The first after `step`. @param {Track} track @param {number} [step] */
export function nextStep(track, step = Number.NEGATIVE_INFINITY) {
  const part = track.steps.find(({ steps }) => steps[steps.length - 1] > step);
  return part?.steps[countUpTo(part.steps, step)];
}

/** Of any of the tracks. Infinite where there is none. @param {Track[]} tracks @param {number} step */
export const stepBefore = (tracks, step) =>
  Math.max(...tracks.flatMap((track) => latestStep(track, Math.ceil(step) - 1) ?? []));

/** @param {Track[]} tracks @param {number} step */
export const stepAfter = (tracks, step) =>
  Math.min(...tracks.flatMap((track) => nextStep(track, step) ?? []));

/** @param {Track[]} tracks @param {number} step */
export function nearestStep(tracks, step) {
  const [before, after] = [stepBefore(tracks, Math.floor(step) + 1), stepAfter(tracks, step)];
  return step - before <= after - step ? before : after;
}

/** @param {number} step */
export const stepLabel = (step) => `step ${step.toLocaleString("en-US")}`;
