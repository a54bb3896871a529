import { toggleRank } from "./context.js";
import { childAt, make, setChildren, setText } from "./dom.js";

/** @typedef {{rank: number, values: number[], total: string}} Bar */

/** @type {import("./context.js").ViewMaker} */
export function bars(body, _tools, context) {
  /** @param {Bar} bar */
  const totalOf = (bar) => bar.values.reduce((sum, value) => sum + value, 0);
  return {
    update(content) {
      /** @type {Bar[]} */
      const rows = content.data;
      const longest = Math.max(...rows.map(totalOf)) || 1;
      setChildren(
        body,
        rows,
        () => make("button", "bar", make("span", "rank"), make("span", "stack"), make("span", "total")),
        (row, bar) => {
          row.ariaPressed = String(context.choices().ranks.includes(bar.rank));
          row.onclick = (event) => toggleRank(context, bar.rank, event);
          setText(childAt(row, 0), `rank ${bar.rank}`);
          setText(childAt(row, 2), bar.total);
          setChildren(
            childAt(row, 1),
            bar.values,
            () => make("span"),
            (piece, value, index) => {
              const [phase, colour] = content.legend[index];
              piece.style.width = `${(100 * value) / longest}%`;
              piece.style.background = colour;
              piece.title = `${phase}: ${Number(value.toPrecision(6))} ms`;
            },
          );
        },
      );
    },
  };
}
