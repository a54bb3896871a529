// The rows of all runs and the columns that they have, from the slices that `row_parts.py` sends.
import { inWordOrder, textCell } from "./board_values.js";
import { shortNames } from "./short_names.js";

/** @typedef {import("./board_values.js").Cell} Cell */
/**
 * @typedef {object} Row See `RunRow`.
 * @property {string} key
 * @property {string} name
 * @property {string} status
 * @property {string} condition
 * @property {boolean} goesOn
 * @property {boolean} hasDiverged
 * @property {string} verdict
 * @property {string} severity
 * @property {string} message
 * @property {string} problem
 * @property {string[]} tags
 * @property {string} note
 * @property {number[]} attempts
 * @property {number} lot Its place in a random order.
 * @property {number} place Among all rows.
 * @property {string} colour
 * @property {Map<string, Cell>} cells By the ids of their columns.
 */
/**
 * @typedef {object} Column
 * @property {string} id As in `tw.compare`, such as "config.lr".
 * @property {string} kind "run", "config", "summary", "last", "best" or "best_step".
 * @property {string} name
 * @property {"min" | "max" | null} end Which is best, if the runs know and agree.
 * @property {number} claim To be the main result: the lower, the stronger.
 * @property {number} count Of the runs that have it.
 * @property {boolean} differs
 */
/**
 * @typedef {object} Board
 * @property {Row[]} rows
 * @property {Map<string, Column>} columns
 * @property {string[]} colours
 * @property {string[]} labelling Settings that only label a run; see `varied_settings.py`.
 * @property {Map<string, string>} repeats Settings that only repeat a run, each with its word: "seed" or "fold".
 * @property {Map<string, {full: string, short: string}>} names By key. A short one lacks what all share.
 * @property {string} shared What that is.
 */
/** @typedef {Column & {ends: Set<string>, first: Cell | undefined}} Tally */
/** @typedef {{rows: Row[], tallies: Tally[]}} Slice */

const OWN_COLUMNS = ["name", "status", "verdict", "tags", "note"];
const RESULTS = ["summary", "last", "best"];
/** @type {WeakMap<object, Slice>} */
const slices = new WeakMap();

/** @param {Column} column */
export const isResult = (column) => RESULTS.includes(column.kind);
/** The crash that ends a diverged run does not hide that it diverged. @param {Row} row */
export function verdictText({ verdict, hasDiverged }) {
  const isUntold = hasDiverged && !["divergence", "non_finite"].includes(verdict);
  return verdict.replaceAll("_", " ") + (isUntold ? " and diverged" : "");
}
/** A verdict that the banner counts as trouble, or "". @param {Row} row */
export const troubleText = (row) => (row.severity === "info" ? "" : verdictText(row));
/** @param {Board} board @param {Row} row */
export const shortName = ({ names }, row) => names.get(row.key)?.short ?? row.name;

/** @param {string} kind @param {string} name @returns {Tally} */
function newTally(kind, name) {
  const id = kind === "run" ? name : `${kind}.${name}`;
  const nothing = { end: null, claim: Infinity, count: 0, differs: false, first: undefined };
  return { id, kind, name, ends: new Set(), ...nothing };
}

/** @param {any} part @returns {Slice} */
function readSlice(part) {
  /** @type {Tally[]} */
  const tallies = part.columns.map((/** @type {any[]} */ [kind, name, end, claim]) => {
    return { ...newTally(kind, name), claim: claim ?? Infinity, ends: new Set(end ? [end] : []) };
  });
  const rows = part.rows.map((/** @type {any} */ sent) => {
    const texts = [sent.name, sent.condition, verdictText(sent), sent.tags.join(", "), sent.note];
    /** @type {Map<string, Cell>} */
    const cells = new Map();
    for (const [at, id] of OWN_COLUMNS.entries()) if (texts[at]) cells.set(id, textCell(texts[at]));
    for (const [at, cell] of sent.cells) {
      const tally = tallies[at];
      cells.set(tally.id, cell);
      tally.count++;
      tally.differs ||= cell !== (tally.first ??= cell);
    }
    return { ...sent, cells };
  });
  return { rows, tallies };
}

