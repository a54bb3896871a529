// Which runs the plots draw, and in which groups. The page decides, so that it can with no kernel.
import { remembered, standings } from "./board_standings.js";

/** @typedef {import("./context.js").Context} Context */
/** @typedef {import("./board_rows.js").Row} Row */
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
 * @property {string[]} keys Of all its runs that pass the filter.
 * @property {number} size How many of its runs pass the filter. More than `members` where too many do.
 */
/**
 * @typedef {object} Selection
 * @property {ListedRun[]} runs Those that are drawn, and unticked ones that could be, in the table's order.
 * @property {RunGroup[]} groups The same runs by `group_by`; none without it.
 * @property {number} total All runs, whatever the filter.
 * @property {string[]} wanted The runs to draw, also those whose curves are still to come.
 * @property {string} shortfall Which ticked runs that pass the filter are not drawn, and why.
 */

const MOST_DRAWN = 100;
const [lastMade, lastSelection, lastLeftOut] = [remembered(), remembered(), remembered()];

/**
 * The groups take turns, and each gives its runs in the order of their lots. The table's order would give
 * the best of each, whose mean is not the group's. `sampling.py` picks the same runs.
 * @param {Row[][]} groups
 */
function sampleOf(groups) {
  const turns = groups.flatMap((rows) =>
    [...rows].sort((one, other) => one.lot - other.lot).map((row, turn) => ({ row, turn })),
  );
  turns.sort((one, other) => one.turn - other.turn || one.row.lot - other.row.lot);
  return new Set(turns.slice(0, MOST_DRAWN).map(({ row }) => row));
}

/**
 * The runs to draw, and those of them that can be. A group that lacks one is not drawn at all, since those
 * that happen to be open are mostly its best.
 * @param {Row[][]} groups @param {(row: Row) => boolean} hasCurves
 */
function ofGroups(groups, hasCurves) {
  const wanted = sampleOf(groups);
  const samples = groups.map((rows) => rows.filter((row) => wanted.has(row)));
  return { wanted: [...wanted], drawn: samples.filter((rows) => rows.every(hasCurves)).flat() };
}

/** @param {Row[]} rows @param {(row: Row) => boolean} hasCurves @param {boolean} offline */
function ofRuns(rows, hasCurves, offline) {
  const wanted = rows.slice(0, MOST_DRAWN);
  return { wanted, drawn: (offline ? rows : wanted).filter(hasCurves).slice(0, MOST_DRAWN) };
}

/** @param {number} part @param {number} whole */
const share = (part, whole) => `${part.toLocaleString("en-US")} of ${whole.toLocaleString("en-US")}`;

/**
 * @param {Row[][]} groups The ticked runs of each.
 * @param {Row[]} wanted @param {Set<Row>} drawn @param {string} whyLacking
 */
function shortfallOfGroups(groups, wanted, drawn, whyLacking) {
  const sampled = new Set(wanted);
  const shown = groups.filter((rows) => rows.some((row) => drawn.has(row)));
  const [asked, all] = [groups.filter((rows) => rows.some((row) => sampled.has(row))), shown.flat().length];
  return [
    drawn.size < all && `means of a random sample of each group, ${share(drawn.size, all)} runs`,
    asked.length < groups.length && `${share(asked.length, groups.length)} groups, picked at random`,
    shown.length < asked.length &&
      `${share(asked.length - shown.length, groups.length)} groups not drawn: ${whyLacking}`,
  ];
}

/** @param {Row[]} ticked @param {Set<Row>} drawn @param {string} whyLacking */
function shortfallOfRuns(ticked, drawn, whyLacking) {
  const reach = drawn.size < MOST_DRAWN ? 0 : ticked.indexOf([...drawn][MOST_DRAWN - 1]) + 1;
  const lacking = ticked.slice(0, reach || undefined).length - drawn.size;
  const first = `only the first ${share(MOST_DRAWN, ticked.length)} ticked runs, in the table's order`;
  return [
    reach > 0 && reach < ticked.length && first,
    lacking > 0 && `${share(lacking, ticked.length)} ticked runs not drawn: ${whyLacking}`,
  ];
}

/**
 * @param {import("./board_standings.js").Standings} ranked @param {Set<string>} unticked
 * @param {Set<string>} open The runs whose curves the page has. @param {boolean} offline @returns {Selection}
 */
function select({ board, rows, groups }, unticked, open, offline) {
  const isTicked = (/** @type {Row} */ row) => board.rows.length === 1 || !unticked.has(row.key);
  const hasCurves = (/** @type {Row} */ row) => open.has(row.key);
  const lists = groups.length ? groups.map((group) => group.rows) : [rows];
  const ticked = lists.map((own) => own.filter(isTicked)).filter((own) => own.length);
  const { wanted, drawn: some } = groups.length
    ? ofGroups(ticked, hasCurves)
    : ofRuns(ticked.flat(), hasCurves, offline);
  const drawn = new Set(some);
  const hidden = lists.map((own) => own.filter((row) => !isTicked(row) && (!offline || hasCurves(row))));
  const offered = groups.length ? sampleOf(hidden) : new Set(hidden[0].slice(0, MOST_DRAWN));
  const listed = lists.map((own) =>
    own
      .filter((row) => drawn.has(row) || offered.has(row))
      .map((row) => {
        const { key, name, colour, place } = row;
        return { key, label: name, colour, isTicked: drawn.has(row), place };
      }),
  );
  const why = offline
    ? "this report had no room for their curves"
    : "the kernel has yet to send their curves";
  const shortfall = groups.length
    ? shortfallOfGroups(ticked, wanted, drawn, why)
    : shortfallOfRuns(ticked.flat(), drawn, why);
  return {
    runs: listed.flat(),
    groups: groups
      .map(({ key, label, colour, place, rows: own }, at) => {
        return {
          key,
          label,
          colour,
          place,
          size: own.length,
          keys: own.map((row) => row.key),
          members: listed[at],
        };
      })
      .filter((group) => group.members.length),
    total: board.rows.length,
    wanted: wanted.map((row) => row.key),
    shortfall: shortfall.filter(Boolean).join("; "),
  };
}

/** The same object until it changes. Every card is updated when it does. @param {Context} context @returns {Selection} */
export function runSelection(context) {
  const [ranked, { unticked }, index] = [standings(context), context.choices(), context.part("run_rows")];
  return lastMade(context, [ranked, unticked, index], () => {
    const selection = select(ranked, new Set(unticked), new Set(index?.open), context.offline);
    return lastSelection(context, [JSON.stringify(selection)], () => selection);
  });
}

/** Of more runs than can be open at once, tells the kernel which it need not open. @param {Context} context */
export function tellLeftOut(context) {
  const [selection, { board, rows }] = [runSelection(context), standings(context)];
  if (context.offline || !board.rows.length) return;
  lastLeftOut(context, [selection, rows.length, board.rows.length], () => {
    const drawn = new Set(selection.wanted);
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
