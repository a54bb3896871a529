import { button, make, setText } from "./dom.js";

/** Two arrows around a label. @param {string} what They move over these. */
export function makePager(what) {
  const [back, label, on] = [button("‹", () => {}), make("span"), button("›", () => {})];
  [back.ariaLabel, on.ariaLabel] = [`Previous ${what}`, `Next ${what}`];
  const element = make("span", "pager", back, label, on);

  /** @param {string} text @param {{page: number, last: number, first?: number}} place @param {(page: number) => void} go */
  function update(text, { page, last, first = 0 }, go) {
    setText(label, text);
    // A disabled button would lose the keyboard's focus.
    [back.ariaDisabled, on.ariaDisabled] = [String(page <= first), String(page >= last)];
    back.onclick = () => page > first && go(page - 1);
    on.onclick = () => page < last && go(page + 1);
  }

  return { element, update };
}
