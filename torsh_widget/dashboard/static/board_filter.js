// The leaderboard's filter: terms such as `lr<0.01`, `tag:baseline` or plain words, which must all hold.
import { findSetting, isResult, nestedSettings } from "./board_rows.js";
import { cellOf, compareCells, isNumeric, isText, plainText, settingText } from "./board_values.js";

/** @typedef {import("./board_rows.js").Row} Row */
/** @typedef {import("./board_rows.js").Board} Board */
/** @typedef {import("./board_values.js").Cell} Cell */
/** @typedef {(row: Row) => boolean} Test */

const QUOTED = String.raw`"(?:[^"\\]|\\.)*"`;
const VALUE = String.raw`${QUOTED}|\[[^\]]*\]|[^\s",<>=]+`;
const COMPARISON = String.raw`(${QUOTED}|[^\s"<>=!:]+)\s*(<=|>=|!=|==|[=<>:])\s*((?:${VALUE})(?:,(?:${VALUE}))*)`;
const TERM = new RegExp(String.raw`(-?)(?:${COMPARISON}|(${QUOTED}|\S+))(?=\s|$)`, "g");
const LEAST_ROUNDED = 3; // digits, or `lr=0.1` would find 0.14
const MOST_OFFERED = 12;
const EXAMPLE = "Write a word, or a term such as lr<0.01, tag:baseline or status:running";
/** @type {Record<string, (order: number) => boolean>} */
const ORDERS = { "<": (at) => at < 0, "<=": (at) => at <= 0, ">": (at) => at > 0, ">=": (at) => at >= 0 };
/** The header counts these by this word. @param {Row} row */
const diverged = (row) => (row.hasDiverged ? ["diverged"] : []);
/** @type {Map<string, (row: Row) => string[]>} */
const LABELS = new Map([
  ["tag", (row) => row.tags],
  ["tags", (row) => row.tags],
  ["status", (row) => [row.condition, ...diverged(row)]],
  ["verdict", (row) => [row.verdict || "none", ...diverged(row)]],
]);
/** @type {WeakMap<Row, string>} */
const searched = new WeakMap();

/** @param {string} text */
function unquoted(text) {
  try {
    return text.startsWith('"') ? String(JSON.parse(text)) : text;
  } catch {
    return text.slice(1, -1); // a backslash that escapes nothing, as in a path
  }
}
/** @param {string} text */
const loose = (text) => text.toLowerCase().replaceAll("_", " ");

/** @param {Row} row */
function wordsOf(row) {
  if (!searched.has(row)) {
    const settings = [...row.cells].filter(([id, cell]) => id.startsWith("config.") && isText(cell));
    const own = [row.name, row.condition, row.verdict, ...diverged(row), row.note, ...row.tags];
    searched.set(row, loose([...own, ...settings.map(([, cell]) => plainText(cell))].join("\n")));
  }
  return searched.get(row) ?? "";
}

/** @param {string} typed @returns {Cell | undefined} */
function typedNumber(typed) {
  if (/^-?\d+$/.test(typed) && !Number.isSafeInteger(Number(typed))) return String(BigInt(typed));
  if (/^nan$/i.test(typed)) return "NaN";
  const number = Number(typed.replace(/^(-?)(inf|infinity|∞)$/i, "$1Infinity"));
  return Number.isNaN(number) ? undefined : cellOf(number);
}

/** A value in quotes is text, so that `n="1"` and `n=1` differ. @param {string} typed @returns {(cell: Cell) => boolean} */
function equalTo(typed) {
  if (typed.startsWith('"'))
    return (cell) => !isNumeric(cell) && plainText(cell) === unquoted(typed) && isWord(cell);
  const number = typedNumber(typed);
  if (number !== undefined) return (cell) => isNumeric(cell) && compareCells(cell, number) === 0;
  const tight = (/** @type {string} */ text) => text.toLowerCase().replaceAll(" ", "");
  const word = tight(typed);
  return (cell) => tight(settingText(cell)) === word || (cell === "null" && word === "none");
}
/** @param {Cell} cell */
const isWord = (cell) => !["true", "false", "null"].includes(String(cell));

/** A number may be typed as the table rounds it. @param {string} typed @returns {(cell: Cell) => boolean} */
function roundingTo(typed) {
  const digits = typed.replace(/e.*|\D/gi, "").replace(/^0+/, "").length;
  if (digits < LEAST_ROUNDED || digits > 17) return () => false;
  return (cell) =>
    typeof cell === "number" &&
    !Number.isSafeInteger(cell) &&
    Number(cell.toPrecision(digits)) === Number(typed);
}

