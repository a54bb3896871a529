// The one legend of a screen with several runs. Its entries hide, highlight and open them.

import { findTab } from "./context.js";
import { button, childAt, make, setChildren, setText } from "./dom.js";
import { highlightRuns } from "./highlight.js";
import { openRun, runSelection, tickOnly, tickRuns } from "./runs.js";
import { shortNames } from "./short_names.js";

/** @typedef {{label: string, colour: string, place: number, members: import("./runs.js").ListedRun[], size?: number, keys?: string[]}} Entry */

const FEW_ENTRIES = 8;
const HOW = "Click to hide or show. With Shift, show only this.";
const BAND = "A line is the mean of a group's ticked runs, in a band of ± 1 sample standard deviation.";
/** @type {Record<string, number>} */
const MOVES = { ArrowLeft: -1, ArrowRight: 1, Home: -1e9, End: 1e9 };
const blankEntry = make(
  "span",
  "entry",
  make("button", "tick", make("i"), make("span"), make("small")),
  make("button", "open", "›"),
);

/** @param {Entry} entry */
const keysOf = (entry) => entry.keys ?? entry.members.map((run) => run.key);

/** @param {import("./context.js").Context} context */
export function makeLegend(context) {
  const [shared, list, band] = [
    make("span", "shared", ""),
    make("div", "entries"),
    make("span", "", "mean ± 1 SD"),
  ];
  const tally = button("", () => tickRuns(context, entries.flatMap(keysOf), true), "tally");
  const unfold = button(
    "▾",
    () => {
      unfold.ariaExpanded = String(element.classList.toggle("unfolded"));
    },
    "unfold",
  );
  const element = make("div", "run-legend", shared, list, make("div", "aside", band, tally, unfold));
  [unfold.ariaExpanded, unfold.ariaLabel, unfold.title] = ["false", "Whole legend", "Whole legend"];
  [list.role, list.ariaLabel, band.title] = ["toolbar", "Legend", BAND];
  element.hidden = true;
  /** @type {Entry[]} */
  let entries = [];
  /** @type {import("./runs.js").Selection | undefined} */
  let drawnFor;
  let current = 0;

  /** @param {EventTarget | null} target */
  const placeOf = (target) =>
    [...list.children].findIndex((entry) => entry.contains(/** @type {Node} */ (target)));
  /** @param {number} place */
  const bringForward = (place) => highlightRuns(context, entries[place] ? keysOf(entries[place]) : []);

  /** The legend is one stop of the Tab key, however many runs it has. @param {number} place */
  function setCurrent(place) {
    current = Math.max(0, Math.min(place, entries.length - 1));
    [...list.children].forEach((entry, at) => {
      for (const one of entry.querySelectorAll("button")) one.tabIndex = at === current ? 0 : -1;
    });
  }

  list.onpointerover = (event) => bringForward(placeOf(event.target));
  list.onpointerleave = () => bringForward(-1);
  list.addEventListener("focusout", () => bringForward(-1));
  list.addEventListener("focusin", ({ target }) => {
    setCurrent(placeOf(target));
    if (/** @type {Element} */ (target).matches(":focus-visible")) bringForward(current);
  });
  list.onkeydown = (event) => {
    if (!(event.key in MOVES)) return;
    event.preventDefault();
    setCurrent(current + MOVES[event.key]);
    childAt(childAt(list, current), 0).focus();
  };
  list.onclick = (event) => {
    const entry = entries[placeOf(event.target)];
    if (!entry) return;
    if (/** @type {Element} */ (event.target).closest(".open")) openRun(context, entry.members[0].key);
    else if (event.shiftKey) tickOnly(context, keysOf(entry));
    else tickRuns(context, keysOf(entry), !entry.members.some((run) => run.isTicked));
  };

  /** @param {import("./runs.js").Selection} selection */
  function fill({ runs, groups, total, shortfall }) {
    entries = groups.length ? [...groups] : runs.map((run) => ({ ...run, members: [run] }));
    // The table's order moves as results come in.
    entries.sort((one, other) => one.place - other.place);
    const labels = entries.map((entry) => entry.label);
    const names = groups.length ? { short: labels, shared: "" } : shortNames(labels);
    setText(shared, names.shared);
    shared.title = names.shared;
    setChildren(list, entries, blankEntry, (entry, { label, colour, members, size }, at) => {
      const [tick, open] = [childAt(entry, 0), childAt(entry, 1)];
      const ticked = members.filter((run) => run.isTicked).length;
      const count =
        size === undefined ? "" : ticked === size || !ticked ? `n=${size}` : `n=${ticked} of ${size}`;
      childAt(tick, 0).style.color = colour;
      setText(childAt(tick, 1), names.short[at]);
      setText(childAt(tick, 2), count);
      [tick.ariaPressed, tick.ariaLabel, tick.title] = [
        String(ticked > 0),
        `${label} ${count}`.trim(),
        `${label}\n${HOW}`,
      ];
      open.hidden = size !== undefined;
      open.ariaLabel = open.title = `Open ${label}`;
    });
    setCurrent(current);
    const drawn = runs.filter((run) => run.isTicked).length;
    band.hidden = !groups.length;
    const [some, all] = [drawn, total].map((count) => count.toLocaleString("en-US"));
    setText(tally, `${drawn === total ? all : `${some} of ${all}`} runs`);
    tally.disabled = drawn === runs.length;
    tally.title = tally.disabled ? shortfall : "Show the hidden runs";
    offerUnfolding();
  }

  function offerUnfolding() {
    const isCut = list.scrollHeight > list.clientHeight + 2;
    unfold.hidden = entries.length <= FEW_ENTRIES && !isCut && unfold.ariaExpanded !== "true";
  }
  new ResizeObserver(() => window.setTimeout(offerUnfolding)).observe(list);
  const tellHeight = () =>
    element.parentElement?.style.setProperty("--legend", `${element.getBoundingClientRect().height}px`);
  new ResizeObserver(() => window.setTimeout(tellHeight)).observe(element);

  function update() {
    const selection = runSelection(context);
    // An opened run's header has no tally.
    element.hidden = !context.part("header").tally;
    if (element.hidden) return bringForward(-1);
    if (element.classList.toggle("yielded", !findTab(context).has_plot_controls)) bringForward(-1);
    if (selection !== drawnFor) fill(selection);
    drawnFor = selection;
  }

  return { element, update };
}
