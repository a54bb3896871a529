// The leaderboard's table. Only the lines near the view exist, so that thousands of runs cost as little as 50.
import { shownColumns } from "./board_columns.js";
import { drawLine, makeLine, makeTick, setTick } from "./board_lines.js";
import { isResult } from "./board_rows.js";
import { setUp, setupOf, standings } from "./board_standings.js";
import { columnTitle } from "./board_words.js";
import { childAt, make, setChildren, setText } from "./dom.js";

/** @typedef {import("./board_lines.js").Line} Line */
/** @typedef {import("./board_lines.js").Drawing} Drawing */
/** @typedef {import("./board_rows.js").Column} Column */

const LINE_HEIGHT = 25; // as in `comparison.css`
const [ALWAYS_DRAWN, MARGIN] = [100, 12];
const NARROW = 560; // pixels, as in `narrow.css`
const [WIDEST_NAME, NAME_SHARE, LETTER_WIDTH] = [310, 0.32, 7]; // as in `comparison.css`
const blankHead = make("th", "", make("div", "", make("button", "", make("small"), make("span"))));

/** @param {import("./board_standings.js").Standings} ranked @param {string[]} expanded @returns {Line[]} */
function linesOf({ rows, groups }, expanded) {
  if (!groups.length) return rows.map((row) => ({ key: `run ${row.key}`, row }));
  const open = new Set(expanded);
  return groups.flatMap((group) => [
    { key: `group ${group.key}`, group },
    ...(open.has(group.key) ? group.rows.map((row) => ({ key: `run ${row.key}`, row, group })) : []),
  ]);
}

/** Where few columns are in view, the result that ranks comes right after the name. @param {Column[]} columns @param {Column} [result] */
function resultFirst([name, ...others], result) {
  return [name, ...others.filter((one) => one === result), ...others.filter((one) => one !== result)];
}

/** Each line stays where it was, also one that the filter no longer passes. @param {Line[]} before @param {Line[]} wanted @param {import("./board_rows.js").Row[]} all */
function heldInPlace(before, wanted, all) {
  const now = new Map(wanted.map((line) => [line.key, line]));
  const rows = new Map(all.map((row) => [row.key, row]));
  const held = before.flatMap((line) => {
    const [current, row] = [now.get(line.key), line.row && rows.get(line.row.key)];
    now.delete(line.key);
    return current ?? (line.row && !row ? [] : { ...line, row });
  });
  return [...held, ...now.values()];
}

