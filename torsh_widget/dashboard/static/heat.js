import { toggleRank } from "./context.js";
import { make, setOptions, setText } from "./dom.js";
import { embedPlot } from "./plot.js";
import { savedHeat } from "./saved_maps.js";

/** @param {number} number */
export const whole = (number) => number.toLocaleString("en-US");
/** @param {number} first @param {number} last */
export const between = (first, last) => (first < last ? `${whole(first)}–${whole(last)}` : whole(first));

/** @param {number} value */
const amount = (value) =>
  Math.abs(value) >= 1e3 && Math.abs(value) < 1e9
    ? whole(Math.round(value))
    : String(Number(value.toPrecision(4)));

/** The rows of a cell's tooltip: its ranks, its steps and its value. @param {any} content @param {number} cell */
function cellWords({ data, sources: { cells, broken } }, cell) {
  const [rank, step, value] = [cells.rank[cell], cells.step[cell], cells.value[cell]];
  const lowest = rank - (rank % data.group);
  const highest = Math.min(lowest + data.group, data.rank_count) - 1;
  const [first, last] = [step, cells.last[cell]];
  const isThisCell = (/** @type {number} */ one, /** @type {number} */ at) =>
    one === step && broken.y[at] === cells.y[cell];
  const culprit = broken.rank[broken.step.findIndex(isThisCell)];
  const [isKnown, isGroup] = [!Number.isNaN(value), lowest < highest];
  const facts = [
    isKnown && `${amount(value)}${data.unit} (${first < last ? "mean " : ""}${data.name})`,
    culprit !== undefined && `NaN or ∞ in ${data.broken}${isGroup ? ` of rank ${culprit}` : ""}`,
  ];
  return [
    isGroup && isKnown ? `${rank}, the highest of ${lowest}–${highest}` : between(lowest, highest),
    between(first, last),
    facts.filter(Boolean).join("; "),
  ];
}

/** @type {import("./context.js").ViewMaker} */
export function heat(body, tools, context) {
  const picker = make("select");
  const [low, ramp, high] = [make("span"), make("span", "ramp"), make("span")];
  picker.ariaLabel = "Metric of the heat map";
  picker.disabled = context.offline;
  picker.onchange = () => context.choose({ heat_metric: picker.selectedIndex ? picker.value : null });
  const key = make("span", "scale", low, ramp, high);
  tools.append(key);
  /** @type {any} */
  let current;
  /** @param {number} rank */
  const rowOf = (rank) => Math.floor(rank / current.data.group);

  const plot = embedPlot(body, "heat", context, {
    paint({ data: { group, colours: ofRank }, properties }, [start, end], find) {
      if (!find("cell_words").code) {
        const words = (/** @type {number} */ cell) => cellWords(current, cell);
        find("cell_words").setv({ args: { words }, code: "return words(special_vars.index)[format]" });
      }
      const colours = find("colours");
      colours.palette = colours.tags[context.theme().dark ? 1 : 0];
      ramp.style.background = `linear-gradient(to right, ${colours.palette.join()})`;
      const { ranks } = context.choices();
      const y = ranks.map((rank) => rowOf(rank) * group + (group - 1) / 2);
      const each = (/** @type {number} */ value) => y.map(() => value);
      const highlight = {
        x: each((start + end) / 2),
        y,
        width: each(end - start),
        height: each(group * 0.94),
        colour: ranks.map((rank) => ofRank[rank] ?? context.theme().text),
      };
      return { top: -0.5 + (properties.y.start + 0.5) * 0.04, sources: { highlight } };
    },

    // A row can stand for many ranks. A click picks the one that the nearest cell shows.
    click(x, y, event) {
      const { rank, x: middle } = current.sources.cells;
      const inRow = [...rank.keys()].filter((cell) => rowOf(rank[cell]) === rowOf(Math.round(y)));
      const [nearest] = inRow.sort((a, b) => Math.abs(middle[a] - x) - Math.abs(middle[b] - x));
      if (nearest !== undefined) toggleRank(context, rank[nearest], event);
    },
  });

  return {
    remove: plot.remove,
    saved: () => savedHeat(current, body, key, context),
    update(content) {
      current = content;
      const { own, choosable, scale } = content.data;
      if (choosable) {
        /** @type {string[]} */
        const metrics = context.part("catalogue")?.data?.metrics ?? [];
        setOptions(
          picker,
          [["", own], ...metrics.map((metric) => [metric, metric])],
          context.choices().heat_metric ?? "",
        );
        if (!picker.isConnected) tools.prepend(picker);
      }
      setText(low, scale[0]);
      setText(high, scale[1]);
      plot.update(content);
    },
  };
}
