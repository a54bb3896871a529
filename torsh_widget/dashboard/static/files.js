// Files that the page writes and hands to the browser.

/** @typedef {string | number | bigint | boolean | null | undefined} Cell What is absent stays empty. */

// As in `spellings.py`. Spreadsheets take the full-width signs too.
const LOOKS_LIKE_FORMULA = /^[=+\-@'＝＋－＠\s]/;
const NEEDS_QUOTES = /[",;\t\r\n]/;
// Without it, Excel reads UTF-8 in the system's legacy encoding.
const BYTE_ORDER_MARK = "\ufeff";
const LONGEST_NAME = 60; // letters, which take up to four bytes each
const KEPT_MS = 60_000;

/** The shortest text that reads back as the same float64. @param {number} value */
function numberText(value) {
  if (Number.isFinite(value)) return Object.is(value, -0) ? "-0.0" : String(value);
  // A spreadsheet takes -inf for a formula. This number is too large for anything but infinity.
  return Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "-1e999";
}

/** @param {Cell} cell */
function cellText(cell) {
  if (typeof cell === "number") return numberText(cell);
  if (typeof cell === "bigint") return String(cell);
  const plain = String(cell ?? "");
  const text = LOOKS_LIKE_FORMULA.test(plain) ? `'${plain}` : plain;
  return NEEDS_QUOTES.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Numbers are exact, and a spreadsheet runs no text. @param {string[]} columns @param {Iterable<Cell[]>} rows */
export function csvFile(columns, rows) {
  const lines = [columns.map(cellText).join()];
  for (const row of rows) lines.push(row.map(cellText).join());
  return new Blob([BYTE_ORDER_MARK, lines.join("\n"), "\n"], { type: "text/csv" });
}

/** Any text as the start of a name that every file system takes. @param {string} text */
export function fileStem(text) {
  const words = text.match(/[\p{L}\p{M}\p{N}_]+/gu) ?? ["plot"];
  return [...words.join("-")].slice(0, LONGEST_NAME).join("");
}

/** @param {Blob} file @param {string} name */
export function download(file, name) {
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  window.setTimeout(() => URL.revokeObjectURL(href), KEPT_MS);
}