/** A bare metric stands for the column that ranks best, and a nested setting may go by its last part. @param {Board} board @param {string} name */
function findColumn(board, name) {
  const found =
    board.columns.get(name) ??
    findSetting(board, name) ??
    [...board.columns.values()].find((column) => isResult(column) && column.name === name);
  const nested = nestedSettings(board, name);
  if (found) return found;
  if (nested.length) return `“${name}” could be ${nested.map((column) => column.name).join(" or ")}`;
  return `No run has a setting or a result “${name}”`;
}

/** @param {Board} board @param {string} name @param {string} sign @param {string[]} values @returns {Test | string} A test, or why there is none. */
function comparison(board, name, sign, values) {
  const labels = LABELS.get(name.toLowerCase());
  if (labels) {
    if (sign in ORDERS) return `A ${name} has no order`;
    const wanted = values.map((value) => loose(unquoted(value)));
    return (row) => labels(row).some((label) => wanted.includes(loose(label))) !== (sign === "!=");
  }
  const column = findColumn(board, name);
  if (typeof column === "string") return column;
  /** @param {(cell: Cell) => boolean} holds @returns {Test} */
  const ofCell = (holds) => (row) => row.cells.has(column.id) && holds(row.cells.get(column.id) ?? "");
  if (sign in ORDERS) {
    const limit = values.length === 1 ? typedNumber(values[0]) : undefined;
    if (limit === undefined || limit === "NaN") return `After ${sign} must come a number`;
    if (!board.rows.some(ofCell(isNumeric))) return `No run has a number for “${name}”`;
    return ofCell((cell) => isNumeric(cell) && cell !== "NaN" && ORDERS[sign](compareCells(cell, limit)));
  }
  const tests = values.map((value) => {
    // YAML reads 1e-3 as text, and nobody would think of quoting it here.
    const [asTyped, asText] = [equalTo(value), equalTo(JSON.stringify(value))];
    return [asTyped, asText].find((test) => board.rows.some(ofCell(test))) ?? roundingTo(value);
  });
  const isEqual = ofCell((cell) => tests.some((test) => test(cell)));
  return sign === "!=" ? (row) => !isEqual(row) : isEqual;
}

/** @param {string} word @returns {Test | string} */
function search(word) {
  if (!/^".*"$/.test(word) && /["<>=]|:$/.test(word)) return EXAMPLE;
  const pieces = loose(unquoted(word)).split("*");
  return (row) => {
    let from = 0;
    return pieces.every((piece) => {
      const at = wordsOf(row).indexOf(piece, from);
      from = at + piece.length;
      return at >= 0;
    });
  };
}

/** A term that cannot be understood is left out, and named in `problems`. @param {Board} board @param {string} text */
export function parseFilter(board, text) {
  /** @type {Test[]} */
  const tests = [];
  /** @type {string[]} */
  const problems = [];
  for (const [term, not, name, sign, values, word] of text.matchAll(TERM)) {
    if (/^(and|&&?)$/i.test(term)) continue;
    // Runs are often named after their settings, as in "lr=0.1,seed=2".
    const isInName = () => board.rows.some((row) => row.name.includes(term.slice(not.length)));
    let test = /^(or|\|\|?)$/i.test(term)
      ? "All terms must hold. For one of several values, write lr=0.1,0.01"
      : name
        ? comparison(board, unquoted(name), sign, values.match(new RegExp(VALUE, "g")) ?? [])
        : search(word);
    if (typeof test === "string" && /[=:]./.test(term) && isInName())
      test = search(JSON.stringify(term.slice(not.length)));
    const holds = test;
    if (typeof holds === "string") problems.push(`“${term}” is ignored. ${holds}.`);
    else tests.push(not ? (row) => !holds(row) : holds);
  }
  return { passes: (/** @type {Row} */ row) => tests.every((test) => test(row)), problems };
}

/** The words that the statuses, verdicts or tags of a filter could have. @param {Board} board @param {string} text */
export function labelsOnOffer(board, text) {
  const asked = new Set([...text.matchAll(TERM)].map((term) => term[2]?.toLowerCase()));
  return [...LABELS].flatMap(([name, labels]) => {
    const known = asked.has(name) ? [...new Set(board.rows.flatMap(labels))].sort() : [];
    return known.length ? `For ${name} they have ${known.slice(0, MOST_OFFERED).join(", ")}.` : [];
  });
}

/** The term that keeps the runs with this value. @param {string} name @param {string} sign @param {string} value */
export function termFor(name, sign, value) {
  const quoted = (/** @type {string} */ text) =>
    /^[^\s",<>=!:-][^\s",<>=!:]*$/.test(text) ? text : JSON.stringify(text);
  const isReady = sign === "=" && new RegExp(`^(${VALUE})$`).test(value);
  return `${quoted(name)}${sign}${isReady ? value : quoted(value)}`;
}
