import { findTab } from "./context.js";
import { childAt, make, setChildren, setText, setTrace } from "./dom.js";
import { setLink } from "./window.js";

const DAY = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const IN_FULL = new Intl.DateTimeFormat("en-GB", { dateStyle: "long", timeStyle: "long" });

function makeRow() {
  const moment = make("span", "label moment", make("time"), make("span"));
  const label = make("span", "label", make("b"), make("span"));
  const [rank, show] = [make("button"), make("button", "", "show")];
  const [text, stack] = [make("span", "text"), make("pre", "trace")];
  return make("div", "", make("span", "icon"), moment, label, text, rank, show, stack);
}

/** In the viewer's time zone. @param {HTMLElement} element @param {number | null} [seconds] */
function setTime(element, seconds) {
  const date = new Date((seconds ?? Number.NaN) * 1000);
  const isKnown = !Number.isNaN(date.getTime());
  setText(element, isKnown ? `${DAY.format(date)} ${CLOCK.format(date)}` : "");
  element.title = isKnown ? IN_FULL.format(date) : "";
}

/** @type {import("./context.js").ViewMaker} */
export function events(body, _tools, context) {
  return {
    update(content) {
      const tab = findTab(context, ({ opens_for }) => opens_for === "rank").name;
      setChildren(body, content.data, makeRow(), (row, event) => {
        const [, moment, label, text, rank, show, stack] = /** @type {HTMLElement[]} */ ([...row.children]);
        row.className = event.style;
        row.dataset.level = event.level;
        setTime(childAt(moment, 0), event.time);
        setText(
          childAt(moment, 1),
          event.style === "event" && "attempt" in event ? `attempt ${event.attempt}` : "",
        );
        setText(childAt(label, 0), event.kind ?? "");
        setText(childAt(label, 1), event.when ?? "");
        setText(text, event.run ? `“${event.run}”: ${event.text}` : event.text);
        setTrace(stack, event.stack ?? "");
        rank.hidden = !event.ranks?.length;
        setText(rank, event.ranks_label ?? "");
        rank.onclick = () => context.choose({ tab, ranks: event.ranks });
        setLink(context, show, event.link);
      });
    },
  };
}