/** @param {import("./context.js").Context} context @param {() => void} released The table may take its proper order again. */
export function makeTable(context, released) {
  const [head, body, allTick] = [make("tr", "", blankHead.cloneNode(true)), make("tbody"), makeTick()];
  const [above, below] = [make("tbody", "", make("tr")), make("tbody", "", make("tr"))];
  const table = make("table", "", make("thead", "", head), above, body, below);
  const element = make("div", "scroll board", table);
  above.ariaHidden = below.ariaHidden = "true";
  childAt(childAt(head, 0), 0).append(allTick);
  /** @type {Map<string, HTMLElement>} */
  const drawn = new Map();
  /** @type {Line[]} */
  let lines = [];
  /** @type {Drawing} */
  let drawing;
  let [asked, headings, isPointedAt] = ["", "", false];
  /** @type {string | undefined} */
  let revealed;
  const isHeld = () => isPointedAt || Boolean(table.querySelector("tbody :focus-visible"));

  /** @param {Column} column */
  function sortBy(column) {
    const { sort } = drawing.ranked;
    const isDescending = sort?.[0].id === column.id ? !sort[1] : column.end === "max";
    setUp(context, { sort: [column.id, isDescending], ...(isResult(column) && { result: column.id }) });
  }

  function drawHead() {
    const { ranked, columns } = drawing;
    setChildren(head, columns, blankHead, (cell, column) => {
      const button = /** @type {HTMLButtonElement} */ (childAt(childAt(cell, 0), 0));
      const isSorted = ranked.board.rows.length > 1 && ranked.sort?.[0].id === column.id;
      Object.assign(cell.dataset, { column: column.id, kind: column.kind });
      cell.ariaSort = isSorted ? (ranked.sort?.[1] ? "descending" : "ascending") : null;
      setText(childAt(button, 0), columnTitle(column).slice(0, -column.name.length));
      setText(childAt(button, 1), column.id === "seconds" ? "wall time" : column.name);
      button.ariaLabel = button.title = `Sort by ${column.id}`;
      if (column.id === "name") {
        const settings = ranked.groupedBy.map((setting) => setting.name).join(", ");
        setText(childAt(button, 0), drawing.isBrief ? settings : settings ? "" : ranked.board.shared);
      }
      button.disabled = ranked.board.rows.length < 2;
      button.onclick = () => sortBy(column);
    });
    setTick(allTick, ranked.rows, "Draw all of these runs", drawing);
  }

  function drawLines() {
    const inView = Math.floor(element.scrollTop / LINE_HEIGHT);
    const count =
      lines.length > ALWAYS_DRAWN ? Math.ceil(element.clientHeight / LINE_HEIGHT) + 2 * MARGIN : lines.length;
    const first = Math.max(Math.min(inView - MARGIN, lines.length - count), 0);
    const shown = lines.slice(first, first + count);
    const keys = new Set(shown.map((line) => line.key));
    for (const [key, line] of drawn) if (!keys.has(key) && drawn.delete(key)) line.remove();
    childAt(above, 0).style.height = `${first * LINE_HEIGHT}px`;
    childAt(below, 0).style.height = `${(lines.length - first - shown.length) * LINE_HEIGHT}px`;
    table.ariaRowCount = String(lines.length + 1);
    shown.forEach((line, at) => {
      const own = drawn.get(line.key) ?? makeLine();
      drawn.set(line.key, own);
      if (body.children[at] !== own) body.insertBefore(own, body.children[at] ?? null);
      own.ariaRowIndex = String(first + at + 2);
      drawLine(own, line, drawing);
    });
  }

  /** A column only ever widens, so that changing figures do not push the others to and fro. */
  function keepWidths() {
    const boxes = [...head.children].map((cell) => childAt(cell, 0));
    const now =
      drawing.columns.map((column) => column.id).join() + drawing.ranked.groupedBy.length + drawing.isBrief;
    if (now !== headings) for (const box of boxes) box.style.minWidth = "";
    headings = now;
    table.style.minWidth = "0";
    const widths = boxes.map((box) => box.getBoundingClientRect().width);
    for (const [at, box] of boxes.entries()) box.style.minWidth = `${widths[at]}px`;
    table.style.minWidth = "";
  }

  /** A run that was selected in the plot may be far down. `scrollIntoView` would move the notebook too. @param {string | undefined} key */
  function reveal(key) {
    const top = LINE_HEIGHT * lines.findIndex((line) => line.row && line.row.key === key);
    const room = element.clientHeight - head.offsetHeight - LINE_HEIGHT;
    if (top >= 0 && (top < element.scrollTop || top > element.scrollTop + room))
      element.scrollTop = top - room / 2;
  }

  element.onscroll = () => void (lines.length > ALWAYS_DRAWN && drawLines());
  element.onpointerenter = () => {
    isPointedAt = true;
  };
  element.onpointerleave = () => {
    isPointedAt = false;
    released();
  };
  element.addEventListener("focusout", (event) => {
    if (!element.contains(/** @type {Node | null} */ (event.relatedTarget))) window.setTimeout(released);
  });

  /** Returns whether lines are held out of their proper order. */
  function update() {
    const [ranked, setup, { unticked, group_by }] = [standings(context), setupOf(context), context.choices()];
    const order = JSON.stringify([setup.filter, setup.sort, group_by]);
    const now = order + JSON.stringify([setup.expanded, setup.added, setup.removed]);
    const holds = isHeld() && now === asked && lines.length > 0;
    const wanted = linesOf(ranked, setup.expanded ?? []);
    lines = holds ? heldInPlace(lines, wanted, ranked.board.rows) : wanted;
    const width = element.closest(".comparison")?.clientWidth || Infinity;
    const usual = shownColumns(ranked, setup);
    const room = Math.min(WIDEST_NAME, NAME_SHARE * width) / LETTER_WIDTH;
    const isBrief = ranked.groups.some((group) => group.label.length > room);
    const columns = holds
      ? drawing.columns.map((column) => ranked.board.columns.get(column.id) ?? column)
      : width < NARROW
        ? resultFirst(usual, ranked.result)
        : usual;
    if (!asked.startsWith(order)) element.scrollTop = 0;
    asked = now;
    drawing = { context, ranked, columns, unticked: new Set(unticked), isBrief, room };
    drawHead();
    drawLines();
    keepWidths();
    if (setup.selected !== revealed && !isPointedAt) reveal(setup.selected);
    revealed = setup.selected;
    return lines.some((line, at) => line.key !== wanted[at]?.key);
  }

  let lastWidth = 0;
  const resizes = new ResizeObserver(([{ contentRect }]) => {
    if (drawing && contentRect.width && contentRect.width !== lastWidth) window.setTimeout(released);
    lastWidth = contentRect.width;
  });
  resizes.observe(element);

  return { element, update, isHeld, remove: () => resizes.disconnect() };
}
