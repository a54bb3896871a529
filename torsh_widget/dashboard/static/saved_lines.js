// What a line plot puts into saved files.

import { gridSize, meanAndBand } from "./bands.js";
import { hasWhole, qualified, tableOf } from "./plot_values.js";
import { whose, xAxisOf } from "./saved_axis.js";

/** @typedef {import("./kernel_values.js").Series} Series */
/** @typedef {import("./context.js").LegendEntry} LegendEntry */

const OVER_RANKS = "mean over ranks";
const OF_GROUP = "mean of the group's runs; low and high are one standard deviation away";

/** How the points of a curve fall short of its values. @param {any} curve */
function shortfallOf({ source, width, last_step, isRounded }) {
  if (source.kind === "system") return "thinned and rounded";
  if (last_step) return "mean of the finite values from step to last_step";
  const thinned =
    width > 1 ? `thinned to the extremes of each ${width} steps` : "only the points that were drawn";
  return isRounded ? `${thinned}, rounded to float32` : thinned;
}

/** The range over ranks goes with their mean, where the plot shows it. @param {any} curve @param {any} data */
const showsRanks = (curve, data) =>
  Boolean(curve.low) && curve.source.meaning === OVER_RANKS && !data.from_zero;

/** One curve as the page has it. @param {any} curve @param {Float64Array | undefined} smooth @param {boolean} isWhole @param {any} data @returns {Series} */
function drawnSeries(curve, smooth, isWhole, data) {
  const { source, step, x, value, last_step, low, high, attempt, is_guess, averaged } = curve;
  const hasBand = last_step || (isWhole && showsRanks(curve, data));
  return {
    source: isWhole ? source : qualified(source, shortfallOf(curve)),
    columns: {
      step,
      x,
      value,
      last_step,
      attempt,
      is_guess,
      averaged,
      smooth,
      ...(hasBand && { low, high }),
    },
  };
}

/** @param {any} group @param {Series[]} members Their exact values. @returns {any} */
function exactMean(group, members) {
  /** @param {string} name */
  const meanOf = (name) => {
    const curves = members.map(({ columns }) => /** @type {any} */ ({ ...columns, value: columns[name] }));
    return meanAndBand(curves, gridSize(curves));
  };
  const [raw, smooth] = [meanOf("value"), group.smooth && meanOf("smooth")];
  return smooth ? { ...raw, smooth: smooth.value, low: smooth.low, high: smooth.high } : raw;
}

/** @param {any} group @param {Series[] | null} members If they are exact. @param {string} unit @returns {Series} */
function groupSeries(group, members, unit) {
  const { x, value, low, high, count, smooth, is_interpolated } = members ? exactMean(group, members) : group;
  const source = {
    ...group.members[0].source,
    run_name: "",
    rank: null,
    meaning: OF_GROUP + (smooth ? " from the smoothed mean" : ""),
  };
  const step = unit === "step" ? x : x.map(() => Number.NaN);
  return {
    source: members
      ? source
      : qualified(source, group.bucket > 1 ? `from means over ${group.bucket} steps` : "as drawn"),
    group: group.label,
    caveatAt: (at) =>
      (count[at] < group.size ? `only ${count[at]} of ${group.size} runs: ` : "") +
      (is_interpolated[at] ? "some runs interpolated between their points: " : ""),
    columns: { step, x, value, low, high, count, smooth },
  };
}

/** The grey line of earlier attempts, without the points that lift its pen. @param {any} content @param {import("./plot_values.js").Source[]} sources @returns {Series} */
function drawnSuperseded({ title, sources: { superseded } }, sources) {
  /** @param {Float64Array} column */
  const kept = (column) => column.filter((_, at) => superseded.step[at] !== superseded.step[at - 1]);
  const [step, x, value] = [superseded.step, superseded.x, superseded.value].map(kept);
  const source = sources.length > 1 ? { ...sources[0], metric: title } : sources[0];
  return { source: qualified(source, "perhaps thinned"), columns: { step, x, value } };
}

