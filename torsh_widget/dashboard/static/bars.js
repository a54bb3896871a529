import { toggleRank } from "./context.js";
import { childAt, make, setChildren, setText } from "./dom.js";
import { steadyOrder, useColour } from "./rank_list.js";
import { savedBars } from "./saved_maps.js";

/** @typedef {{rank: number, values: number[], total: string, colour: string | null}} Bar */

/**
 * @typedef {{label: string, rank?: number, colour?: string | null, total: string,
 *   pieces: [string, string, number][]}} Row Pieces are phase, colour and time.
 */

const blankBar = make("button", "bar", make("span", "rank"), make("span", "stack"), make("span", "total"));

/** @param {number} time In milliseconds. */
function timeLabel(time) {
  if (time > 0 && time < 0.1) return `${Number((time * 1000).toPrecision(2))} µs`;
  return time < 1000 ? `${time.toFixed(time < 10 ? 1 : 0)} ms` : `${(time / 1000).toFixed(1)} s`;
}

/** @param {Bar[]} data @param {[string, string][]} legend @param {boolean} byPhase @returns {Row[]} */
function rowsOf(data, legend, byPhase) {
  /** @param {Bar} bar @returns {Row["pieces"]} */
  const piecesOf = (bar) => bar.values.map((value, index) => [...legend[index], value]);
  if (!byPhase) return data.map((bar) => ({ ...bar, label: `rank ${bar.rank}`, pieces: piecesOf(bar) }));
  return piecesOf(data[0]).map((piece) => {
    const [label, , time] = piece;
    return { label, total: timeLabel(time), pieces: [piece] };
  });
}

/** A stacked bar a rank, or a bar a phase for a job of one process. @type {import("./context.js").ViewMaker} */
export function bars(body, _tools, context) {
  /** @type {any} */
  let current;
  const order = steadyOrder(body, () => update(current));

  /** @param {{data: Bar[], legend: [string, string][]}} content */
  function update(content) {
    current = content;
    const byPhase = content.data.length === 1 && !context.part("header").has_several_ranks;
    const rows = rowsOf(order.of(content.data), content.legend, byPhase);
    const longest =
      Math.max(...rows.map(({ pieces }) => pieces.reduce((sum, [, , time]) => sum + time, 0))) || 1;
    body.classList.toggle("by-phase", byPhase);
    setChildren(body, rows, blankBar, (row, { label, rank, colour, total, pieces }) => {
      row.toggleAttribute("disabled", rank === undefined);
      row.ariaPressed = rank === undefined ? null : String(context.choices().ranks.includes(rank));
      useColour(row, colour);
      row.onclick = (event) => toggleRank(context, rank ?? 0, event);
      setText(childAt(row, 0), label);
      setText(childAt(row, 2), total);
      setChildren(childAt(row, 1), pieces, make("span"), (piece, [phase, colour, time]) => {
        piece.style.width = `${(100 * time) / longest}%`;
        piece.style.background = colour;
        piece.title = `${phase}: ${Number(time.toPrecision(4))} ms a step`;
      });
    });
  }

  return { update, saved: () => savedBars(current, body.classList.contains("by-phase")) };
}
