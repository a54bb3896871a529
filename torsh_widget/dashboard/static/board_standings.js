// The leaderboard as the viewer has set it up: which runs and groups, in which order.
import { labelsOnOffer, parseFilter } from "./board_filter.js";
import { figuresOf, groupingBy, makeGroups, sharedCell } from "./board_groups.js";
import { isResult, readBoard } from "./board_rows.js";
import { compareCells } from "./board_values.js";

/** @typedef {import("./context.js").Context} Context */
/** @typedef {import("./board_rows.js").Row} Row */
/** @typedef {import("./board_rows.js").Column} Column */
/** @typedef {import("./board_groups.js").Group} Group */
/**
 * @typedef {object} Setup The choice `leaderboard`. What is absent is as usual.
 * @property {string} [filter]
 * @property {[id: string, isDescending: boolean]} [sort]
 * @property {string} [result] The last result that was sorted by. The best is marked by it.
 * @property {string[]} [added] Columns.
 * @property {string[]} [removed]
 * @property {string[]} [expanded] Groups.
 * @property {string} [selected] A run.
 * @property {boolean} [beside] A few runs are shown side by side.
 * @property {boolean} [plot]
 * @property {string} [x] The plot's setting.
 * @property {string} [y] Its result.
 */
/** @typedef {{main: string, headline: string[], unranked: string}} Ranker Columns, and why no headline ranks. */
/** @typedef {ReturnType<typeof rank>} Standings */

const SEVERITIES = ["error", "warning", "info"];

/** Keeps a context's answer until one of its inputs is another. */
export function remembered() {
  /** @type {WeakMap<Context, {inputs: unknown[], answer: any}>} */
  const kept = new WeakMap();
  /** @type {<Answer>(context: Context, inputs: unknown[], make: () => Answer) => Answer} */
  return (context, inputs, make) => {
    const last = kept.get(context);
    if (last?.inputs.length === inputs.length && inputs.every((one, at) => one === last.inputs[at]))
      return last.answer;
    const answer = make();
    kept.set(context, { inputs, answer });
    return answer;
  };
}
const [lastBoard, lastStandings] = [remembered(), remembered()];

/** @param {Context} context @returns {Setup} */
export const setupOf = (context) => context.choices().leaderboard;
/** @param {Context} context @param {Setup} change */
export const setUp = (context, change) => context.choose({ leaderboard: { ...setupOf(context), ...change } });

/** @param {Context} context */
function boardOf(context) {
  const index = context.part("run_rows") ?? {};
  const parts = (index.slices ?? []).map(context.part).filter(Boolean);
  return lastBoard(context, parts, () => readBoard(parts, index));
}

/** The worst verdict is the first. @param {Row} row @param {Column} column */
function rowValue(row, { id }) {
  const cell = row.cells.get(id);
  return id === "verdict" && cell ? `"${SEVERITIES.indexOf(row.severity)}${cell}` : cell;
}

/** @param {Group} group @param {Column} column */
function groupValue({ rows, label }, column) {
  if (column.id === "name") return JSON.stringify(label);
  if (column.id === "status") return rows.length;
  if (column.id === "verdict") return -rows.filter((row) => row.verdict).length || undefined;
  return hasMean(column) ? figuresOf(rows, column.id).mean : sharedCell(rows, column.id);
}

/** @param {Column} column */
export const hasMean = (column) =>
  isResult(column) || column.kind === "best_step" || ["steps", "seconds"].includes(column.id);

/**
 * @template Item
 * @param {Item[]} items
 * @param {[Column, boolean][]} order Each column, and whether it descends.
 * @param {(item: Item, column: Column) => import("./board_values.js").MaybeCell} valueIn
 */
function sorted(items, order, valueIn) {
  const keyed = items.map((item) => ({ item, keys: order.map(([column]) => valueIn(item, column)) }));
  keyed.sort((a, b) =>
    order.reduce((so, [, down], at) => so || compareCells(a.keys[at], b.keys[at], down), 0),
  );
  return keyed.map(({ item }) => item);
}

/** @param {import("./board_rows.js").Board} board @param {Setup} setup @param {string[]} groupBy @param {Ranker} ranker */
function rank(board, setup, groupBy, { main, headline, unranked }) {
  const result = board.columns.get(setup.result ?? "") ?? board.columns.get(main);
  const chosen = board.columns.get(setup.sort?.[0] ?? "");
  /** @type {[Column, boolean][]} */
  const order = [];
  if (chosen) order.push([chosen, Boolean(setup.sort?.[1])]);
  if (result) order.push([result, result.end === "max"]);
  const { passes, problems } = parseFilter(board, board.rows.length > 1 ? (setup.filter ?? "") : "");
  const rows = sorted(board.rows.filter(passes), order, rowValue);
  const { settings, unknown } = groupingBy(board, board.rows.length > 1 ? groupBy : []);
  const everyGroup = makeGroups(board, settings);
  const places = new Map(everyGroup.length ? rows.map((row, at) => [row, at]) : []);
  const placeOf = (/** @type {Row} */ row) => places.get(row) ?? 0;
  const left = everyGroup.map((group) => ({
    ...group,
    rows: group.rows.filter((row) => places.has(row)).sort((a, b) => placeOf(a) - placeOf(b)),
  }));
  const groups = sorted(
    left.filter((group) => group.rows.length),
    order,
    groupValue,
  );
  return {
    board,
    main: board.columns.get(main),
    headline: headline.flatMap((id) => board.columns.get(id) ?? []),
    unranked: result?.id === main ? unranked : "",
    result,
    sort: order.at(0),
    rows,
    groups,
    groupedBy: settings,
    unknown,
    problems,
    hints: rows.length ? [] : labelsOnOffer(board, setup.filter ?? ""),
  };
}

/** The same object until it changes. @param {Context} context */
export function standings(context) {
  const [board, { group_by, leaderboard }] = [boardOf(context), context.choices()];
  const { main = "", headline = [], unranked = "" } = context.part("run_rows") ?? {};
  const ranker = { main, headline, unranked };
  const asked = JSON.stringify([leaderboard.filter, leaderboard.sort, leaderboard.result, group_by, ranker]);
  return lastStandings(context, [board, asked], () => rank(board, leaderboard, group_by, ranker));
}
