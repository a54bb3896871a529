// Of several runs, one may be opened. Its parts come under a prefix, beside those of all. See `screen.py`.

import { button, make, setText } from "./dom.js";
import { openRun } from "./runs.js";

const SHARED = /^(layout|comparison|run_rows|names|stored_runs|shelf)/;

/** @param {Map<string, any>} parts @param {string} opened A run's key, or "". @param {string} name */
export function partOf(parts, opened, name) {
  const isOwn = !SHARED.test(name) && parts.has(`${opened}\nheader`);
  return parts.get(isOwn ? `${opened}\n${name}` : name);
}

/**
 * The way back from an opened run, or why a run has not opened.
 * @param {import("./context.js").Context} context @param {Map<string, any>} parts
 */
export function makeWayBack(context, parts) {
  const back = button("All runs", () => openRun(context, ""), "back");
  const said = make("span");
  said.role = "status";
  const element = make("div", "way-back", back, said);

  function update() {
    const [all, { opened }] = [parts.get("header"), context.choices()];
    element.hidden = !all.tally || !opened;
    if (parts.has(`${opened}\nheader`)) setText(said, all.tally ?? "");
    else if (context.offline) setText(said, "This report has no room for that run's own panels.");
    else setText(said, "The run opens once the kernel answers, which it cannot while a cell is running.");
    said.title = said.textContent ?? "";
  }

  return { element, update };
}