/** @param {any[]} parts @param {any} index What `row_parts.py` says of all rows. @returns {Board} */
export function readBoard(parts, { colours = [], labelling = [], repeats = [] }) {
  const read = parts.map((part) => slices.get(part) ?? slices.set(part, readSlice(part)).get(part));
  const rows = read.flatMap((slice) => slice?.rows ?? []).sort((a, b) => a.place - b.place);
  /** @type {Map<string, Tally>} */
  const all = new Map(OWN_COLUMNS.map((name) => [name, newTally("run", name)]));
  for (const own of read.flatMap((slice) => slice?.tallies ?? [])) {
    const sum = all.get(own.id) ?? newTally(own.kind, own.name);
    all.set(own.id, sum);
    sum.count += own.count;
    sum.claim = Math.min(sum.claim, own.claim);
    sum.differs ||= own.differs || own.first !== (sum.first ??= own.first);
    for (const end of own.ends) sum.ends.add(end);
  }
  // A run that recorded no settings differs from no other.
  const withSettings = rows.filter((row) =>
    [...row.cells.keys()].some((id) => id.startsWith("config.")),
  ).length;
  for (const sum of all.values()) {
    sum.end = sum.ends.size === 1 ? (sum.ends.has("min") ? "min" : "max") : null;
    if (sum.kind === "config") sum.differs ||= sum.count < withSettings;
    if (OWN_COLUMNS.includes(sum.id)) sum.count = rows.filter((row) => row.cells.has(sum.id)).length;
  }
  /** @param {Column} column */
  const section = (column) => (column.kind === "run" ? 0 : column.kind === "config" ? 1 : 2);
  const ordered = [...all.values()].sort(
    (a, b) => section(a) - section(b) || (section(a) && (a.claim - b.claim || inWordOrder(a.id, b.id))),
  );
  const { short, shared } = shortNames(rows.map((row) => row.name));
  const names = new Map(rows.map((row, at) => [row.key, { full: row.name, short: short[at] }]));
  const columns = new Map(ordered.map((column) => [column.id, column]));
  return { rows, columns, colours, labelling, repeats: new Map(repeats), names, shared };
}

/** The nested settings whose last parts are this name. @param {Board} board @param {string} name */
export function nestedSettings({ columns }, name) {
  const ending = `.${name.replace(/^config\./, "")}`;
  return [...columns.values()].filter((column) => column.kind === "config" && column.name.endsWith(ending));
}

/** As `setting_named` in Python: with or without "config.", or by its last parts. @param {Board} board @param {string} name */
export function findSetting(board, name) {
  const found = [board.columns.get(`config.${name}`), board.columns.get(name)];
  const nested = nestedSettings(board, name);
  return found.find((column) => column?.kind === "config") ?? (nested.length === 1 ? nested[0] : undefined);
}

/** How a run stands, unless it has ended well. @param {Row} row */
export function stateOf({ condition, problem }) {
  const hasEndedWell = ["finished", "done", "log ended"].includes(condition);
  const state = hasEndedWell ? "" : condition === "running" ? "still running" : condition;
  const isExplained = ["unreadable", "disconnected", "out of contact"].includes(condition);
  return [state, problem && !isExplained && "not read whole"].filter(Boolean).join(", ");
}

/** Its trouble, less what its status has said: "lost" is both. @param {Row} row */
export const furtherTrouble = (row) =>
  row.verdict === row.condition ? (row.hasDiverged ? "diverged" : "") : troubleText(row);

/** Why a run's result may not stand, in a few words, or "". @param {Row} row */
export const doubtAbout = (row) => [stateOf(row), furtherTrouble(row)].filter(Boolean).join(", ");
