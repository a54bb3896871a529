// What the header of several runs takes from the leaderboard, which only the page has as the viewer set it up.
import { figuresOf } from "./board_groups.js";
import { standings } from "./board_standings.js";
import { rounded } from "./board_values.js";
import { columnTitle, leaders } from "./board_words.js";

/** @typedef {import("./board_standings.js").Standings} Standings */

const LONGEST_NAME = 22; // letters. A longer one would be cut just where its values are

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
    [label.filter(Boolean).join(" "), isLong ? first.brief : first.label],
    [`its mean ${result.kind === "summary" ? result.name : columnTitle(result)}`, write(first.cell)],
    ["standard deviation", spread === undefined ? "–" : rounded(spread, 3)],
    ["runs", count < first.rows.length ? `${count} of ${first.rows.length}` : String(count)],
  ];
}

/** @param {any} header @param {import("./context.js").Context} context */
export function withStandings(header, context) {
  if (!header.tally) return header;
  const ranked = standings(context);
  const grouped = ranked.groups.length ? { figures: bestGroup(ranked), figure_runs: [] } : {};
  const ungrouped = ranked.unknown.length ? `not grouped by “${ranked.unknown.join("”, “")}”` : "";
  return { ...header, ...grouped, timing: [header.timing, ungrouped].filter(Boolean).join(", ") };
}
