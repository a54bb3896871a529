import { dateLabel } from "./ticks.js";

const MOST_MARKS = 4;

/** @param {{run_name: string}} source */
export const whose = ({ run_name }) => `run “${run_name}”`;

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
  const steps = (ownUnit === "elapsed" ? null : window)
    ?.map((step) => step.toLocaleString("en-US"))
    .join(" to ");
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
    notes: [steps ? `steps ${steps}` : "", marks("findings", "▼"), marks("restarts", "dashed:")],
  };
}
