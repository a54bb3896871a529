// What a line plot draws of the curves that it was sent: the ticked runs, or the means of their groups.

import { gridSize, meanAndBand } from "./bands.js";
import { runSelection } from "./runs.js";
import { smoothed, smoothedMeans } from "./smoothing.js";

/** @typedef {import("./lines.js").Curve} Curve */
/**
 * @typedef {object} Group What a group's mean has beyond a run's curve.
 * @property {string} label
 * @property {Curve[]} members
 * @property {number} size Its ticked runs, some of which may have no such curve.
 * @property {number} bucket How many steps each member's values are means of.
 * @property {Float64Array} count
 * @property {Float64Array} deviation Of the smoothed members, if they are. So are `least`, and the band.
 * @property {Float64Array} least
 * @property {Float64Array} is_interpolated
 */

/** @type {WeakMap<Curve, {weight: number, column: Float64Array}>} */
const lastSmoothed = new WeakMap();
/** @type {WeakMap<Curve, {inputs: unknown[], curves: Curve[]}>} By a group's first member. */
const lastGrouped = new WeakMap();

/** @param {any} data @param {Curve} curve @param {number} weight */
export function smoothOf(data, curve, weight) {
  if (!weight || data.from_zero) return undefined;
  if (curve.group || data.smoothing === weight) return curve.smooth;
  if (lastSmoothed.get(curve)?.weight !== weight)
    lastSmoothed.set(curve, { weight, column: smoothed(curve, weight) });
  return lastSmoothed.get(curve)?.column;
}

/** A member's NaN and infinity, which its group's mean leaves out. @param {Curve} member @param {string} colour @returns {Curve[]} */
function crossesOf(member, colour) {
  if (member.value.every(Number.isFinite)) return [];
  const [x, step, value] = [member.x, member.step, member.value].map((column) =>
    column.filter((_, at) => !Number.isFinite(member.value[at])),
  );
  const { name, run, width } = member;
  return [{ x, step, value, name, run, width, colour, cross_colour: colour, dotted: false, skipped: null }];
}

/**
 * One series of a group: its mean, and then its members' crosses.
 * @param {any} data @param {Curve[]} members @param {number} weight
 * @param {{label: string, name: string, colour: string, size: number}} group @returns {Curve[]}
 */
function groupCurves(data, members, weight, { label, name, colour, size }) {
  // A thinned curve has its buckets' extremes, whose mean is not the mean of the values.
  const plain = members.map((curve) => curve.means ?? curve);
  const most = gridSize(plain);
  const raw = meanAndBand(plain, most);
  const smoothMembers = members.map((curve, at) => {
    const own = smoothOf(data, curve, weight);
    return own && { ...plain[at], value: curve.means ? smoothedMeans(curve, curve.means, own, weight) : own };
  });
  const smooth = smoothMembers.every((one) => one !== undefined)
    ? meanAndBand(smoothMembers, most)
    : undefined;
  const { deviation, least, low, high } = smooth ?? raw;
  const bucket = Math.max(...members.map((curve) => (curve.means || joinsSteps(curve) ? curve.width : 1)));
  const { x, value, attempt, count, is_interpolated } = raw;
  const mean = {
    ...{ x, value, attempt, low, high, smooth: smooth?.value, step: x.map(() => Number.NaN) },
    ...{ name, label, colour, cross_colour: colour, series: members[0].series, dotted: members[0].dotted },
    ...{ width: 1, skipped: null },
    group: { label, members, size, bucket, count, deviation, least, is_interpolated },
  };
  return [mean, ...members.flatMap((member) => crossesOf(member, colour))];
}

/** @param {Curve} curve */
const joinsSteps = ({ step, last_step }) => last_step?.some((last, at) => last > step[at]);

/** @param {any} data @param {Curve[]} curves @param {import("./runs.js").RunGroup[]} groups @param {number} weight */
function grouped(data, curves, groups, weight) {
  const series = [...new Set(curves.flatMap((curve) => curve.series ?? []))];
  const inOrder = [...groups].sort((one, other) => one.place - other.place);
  const all = inOrder.flatMap(({ label, colour, members: runs }) => {
    const keys = new Set(runs.filter((run) => run.isTicked).map((run) => run.key));
    const own = curves.filter((curve) => keys.has(curve.run ?? ""));
    return series.flatMap((one) => {
      const members = own.filter((curve) => curve.series === one);
      if (!members.length) return [];
      const group = { label, name: series.length > 1 ? `${label} · ${one}` : label, colour, size: keys.size };
      const inputs = [weight, data.smoothing, ...Object.values(group), members.length, ...members];
      if (!lastGrouped.get(members[0])?.inputs.every((input, at) => input === inputs[at])) {
        lastGrouped.set(members[0], { inputs, curves: groupCurves(data, members, weight, group) });
      }
      return lastGrouped.get(members[0])?.curves ?? [];
    });
  });
  const means = all.filter((curve) => curve.group);
  return [
    ...means,
    ...all.filter((curve) => !curve.group),
    ...curves.filter((curve) => curve.series === undefined),
  ];
}

/** The marks of these runs only. @param {any} marks @param {Map<string, string>} colours */
function marksOf(marks, colours) {
  if (!marks?.run) return marks;
  const rows = [...marks.run.keys()].filter((at) => colours.has(marks.run[at]));
  const columns = Object.entries(marks).map(([name, column]) => [name, rows.map((at) => column[at])]);
  return { ...Object.fromEntries(columns), colour: rows.map((at) => colours.get(marks.run[at])) };
}

/**
 * A plot's content with only what is chosen. `data.singles` has the runs' own curves, grouped or not.
 * @param {import("./context.js").Context} context @param {any} content
 */
export function chosenContent(context, content) {
  const { data, sources } = content;
  const { runs, groups, total, shortfall } = runSelection(context);
  if (total < 2 || !data.curves.some((/** @type {Curve} */ curve) => curve.run)) return content;
  const ticked = new Map(runs.filter((run) => run.isTicked).map((run) => [run.key, run.colour]));
  /** @type {Curve[]} */
  const singles = data.curves.filter((/** @type {Curve} */ curve) => !curve.run || ticked.has(curve.run));
  const isGrouped = groups.length > 0 && !data.x_turns;
  for (const { members, colour } of isGrouped ? groups : []) {
    for (const { key } of members) if (ticked.has(key)) ticked.set(key, colour);
  }
  const curves = isGrouped ? grouped(data, singles, groups, context.choices().smoothing) : singles;
  const bucket = Math.max(...curves.map((curve) => curve.group?.bucket ?? 1));
  const caveats = [
    shortfall,
    bucket > 1 && !data.from_zero && `bands of means over ${bucket.toLocaleString("en-US")} steps`,
    groups.length > 0 && !isGrouped && "not grouped, as x turns back",
  ];
  const lack = ticked.size
    ? "No run on show has this."
    : runs.length
      ? "No run is ticked."
      : "No run passes the filter.";
  const marks = ["restarts", "findings"]
    .filter((name) => sources?.[name])
    .map((name) => [name, marksOf(sources[name], ticked)]);
  return {
    ...content,
    sources: { ...sources, ...Object.fromEntries(marks) },
    data: {
      ...data,
      curves,
      singles,
      lack: singles.length ? "" : ticked.size ? [lack, shortfall].join(" ").trim() : shortfall || lack,
      caveats: [...(data.caveats ?? []), ...caveats],
    },
  };
}
