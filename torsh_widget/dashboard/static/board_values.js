// The values in a leaderboard's cells: what they are, their order, and how they are written.

/**
 * @typedef {number | string} Cell A finite number, or JSON for anything else; see `row_parts.py`.
 * @typedef {Cell | undefined} MaybeCell A run that has no such value has undefined.
 */

const ODD_NUMBER = /^(NaN|-?Infinity|-?\d+)$/;
const [LEAST_DIGITS, MOST_TYPED, MOST_DIGITS] = [4, 6, 17];
export const inWordOrder = new Intl.Collator("en", { numeric: true }).compare;

/** @param {MaybeCell} cell */
export const isNumeric = (cell) => typeof cell === "number" || (cell !== undefined && ODD_NUMBER.test(cell));
/** NaN for what is no number. @param {MaybeCell} cell */
export const numberOf = (cell) => (isNumeric(cell) ? Number(cell) : Number.NaN);
/** @param {MaybeCell} cell @returns {cell is string} */
export const isText = (cell) => typeof cell === "string" && cell.startsWith('"');
/** @param {number} number @returns {Cell} */
export const cellOf = (number) => (Number.isFinite(number) ? number : String(number));
/** @param {string} text */
export const textCell = (text) => JSON.stringify(text);

/** Numbers, then everything else, then NaN, then nothing. @param {MaybeCell} cell */
const tier = (cell) => (cell === undefined ? 3 : cell === "NaN" ? 2 : isNumeric(cell) ? 0 : 1);
/** A whole number past 2⁵³ keeps its every digit. @param {Cell} cell */
const exact = (cell) => (typeof cell === "string" && /\d$/.test(cell) ? BigInt(cell) : Number(cell));

/** NaN and absent values come last in either direction. @param {MaybeCell} a @param {MaybeCell} b */
export function compareCells(a, b, isDescending = false) {
  if (a === b) return 0;
  if (a === undefined || b === undefined || tier(a) !== tier(b)) return tier(a) - tier(b);
  const order = tier(a)
    ? inWordOrder(String(a), String(b)) || (a < b ? -1 : 1)
    : Number(exact(a) > exact(b)) - Number(exact(a) < exact(b));
  return isDescending ? -order : order;
}

/** In full, and text without its quotes. @param {MaybeCell} cell @returns {string} */
export function plainText(cell) {
  if (cell === undefined) return "";
  if (typeof cell === "number")
    return cell && Math.abs(cell) < 1e-4 ? cell.toExponential() : String(cell).replace("e+", "e");
  if (isText(cell)) return JSON.parse(cell);
  const json = String(cell);
  if (isNumeric(json)) return json.replace("Infinity", "∞");
  return json.replace(/\\\\|\\u([0-9a-f]{4})/g, (all, code) =>
    code ? String.fromCharCode(Number.parseInt(code, 16)) : all,
  );
}

/** Text keeps its quotes where it would pass for something else, as "1" does. @param {MaybeCell} cell */
export function settingText(cell) {
  const text = plainText(cell);
  if (!isText(cell)) return text;
  const isMistakable =
    !Number.isNaN(Number(text)) || /^(true|false|null|NaN|-?∞)$|^[\s"[{]|\s$|\s\s|[^\S ]/.test(text);
  return isMistakable ? JSON.stringify(text) : text;
}

/** @param {number} number @param {number} digits Significant ones. */
export function rounded(number, digits = LEAST_DIGITS) {
  if (!Number.isFinite(number) || digits >= MOST_DIGITS) return plainText(cellOf(number));
  const size = Math.abs(number);
  if (size && (size < 1e-4 || size >= 1e7)) return number.toExponential(digits - 1).replace("e+", "e");
  if (size >= 10 ** (digits - 1)) return Math.round(number).toLocaleString("en-US");
  const options = { minimumSignificantDigits: digits, maximumSignificantDigits: digits };
  return number ? (formats[digits] ??= new Intl.NumberFormat("en-US", options)).format(number) : "0";
}
/** @type {Intl.NumberFormat[]} */
const formats = [];

/**
 * Writes a column's results so that no two different ones look alike. All have the digits that most need,
 * and those that are closer still have more.
 * @param {MaybeCell[]} cells
 * @returns {(cell: MaybeCell) => string}
 */
export function resultWriter(cells) {
  const numbers = Float64Array.from(new Set(cells.filter((cell) => typeof cell === "number"))).sort();
  if (numbers.every(Number.isSafeInteger))
    return (cell) => (typeof cell === "number" ? cell.toLocaleString("en-US") : settingText(cell));
  /** @param {number} at @param {number} digits */
  const isApart = (at, digits) =>
    [numbers[at - 1], numbers[at + 1]].every(
      (other) => other === undefined || rounded(other, digits) !== rounded(numbers[at], digits),
    );
  /** @param {number} at @param {number} least */
  function digitsFor(at, least) {
    let digits = least;
    while (digits < MOST_DIGITS && !isApart(at, digits)) digits++;
    return digits;
  }
  const gap = Math.ceil(numbers.length / 200);
  const needed = [...numbers.keys()].filter((at) => at % gap === 0).map((at) => digitsFor(at, LEAST_DIGITS));
  const usual = Math.max(LEAST_DIGITS, ...needed.filter((digits) => digits <= LEAST_DIGITS + 2));
  const places = new Map(Array.from(numbers, (number, at) => [number, at]));
  return (cell) => {
    if (typeof cell !== "number") return settingText(cell);
    const at = places.get(cell);
    return rounded(cell, at === undefined ? usual : digitsFor(at, usual));
  };
}

/**
 * Writes a column's settings as they were typed. Numbers that were drawn or computed are rounded, and still differ.
 * @param {MaybeCell[]} cells
 * @returns {(cell: MaybeCell) => string}
 */
export function typedWriter(cells) {
  /** @param {MaybeCell} cell */
  const isLong = (cell) =>
    typeof cell === "number" && !Number.isInteger(cell) && Number(cell.toPrecision(MOST_TYPED)) !== cell;
  const write = cells.some(isLong) ? resultWriter(cells) : settingText;
  return (cell) => (isLong(cell) ? write(cell) : settingText(cell));
}

/** As many of these values as fit, since half a number would read as another. @param {string} list @param {number} room In letters. */
export function wholeValues(list, room) {
  if (list.length <= room) return list;
  const end = Math.max(list.lastIndexOf(", ", room - 3), list.indexOf(", "));
  return end < 0 ? list : `${list.slice(0, end)}, …`;
}

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
