// Several metrics on one plot, made from the plot of each.

const NOT_FINITE = "NaN or ∞";
const MOST_IN_TITLE = 3;

/** One set of columns from several, without the rows that repeat. @param {any[]} parts @param {boolean} onceEach */
function stacked(parts, onceEach) {
  const names = Object.keys(parts[0]);
  const rows = parts.flatMap((part) => Array.from(part.x, (_, at) => names.map((name) => part[name][at])));
  const kept = onceEach ? [...new Map(rows.map((row) => [String(row), row])).values()] : rows;
  return Object.fromEntries(names.map((name, at) => [name, kept.map((row) => row[at])]));
}

/** What holds for every metric is said once, and the rest with its metric's name. @param {any[]} plots @param {(plot: any) => string[]} of */
function remarks(plots, of) {
  const isOfAll = (/** @type {string} */ text) => plots.every((plot) => of(plot).includes(text));
  return [
    ...new Set(
      plots.flatMap((plot) => of(plot).map((text) => (isOfAll(text) ? text : `${plot.title}: ${text}`))),
    ),
  ];
}

/** @param {string[]} names */
export const titleOf = (names) =>
  names.length > MOST_IN_TITLE
    ? `${names.slice(0, 2).join(", ")} and ${names.length - 2} more`
    : names.join(", ");

/**
 * Of one run, each metric gets a colour. Of several, the colours are the runs', and each metric gets a line style.
 * @param {any[]} plots With one x axis. @param {string[]} colours
 */
export function joined(plots, colours) {
  if (plots.length === 1) return plots[0];
  const { data } = plots[0];
  const isShared = (/** @type {string} */ name) => plots.every((plot) => plot.data[name] === data[name]);
  // Only a first curve could show its band, and ranks' curves could not be told apart.
  const curves = plots.flatMap((plot, at) =>
    data.is_overlay
      ? plot.data.curves.filter((/** @type {any} */ curve) => curve.series)
      : [
          {
            ...plot.data.curves[0],
            colour: colours[at],
            cross_colour: colours[at],
            low: undefined,
            high: undefined,
          },
        ],
  );
  const legend = data.is_overlay ? [] : plots.map((plot, at) => [plot.title, colours[at]]);
  const isBroken = curves.some((curve) => !curve.value.every(Number.isFinite));
  const names = new Set(plots.flatMap((plot) => Object.keys(plot.sources ?? {})));
  const sources = [...names].map((name) => [
    name,
    stacked(
      plots.flatMap((plot) => plot.sources?.[name] ?? []),
      name !== "superseded",
    ),
  ]);
  const notesOf = (/** @type {any} */ plot) =>
    (plot.note ?? "").replace("mean and range", "mean").split("; ").filter(Boolean);
  return {
    title: titleOf(plots.map((plot) => plot.title)),
    note: remarks(plots, notesOf).join("; "),
    legend: isBroken ? [...legend, [NOT_FINITE, "#8d96a3"]] : legend,
    sources: Object.fromEntries(sources),
    data: {
      ...data,
      curves,
      unit: isShared("unit") ? data.unit : "",
      smoothing: isShared("smoothing") ? data.smoothing : null,
      x_turns: plots.some((plot) => plot.data.x_turns),
      caveats: remarks(plots, (plot) => plot.data.caveats ?? []),
    },
  };
}
