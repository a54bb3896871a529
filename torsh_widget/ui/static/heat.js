import { toggleRank } from "./context.js";
import { make, setChildren, setText } from "./dom.js";
import { embedPlot } from "./plot.js";

/** @type {import("./context.js").ViewMaker} */
export function heat(body, tools, context) {
  const picker = make("select");
  const [low, ramp, high] = [make("span"), make("span", "ramp"), make("span")];
  picker.ariaLabel = "Metric of the heat map";
  picker.onchange = () => context.choose({ heat_metric: picker.selectedIndex ? picker.value : null });
  tools.append(picker, make("span", "scale", low, ramp, high));
  /** @type {any} */
  let current;

  const plot = embedPlot(body, context.plots.heat, context, (find, content) => {
    const colours = find("colours");
    colours.palette = colours.tags[context.theme().dark ? 1 : 0];
    ramp.style.background = `linear-gradient(to right, ${colours.palette.join()})`;
    const { rank } = context.choices();
    const { group } = content.data;
    const { start, end } = content.properties.x;
    const rows = rank === null ? [] : [Math.floor(rank / group) * group + (group - 1) / 2];
    find("highlight").data = {
      x: rows.map(() => (start + end) / 2),
      y: rows,
      width: rows.map(() => end - start),
      height: rows.map(() => group * 0.94),
    };
  });

  // A row can stand for many ranks. A click picks the one with the row's highest value.
  body.onclick = (event) => {
    const y = plot.valueAt(event);
    if (y === undefined || !current) return;
    const { rank, value } = current.sources.cells;
    const rowOf = (/** @type {number} */ at) => Math.floor(at / current.data.group);
    let best = -1;
    for (let cell = 0; cell < rank.length; cell++) {
      if (rowOf(rank[cell]) === rowOf(Math.round(y)) && (best < 0 || value[cell] > value[best])) best = cell;
    }
    if (best >= 0) toggleRank(context, rank[best]);
  };

  return {
    remove: plot.remove,
    update(content) {
      current = content;
      const { own, metrics, scale } = content.data;
      picker.hidden = !metrics;
      setChildren(
        picker,
        metrics ? [own, ...metrics] : [],
        () => make("option"),
        (option, metric) => {
          setText(option, metric);
          option.setAttribute("value", metric);
        },
      );
      const chosen = (metrics?.indexOf(context.choices().heat_metric) ?? -1) + 1;
      if (picker.selectedIndex !== chosen) picker.selectedIndex = chosen;
      setText(low, scale[0]);
      setText(high, scale[1]);
      plot.update(content);
    },
  };
}
