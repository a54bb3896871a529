// Changes the header's metrics and the Overview's plots, without code.

import { button, childAt, make, setChildren, setText } from "./dom.js";
import { chosenHeadline, chosenPanels, meaningOf, metricsOnOffer, namesOf } from "./own_screen.js";

/** @typedef {import("./context.js").Context} Context */
/** @typedef {import("./own_screen.js").Entry} Entry */

const MOST_SUGGESTIONS = 200;
const LONGEST_NAME = 4096;
const blankRow = make(
  "li",
  "",
  make("span", "entry"),
  ...["join", "↑", "↓", "×"].map((label) => make("button", "", label)),
);

/** @type {(entries: Entry[], at: number, count: number, ...others: Entry[]) => Entry[]} */
const spliced = (entries, at, count, ...others) => [
  ...entries.slice(0, at),
  ...others,
  ...entries.slice(at + count),
];

/** @param {Entry[]} entries @param {number} at The first of the two. */
const swapped = (entries, at) => spliced(entries, at, 2, entries[at + 1], entries[at]);

/** @param {Context} context @param {"headline" | "panels"} choice @param {string} heading @param {string} placeholder */
function makeList(context, choice, heading, placeholder) {
  const isOfPlots = choice === "panels";
  const chosen = () => (isOfPlots ? chosenPanels(context) : chosenHeadline(context));
  const choose = (/** @type {Entry[]} */ entries) => context.choose({ [choice]: entries });
  const [rows, input, suggestions, problem] = [
    make("ol"),
    make("input"),
    make("datalist"),
    make("div", "note"),
  ];
  const reset = button("reset", () => choose([]));
  const form = make("form", "", input, suggestions, make("button", "toggle", "add"));
  const element = make("section", choice, make("h3", "", heading, reset), rows, form, problem);
  reset.ariaLabel = `Reset ${heading}`;
  problem.role = "status";
  suggestions.id = `${choice}-names`;
  input.setAttribute("list", suggestions.id);
  const prompt = context.offline ? "Add a metric" : placeholder;
  Object.assign(input, { placeholder: prompt, ariaLabel: `Add to ${heading}`, maxLength: LONGEST_NAME });

  /** @returns {string[]} */
  function onOffer() {
    const builtIn = isOfPlots ? context.part("overview").data.built_in : [];
    const drawn = builtIn.filter((/** @type {string[]} */ [, key]) => context.part(key)?.data);
    return [...new Set([...metricsOnOffer(context), ...drawn.map((/** @type {string[]} */ [name]) => name)])];
  }

  /** @param {string} name */
  function whyNot(name) {
    const most = context.part("overview").data.most[choice];
    if (chosen().includes(name)) return `“${name}” is there already.`;
    if (chosen().length >= most) return `There is room for ${most}.`;
    return context.offline && !onOffer().includes(name) ? `“${name}” is not in this report.` : "";
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    const name = onOffer().includes(input.value) ? input.value : input.value.trim();
    setText(problem, name && whyNot(name));
    if (!name || problem.textContent) return;
    input.value = "";
    choose([...chosen(), name]);
  };
  input.oninput = () => {
    setText(problem, "");
    suggest();
  };

  function suggest() {
    const typed = input.value.toLowerCase();
    const names = onOffer().filter((name) => name.toLowerCase().includes(typed));
    setChildren(suggestions, names.slice(0, MOST_SUGGESTIONS), make("option"), setText);
  }

  /** What joining a plot to the one above makes, or splitting one of several. @param {Entry[]} entries @param {number} at */
  function regrouped(entries, at) {
    const [{ most }, names] = [context.part("overview").data, namesOf(entries[at])];
    if (names.length > 1)
      return entries.length + names.length - 1 <= most.panels && spliced(entries, at, 1, ...names);
    const both = [...new Set([...namesOf(entries[at - 1] ?? []), ...names])];
    const fits = both.length <= most.curves && !both.some((name) => meaningOf(context, name).key);
    return at > 0 && fits && spliced(entries, at - 1, 2, both);
  }

  function update() {
    const entries = chosen();
    setChildren(rows, entries, blankRow, (row, entry, at) => {
      const [label, isJoined] = [namesOf(entry).join(", "), namesOf(entry).length > 1];
      setText(childAt(row, 0), label);
      childAt(row, 0).title = label;
      setText(childAt(row, 1), isJoined ? "split" : "join");
      childAt(row, 1).hidden = !isOfPlots;
      /** @type {[string, Entry[] | false, number][]} Each button's name, result, and the row that its entry goes to. */
      const actions = [
        [
          isJoined ? `Split ${label}` : `Join ${label} to the plot above`,
          isOfPlots && regrouped(entries, at),
          at,
        ],
        [`Move ${label} up`, at > 0 && swapped(entries, at - 1), at - 1],
        [`Move ${label} down`, at < entries.length - 1 && swapped(entries, at), at + 1],
        [`Remove ${label}`, entries.length > 1 && spliced(entries, at, 1), at],
      ];
      actions.forEach(([name, result, to], place) => {
        const control = childAt(row, place + 1);
        control.ariaLabel = control.title = name;
        // A disabled button would lose the keyboard's focus.
        control.ariaDisabled = String(!result);
        control.onclick = () => {
          if (!result) return;
          childAt(childAt(rows, Math.min(to, result.length - 1)), place + 1).focus();
          choose(result);
        };
      });
    });
    reset.ariaDisabled = String(!context.choices()[choice].length);
    suggest();
  }

  return { element, update };
}

/** A button, and the sheet that it opens over the plots. @param {Context} context */
export function makeEditor(context) {
  const lists = [
    makeList(context, "headline", "Header", "Add a metric"),
    makeList(context, "panels", "Plots", "Add a metric, or a pattern such as val/*"),
  ];
  const sheet = make("div", "editor", ...lists.map((list) => list.element));
  const toggle = button("edit", () => open(Boolean(sheet.hidden)), "toggle");
  const element = make("span", "edit", toggle, sheet);
  toggle.title = "Choose the header's metrics and the Overview's plots";
  sheet.role = "dialog";
  sheet.ariaLabel = "Edit the header and the Overview";

  /** @param {boolean} isOpen */
  function open(isOpen) {
    sheet.hidden = !isOpen;
    toggle.ariaExpanded = toggle.ariaPressed = String(isOpen);
    update();
  }

  element.onkeydown = (event) => {
    if (event.key !== "Escape" || sheet.hidden) return;
    open(false);
    toggle.focus();
  };

  function update() {
    const data = context.part("overview")?.data;
    toggle.disabled = !data;
    if (sheet.hidden || !data) return;
    // A report of several runs has their header as it was saved.
    lists[0].element.hidden = context.offline && !data.header;
    for (const list of lists) list.update();
  }

  sheet.hidden = true;
  toggle.ariaExpanded = "false";
  return { element, update };
}
