// A few runs' speed and results, with a column for each run.
import { childAt, make, setChildren, setText } from "./dom.js";

/** @typedef {{runs: [label: string, colour: string][], rows: string[][], note: string}} Results */

const blankHead = make("th", "", make("i"), make("span"));

/** Lets a long name wrap between its parts, and not within a word. @param {HTMLElement} cell @param {string} text */
function setWrappable(cell, text) {
  if (cell.textContent === text) return;
  const parts = text.split(/(?<=[/_])|(?=\.[a-z])/i);
  cell.replaceChildren(...parts.flatMap((part) => [make("wbr"), part]).slice(1));
}

export function makeSideBySide() {
  const [heads, lines, leftOut] = [make("tr"), make("tbody"), make("span")];
  const table = make("table", "", make("thead", "", heads), lines, make("caption", "note", leftOut));
  const element = make("div", "scroll beside", table);

  /** @param {Results} results */
  function update({ runs, rows, note }) {
    element.style.setProperty("--runs", String(runs.length));
    setChildren(heads, [["Results", ""], ...runs], blankHead, (cell, [label, colour]) => {
      childAt(cell, 0).style.background = colour;
      setWrappable(childAt(cell, 1), label);
    });
    setChildren(lines, rows, make("tr"), (line, cells) => setChildren(line, cells, make("td"), setWrappable));
    setText(leftOut, note);
  }

  return { element, update };
}
