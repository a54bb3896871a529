// What the leaderboard says of its best run and of its groups, so that no figure passes for more than it is.
import { figuresOf, mixedSettings } from "./board_groups.js";
import { doubtAbout, verdictText } from "./board_rows.js";
import { compareCells, counted, isNumeric, resultWriter } from "./board_values.js";

/** @typedef {import("./board_rows.js").Row} Row */
/** @typedef {import("./board_rows.js").Column} Column */
/** @typedef {import("./board_groups.js").Group} Group */
/** @typedef {import("./board_standings.js").Standings} Standings */
/** @typedef {import("./board_values.js").MaybeCell} MaybeCell */

const MOST_NAMED = 3;

/** @param {Column} column */
export const columnTitle = ({ kind, name }) =>
  kind === "run" || kind === "config" ? name : `${kind === "best_step" ? "step of best" : kind} ${name}`;

/** Such as "2 running, 1 failed". @param {string[]} words */
export function tally(words) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const word of words) if (word) counts.set(word, (counts.get(word) ?? 0) + 1);
  return [...counts].map(([word, count]) => `${count} ${word}`).join(", ");
}

/** @param {string[]} names */
function some(names) {
  const rest = names.length - MOST_NAMED;
  return names.slice(0, MOST_NAMED).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

/** @param {Row[]} rows @param {Column} [result] */
function gapsIn(rows, result) {
  if (!result) return "";
  const { nans, lacking } = figuresOf(rows, result.id);
  return [nans && `${nans} NaN`, lacking && `${lacking} with no value`].filter(Boolean).join(", ");
}

/** @param {Row[]} rows */
export const unfinishedIn = (rows) => tally(rows.map((row) => doubtAbout({ ...row, verdict: "" })));

/** What a group's mean rests on, beside its runs' status. @param {Standings} ranked @param {Group} group */
export function remarksOn({ board, result }, { rows }) {
  const mixed = mixedSettings(board, rows).map((setting) => setting.name);
  const remarks = [
    tally(rows.map(verdictText)),
    gapsIn(rows, result),
    mixed.length && `differ in ${some(mixed)}`,
  ];
  return remarks.filter(Boolean).join("; ");
}

/** Why a group's mean may not stand, or "". @param {Group} group @param {Column} result */
export const doubtAboutGroup = ({ rows }, result) =>
  [unfinishedIn(rows), tally(rows.map(verdictText)), gapsIn(rows, result)].filter(Boolean).join(", ");

/** The best of these values, if the direction is known. @param {MaybeCell[]} cells @param {Column} column */
export function bestOf(cells, { end }) {
  const numbers = end ? cells.filter((cell) => isNumeric(cell) && cell !== "NaN") : [];
  return numbers.reduce(
    (best, cell) => (compareCells(cell, best, end === "max") < 0 ? cell : best),
    numbers[0],
  );
}

/** The line above the table. @param {Standings} ranked @returns {{text: string, isDoubtful: boolean}} */
export function winnerLine({ board, rows, groups, result }) {
  const plain = (/** @type {string} */ text) => ({ text, isDoubtful: false });
  if (!rows.length) return plain("No run passes the filter.");
  if (!result) return plain("No run has a result yet.");
  if (!result.end) {
    const remedy = `pub.define(${JSON.stringify(result.name)}, best="max") or "min" says it`;
    return plain(`No best is marked: it is not known which way ${result.name} is better. ${remedy}.`);
  }
  const entries = groups.length
    ? groups.map((group) => ({
        label: group.label,
        cell: figuresOf(group.rows, result.id).mean,
        doubt: doubtAboutGroup(group, result),
      }))
    : rows.map((row) => ({ label: row.name, cell: row.cells.get(result.id), doubt: doubtAbout(row) }));
  const cellsOf = (/** @type {typeof entries} */ own) => own.map((entry) => entry.cell);
  const [best, write] = [bestOf(cellsOf(entries), result), resultWriter(cellsOf(entries))];
  if (best === undefined) return plain(`None of these runs has a number for ${columnTitle(result)}.`);

  const level = entries.filter((entry) => entry.cell === best);
  const first = level.find((entry) => !entry.doubt) ?? level[0];
  const among = rows.length < board.rows.length ? " of these" : "";
  const by = `${groups.length ? "mean of " : ""}${result.id}`;
  const tie = level.length > 1 ? `, level with ${counted(level.length - 1, "other")}` : "";
  const way = result.end === "max" ? "highest" : "lowest";
  let text = `Best${among}: ${first.label}, with the ${way} ${by}, ${write(best)}${tie}`;
  if (first.doubt) {
    const sound = entries.filter((entry) => !entry.doubt);
    const next = bestOf(cellsOf(sound), result);
    const runnerUp = next !== undefined && sound.find((entry) => entry.cell === next);
    text += `, but: ${first.doubt}.`;
    if (runnerUp) text += ` Best that finished with no finding: ${runnerUp.label}, ${write(next)}.`;
  } else {
    const live = rows.filter((row) => row.isLive).length;
    text += live ? `. ${counted(live, "run")} may yet change that.` : ".";
  }
  return { text, isDoubtful: Boolean(first.doubt) };
}
