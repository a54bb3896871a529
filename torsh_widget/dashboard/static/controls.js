import { findTab } from "./context.js";
import { button, make, setOptions, setText } from "./dom.js";
import { makeEditor } from "./editor.js";
import { metricsOnOffer } from "./own_screen.js";
import { shiftWindow } from "./strip.js";
import { stepsInView } from "./window.js";

const AXES = [
  ["step", "step"],
  ["epoch", "epoch"],
  ["elapsed", "elapsed time"],
  ["wall", "wall time"],
  ["samples", "samples"],
];
/** @type {(keyof import("./context.js").Choices)[]} */
const NEED_PYTHON = [
  "window",
  "smoothing",
  "x_axis",
  "metrics",
  "ranks",
  "step",
  "heat_metric",
  "layer",
  "superseded",
  "headline",
  "panels",
];
const MOST_METRICS = 200;
// The slider's travel goes to the weights near 1, where a small change matters most.
const weightAt = (/** @type {number} */ position) => Number((1 - 10 ** (-3 * position)).toFixed(3));
const positionOf = (/** @type {number} */ weight) => Math.log10(1 - weight) / -3;

/** The controls beside the tabs, and the line of state below the plots. @param {import("./context.js").Context} context */
export function makeControls(context) {
  const axis = make("select");
  axis.ariaLabel = "x axis";
  const [usualAxes, metricAxes] = [make("optgroup"), make("optgroup")];
  [usualAxes.label, metricAxes.label] = ["Progress", "A metric"];
  axis.append(usualAxes, metricAxes);
  const editor = makeEditor(context);
  axis.disabled = context.offline;
  axis.onchange = () => context.choose({ x_axis: axis.value });
  const [slider, weight] = [make("input"), make("span", "weight")];
  Object.assign(slider, { type: "range", min: 0, max: 1, step: 0.02, ariaLabel: "smoothing" });
  slider.oninput = () => context.choose({ smoothing: weightAt(slider.valueAsNumber) });
  /** @param {string} label @param {"log_y" | "ignore_outliers" | "superseded"} choice @param {string} title */
  const toggle = (label, choice, title) => {
    const element = button(label, () => context.choose({ [choice]: !context.choices()[choice] }), "toggle");
    element.title = title;
    return { element, choice };
  };
  const toggles = [
    toggle("log", "log_y", "Logarithmic y axis"),
    toggle("no outliers", "ignore_outliers", "Leave outliers out of the y range"),
  ];
  // It comes with a restart. Beside the tabs it could start a new line, and move the plots.
  const superseded = toggle("superseded", "superseded", "Show what restarts replaced");
  const follow = button("", () => {
    const [first, last] = stepsInView(context);
    const resumes = !context.choices().follow;
    context.choose({ follow: resumes, window: resumes ? null : [first, last], step: null });
  });
  follow.className = "toggle follow";
  /** @param {string} sign @param {string} key @param {string} name */
  const zoomButton = (sign, key, name) => {
    const element = button(sign, () => shiftWindow(context, key), "toggle");
    element.ariaLabel = name;
    element.title = `${name}. So does Ctrl with the wheel, over a plot. Drag a zoomed plot to move it.`;
    return element;
  };
  const zoom = make("span", "zoom", zoomButton("−", "-", "Zoom out"), zoomButton("+", "+", "Zoom in"));
  const chip = button("", () => context.choose({ ranks: [] }), "chip");
  chip.title = "End the highlight";
  const state = make("span", "state");
  state.role = "status";
  const smoothing = make("label", "", "smoothing", slider, weight);
  const element = make("div", "controls", make("label", "", "x", axis), smoothing);
  element.append(...toggles.map((one) => one.element));

  /** @param {any} header */
  function stateText(header) {
    const choices = context.choices();
    const note = context.part("strip")?.axis_note;
    if (context.offline) return note || (choices.follow ? "saved report" : "saved detail only");
    const drawn = header.drawn_for ?? choices;
    if (drawn.x_axis !== choices.x_axis) {
      const unit = context.part("strip")?.unit ?? "step";
      return `still by ${AXES.find(([one]) => one === unit)?.[1] ?? unit}: waiting for the kernel`;
    }
    if (NEED_PYTHON.some((name) => JSON.stringify(drawn[name]) !== JSON.stringify(choices[name]))) {
      return "detail pending…";
    }
    return note || (header.route ?? "");
  }

  /** A metric with the name of a usual axis cannot be chosen. @param {string} chosen */
  function offerAxes(chosen) {
    const metrics = [...new Set([...metricsOnOffer(context).slice(0, MOST_METRICS), chosen])]
      .filter((name) => !AXES.some(([unit]) => unit === name))
      .sort();
    setOptions(usualAxes, AXES);
    setOptions(
      metricAxes,
      metrics.map((name) => [name, name]),
    );
    metricAxes.hidden = !metrics.length;
    if (axis.value !== chosen) axis.value = chosen;
  }

  /** @param {any} header */
  function update(header) {
    const choices = context.choices();
    // They keep their room, or a narrow page would jump.
    element.style.visibility = findTab(context).has_plot_controls ? "" : "hidden";
    offerAxes(choices.x_axis);
    editor.update();
    if (weightAt(slider.valueAsNumber) !== choices.smoothing)
      slider.value = String(positionOf(choices.smoothing));
    setText(weight, String(choices.smoothing));
    slider.ariaValueText = String(choices.smoothing);
    for (const one of [...toggles, superseded]) one.element.ariaPressed = String(choices[one.choice]);
    superseded.element.hidden = !header.has_restarts || (context.offline && !header.drawn_for.superseded);
    follow.ariaPressed = String(choices.follow);
    const grows = !context.offline && !header.is_stale && !["finished", "failed"].includes(header.status);
    const [resume, resumed] = grows ? ["▶ follow", "following"] : ["show all", "whole run"];
    setText(follow, !choices.follow ? resume : header.lacks_past ? "newest steps" : resumed);
    chip.hidden = !choices.ranks.length;
    setText(
      chip,
      choices.ranks.length > 1 ? `${choices.ranks.length} ranks ×` : `rank ${choices.ranks[0]} ×`,
    );
    state.title = stateText(header);
    setText(state, state.title);
  }

  return { element, footer: [zoom, state, chip, superseded.element, editor.element, follow], update };
}
