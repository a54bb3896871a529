// The slider under the cards. Its step is the one that a click on a plot chooses.

import { button, make, setText } from "./dom.js";
import { makePager } from "./media_pager.js";
import { nearestStep, stepAfter, stepBefore, stepLabel } from "./media_steps.js";
import { valueSpan } from "./scaling.js";
import { spikeNear } from "./spikes.js";
import { depthOf, miniature } from "./strip.js";
import { shape } from "./svg.js";
import { stepsInView } from "./window.js";

/** @type {Record<string, number>} So many steps that have media. */
const MOVES = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10 };
const MOST_MARKS = 250;

/** A mark for each step that has media, or as many as can be told apart. @param {import("./media.js").Track[]} tracks @param {number[]} ends */
function marksOf(tracks, [start, end]) {
  let [path, step] = ["", stepAfter(tracks, start - 1)];
  for (; step <= end; step = stepAfter(tracks, step + (end - start) / MOST_MARKS))
    path += `M${((1000 * (step - start)) / (end - start)).toFixed(1)},100v-16`;
  return path;
}

/** @param {import("./context.js").Context} context */
export function makeSlider(context) {
  /** @type {import("./media.js").Track[]} */
  let tracks = [];
  let [newest, wasDrawnFor] = [0, /** @type {unknown[]} */ ([])];
  /** @type {{x: Float64Array, value: Float64Array, depth: Float64Array}[]} */
  let drawn = [];
  /** @type {number | undefined} The pointer's y, while it is pressed. */
  let pressedAt;
  const input = make("input");
  Object.assign(input, { type: "range", step: "1", ariaLabel: "Step of the media" });
  input.title = "Drag, or use the arrow keys. Home goes to the first step, and End follows the newest.";
  const picture = shape("svg", {
    viewBox: "0 0 1000 100",
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  });
  const pager = makePager("step");
  const follow = button(
    "",
    () => (context.choices().step === null ? choose(newest) : resume()),
    "toggle follow",
  );
  const element = make("div", "step-bar", make("div", "rail", picture, input), pager.element, follow);

  const resume = () => context.choose({ step: null, window: null, follow: true });

  /** The plots make room for it, so that its mark shows on them. @param {number} step */
  function choose(step) {
    if (!Number.isFinite(step)) return;
    const [first, last] = stepsInView(context);
    input.value = String(step);
    context.choose({ step, window: [Math.min(first, step), Math.max(last, step)], follow: false });
  }

  /** @param {number} count */
  function move(count) {
    const from = context.choices().step ?? newest;
    let step = from;
    for (let left = Math.abs(count); left > 0; left--) {
      const next = count < 0 ? stepBefore(tracks, step) : stepAfter(tracks, step);
      if (Number.isFinite(next)) step = next;
    }
    if (step !== from) choose(step);
  }

  /** The step of a spike beside the pointer, or else the pointer's own. @param {number} step @param {number} y */
  function pointed(step, y) {
    const { width, height, top } = picture.getBoundingClientRect();
    const perStep = width / (Number(input.max) - Number(input.min));
    const spikes = drawn.flatMap(({ x, value, depth }) => {
      const xs = x.map((one) => (one - step) * perStep);
      const ys = depth.map((one) => top + (one * height) / 100 - y);
      const at = spikeNear(value, xs, ys);
      return at === undefined ? [] : x[at];
    });
    return spikes.sort((one, other) => Math.abs(one - step) - Math.abs(other - step))[0] ?? step;
  }

  input.onpointerdown = (event) => {
    pressedAt = event.clientY;
  };
  input.onpointerup = input.onpointercancel = () => {
    pressedAt = undefined;
  };
  input.oninput = () => {
    const step = input.valueAsNumber;
    choose(nearestStep(tracks, pressedAt === undefined ? step : pointed(step, pressedAt)));
  };
  input.onkeydown = (event) => {
    if (event.key in MOVES) move(MOVES[event.key]);
    else if (event.key === "Home") choose(stepAfter(tracks, Number.NEGATIVE_INFINITY));
    else if (event.key === "End") resume();
    else return;
    event.preventDefault();
  };

  /** @param {import("./media.js").Run[]} runs */
  function draw(runs) {
    const { ignore_outliers, log_y } = context.choices();
    const shelf = context.part("shelf");
    const inputs = [shelf, ignore_outliers, log_y, JSON.stringify([runs, tracks.map(({ key }) => key)])];
    if (inputs.every((one, at) => one === wasDrawnFor[at])) return;
    wasDrawnFor = inputs;
    const curves = runs.flatMap(({ key, colour }) => {
      const loss = shelf?.losses.find((/** @type {any} */ one) => one.run === key);
      const value = log_y ? loss?.value.map(Math.log10) : loss?.value;
      return loss?.step.length ? [{ x: loss.step, value, attempt: loss.attempt, colour }] : [];
    });
    const start = Math.min(stepAfter(tracks, Number.NEGATIVE_INFINITY), ...curves.map(({ x }) => x[0]));
    const end = Math.max(newest, ...curves.map(({ x }) => x[x.length - 1]));
    if (!(start <= end)) return picture.replaceChildren();
    const from = Math.min(Math.floor(start), end - 1);
    [input.min, input.max] = [String(from), String(Math.ceil(end))];
    const options = { fromZero: false, log: false, ignoreOutliers: ignore_outliers };
    const span = valueSpan(
      curves.map(({ value }) => [[...value]]),
      options,
    );
    drawn = curves.map((curve) => ({
      ...curve,
      depth: curve.value.map((/** @type {number} */ value) => depthOf(value, span)),
    }));
    const share = (/** @type {number} */ step) => (step - from) / (end - from);
    picture.replaceChildren(
      shape("path", { d: marksOf(tracks, [from, end]), class: "marks" }),
      ...curves.map((curve) => shape("path", { d: miniature(curve, share, span), stroke: curve.colour })),
    );
  }

  /** @param {typeof tracks} shown @param {import("./media.js").Run[]} runs @param {number} last Infinite with no step. */
  function update(shown, runs, last) {
    [tracks, newest] = [shown, last];
    draw(runs);
    const chosen = context.choices().step;
    const step = chosen ?? newest;
    const label = Number.isFinite(step) ? stepLabel(step) : "no step";
    input.classList.toggle("idle", !Number.isFinite(newest));
    if (Number.isFinite(step)) input.value = String(step);
    input.ariaValueText = label;
    const [first, next] = [stepBefore(tracks, step), stepAfter(tracks, step)].map(Number.isFinite);
    pager.update(label, { page: 0, first: -Number(first), last: Number(next) }, move);
    // The longest label has its room from the start, or the rail would shrink under the pointer.
    pager.element.style.setProperty("--letters", String(stepLabel(Number(input.max) || 0).length));
    const header = context.part("header");
    const grows = !context.offline && !["finished", "failed"].includes(header.status);
    const [away, there] = grows ? ["▶ follow", "following"] : ["▶ newest", "newest"];
    follow.ariaPressed = String(chosen === null);
    setText(follow, chosen === null ? there : away);
  }

  return { element, update };
}
