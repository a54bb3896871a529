import { childAt, make, setChildren, setText } from "./dom.js";
import { jumpTo } from "./window.js";

function makeRow() {
  const label = make("span", "label", make("b"), make("span"));
  const [rank, show] = [make("button"), make("button", "", "show")];
  return make("div", "event", make("span", "icon"), label, make("span", "text"), rank, show);
}

/** @type {import("./context.js").ViewMaker} */
export function events(body, _tools, context) {
  return {
    update(content) {
      setChildren(body, content.data, makeRow, (row, event) => {
        const [, label, text, rank, show] = /** @type {HTMLElement[]} */ ([...row.children]);
        row.dataset.level = event.level;
        setText(childAt(label, 0), event.kind);
        setText(childAt(label, 1), event.when);
        setText(text, event.text);
        setText(rank, `rank ${event.ranks[0]}`);
        rank.hidden = !event.ranks.length;
        rank.onclick = () => context.choose({ tab: "Ranks", ranks: event.ranks });
        show.hidden = event.step === null;
        show.onclick = () => jumpTo(context, event.step, event.last_step ?? event.step);
      });
    },
  };
}
