// What the leaderboard says of its best run and of its groups, so that no figure passes for more than it is.
import { figuresOf, mixedSettings } from "./board_groups.js";
import { doubtAbout, furtherTrouble, nestedSettings, shortName, stateOf, verdictText } from "./board_rows.js";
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
export const unfinishedIn = (rows) => tally(rows.map(stateOf));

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
  [unfinishedIn(rows), tally(rows.map(furtherTrouble)), gapsIn(rows, result)].filter(Boolean).join(", ");

/** The best of these values, if the direction is known. @param {MaybeCell[]} cells @param {Column} column */
export function bestOf(cells, { end }) {
  const numbers = end ? cells.filter((cell) => isNumeric(cell) && cell !== "NaN") : [];
  return numbers.reduce(
    (best, cell) => (compareCells(cell, best, end === "max") < 0 ? cell : best),
    numbers[0],
  );
}

/** The groups, or else the runs, with their results, and the best of them. @param {Standings} ranked */
export function leaders({ board, rows, groups, result }) {
  const entries = !result
    ? []
    : groups.length
      ? groups.map((group) => ({
          label: group.label,
          brief: group.brief,
          rows: group.rows,
          cell: figuresOf(group.rows, result.id).mean,
          doubt: doubtAboutGroup(group, result),
        }))
      : rows.map((row) => ({
          label: shortName(board, row),
          brief: "",
          rows: [row],
          cell: row.cells.get(result.id),
          doubt: doubtAbout(row),
        }));
  /** @param {typeof entries} own */
  function bestAmong(own) {
    const best =
      result &&
      bestOf(
        own.map((entry) => entry.cell),
        result,
      );
    return own.filter((entry) => best !== undefined && entry.cell === best);
  }
  const level = bestAmong(entries);
  return {
    first: level.find((entry) => !entry.doubt) ?? level.at(0),
    others: level.length - 1,
    firstSound: bestAmong(entries.filter((entry) => !entry.doubt)).at(0),
    write: resultWriter(entries.map((entry) => entry.cell)),
  };
}

/** @param {Standings} ranked */
export const whyNotGrouped = ({ board, unknown }) =>
  unknown.map((name) => {
    const nested = nestedSettings(board, name).map((setting) => setting.name);
    return `Not grouped by “${name}”: ${nested.length ? `it could be ${nested.join(" or ")}` : "no run has that setting"}.`;
  });

/** The line above the table. @param {Standings} ranked @returns {{text: string, isDoubtful: boolean, title?: string}} */
export function winnerLine(ranked) {
  const { board, rows, groups, result, hints } = ranked;
  const plain = (/** @type {string} */ text) => ({ text, isDoubtful: false });
  if (!rows.length) return plain(["No run passes the filter.", ...hints].join(" "));
  if (!result) return plain("No run has a result yet.");
  if (!result.end) {
    const remedy = `pub.define(${JSON.stringify(result.name)}, best="max") or "min" says it`;
    return plain(`No best is marked: it is not known which way ${result.name} is better. ${remedy}.`);
  }
  const { first, others, firstSound, write } = leaders(ranked);
  if (!first) return plain(`None of these runs has a number for ${columnTitle(result)}.`);

  const having = board.rows.filter((row) => row.cells.has(result.id));
  if (having.length === 1 && board.rows.length > 1)
    return plain(`Only ${shortName(board, having[0])} has ${result.id}, so there is nothing to rank.`);

  const among = rows.length < board.rows.length ? " of these" : "";
  const by = `${groups.length ? "mean of " : ""}${result.id}`;
  const tie = others ? `, level with ${counted(others, "other")}` : "";
  const way = result.end === "max" ? "highest" : "lowest";
  let text = `Best${among}: ${first.label}, with the ${way} ${by}, ${write(first.cell)}${tie}`;
  if (first.doubt) {
    text += ` (${first.doubt}).`;
    if (firstSound)
      text += ` Best that finished with no finding: ${firstSound.label}, ${write(firstSound.cell)}.`;
  } else {
    const live = rows.filter((row) => row.goesOn).length;
    text += live ? `. ${counted(live, "run")} may yet change that.` : ".";
  }
  return { text, isDoubtful: Boolean(first.doubt), title: groups.length ? "" : first.rows[0].name };
}
