// Changes the header's metrics and the Overview's plots, without code.

import { findTab } from "./context.js";
import { button, childAt, make, setChildren, setText } from "./dom.js";
import { chosenHeadline, chosenPanels, meaningOf, metricsOnOffer, namesOf } from "./own_screen.js";

/** @typedef {import("./context.js").Context} Context */
/** @typedef {import("./own_screen.js").Entry} Entry */
/** @typedef {[string, Entry[] | string, number]} Action A button's name, its result or why it has none, and the row that its entry goes to. */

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

  /** An entry's metrics and patterns, or none if it is a plot of speed. @param {Entry} entry @returns {string[]} */
  function joinable(entry) {
    const keys = namesOf(entry).map((name) => meaningOf(context, name).key);
    if (keys.some((key) => key && key !== "loss")) return [];
    return namesOf(entry).flatMap((name, at) => (keys[at] ? context.part("overview").data.losses : [name]));
  }

  /** Splits a plot of several, or joins one to the nearest above that can take it. @param {Entry[]} entries @param {number} at @returns {Action} */
  function regrouping(entries, at) {
    const [{ most }, names] = [context.part("overview").data, namesOf(entries[at])];
    const label = names.join(", ");
    if (names.length > 1) {
      const fits = entries.length + names.length - 1 <= most.panels;
      const result = fits ? spliced(entries, at, 1, ...names) : `there is room for ${most.panels} plots`;
      return [`Split ${label}`, result, at];
    }
    const to = entries
      .slice(0, at)
      .map((entry) => joinable(entry).length > 0)
      .lastIndexOf(true);
    const own = joinable(entries[at]);
    const target = own.length && to >= 0 && to < at - 1 ? namesOf(entries[to]).join(", ") : "the plot above";
    const name = `Join ${label} to ${target}`;
    if (!own.length) return [name, "this built-in plot cannot be shared", at];
    if (to < 0) return [name, "no plot of metrics is above it", at];
    const both = [...new Set([...joinable(entries[to]), ...own])];
    if (both.length > most.curves) return [name, `a plot has room for ${most.curves} metrics`, at];
    return [name, spliced(spliced(entries, at, 1), to, 1, both), to];
  }

  function update() {
    const entries = chosen();
    setChildren(rows, entries, blankRow, (row, entry, at) => {
      const [label, isJoined] = [namesOf(entry).join(", "), namesOf(entry).length > 1];
      setText(childAt(row, 0), label);
      childAt(row, 0).title = label;
      setText(childAt(row, 1), isJoined ? "split" : "join");
      childAt(row, 1).hidden = !isOfPlots;
      /** @type {Action[]} */
      const actions = [
        isOfPlots ? regrouping(entries, at) : ["", "", at],
        [`Move ${label} up`, at > 0 ? swapped(entries, at - 1) : "it is the first", at - 1],
        [`Move ${label} down`, at < entries.length - 1 ? swapped(entries, at) : "it is the last", at + 1],
        [`Remove ${label}`, entries.length > 1 ? spliced(entries, at, 1) : "it is the only one", at],
      ];
      actions.forEach(([name, result, to], place) => {
        const [control, isRefused] = [childAt(row, place + 1), typeof result === "string"];
        control.ariaLabel = name;
        control.title = isRefused ? `Not possible: ${result}` : name;
        // A disabled button would lose the keyboard's focus.
        control.ariaDisabled = String(isRefused);
        control.onclick = () => {
          if (typeof result === "string") return;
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
    // On another tab it would change plots that are out of sight. It keeps its room, so that nothing moves.
    const isOnOverview = "overview" in findTab(context).panels;
    element.style.visibility = isOnOverview ? "" : "hidden";
    if (!isOnOverview && !sheet.hidden) return open(false);
    if (sheet.hidden || !data) return;
    // A report of several runs has their header as it was saved.
    lists[0].element.hidden = context.offline && !data.header;
    for (const list of lists) list.update();
  }

  sheet.hidden = true;
  toggle.ariaExpanded = "false";
  return { element, update };
}
