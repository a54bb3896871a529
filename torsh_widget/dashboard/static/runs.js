// Which runs the plots draw, and in which groups. The page decides, so that it can with no kernel.
import { remembered, standings } from "./board_standings.js";

/** @typedef {import("./context.js").Context} Context */
/**
 * @typedef {object} ListedRun
 * @property {string} key
 * @property {string} label
 * @property {string} colour
 * @property {boolean} isTicked
 * @property {number} place An order that stays as it is while results change.
 */
/**
 * @typedef {object} RunGroup
 * @property {string} key
 * @property {string} label
 * @property {string} colour
 * @property {number} place
 * @property {ListedRun[]} members
 * @property {number} size How many of its runs pass the filter. More than `members` where too many do.
 */
/**
 * @typedef {object} Selection
 * @property {ListedRun[]} runs Those that pass the filter, in the table's order, up to the most that are drawn.
 * @property {RunGroup[]} groups The same runs by `group_by`; none without it.
 * @property {number} total All runs, whatever the filter.
 * @property {number} tooMany Those that pass the filter and are ticked, but are past the most that are drawn.
 */

export const MOST_DRAWN = 100;
const [lastMade, lastSelection, lastLeftOut] = [remembered(), remembered(), remembered()];

/** @param {import("./board_standings.js").Standings} ranked @param {Set<string>} unticked @returns {Selection} */
function select({ board, rows, groups }, unticked) {
  /** @type {Map<string, ListedRun>} */
  const listed = new Map();
  let [ticked, others] = [0, 0];
  for (const { key, name, colour, place } of groups.length ? groups.flatMap((group) => group.rows) : rows) {
    const isTicked = board.rows.length === 1 || !unticked.has(key);
    if ((isTicked ? ++ticked : ++others) <= MOST_DRAWN)
      listed.set(key, { key, label: name, colour, isTicked, place });
  }
  const drawn = groups.map(({ key, label, colour, place, rows: own }) => {
    return {
      key,
      label,
      colour,
      place,
      size: own.length,
      members: own.flatMap((row) => listed.get(row.key) ?? []),
    };
  });
  return {
    runs: [...listed.values()],
    groups: drawn.filter((group) => group.members.length),
    total: board.rows.length,
    tooMany: Math.max(ticked - MOST_DRAWN, 0),
  };
}

/** The same object until it changes. Every card is updated when it does. @param {Context} context @returns {Selection} */
export function runSelection(context) {
  const [ranked, { unticked }] = [standings(context), context.choices()];
  return lastMade(context, [ranked, unticked], () => {
    const selection = select(ranked, new Set(unticked));
    return lastSelection(context, [JSON.stringify(selection)], () => selection);
  });
}

/** Of more runs than can be open at once, tells the kernel which it need not open. @param {Context} context */
export function tellLeftOut(context) {
  const [selection, { board, rows }] = [runSelection(context), standings(context)];
  if (context.offline || !board.rows.length) return;
  lastLeftOut(context, [selection], () => {
    const drawn = new Set(selection.runs.filter((run) => run.isTicked).map((run) => run.key));
    const keys = board.rows.length > MOST_DRAWN ? board.rows.map((row) => row.key) : [];
    const left_out = keys.filter((key) => !drawn.has(key));
    if (JSON.stringify(left_out) !== JSON.stringify(context.choices().left_out)) context.choose({ left_out });
    // For `monitor.figure`.
    const passing = new Set(rows);
    const filtered_out = board.rows.filter((row) => !passing.has(row)).map((row) => row.key);
    if (JSON.stringify(filtered_out) !== JSON.stringify(context.choices().filtered_out))
      context.choose({ filtered_out });
  });
}

/** @param {Context} context @param {string[]} keys @param {boolean} isTicked */
export function tickRuns(context, keys, isTicked) {
  const changed = new Set(keys);
  const others = context.choices().unticked.filter((key) => !changed.has(key));
  context.choose({ unticked: isTicked ? others : [...others, ...changed] });
}

/** Draws these runs and no others. @param {Context} context @param {string[]} keys */
export function tickOnly(context, keys) {
  const kept = new Set(keys);
  const all = standings(context).board.rows.map((row) => row.key);
  context.choose({ unticked: all.filter((key) => !kept.has(key)) });
}

/** Shows one run's own panels, or with "" all the runs. @param {Context} context @param {string} key */
export function openRun(context, key) {
  // What was chosen for one run, or for all, would mean something else for another.
  const fresh = { window: null, follow: true, step: null, ranks: [], heat_metric: null, layer: null };
  context.choose({ ...fresh, opened: key, tab: "" });
}
