// One line of the leaderboard: a run, or a group of them.
import { styleOf } from "./board_columns.js";
import { figuresOf, sharedCell } from "./board_groups.js";
import { doubtAbout, shortName } from "./board_rows.js";
import { hasMean, setUp, setupOf } from "./board_standings.js";
import { counted, plainText, rounded, wholeValues } from "./board_values.js";
import { doubtAboutGroup, remarksOn, tally, unfinishedIn } from "./board_words.js";
import { childAt, make, setChildren, setText } from "./dom.js";
import { openRun, tickRuns } from "./runs.js";

/** @typedef {import("./board_rows.js").Row} Row */
/** @typedef {import("./board_rows.js").Column} Column */
/** @typedef {import("./board_groups.js").Group} Group */
/** @typedef {{key: string, row?: Row, group?: Group}} Line A run in a group has both. */
/**
 * @typedef {object} Drawing What all the lines of one update share.
 * @property {import("./context.js").Context} context
 * @property {import("./board_standings.js").Standings} ranked
 * @property {Column[]} columns The name's is the first.
 * @property {Set<string>} unticked
 * @property {number} room For a name, in letters.
 * @property {boolean} isBrief Groups go by their values alone, and the heading names the settings.
 */
/** @typedef {{text: string, after?: string, title?: string, level?: string, isBest?: boolean, doubt?: string}} Shown */

const blankCell = make("td", "", make("span"), make("small"));

export function makeTick() {
  const tick = make("input");
  tick.type = "checkbox";
  return tick;
}

/** @param {HTMLInputElement} tick @param {Row[]} rows @param {string} label @param {Drawing} drawing */
export function setTick(tick, rows, label, { context, ranked, unticked }) {
  const ticked = rows.filter((row) => !unticked.has(row.key)).length;
  tick.hidden = ranked.board.rows.length < 2;
  tick.checked = ticked > 0 && ticked === rows.length;
  tick.indeterminate = ticked > 0 && ticked < rows.length;
  tick.ariaLabel = tick.title = label;
  tick.onchange = () =>
    tickRuns(
      context,
      rows.map((row) => row.key),
      tick.checked,
    );
}

export function makeLine() {
  const name = make("td", "", make("div", "", makeTick(), make("i"), make("button", "", make("bdi"))));
  name.dataset.column = "name";
  return make("tr", "", name);
}

/** @param {Row} row @param {Column} column @param {Drawing} drawing @returns {Shown} */
function ofRun(row, column, { ranked }) {
  const [cell, { write, best }] = [row.cells.get(column.id), styleOf(ranked, column)];
  if (column.id === "status") return { text: row.condition, title: row.problem };
  if (column.id === "verdict") return { text: write(cell), title: row.message, level: row.severity };
  const step = column.kind === "best" ? row.cells.get(`best_step.${column.name}`) : undefined;
  const title = plainText(cell) + (step === undefined ? "" : ` at step ${step.toLocaleString("en-US")}`);
  const isBest = cell !== undefined && cell === best && !ranked.groups.length;
  return { text: write(cell), title, isBest, doubt: doubtAbout(row) };
}

/** @param {Group} group @param {Column} column @param {Drawing} drawing @returns {Shown} */
function ofGroup(group, column, { ranked }) {
  const [{ rows }, { write, writeMean, bestMean }] = [group, styleOf(ranked, column)];
  if (column.id === "status") {
    const unfinished = unfinishedIn(rows);
    return { text: counted(rows.length, "run") + (unfinished && `: ${unfinished}`) };
  }
  if (column.id === "verdict") {
    const text = remarksOn(ranked, group);
    return { text, title: text, level: rows.some((row) => row.severity === "error") ? "error" : "warning" };
  }
  if (column.id === "tags") return { text: tally(rows.flatMap((row) => row.tags)) };
  const { mean, spread, count, nans, lacking } = figuresOf(rows, column.id);
  if (!hasMean(column) || mean === undefined) {
    const values = new Set(rows.map((row) => row.cells.get(column.id)));
    return values.size > 1
      ? { text: "", after: counted(values.size, "value") }
      : { text: write(sharedCell(rows, column.id)) };
  }
  const facts = [
    `mean ${plainText(mean)} of ${counted(count, "run")}`,
    spread !== undefined && `standard deviation ${spread}`,
    nans && `${nans} NaN left out`,
    lacking && `${lacking} with no value`,
  ];
  const after = [
    spread !== undefined && ` ± ${rounded(spread, 3)}`,
    count < rows.length && ` (${count} of ${rows.length})`,
  ];
  return {
    text: writeMean(mean),
    after: after.filter(Boolean).join(""),
    title: facts.filter(Boolean).join("; "),
    isBest: mean === bestMean,
    doubt: doubtAboutGroup(group, column),
  };
}

/** @param {HTMLElement} element @param {Column} column @param {Shown} shown @param {Drawing} drawing */
function setCell(element, column, { text, after = "", title = "", level = "", isBest, doubt }, { ranked }) {
  Object.assign(element.dataset, { column: column.id, kind: column.kind, level });
  setText(childAt(element, 0), text);
  setText(childAt(element, 1), after);
  element.classList.toggle("best", Boolean(isBest));
  element.classList.toggle("winner", Boolean(isBest) && column.id === ranked.result?.id);
  element.classList.toggle("doubtful", Boolean(isBest && doubt));
  element.title = isBest ? `${title}. The best${doubt ? ` (${doubt})` : ""}.` : title;
}

/** @param {HTMLElement} element @param {Line} line @param {Drawing} drawing */
export function drawLine(element, { row, group }, drawing) {
  const { context, columns, ranked, isBrief, room } = drawing;
  const { selected, expanded = [] } = setupOf(context);
  const [tick, swatch, name] = [0, 1, 2].map((at) => childAt(childAt(childAt(element, 0), 0), at));
  const [label, rows] = row ? [row.name, [row]] : [group?.label ?? "", group?.rows ?? []];
  const isOpen = Boolean(group && expanded.includes(group.key));
  setTick(/** @type {HTMLInputElement} */ (tick), rows, `Draw ${label}`, drawing);
  swatch.style.background = group?.colour ?? row?.colour ?? "";
  const groupName = isBrief && group ? wholeValues(group.brief, room) : label;
  setText(childAt(name, 0), row ? shortName(ranked.board, row) : groupName);
  name.ariaLabel = label;
  name.title = row ? `Open ${label}` : label;
  name.ariaExpanded = row ? null : String(isOpen);
  element.className = row ? (group ? "run member" : "run") : "group";
  element.dataset.status = row?.condition ?? "";
  element.ariaSelected = row ? String(row.key === selected) : null;
  element.tabIndex = row ? 0 : -1;

  function choose() {
    if (row) return setUp(context, { selected: row.key === setupOf(context).selected ? "" : row.key });
    const others = expanded.filter((key) => key !== group?.key);
    setUp(context, { expanded: isOpen || !group ? others : [...others, group.key] });
  }
  name.onclick = () => (row ? openRun(context, row.key) : choose());
  element.onclick = ({ target }) => {
    if (target instanceof Element && !target.closest("button, input")) choose();
  };
  element.onkeydown = ({ key, target }) => void (key === "Enter" && target === element && choose());
  setChildren(element, columns, blankCell, (cell, column, at) => {
    const shown = !at ? null : row ? ofRun(row, column, drawing) : group && ofGroup(group, column, drawing);
    if (shown) setCell(cell, column, shown, drawing);
  });
}
