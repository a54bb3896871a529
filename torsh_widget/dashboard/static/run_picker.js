// Asks the kernel to add, switch or remove runs.
import { button, isSettling, make, makeSettling, setOptions, setText } from "./dom.js";

/** @typedef {{runs?: string[][], shown?: string[], note?: string, problem?: string, answers?: number}} Offer */

const FEW_RUNS = 12;
const TYPING_MS = 250;

/** @param {import("./context.js").Context} context @param {() => Iterable<Element>} otherButtons Those that rest with its own. */
export function makePicker(context, otherButtons) {
  const [search, picker, problem] = [make("input"), make("select"), make("div", "failure")];
  const [note, pending] = [make("div", "note"), make("div", "note pending", "Waiting for the kernel…")];
  /** @type {Offer} */
  let offer = {};
  let timer = 0;

  /** @param {Event} event @param {string} action @param {string} which @param {object} [more] */
  function pick(event, action, which, more = {}) {
    if (isSettling(event)) return;
    pending.hidden = false;
    context.send({ type: "pick", action, which, ...more });
  }
  const listRuns = () => context.send({ type: "list_runs", search: search.value });
  const add = button("Compare", (event) => pick(event, "add", picker.value), "toggle");
  const change = button("Switch", (event) => pick(event, "switch", picker.value), "toggle");
  const settle = makeSettling(() => [add, change, ...otherButtons()]);
  [search.type, search.placeholder, search.ariaLabel] = ["search", "Find a run to add", "Find a run to add"];
  search.hidden = pending.hidden = true;
  search.oninput = () => {
    window.clearTimeout(timer);
    timer = window.setTimeout(listRuns, TYPING_MS);
    update();
  };
  picker.ariaLabel = "Stored runs";
  picker.onfocus = listRuns;
  if (!context.offline) listRuns();

  function update() {
    const answered = offer.answers;
    offer = context.part("stored_runs") ?? {};
    const shown = new Set(offer.shown);
    const unshown = (offer.runs ?? []).filter(([key]) => !shown.has(key));
    // The kernel searches all runs, but cannot while a cell is running.
    const others = unshown.filter(([, name]) => name.toLowerCase().includes(search.value.toLowerCase()));
    // A new run goes on top of the list, and must not take the place of the one that was picked.
    const [picked] = others.find(([key]) => key === picker.value) ?? others[0] ?? [""];
    const none = !offer.runs
      ? "list pending…"
      : search.value
        ? "no other run matches"
        : "no other stored run";
    setOptions(picker, others.length ? others : [["", none]], picked);
    add.disabled = change.disabled = !others.length;
    search.hidden &&= unshown.length <= FEW_RUNS && !offer.note;
    setText(note, offer.note ?? "");
    setText(problem, offer.problem ?? "");
    if (offer.answers === answered) return;
    pending.hidden = true;
    settle();
  }

  const tools = context.offline ? [] : [make("span", "note", "Other runs"), search, picker, add, change];
  return { tools, notes: [note, pending, problem], pick, listRuns, update };
}
