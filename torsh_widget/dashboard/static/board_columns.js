// Which columns the leaderboard shows, and how each writes its cells.
import { differIn, figuresOf, outputSettings, settingsThatDiffer } from "./board_groups.js";
import { isResult } from "./board_rows.js";
import { hasMean } from "./board_standings.js";
import { isText, plainText, resultWriter, typedWriter } from "./board_values.js";
import { bestOf } from "./board_words.js";
import { clockLabel, dateLabel, durationLabel } from "./ticks.js";

/** @typedef {import("./board_rows.js").Column} Column */
/** @typedef {import("./board_standings.js").Standings} Standings */
/** @typedef {import("./board_values.js").MaybeCell} MaybeCell */
/** @typedef {(cell: MaybeCell) => string} Writer */
/** @typedef {{write: Writer, best: MaybeCell, writeMean: Writer, bestMean: MaybeCell}} Style */

const [MOST_SETTINGS, MOST_RESULTS] = [12, 6];
const [LONGEST_VALUE, LEAD] = [28, 6];
const OFFERED = ["name", "status", "verdict"];
/** @type {WeakMap<Standings, Map<string, Style>>} */
const styles = new WeakMap();

/** @param {Standings} ranked */
function usualColumns({ board, main, headline, groups, groupedBy }) {
  const has = (/** @type {string} */ id) => Boolean(board.columns.get(id)?.count);
  const results = [...board.columns.values()].filter((column) => isResult(column) && column.claim < Infinity);
  const ids = (/** @type {Column[]} */ columns) => columns.map((column) => column.id);
  if (board.rows.length < 2) return [...OFFERED, ...["tags"].filter(has)];
  const settings = settingsThatDiffer(board).slice(0, MOST_SETTINGS);
  const outputs = settings.filter((setting) => outputSettings(board).includes(setting));
  const choices = settings.filter((setting) => !groupedBy.includes(setting) && !outputs.includes(setting));
  // A group's line can only say "3 values" for these, so the results come first.
  const mixed = choices.filter((setting) => groups.some(({ rows }) => differIn(rows, setting)));
  return [
    ...OFFERED,
    ...ids(main ? [main] : []),
    ...ids(headline),
    ...ids(choices.filter((setting) => !mixed.includes(setting))),
    ...["tags"].filter(has),
    ...ids(results.slice(0, MOST_RESULTS)),
    ...["steps"].filter(has),
    ...ids(mixed),
    ...ids(outputs),
  ];
}

/** @param {Standings} ranked @param {import("./board_standings.js").Setup} setup */
export function shownColumns(ranked, { added = [], removed = [] }) {
  const wanted = new Set([...usualColumns(ranked), ...(ranked.board.rows.length > 1 ? added : [])]);
  const kept = [...wanted].filter((id) => id === "name" || !removed.includes(id));
  return kept.flatMap((id) => ranked.board.columns.get(id) ?? []);
}

/** The ends of the number that a cut here would part, or else this place twice. @param {string} text @param {number} place */
function numberAround(text, place) {
  for (const { index, 0: number } of text.matchAll(/-?\d{1,20}(\.\d{1,20})?(e[+-]?\d{1,3})?/g))
    if (index < place && place < index + number.length) return [index, index + number.length];
  return [place, place];
}

/** Long values keep the part in which they differ from the one that is most like them. @param {MaybeCell[]} cells @returns {Writer} */
export function settingWriter(cells) {
  const write = typedWriter(cells);
  const long = [...new Set(cells)]
    .map(write)
    .filter((text) => text.length > LONGEST_VALUE)
    .sort();
  const places = new Map(long.map((text, at) => [text, at]));
  return (cell) => {
    const text = write(cell);
    const at = places.get(text);
    if (at === undefined) return text;
    const [before, after] = [long[at - 1], long[at + 1]].map((other = "") => {
      let shared = 0;
      while (shared < text.length && text[shared] === other[shared]) shared++;
      return shared;
    });
    const parting = Math.max(before, after);
    const from = parting < LONGEST_VALUE ? 0 : Math.min(parting - LEAD, text.length - LONGEST_VALUE);
    const [start, end] = [numberAround(text, from)[0], numberAround(text, from + LONGEST_VALUE)[1]];
    return `${start ? "…" : ""}${text.slice(start, end)}${end < text.length ? "…" : ""}`;
  };
}

/** @param {Column} column @param {MaybeCell[]} cells @returns {Writer} */
function writerFor({ id, kind }, cells) {
  /** @param {(seconds: number) => string} words @returns {Writer} */
  const ofSeconds = (words) => (cell) => (typeof cell === "number" ? words(cell) : "");
  if (id === "started") return ofSeconds((time) => `${dateLabel(time * 1000, true)} ${clockLabel(time, 0)}`);
  if (id === "seconds") return ofSeconds((seconds) => durationLabel(seconds, seconds < 60 ? 1 : 0));
  if (kind === "config") return settingWriter(cells);
  if (kind === "run" && id !== "steps") return plainText;
  const [numbers, texts] = [resultWriter(cells), settingWriter(cells.filter(isText))];
  return (cell) => (isText(cell) ? texts(cell) : numbers(cell));
}

/** @param {Standings} ranked @param {Column} column @returns {Style} */
export function styleOf(ranked, column) {
  const known = styles.get(ranked) ?? new Map();
  styles.set(ranked, known);
  if (!known.has(column.id)) {
    const cells = ranked.rows.map((row) => row.cells.get(column.id));
    const means = hasMean(column) ? ranked.groups.map(({ rows }) => figuresOf(rows, column.id).mean) : [];
    known.set(column.id, {
      write: writerFor(column, cells),
      best: cells.length > 1 ? bestOf(cells, column) : undefined,
      writeMean: writerFor(column, means),
      bestMean: means.length > 1 ? bestOf(means, column) : undefined,
    });
  }
  return known.get(column.id);
}
