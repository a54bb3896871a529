// One text, or several of a step one below the other. None is ever markup.

import { button, make, setChildren, setText } from "./dom.js";
import { waitText } from "./media_choice.js";
import { watchOverflow } from "./media_overflow.js";

/** As Python counts them. @param {string} text */
const lettersIn = (text) => [...text].length.toLocaleString("en-US");

/** @param {string} text */
const textFile = (text) => ({ file: new Blob([text], { type: "text/plain" }), ending: "txt" });

/** @returns {import("./media_card.js").ItemView} */
export function textView() {
  const [list, about, more] = [
    make("div", "scroll"),
    make("span", "words"),
    button("Show all", () => {}, "more"),
  ];
  const under = make("div", "under", about, more);
  list.tabIndex = 0;
  const overflow = watchOverflow(list);
  return {
    element: make("div", "texts", list, under),
    update({ items, indices, count }, { isEnlarged, enlarge, pick, repick, wait }) {
      const isAmongOthers = count > 1 && pick.index !== indices[0];
      setChildren(list, items, make("pre"), (block, item) => {
        setText(block, item.text ?? item.cause);
        block.className = item.kind;
      });
      const at = items.findIndex((item) => item.is_cut);
      under.hidden = at < 0;
      overflow.update();
      if (at < 0) return;
      const share = `first ${lettersIn(items[at].text)} of ${items[at].length.toLocaleString("en-US")} characters.`;
      const isFinal = (isEnlarged && items.length === 1 && !isAmongOthers) || wait === "report";
      const rest = items[at].is_whole ? "run.media(name) has all." : waitText("the rest", wait);
      about.title =
        `${items.length > 1 ? `Of text ${indices[at] + 1}, the` : "The"} ${share} ${isFinal ? rest : ""}`.trim();
      setText(about, about.title);
      more.hidden = isFinal;
      more.onclick = () => {
        if (count > 1) repick({ index: indices[at] });
        if (!isEnlarged) enlarge();
      };
    },
    save: ({ text }) => textFile(text),
    saveSeveral: ({ items, indices, count }) =>
      textFile(
        items
          .map((item, at) => `--- ${indices[at] + 1} of ${count} ---\n${item.text ?? item.cause}\n`)
          .join(""),
      ),
    remove: overflow.remove,
  };
}
