import { childAt, make, setChildren, setText } from "./dom.js";

/** @type {import("./context.js").ViewMaker} */
export function events(body, _tools, context) {
  return {
    update(content) {
      setChildren(
        body,
        content.data,
        () => {
          const label = make("span", "label", make("b"), make("span"));
          return make("div", "event", make("span", "icon"), label, make("span", "text"), make("button"));
        },
        (row, event) => {
          row.dataset.level = event.level;
          setText(childAt(childAt(row, 1), 0), event.kind);
          setText(childAt(childAt(row, 1), 1), event.when);
          setText(childAt(row, 2), event.text);
          const [rank] = event.ranks;
          const button = childAt(row, 3);
          button.hidden = rank === undefined;
          button.onclick = () => context.choose({ tab: "Ranks", rank });
          setText(button, `rank ${rank}`);
        },
      );
    },
  };
}