/** @param {any} content @param {any} drawn @param {import("./context.js").Context} context @returns {LegendEntry[]} */
function legendOf(content, { legend: runs, styles, curves, groups }, context) {
  const own = content.legend ?? [];
  const sizes = new Map(groups.map((/** @type {any} */ { label, size }) => [label, ` (n=${size})`]));
  const legend = runs.map((/** @type {string[]} */ [label, colour]) => [
    label + (sizes.get(label) ?? ""),
    colour,
  ]);
  const lone = !legend.length && curves.length === 1 ? [[curves[0].name, curves[0].colour]] : [];
  const named = [
    ...legend,
    ...(own.some((/** @type {string[]} */ [, colour]) => colour === lone[0]?.[1]) ? [] : lone),
    ...own,
  ];
  return [
    ...named.map(([label, colour]) => [label, colour, []]),
    ...styles.map((/** @type {[string, number[]]} */ [label, dash]) => [label, context.theme().text, dash]),
  ];
}

/**
 * @param {any} content @param {any} drawn What the plot shows now. @param {HTMLElement} body
 * @param {import("./context.js").Context} context @returns {import("./context.js").Saved}
 */
export function savedLines(content, drawn, body, context) {
  const { data } = content;
  const { curves, smooth, groups } = /** @type {Record<string, any[]>} */ (drawn);
  const { smoothing, log_y, superseded, window } = context.choices();
  const axis = xAxisOf(body, context, data.seconds ? "elapsed" : data.own_x);
  const isSmoothed = smooth.some(Boolean);
  const hasGrey = superseded && content.sources?.superseded?.x.length > 0;
  // Several metrics on one plot each have such a line.
  const grey = content.source
    ? [content.source]
    : curves.map(({ source }) => ({ ...source, kind: "superseded", meaning: "superseded" }));
  // A bucket's range over ranks is that of all its steps.
  const areWhole = curves.map(
    (curve) => hasWhole(curve.source, context) && (curve.width === 1 || !showsRanks(curve, data)),
  );

  /** @param {Series[]} series @param {boolean} isExact */
  function finish(series, isExact) {
    const labels = new Map(
      groups.flatMap(({ members, label }) => members.map((/** @type {any} */ one) => [one, label])),
    );
    const own = series.map((one, at) => {
      const { low, high, ...plain } = one.columns;
      const keepsBand = !curves[at] || plain.last_step || showsRanks(curves[at], data);
      return { ...one, group: labels.get(curves[at]), columns: keepsBand ? one.columns : plain };
    });
    const membersOf = (/** @type {any} */ group) =>
      group.members.map((/** @type {any} */ one) => own[curves.indexOf(one)]);
    return [
      ...own,
      ...groups.map((group) => groupSeries(group, isExact ? membersOf(group) : null, axis.unit)),
    ];
  }

  /** @type {import("./plot_values.js").Plotted} */
  const plotted = {
    ...axis,
    sources: [...curves.map((curve) => curve.source), ...(hasGrey ? grey : [])],
    steps: data.own_x && (window ?? [Number.NEGATIVE_INFINITY, Number.POSITIVE_INFINITY]),
    isWhole: areWhole.every(Boolean) && !hasGrey,
    drawn: () => [
      ...curves.map((curve, at) => drawnSeries(curve, smooth[at], areWhole[at], data)),
      ...(hasGrey ? [drawnSuperseded(content, grey)] : []),
    ],
    request: { smoothing: isSmoothed ? smoothing : 0 },
    finish,
  };
  const runs = new Set(curves.map((curve) => curve.source.run_name));
  const metrics = new Set(curves.map(({ source }) => source.kind === "logged" && source.metric));
  const widest = Math.max(...curves.map((curve) => (curve.source.is_whole ? 1 : curve.width)));
  return {
    axes: [axis.title, data.unit || (metrics.size === 1 && [...metrics][0]) || content.title],
    legend: legendOf(content, drawn, context),
    notes: [
      runs.size === 1 ? whose(curves[0].source) : "",
      ...axis.notes,
      log_y && !data.from_zero ? "log scale" : "",
      isSmoothed ? `smoothing ${smoothing}, raw behind` : "",
      groups.length ? "mean ± 1 SD" : "",
      widest > 1 && !data.from_zero && !groups.length
        ? `extremes of each ${widest.toLocaleString("en-US")} steps`
        : "",
      drawn.remark,
    ],
    table: (say) => tableOf(context, plotted, say),
  };
}
