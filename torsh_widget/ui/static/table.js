import { toggleRank } from "./context.js";
import { childAt, make, setChildren, setText } from "./dom.js";

/** @typedef {{rank: number, status: string, cells: [number | string | null, string][], stack: string}} Row */

const MOST_ROWS = 128;
const FEW_ROWS = 8;

/** @type {import("./context.js").ViewMaker} */
export function table(body, tools, context) {
  const [head, rows, stack, count] = [make("tr"), make("tbody"), make("pre", "trace"), make("span", "note")];
  body.append(make("div", "scroll", make("table", "", make("thead", "", head), rows)), stack);
  tools.append(count);
  /** @type {{column: number, sign: number} | undefined} */
  let chosenOrder;

  /** @param {any} content */
  function update(content) {
    /** @type {{columns: string[], rows: Row[]}} */
    const { columns, rows: all } = content.data;
    const { ranks } = context.choices();
    // Among many ranks, the slow one must be in sight without a search.
    const natural =
      all.length > FEW_ROWS ? { column: columns.indexOf("own time"), sign: -1 } : { column: 0, sign: 1 };
    const { column, sign } = chosenOrder ?? natural;
    setChildren(
      head,
      columns,
      () => make("th", "", make("button")),
      (cell, label, index) => {
        cell.ariaSort = index !== column ? null : sign > 0 ? "ascending" : "descending";
        setText(childAt(cell, 0), label);
        childAt(cell, 0).onclick = () => {
          chosenOrder = { column: index, sign: index === column ? -sign : index < 3 ? 1 : -1 };
          update(content);
        };
      },
    );

    const sorted = [...all].sort((a, b) => {
      const [first, second] = [a.cells[column][0], b.cells[column][0]];
      if (first === null || second === null) return Number(first === null) - Number(second === null);
      return first === second ? 0 : first < second ? -sign : sign;
    });
    const shown = sorted.filter((row, index) => index < MOST_ROWS || ranks.includes(row.rank));
    setChildren(
      rows,
      shown,
      () => make("tr"),
      (line, row) => {
        line.tabIndex = 0;
        line.dataset.status = row.status;
        line.ariaSelected = String(ranks.includes(row.rank));
        line.onclick = (event) => toggleRank(context, row.rank, event);
        line.onkeydown = (event) => void (event.key === "Enter" && line.click());
        setChildren(
          line,
          row.cells,
          () => make("td"),
          (cell, [, text], index) => {
            setText(cell, text);
            if (columns[index] === "host") cell.title = text;
          },
        );
      },
    );
    /** @type {{level: string, ranks: number[]}[]} */
    const events = context.part("events")?.data ?? [];
    const wanted = ranks.length ? ranks : (events.find(({ level }) => level === "error")?.ranks ?? []);
    const traced = all.find((row) => row.stack && wanted.includes(row.rank));
    const trace = traced?.stack ?? "";
    const cut = shown.length < all.length && `first ${MOST_ROWS} of ${all.length.toLocaleString("en-US")}`;
    setText(count, [cut, traced && `stack of rank ${traced.rank}`].filter(Boolean).join(", "));
    stack.hidden = !traced;
    if (stack.textContent !== trace) {
      stack.textContent = trace;
      stack.scrollTop = stack.scrollHeight; // the innermost call and the error come last
    }
  }

  return { update };
}
