import { childAt, make, setChildren, setText } from "./dom.js";

/** @typedef {{where: string, label: string, remark: string, is_named: boolean, times: [number, string][]}} Row */
/** @typedef {{rank: number, note: string, has_peers: boolean, colour: string | null, rows: Row[]}} Table */

const time = () => make("span", "time", make("span"), make("span", "track", make("i")));
const blankRow = make(
  "div",
  "line",
  make("span", "where", make("code"), make("span", "note")),
  time(),
  time(),
);

/** One rank's lines beside its peers'. @type {import("./context.js").ViewMaker} */
export function hotLines(body, tools, context) {
  const [own, peers, covered] = [make("span"), make("span", "", "its peers"), make("span", "note")];
  const [list, none] = [make("div", "scroll"), make("div", "empty", "Too few samples to tell.")];
  body.append(make("div", "line head", make("span"), own, peers), list, none);
  tools.append(covered);
  /** @type {string[]} */
  let places = [];

  /** Lines stay where they are under the pointer. @param {Row[]} rows */
  function steady(rows) {
    const key = (/** @type {Row} */ row) => `${row.remark}\n${row.where}`;
    const place = (/** @type {Row} */ row) => places.indexOf(key(row)) >>> 0;
    const shown = list.matches(":hover") ? [...rows].sort((a, b) => place(a) - place(b)) : rows;
    places = shown.map(key);
    return shown;
  }

  /** @param {{data: Table[]}} content */
  function update({ data }) {
    const chosen = context.choices().ranks.at(-1);
    const table = data.find((one) => one.rank === chosen) ?? data[0];
    const longest = Math.max(...table.rows.flatMap((row) => row.times.map(([value]) => value))) || 1;
    body.classList.toggle("alone", !table.has_peers);
    body.style.setProperty("--own", table.colour ?? "var(--accent)");
    setText(own, context.part("header").has_several_ranks ? `rank ${table.rank}` : "");
    setText(covered, table.note);
    [list.hidden, none.hidden] = [!table.rows.length, table.rows.length > 0];
    setChildren(list, steady(table.rows), blankRow, (line, row) => {
      line.classList.toggle("named", row.is_named);
      childAt(line, 0).title = row.where;
      setText(childAt(childAt(line, 0), 0), row.label);
      setText(childAt(childAt(line, 0), 1), row.remark);
      row.times.forEach(([value, text], side) => {
        const cell = childAt(line, side + 1);
        setText(childAt(cell, 0), text);
        childAt(childAt(cell, 1), 0).style.width = `${(100 * value) / longest}%`;
      });
    });
  }

  return { update };
}
