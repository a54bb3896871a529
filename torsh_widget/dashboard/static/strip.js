import { make } from "./dom.js";
import { valueSpan } from "./scaling.js";
import { showSteps, stepOf, stepsInView, xOf } from "./window.js";

const SVG = "http://www.w3.org/2000/svg";
const GRIP = 7;
const FEW_STEPS = 8;
// For several runs, which have no one curve.
const RULER = Array.from({ length: 39 }, (_, at) => `M${25 * (at + 1)},100v-${at % 4 === 3 ? 40 : 18}`).join(
  "",
);
/** @type {Record<string, number[]>} How far a key moves each end of the window, in quarters of it. */
const SHIFTS = { ArrowLeft: [-1, -1], ArrowRight: [1, 1], "+": [1, -1], "=": [1, -1], "-": [-2, 2] };

/**
 * Shows the steps that `move` makes of these. Where the axis goes on in another run's steps, which may be
 * much shorter, it is given x's instead, so that a move looks even.
 * @param {import("./context.js").Context} context @param {number[]} steps
 * @param {(places: number[], least: number) => number[]} move `least` is one step.
 */
function moveWindow(context, steps, move) {
  const isByX = context.part("strip").is_continued && steps[1] - steps[0] > FEW_STEPS;
  const places = isByX ? steps.map((step) => xOf(context, step)) : steps;
  const [first, last] = move(places, isByX ? 0 : 1).map((place) => (isByX ? stepOf(context, place) : place));
  showSteps(context, first, last);
}

/** Moves or zooms as this key does on the strip. @param {import("./context.js").Context} context @param {string} key */
export function shiftWindow(context, key) {
  moveWindow(context, stepsInView(context), ([first, last], least) => {
    const part = Math.max((last - first) / 4, least);
    return [first + SHIFTS[key][0] * part, last + SHIFTS[key][1] * part];
  });
}

/** Where a value lies in a miniature, from its top. @param {number} value @param {number[]} span */
export const depthOf = (value, [low, high]) =>
  90 - 80 * (high > low ? Math.max(-1, Math.min((value - low) / (high - low), 2)) : 0.5);

/**
 * A curve's path in a box of 1000 by 100.
 * @param {{x: Float64Array, value: Float64Array, attempt: Float64Array}} curve
 * @param {(x: number) => number} share @param {number[]} span Of the values.
 */
export const miniature = ({ x, value, attempt }, share, span) =>
  [...x.keys()]
    .filter((at) => Number.isFinite(value[at]))
    .map((at, index, all) => {
      const isJoined = index > 0 && attempt[at] === attempt[all[index - 1]];
      return `${isJoined ? "L" : "M"}${(1000 * share(x[at])).toFixed(1)},${depthOf(value[at], span).toFixed(1)}`;
    })
    .join("");

/** The whole run in miniature, with a window to drag, resize or draw. @param {import("./context.js").Context} context */
export function makeStrip(context) {
  const [picture, path] = [document.createElementNS(SVG, "svg"), document.createElementNS(SVG, "path")];
  picture.setAttribute("viewBox", "0 0 1000 100");
  picture.setAttribute("preserveAspectRatio", "none");
  picture.append(path);
  const marker = make("div", "window");
  const element = make("div", "strip", picture, marker, make("span", "hint", "drag here to zoom"));
  element.tabIndex = 0;
  element.role = "slider";
  element.ariaLabel = "Steps in view";
  element.title = "Drag to zoom or move. Arrow keys move, + and − zoom, Home shows all, Enter picks a step.";

  /** How far along the strip an x lies, from 0 to 1. @param {number} x */
  function share(x) {
    const [start, end] = context.part("strip").whole;
    return (x - start) / (end - start);
  }

  /** @param {PointerEvent} event */
  function stepAt(event) {
    const [box, [start, end]] = [element.getBoundingClientRect(), context.part("strip").whole];
    const along = Math.max(0, Math.min((event.clientX - box.left) / box.width, 1));
    return stepOf(context, start + along * (end - start));
  }

  element.onpointerdown = (down) => {
    const [[first, last], box, pressed] = [
      stepsInView(context),
      marker.getBoundingClientRect(),
      stepAt(down),
    ];
    const [fromLeft, fromRight] = [down.clientX - box.left, box.right - down.clientX];
    const grip = Math.min(GRIP, box.width / 4);
    const isZoomed = !context.choices().follow;
    const moves = isZoomed && fromLeft > grip && fromRight > grip;
    const holdsEdge = isZoomed && fromLeft > -GRIP && fromRight > -GRIP;
    const anchor = !holdsEdge ? pressed : fromLeft < fromRight ? last : first;
    element.setPointerCapture(down.pointerId);
    element.onpointermove = (move) => {
      const step = stepAt(move);
      if (move.clientX === down.clientX) return;
      if (!moves) return showSteps(context, Math.min(anchor, step), Math.max(anchor, step));
      moveWindow(context, [first, last, pressed, step], ([one, other, from, to]) => [
        one + to - from,
        other + to - from,
      ]);
    };
  };
  element.onlostpointercapture = () => {
    element.onpointermove = null;
  };
  element.onkeydown = (event) => {
    const [first, last] = stepsInView(context);
    if (event.key in SHIFTS) shiftWindow(context, event.key);
    else if (event.key === "Home") context.choose({ window: null, follow: true, step: null });
    else if (event.key === "Enter" && !context.offline) {
      showSteps(context, first, last, { step: Math.round((first + last) / 2) });
    } else return;
    event.preventDefault();
  };

  /** @param {{x: Float64Array, value: Float64Array, attempt: Float64Array}} strip */
  function update({ x, value, attempt }) {
    const options = { fromZero: false, log: false, ignoreOutliers: context.choices().ignore_outliers };
    const span = valueSpan([[[...value]]], options);
    path.setAttribute("d", miniature({ x, value, attempt }, share, span) || RULER);
    const [first, last] = stepsInView(context);
    const [left, right] = [first, last].map((step) => Math.max(0, Math.min(share(xOf(context, step)), 1)));
    marker.style.left = `${100 * left}%`;
    marker.style.width = `${100 * (right - left)}%`;
    element.classList.toggle("zoomed", !context.choices().follow);
    element.ariaValueNow = String(first);
    element.ariaValueText = `steps ${first} to ${last}`;
  }

  return { element, update };
}
