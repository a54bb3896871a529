// A plot's values as a tidy table: all of them if the page or the kernel has them, and else what is drawn.

/**
 * @typedef {object} Source See `source.py`.
 * @property {string} kind
 * @property {string} run
 * @property {string} run_name
 * @property {string} metric
 * @property {number | null} rank
 * @property {string | null} layer
 * @property {string} meaning
 * @property {boolean} is_whole
 * @property {number[] | null} window
 */
/** @typedef {import("./kernel_values.js").Series} Series */
/**
 * @typedef {object} Plotted
 * @property {Source[]} sources
 * @property {boolean} isWhole The page has every value in view.
 * @property {() => Series[]} drawn What the page has. The meaning of each says how it falls short.
 * @property {number[]} range Of x.
 * @property {string} unit Of x.
 * @property {number[]} [steps] Those in view, where x does not stand for them.
 * @property {{smoothing?: number, layers?: [number, string][]}} [request]
 * @property {(series: Series[], isExact: boolean) => Series[]} [finish] Adds what the page derives.
 */

const X_NAMES = new Map([
  ["elapsed", "elapsed_seconds"],
  ["wall", "unix_seconds"],
]);

/** Whether the page has all the values of the steps in view. @param {Source} source @param {import("./context.js").Context} context */
export function hasWhole({ is_whole, window: drawn }, context) {
  const { window } = context.choices();
  return is_whole && (!drawn || (window !== null && drawn[0] <= window[0] && window[1] <= drawn[1]));
}

/** @param {Source} source @param {string} shortfall */
export const qualified = (source, shortfall) => ({ ...source, meaning: `${shortfall} (${source.meaning})` });

/** A step's value is "logged" only if it was the one value of that step. @param {Series} series @param {number} at */
function meaningAt({ source: { meaning }, columns }, at) {
  const count = columns.averaged?.[at] ?? 1;
  if (count === 1) return meaning;
  const mean = count ? `mean of the ${count} values` : "the value, or the mean of the values,";
  return meaning.replace("logged", `${mean} logged at this step`);
}

/** @param {Series[]} series @param {Plotted} plotted @param {string} valueName */
function tidy(series, { range: [start, end], steps, unit, request }, valueName) {
  /** @typedef {[string, (one: Series, at: number) => import("./files.js").Cell]} Column */
  /** @param {string} label @param {string} name @returns {Column[]} */
  const numbers = (label, name) =>
    series.some(({ columns }) => columns[name]) ? [[label, (one, at) => one.columns[name]?.[at]]] : [];
  /** @param {string} label @param {(one: Series) => string | null | undefined} of @returns {Column[]} */
  const names = (label, of) => (series.some(of) ? [[label, of]] : []);
  /** @type {Column[]} */
  const columns = [
    ["run", (one) => one.source.run_name],
    ...names("group", (one) => one.group),
    ["metric", (one) => one.source.metric],
    ...names("layer", (one) => one.source.layer),
    ["rank", (one, at) => one.columns.rank?.[at] ?? one.source.rank],
    ["step", (one, at) => (Number.isNaN(one.columns.step[at]) ? null : one.columns.step[at])],
    ...numbers("last_step", "last_step"),
    ...(unit === "step" ? [] : numbers(`plotted_${X_NAMES.get(unit) ?? unit}`, "x")),
    ...numbers("x_is_estimate", "is_guess"),
    [valueName, (one, at) => one.columns.value[at]],
    ...numbers("low", "low"),
    ...numbers("high", "high"),
    ...numbers("runs", "count"),
    ...numbers(`smoothed_${request?.smoothing}`, "smooth"),
    ["meaning", (one, at) => (one.caveatAt?.(at) ?? "") + meaningAt(one, at)],
  ];
  function* rows() {
    for (const one of series) {
      const { x, step, right = x, left = x } = one.columns;
      for (let at = 0; at < x.length; at++) {
        const goesByStep = steps && !Number.isNaN(step[at]);
        const isInView = goesByStep
          ? steps[0] <= step[at] && step[at] <= steps[1]
          : start <= right[at] && left[at] <= end;
        if (isInView) yield columns.map(([, cell]) => cell(one, at));
      }
    }
  }
  return { columns: columns.map(([label]) => label), rows: rows() };
}

/**
 * @param {import("./context.js").Context} context @param {Plotted} plotted @param {(text: string) => void} say
 * @returns {Promise<import("./context.js").Table>}
 */
export async function tableOf(context, plotted, say) {
  const { sources, isWhole, request, finish = (series) => series } = plotted;
  const drawn = plotted.drawn();
  if (isWhole) return tidy(finish(drawn, true), plotted, "value");
  /** @type {import("./kernel_values.js").Answer} */
  let answer = { problem: "a report holds no more" };
  if (!context.offline) {
    say("Fetching every value…");
    const { window, x_axis } = context.choices();
    answer = await context.askForValues({ ...request, sources, window, x_axis });
  }
  if (!answer.series) {
    const caveat = `Saved only the points as drawn, not every logged value: ${answer.problem}.`;
    return { ...tidy(finish(drawn, false), plotted, "drawn_value"), suffix: "-as-drawn", caveat };
  }
  const table = tidy(finish(answer.series, true), plotted, "value");
  const caveat = "Saved only the steps that have been read so far: the history is not all in.";
  return answer.lacks_past ? { ...table, suffix: "-partial", caveat } : table;
}
