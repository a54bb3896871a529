// What the header of several runs takes from the leaderboard, which only the page has as the viewer set it up.
import { figuresOf } from "./board_groups.js";
import { standings } from "./board_standings.js";
import { rounded, wholeValues } from "./board_values.js";
import { columnTitle, leaders } from "./board_words.js";
import { runSelection } from "./runs.js";

/** @typedef {import("./board_standings.js").Standings} Standings */

const LONGEST_NAME = 22; // letters. A longer one would be cut just where its values are
const LONGEST_VALUES = 30;

/** While runs are grouped, the best single run is only a lucky seed. @param {Standings} ranked */
function bestGroup(ranked) {
  const [{ board, rows, result, groupedBy }, { first, write }] = [ranked, leaders(ranked)];
  if (!result || !first) return [["best group", "–"]];
  const { spread, count } = figuresOf(first.rows, result.id);
  const isLong = first.label.length > LONGEST_NAME;
  const label = [
    "best group",
    rows.length < board.rows.length && "of those filtered",
    rows.some((row) => row.goesOn) && "so far",
    first.doubt && `(${first.doubt})`,
    isLong && `by ${groupedBy.map((setting) => setting.name).join(", ")}`,
  ];
  return [
    [label.filter(Boolean).join(" "), isLong ? wholeValues(first.brief, LONGEST_VALUES) : first.label],
    [`its mean ${result.kind === "summary" ? result.name : columnTitle(result)}`, write(first.cell)],
    ["standard deviation", spread === undefined ? "–" : rounded(spread, 3)],
    ["runs", count < first.rows.length ? `${count} of ${first.rows.length}` : String(count)],
  ];
}

/** The kernel counts the runs that it has open, and only the page knows which it draws. @param {import("./context.js").Context} context */
function curvesDrawn(context) {
  const drawn = runSelection(context).runs.filter((run) => run.isTicked).length;
  const { length } = standings(context).rows;
  return drawn < length
    ? `curves of ${drawn.toLocaleString("en-US")} of ${length.toLocaleString("en-US")}`
    : "";
}

/** @param {any} header @param {import("./context.js").Context} context */
export function withStandings(header, context) {
  if (!header.tally) return header;
  const ranked = standings(context);
  const grouped = ranked.groups.length ? { figures: bestGroup(ranked), figure_runs: [] } : {};
  const ungrouped = ranked.unknown.length ? `not grouped by “${ranked.unknown.join("”, “")}”` : "";
  const timing = header.timing?.startsWith("curves of") ? curvesDrawn(context) : header.timing;
  return { ...header, ...grouped, timing: [timing, ungrouped].filter(Boolean).join(", ") };
}
