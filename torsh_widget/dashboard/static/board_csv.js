// The leaderboard as a file: the runs or groups that pass the filter, in their order, with every column.
import { figuresOf } from "./board_groups.js";
import { isResult } from "./board_rows.js";
import { isNumeric, numberOf, plainText } from "./board_values.js";
import { remarksOn, unfinishedIn } from "./board_words.js";
import { csvFile, download } from "./files.js";

/** A whole number that is too large for a float keeps its digits. @param {import("./board_values.js").MaybeCell} cell */
export function fileValue(cell) {
  if (cell === undefined || typeof cell === "number") return cell;
  return isNumeric(cell) && !/\d$/.test(cell) ? numberOf(cell) : plainText(cell);
}

/** @param {import("./board_standings.js").Standings} ranked */
export function saveTable(ranked) {
  const { board, rows, groups, groupedBy } = ranked;
  const columns = [...board.columns.values()];
  if (!groups.length) {
    const lines = rows.map((row) =>
      columns.map(({ id }) => (id === "verdict" ? row.verdict : fileValue(row.cells.get(id)))),
    );
    return download(
      csvFile(
        columns.map(({ id }) => id),
        lines,
      ),
      "runs.csv",
    );
  }
  const results = columns.filter(isResult).map(({ id }) => id);
  const names = results.flatMap((id) => [`${id}.mean`, `${id}.std`, `${id}.count`]);
  const lines = groups.map((group) => [
    ...group.values.map(fileValue),
    group.rows.length,
    [unfinishedIn(group.rows), remarksOn(ranked, group)].filter(Boolean).join("; "),
    ...results.flatMap((id) => {
      const { mean, spread, count } = figuresOf(group.rows, id);
      return [fileValue(mean), spread, count];
    }),
  ]);
  download(csvFile([...groupedBy.map(({ id }) => id), "runs", "remarks", ...names], lines), "groups.csv");
}
