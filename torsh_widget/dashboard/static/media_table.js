// A logged table. The page sorts one that it has whole, and `tables.py` sends a larger one page by page.

import { watchEdges } from "./cut_numbers.js";
import { childAt, make, setChildren, setText } from "./dom.js";
import { csvFile } from "./files.js";
import { valueLabel } from "./hover.js";
import { waitText } from "./media_choice.js";
import { watchOverflow } from "./media_overflow.js";
import { makePager } from "./media_pager.js";

/** @typedef {string | number | boolean | null | [string]} Cell In a list is a number that JSON cannot hold. */

const [LEAST_DIGITS, MOST_DIGITS] = [4, 17];
const LONG_TEXT = /\n|.{25}/; // its column keeps room, or indented code would break apart
const blankHeading = make("th", "", make("button"));
const blankCell = make("td", "", make("div"));

/** @param {Cell} cell */
const valueIn = (cell) =>
  Array.isArray(cell) ? (/\d/.test(cell[0]) ? BigInt(cell[0]) : Number(cell[0])) : cell;

/** Numbers, then texts, then NaN, then what is absent, whichever the direction. @param {Cell[]} column @param {boolean} descends */
function orderOf(column, descends) {
  const keys = column.map(valueIn).map((value) => ({
    tier: value === null ? 3 : Number.isNaN(value) ? 2 : Number(typeof value === "string"),
    value: typeof value === "string" ? value.toLowerCase() : (value ?? 0),
  }));
  return [...keys.keys()].sort((one, other) => {
    const [a, b] = [keys[one], keys[other]];
    return a.tier - b.tier || (descends ? -1 : 1) * (Number(a.value > b.value) - Number(a.value < b.value));
  });
}

/** With digits enough that no two numbers look alike, and no fraction looks whole. @param {Cell[]} column */
function writerOf(column) {
  const fractions = [
    ...new Set(column.flatMap((cell) => (typeof cell === "number" && cell % 1 ? cell : []))),
  ];
  let digits = LEAST_DIGITS;
  /** @param {number} value */
  function write(value) {
    let own = digits;
    while (own < MOST_DIGITS && Number.isInteger(Number(value.toPrecision(own)))) own++;
    return valueLabel(value, own);
  }
  while (digits < MOST_DIGITS && new Set(fractions.map(write)).size < fractions.length) digits++;
  return (/** @type {Cell} */ cell) => {
    const value = valueIn(cell);
    if (typeof value === "number") return Number.isInteger(value) ? String(value) : write(value);
    return typeof value === "boolean" ? (value ? "True" : "False") : String(value ?? "");
  };
}

/** The rows on show, and the order and the place that they truly have. @param {any} table @param {import("./media.js").Pick} pick */
function rowsOf(table, pick) {
  const size = table.rows_a_page;
  const wanted = {
    sort: pick.sort && pick.sort[0] < table.columns.length ? pick.sort : null,
    first: Math.floor(Math.min(pick.row ?? 0, Math.max(table.row_count - 1, 0)) / size) * size,
  };
  const all = [...(table.cells[0] ?? []).keys()];
  if (table.page)
    return { ...table.page, rows: all, isLate: JSON.stringify(wanted) !== JSON.stringify(table.page) };
  const order = wanted.sort ? orderOf(table.cells[wanted.sort[0]], wanted.sort[1]) : all;
  return { ...wanted, rows: order.slice(wanted.first, wanted.first + size), isLate: false };
}

/** @returns {import("./media_card.js").ItemView} */
export function tableView() {
  const [headings, rows, about, pager] = [
    make("tr"),
    make("tbody"),
    make("span", "words"),
    makePager("rows"),
  ];
  const box = make("div", "scroll", make("table", "", make("thead", "", headings), rows));
  const watches = [watchEdges(box), watchOverflow(box)];
  /** @type {unknown[]} */
  let drawnFrom = [];
  let place = "";

  /** @param {any} table @param {ReturnType<typeof rowsOf>} shown @param {import("./media_card.js").Frame} frame @param {boolean} isFixed */
  function fill(table, shown, { repick }, isFixed) {
    /** @type {Cell[][]} */
    const cells = table.cells;
    const isText = cells.map((column) => column.some((cell) => typeof cell === "string"));
    const writers = cells.map((column) =>
      writerOf(shown.rows.map((/** @type {number} */ row) => column[row])),
    );
    /** @param {HTMLElement} cell @param {number} at */
    function style(cell, at) {
      cell.classList.toggle("words", isText[at]);
      cell.classList.toggle("index", at < table.index_columns);
    }
    setChildren(headings, table.columns, blankHeading, (heading, /** @type {string} */ name, at) => {
      const descends = shown.sort?.[0] === at ? shown.sort[1] : null;
      style(heading, at);
      setText(childAt(heading, 0), name);
      heading.title = name;
      heading.ariaSort = descends === null ? null : descends ? "descending" : "ascending";
      childAt(heading, 0).toggleAttribute("disabled", isFixed);
      heading.onclick = () => isFixed || repick({ sort: descends ? null : [at, descends !== null], row: 0 });
    });
    setChildren(rows, shown.rows, make("tr"), (line, /** @type {number} */ row) => {
      setChildren(line, cells, blankCell, (cell, column, at) => {
        style(cell, at);
        setText(childAt(cell, 0), writers[at](column[row]));
        cell.classList.toggle("long", isText[at] && LONG_TEXT.test(String(column[row])));
        cell.title = String(valueIn(column[row]) ?? "");
        cell.classList.toggle("absent", column[row] === null);
      });
    });
  }

  return {
    element: make("div", "logged-table", box, make("div", "under", about, pager.element)),
    update({ items: [table] }, frame) {
      const inputs = [table, JSON.stringify(frame.pick), frame.wait];
      if (inputs.every((one, at) => one === drawnFrom[at])) return;
      drawnFrom = inputs;
      const shown = rowsOf(table, frame.pick);
      // A sort of the rows that a report holds would pass for one of them all.
      const isFixed = Boolean(table.page) && frame.wait === "report";
      fill(table, shown, frame, isFixed);
      if (place !== String([shown.sort, shown.first])) box.scrollTop = 0;
      place = String([shown.sort, shown.first]);
      const { row_count: count, column_count: width, rows_a_page: size } = table;
      const [from, to, all] = [shown.first + 1, shown.first + shown.rows.length, count].map((one) =>
        one.toLocaleString("en-US"),
      );
      const pages = { page: shown.first / size, last: Math.ceil(count / size) - 1 };
      headings.classList.toggle("fixed", isFixed);
      pager.element.hidden = count <= size || isFixed;
      pager.update(`${from}–${to} of ${all}`, pages, (page) => frame.repick({ row: page * size }));
      const facts = [
        count <= size && `${all} row${count === 1 ? "" : "s"}`,
        count > size && isFixed && `This report holds the first ${to} of ${all} rows`,
        width > table.columns.length &&
          `the first ${table.columns.length} of ${width.toLocaleString("en-US")} columns`,
      ];
      about.title =
        shown.isLate && !isFixed ? waitText("those rows", frame.wait) : facts.filter(Boolean).join(" · ");
      setText(about, about.title);
      for (const watch of watches) watch.update();
    },
    save({ columns, cells }) {
      const lines = [...(cells[0] ?? []).keys()].map((row) =>
        cells.map((/** @type {Cell[]} */ column) => valueIn(column[row])),
      );
      return { file: csvFile(columns, lines), ending: "csv" };
    },
    remove() {
      for (const watch of watches) watch.remove();
    },
  };
}
