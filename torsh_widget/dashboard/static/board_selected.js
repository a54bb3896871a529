// The line under the leaderboard: the selected run's verdict in full, and what can be done with that run.
import { setupOf, standings } from "./board_standings.js";
import { button, make, setOptions, setText } from "./dom.js";
import { openRun, tickOnly } from "./runs.js";

/**
 * @param {import("./context.js").Context} context
 * @param {(event: Event, action: string, which: string, more?: object) => void} pick Asks the kernel.
 */
export function makeSelected(context, pick) {
  const [name, words, attempts] = [make("b"), make("span"), make("select")];
  let key = "";
  const open = button("Open", () => openRun(context, key), "toggle");
  const only = button("Draw only this", () => tickOnly(context, [key]), "toggle");
  const earlier = button(
    "Compare attempt",
    (event) => pick(event, "attempt", key, { attempt: Number(attempts.value) }),
    "toggle",
  );
  const remove = button("Remove", (event) => pick(event, "remove", key), "toggle");
  const element = make(
    "div",
    "selected",
    make("div", "words", name, words),
    open,
    only,
    earlier,
    attempts,
    remove,
  );
  attempts.ariaLabel = "Attempt to compare";

  function update() {
    const { rows } = standings(context).board;
    const isAlone = rows.length === 1;
    const row = isAlone ? rows[0] : rows.find((one) => one.key === setupOf(context).selected);
    const hasEarlier = Boolean(row && row.attempts.length > 1 && !context.offline);
    element.hidden = !row || (isAlone && !hasEarlier);
    if (!row) return;
    key = row.key;
    setText(name, row.name);
    const sentences = [row.message, row.problem, row.note && `Note: ${row.note}`].filter(Boolean);
    setText(words, isAlone ? `has ${row.attempts.length} attempts.` : sentences.join(" "));
    setOptions(
      attempts,
      row.attempts.map((number) => [String(number), String(number)]),
    );
    earlier.hidden = attempts.hidden = !hasEarlier;
    open.hidden = only.hidden = isAlone;
    remove.hidden = isAlone || context.offline;
    remove.title = "Takes it off this screen. The run stays stored.";
  }

  return { element, update, kernelButtons: [earlier, remove] };
}
