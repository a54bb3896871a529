// Runs that share some settings, and the mean and spread of their results.
import { findSetting } from "./board_rows.js";
import { cellOf, compareCells, isNumeric, isText, numberOf, typedWriter } from "./board_values.js";

/** @typedef {import("./board_rows.js").Row} Row */
/** @typedef {import("./board_rows.js").Board} Board */
/** @typedef {import("./board_rows.js").Column} Column */
/** @typedef {import("./board_values.js").MaybeCell} MaybeCell */
/** @typedef {{key: string, label: string, brief: string, colour: string, place: number, values: MaybeCell[], rows: Row[]}} Group */
/** @typedef {{mean: MaybeCell, spread: number | undefined, count: number, lacking: number, nans: number}} Figures */

/** A seed, or the like of one, such as a fold. @param {Board} board @param {Column} column */
export const isRepeat = ({ repeats }, { name }) => repeats.has(name);

/** Such as "seed", or "fold and seed". @param {Board} board */
export function repeatsInWords(board) {
  const words = differencesIn(board).choices.flatMap(({ name }) => board.repeats.get(name) ?? []);
  return [...new Set(words)].join(" and ") || "seed";
}

/** Whether each run has a text of its own for it. @param {Board} board @param {Column} setting */
const isEachOwn = ({ rows }, { id }) =>
  rows.length > 2 && new Set(rows.map((row) => row.cells.get(id)).filter(isText)).size === rows.length;
/** @type {WeakMap<Board, {choices: Column[], outputs: Column[]}>} */
const differing = new WeakMap();

/** A run's output folder or a flag such as `resume` differs too, but says nothing of how it trained. @param {Board} board */
function differencesIn(board) {
  let found = differing.get(board);
  if (!found) {
    const all = [...board.columns.values()].filter((column) => column.kind === "config" && column.differs);
    const outputs = all.filter((column) => board.labelling.includes(column.name));
    differing.set(board, (found = { outputs, choices: all.filter((column) => !outputs.includes(column)) }));
  }
  return found;
}

/** @param {Board} board */
export const settingsThatDiffer = (board) => [
  ...differencesIn(board).choices,
  ...differencesIn(board).outputs,
];
/** @param {Board} board */
export const outputSettings = (board) => differencesIn(board).outputs;

/** @param {Board} board @param {string[]} names */
export function groupingBy(board, names) {
  const found = names.map((name) => findSetting(board, name));
  const settings = [...new Set(found.filter((column) => column !== undefined))];
  return { settings, unknown: names.filter((_, at) => !found[at]) };
}

/** Of all the runs, so that a filter changes no group's colour. @param {Board} board @param {Column[]} settings @returns {Group[]} */
export function makeGroups(board, settings) {
  /** @type {Map<string, Group>} */
  const groups = new Map();
  const writers = settings.map(({ id }) => typedWriter(board.rows.map((row) => row.cells.get(id))));
  for (const row of settings.length ? board.rows : []) {
    const values = settings.map((setting) => row.cells.get(setting.id));
    const key = JSON.stringify(values);
    if (!groups.has(key)) {
      const words = settings.map(({ name }, at) =>
        values[at] === undefined ? `no ${name}` : `${name}=${writers[at](values[at])}`,
      );
      const [place, label] = [groups.size, words.join(", ")];
      groups.set(key, {
        key,
        label,
        brief: values.map((value, at) => writers[at](value) || "–").join(", "),
        colour: board.colours[place % board.colours.length],
        place,
        values,
        rows: [],
      });
    }
    groups.get(key)?.rows.push(row);
  }
  return [...groups.values()];
}

/** As pandas: NaN is left out, and the spread is the sample's standard deviation. @param {Row[]} rows @param {string} id @returns {Figures} */
export function figuresOf(rows, id) {
  const all = rows.map((row) => row.cells.get(id)).filter(isNumeric);
  const numbers = all.map(numberOf).filter((number) => !Number.isNaN(number));
  const count = numbers.length;
  const rough = numbers.reduce((sum, number) => sum + number / count, 0);
  // A second pass takes out the rounding, so that equal values have themselves as their mean.
  const mean = Number.isFinite(rough)
    ? rough + numbers.reduce((sum, one) => sum + (one - rough), 0) / count
    : rough;
  const squares = numbers.reduce((sum, number) => sum + (number - mean) ** 2, 0);
  return {
    mean: count ? cellOf(mean) : all.length ? "NaN" : undefined,
    spread: count > 1 ? Math.sqrt(squares / (count - 1)) : undefined,
    count,
    lacking: rows.length - all.length,
    nans: all.length - count,
  };
}

/** The one value that these runs share, if they do. @param {Row[]} rows @param {string} id */
export function sharedCell(rows, id) {
  const first = rows[0]?.cells.get(id);
  return rows.every((row) => compareCells(row.cells.get(id), first) === 0) ? first : undefined;
}

/** @param {Row[]} rows @param {Column} column */
export const differIn = (rows, { id }) => rows.some((row) => row.cells.get(id) !== rows[0].cells.get(id));

/** The settings, beside a seed or a fold, in which these runs differ. @param {Board} board @param {Row[]} rows */
export const mixedSettings = (board, rows) =>
  differencesIn(board).choices.filter((column) => !isRepeat(board, column) && differIn(rows, column));

/**
 * The settings that make groups of one run's seeds, or none. Text that is each run's own, such as its folder,
 * would part them all.
 * @param {Board} board
 */
export function allButTheSeed(board) {
  const { choices } = differencesIn(board);
  if (!choices.some((column) => isRepeat(board, column))) return [];
  const others = choices.filter((column) => !isRepeat(board, column) && !isEachOwn(board, column));
  // Runs that differ in nothing else are one group, which any setting that they share can name.
  const shared = [...board.columns.values()].filter(({ kind, differs }) => kind === "config" && !differs);
  const settings = others.length ? others : shared.slice(0, 1);
  return makeGroups(board, settings).length < board.rows.length ? settings : [];
}
