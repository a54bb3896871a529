// One run's tags, note, summary, settings and origin, or how several runs differ.
import { drawDifferences } from "./differences.js";
import { drawDiff } from "./diffs.js";
import { childAt, make, setChildren, setOptions, setText } from "./dom.js";
import { makeLabels } from "./labels.js";
import { runSelection } from "./runs.js";

/** @typedef {[name: string, text: string, hasChanged?: boolean]} Fact */
/**
 * @typedef {object} OfOne See `details.py`.
 * @property {import("./differences.js").Table} settings
 * @property {import("./differences.js").Table} summary
 * @property {{number: number, rows: Fact[]}[]} attempts
 * @property {number} shown The place of the attempt that `run.info` gives.
 * @property {number} older Attempts that are left out.
 * @property {import("./diffs.js").Diffs} diffs
 */

const ORIGIN = "What made it";
const blankFact = make("tr", "", make("td"), make("td"));

/** @param {string} heading @param {...Node} tools */
function makeFacts(heading, ...tools) {
  const [rows, note] = [make("tbody"), make("div", "note")];
  const element = make("div", "part", make("h4", "", heading, ...tools), make("table", "", rows), note);

  /** @param {Fact[]} facts @param {string} remark */
  function update(facts, remark) {
    element.hidden = !facts.length && !remark;
    setChildren(rows, facts, blankFact, (row, [name, text, hasChanged]) => {
      setText(childAt(row, 0), name);
      setText(childAt(row, 1), text);
      row.classList.toggle("caution", heading === ORIGIN && name === "caution");
      row.classList.toggle("changed", Boolean(hasChanged));
    });
    setText(note, remark);
  }

  return { element, update };
}

/** Draws anew only when the reason does, so that folds, focus and a selection stay. @param {string} className */
function makeSteady(className) {
  const element = make("div", className);
  let drawnFor = "";
  /** @param {unknown} reason @param {() => Node[]} draw */
  function update(reason, draw) {
    const text = JSON.stringify(reason);
    if (text !== drawnFor) element.replaceChildren(...draw());
    drawnFor = text;
  }
  return { element, update };
}

/** @param {import("./context.js").Context} context */
function makeOne(context) {
  const [labels, picker, diff] = [makeLabels(context), make("select"), makeSteady("diff")];
  const [summary, settings] = [makeFacts("Summary"), makeFacts("Settings")];
  const origin = makeFacts(ORIGIN, picker);
  const left = make("div", "", labels.element, summary.element, settings.element);
  const element = make("div", "of-one", left, make("div", "", origin.element, diff.element));
  picker.ariaLabel = "Attempt";
  let picked = { key: "", number: -1 };

  /** @param {OfOne & import("./labels.js").Labels} data */
  function update(data) {
    picker.onchange = () => {
      picked = { key: data.key, number: Number(picker.value) };
      update(data);
    };
    labels.update(data);
    for (const [facts, { rows, left_out }, member] of /** @type {const} */ ([
      [summary, data.summary, "summary"],
      [settings, data.settings, "config"],
    ])) {
      const more = `${left_out.toLocaleString("en")} more are not shown. run.${member} has them all.`;
      facts.update(
        rows.map(([name, [text]]) => [name, text]),
        left_out ? more : "",
      );
    }
    const wanted = data.attempts.findIndex(
      ({ number }) => picked.key === data.key && number === picked.number,
    );
    const at = wanted >= 0 ? wanted : data.shown;
    const rows = data.attempts[at]?.rows ?? [];
    const options = data.attempts.map(({ number }) => [String(number), `attempt ${number}`]);
    setOptions(picker, options, options[at]?.[0]);
    picker.hidden = options.length < 2;
    const remarks = [
      rows.length ? "" : "Nothing was recorded of what made it.",
      rows.some(([, , hasChanged]) => hasChanged) ? "What is marked differs from the attempt before." : "",
      data.diffs.withheld[at] ? data.diffs.why : "",
      data.older ? `Only the newest ${options.length} attempts are listed.` : "",
    ];
    origin.update(rows, remarks.filter(Boolean).join(" "));
    const text = data.diffs.texts[data.diffs.which[at] ?? -1] ?? "";
    diff.update(text, () => drawDiff(text));
  }

  return { element, update };
}

/** @type {import("./context.js").ViewMaker} */
export function details(body, _tools, context) {
  const [one, several] = [makeOne(context), makeSteady("of-several")];
  body.append(one.element, several.element);
  /** @param {string} key */
  const open = (key) => context.choose({ opened: key });

  return {
    update({ data }) {
      [one.element.hidden, several.element.hidden] = [Boolean(data.keys), !data.keys];
      if (!data.keys) return one.update(data);
      const ticked = runSelection(context).runs.filter((run) => run.isTicked);
      const inOrder = ticked.sort((a, b) => a.place - b.place);
      several.update([data, inOrder], () => drawDifferences(data, inOrder, open));
    },
  };
}
