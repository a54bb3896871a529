import { xRow } from "./hover.js";
import { runSelection } from "./runs.js";
import { dateLabel } from "./ticks.js";
import { xOf } from "./window.js";

const MOST_MARKS = 4;
const FINENESS = 100; // the ends of a zoom are told to one part in so many

/** @param {{run_name: string}} source */
export const whose = ({ run_name }) => `run “${run_name}”`;

/**
 * The zoom in words. Over another x, several runs each show steps of their own, so it is told in that x.
 * @param {import("./context.js").Context} context @param {number[]} window @param {boolean} hasOwnX
 */
function zoomOf(context, window, hasOwnX) {
  const { unit, is_guessed } = context.part("strip");
  if (hasOwnX || unit === "step" || runSelection(context).total < 2)
    return `steps ${window.map((step) => step.toLocaleString("en-US")).join(" to ")}`;
  const ends = window.map((step) => xOf(context, step));
  const [[label, first], [, last]] = ends.map((x) => xRow(unit, x, (ends[1] - ends[0]) / FINENESS));
  return `${label} ${is_guessed ? "≈ " : ""}${first} to ${last}`;
}

/**
 * A Bokeh plot's x axis and its marks as they are now, in the words of a saved file.
 * @param {HTMLElement & {plot?: any}} body @param {import("./context.js").Context} context
 * @param {string} [ownUnit] Of a plot that has an x of its own. One over a process's own clock does not zoom.
 */
export function xAxisOf(body, context, ownUnit) {
  if (!body.plot) throw new Error("the plot is not drawn yet.");
  const { start, end } = body.plot.model.x_range;
  const [unit, { window }] = [ownUnit ?? context.part("strip").unit, context.choices()];
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  const titles = new Map([
    ["elapsed", () => "elapsed time"],
    ["wall", () => `time in ${timeZone}, from ${dateLabel(start * 1000, true)}`],
  ]);
  const zoom = window && ownUnit !== "elapsed" ? zoomOf(context, window, Boolean(ownUnit)) : "";
  /** @param {string} name @param {string} sign */
  function marks(name, sign) {
    const { x, text } = body.plot.model.document.get_model_by_name(name).data;
    const words = [...new Set([...text].filter((_, at) => start <= x[at] && x[at] <= end))];
    if (words.length > MOST_MARKS)
      words.splice(MOST_MARKS, words.length, `${words.length - MOST_MARKS} more`);
    return words.length ? `${sign} ${words.join(", ")}` : "";
  }
  return {
    unit,
    range: [start, end],
    title: titles.get(unit)?.() ?? body.dataset.unit ?? unit,
    notes: [zoom, marks("findings", "▼"), marks("restarts", "dashed:")],
  };
}
