// How the ticked runs differ in their settings and in what made them.
import { drawUnshared } from "./diffs.js";
import { button, make } from "./dom.js";

/** @typedef {[name: string, texts: string[], which: (number | null)[]]} Row See `side_by_side.py`. */
/** @typedef {{rows: Row[], has_any: boolean[], left_out: number}} Table */
/**
 * @typedef {object} Several See `details.py`.
 * @property {string[]} keys
 * @property {Table} settings
 * @property {Table} summary
 * @property {Table} info
 * @property {string[][]} untracked
 * @property {string[]} doubts
 * @property {import("./diffs.js").Diffs} diffs
 */
/** @typedef {import("./runs.js").ListedRun & {at: number}} Column `at` is its place in the kernel's lists. */

const MOST_COLUMNS = 6; // more runs are summed up by value
const MOST_VALUES = 6;
const ABSENT = "–";

/** @param {string} text */
const note = (text) => make("div", "note", text);

/** @param {Column[]} runs */
function named(runs) {
  return runs.length > 3 ? `${runs.length} runs` : runs.map(({ label }) => `“${label}”`).join(", ");
}

/** Each value once, the commonest first. @param {Row} row @param {Column[]} runs */
function byValue([, texts, which], runs) {
  /** @type {Map<number | null, Column[]>} */
  const groups = new Map();
  for (const run of runs) groups.set(which[run.at], [...(groups.get(which[run.at]) ?? []), run]);
  const sorted = [...groups].sort(([, a], [, b]) => b.length - a.length);
  if (groups.size === runs.length) return make("td", "", note("another in each run"));
  const lines = sorted.slice(0, MOST_VALUES).map(([place, own]) => {
    return make("div", "", place === null ? ABSENT : texts[place], " ", make("span", "note", named(own)));
  });
  const more = sorted.length - lines.length;
  return make("td", "", ...lines, ...(more ? [note(`and ${more} more`)] : []));
}

/** @param {Several} data @param {import("./runs.js").ListedRun[]} ticked @param {(key: string) => void} open */
export function drawDifferences(data, ticked, open) {
  const runs = ticked.map((run) => ({ ...run, at: data.keys.indexOf(run.key) })).filter(({ at }) => at >= 0);
  const isFew = runs.length <= MOST_COLUMNS;

  /** @param {Column} run */
  function headOf({ key, label, colour }) {
    const [swatch, head] = [make("i"), button(label, () => open(key), "run-head")];
    swatch.style.background = colour;
    head.prepend(swatch);
    head.title = "Open this run's details";
    return head;
  }

  /** @param {string} heading @param {Row[]} rows @param {Column[]} among */
  function tableOf(heading, rows, among) {
    const heads = isFew ? runs.map((run) => make("th", "", headOf(run))) : [make("th")];
    const lines = rows.map((row) => {
      const [name, texts, which] = row;
      const cells = isFew
        ? runs.map(({ at }) => make("td", "", texts[which[at] ?? -1] ?? ABSENT))
        : [byValue(row, among)];
      return make("tr", "", make("td", "", name), ...cells);
    });
    const top = make("tr", "", make("th", "", heading), ...heads);
    return make("table", "", make("thead", "", top), make("tbody", "", ...lines));
  }

  /** @param {string} heading @param {Table} table @param {string} what */
  function differing(heading, { rows, has_any, left_out }, what) {
    const [recorded, without] = [true, false].map((has) => runs.filter(({ at }) => has_any[at] === has));
    const unlike = rows.filter(([, , which]) => new Set(recorded.map(({ at }) => which[at])).size > 1);
    const notes = [];
    if (left_out) notes.push(`${left_out.toLocaleString("en")} more, nested deeper, are not compared here.`);
    else if (recorded.length > 1 && !unlike.length)
      notes.push(`No difference in the recorded ${what}. What was not recorded may differ.`);
    if (without.length) notes.push(`No record of the ${what} of ${named(without)}.`);
    const compared = recorded.length > 1 ? [tableOf(heading, unlike, recorded)] : [];
    return make("div", "part", ...compared, ...notes.map(note));
  }

  function changes() {
    const { texts, which, withheld, why } = data.diffs;
    const doubts = [...new Set(runs.map(({ at }) => data.doubts[at]).filter(Boolean))].map((doubt) => {
      const whose = named(runs.filter(({ at }) => data.doubts[at] === doubt));
      return make("div", "note caution", `${whose}: ${doubt}`);
    });
    const row = data.info.rows.find(([name]) => name === "uncommitted changes");
    const known = runs.filter(({ at }) => (row?.[2][at] ?? null) !== null);
    if (new Set(known.map(({ at }) => row?.[2][at])).size < 2) return doubts;
    if (known.some(({ at }) => withheld[at])) return [...doubts, note(why)];
    if (!isFew) return [...doubts, note(`Tick up to ${MOST_COLUMNS} runs to see how their changes differ.`)];
    const columns = runs.map((run) => ({
      head: () => headOf(run),
      diff: known.includes(run) ? (texts[which[run.at] ?? -1] ?? "") : null,
      untracked: data.untracked?.[run.at] ?? [],
    }));
    return [...doubts, make("div", "part", make("h4", "", "Changes that differ"), ...drawUnshared(columns))];
  }

  const unread = ticked.length - runs.length;
  const notes = unread ? [note(`Left out, as not open: ${unread} of the ${ticked.length} ticked runs.`)] : [];
  if (runs.length < 2) {
    const hint = note("Tick two or more runs to see how they differ, or open one to see its details.");
    return [...notes, hint, ...runs.map(headOf)];
  }
  const results = data.summary.rows.filter(([, , which]) => runs.some(({ at }) => which[at] !== null));
  return [
    ...notes,
    differing("Settings", data.settings, "settings"),
    ...(isFew && results.length ? [make("div", "part", tableOf("Summary", results, runs))] : []),
    differing("What made them", data.info, "origin"),
    ...changes(),
  ];
}
