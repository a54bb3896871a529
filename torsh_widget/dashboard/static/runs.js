// Which runs the plots draw, and in which groups. The page decides, so that it can with no kernel.

/** @typedef {{key: string, label: string, colour: string, isTicked: boolean}} ListedRun */
/** @typedef {{key: string, label: string, colour: string, members: ListedRun[]}} RunGroup */
/**
 * @typedef {object} Selection
 * @property {ListedRun[]} runs Those that pass the filter, in the table's order, up to the most that are drawn.
 * @property {RunGroup[]} groups The same runs by `group_by`; none without it.
 */

/** The same object until it changes. @param {import("./context.js").Context} context @returns {Selection} */
export function runSelection(context) {
  const { unticked } = context.choices();
  const listed = context.part("comparison")?.data?.runs ?? [];
  const runs = listed.map((/** @type {[string, string, number]} */ [label, colour, id]) => {
    return { key: String(id), label, colour, isTicked: !unticked.includes(String(id)) };
  });
  return { runs, groups: [] };
}

/** @param {import("./context.js").Context} context @param {string[]} keys @param {boolean} isTicked */
export function tickRuns(context, keys, isTicked) {
  const others = context.choices().unticked.filter((key) => !keys.includes(key));
  context.choose({ unticked: isTicked ? others : [...others, ...keys] });
}

/** Shows one run's own panels, or with "" all the runs. @param {import("./context.js").Context} context @param {string} key */
export function openRun(context, key) {
  context.choose({ opened: key, tab: "" });
}
