// The chosen layer's curves. Until the kernel has sent them, and in a report, they come from the map's cells.

import { whole } from "./heat.js";
import { chosenLayer, FIGURES, samplesOf } from "./layer_cells.js";
import { along } from "./window.js";

const NOT_FINITE = "NaN or ∞";

/** @param {any} content What the kernel sent. @param {import("./context.js").Context} context */
export function ofChosenLayer(content, context) {
  const [samples, layer, map] = [samplesOf(context), chosenLayer(context), context.part("layer_map")?.data];
  if (!samples || !layer || !map || !content.data) return content;
  const {
    figure,
    layer: [rank, name],
  } = content.data;
  const title = figure === "update_ratio" && map.is_estimate ? `≈ ${content.title}` : content.title;
  if (rank === layer.rank && name === layer.name) return { ...content, title, note: layer.label };

  const columns = samples.columns[layer.model];
  const points = columns.flatMap(({ bucket }) => samples.points(bucket, layer, FIGURES.indexOf(figure)));
  const step = Float64Array.from(points, (point) => point.step);
  const x = step.map((one) => along(one, map.knots[0], map.knots[1]));
  const [bad] = map.palettes.bad;
  const own = { kind: "layer", metric: figure, rank: layer.rank, layer: layer.name };
  const curve = {
    x,
    step,
    value: Float64Array.from(points, (point) => point.value),
    attempt: x.map((one) => map.holes.filter((/** @type {number[]} */ hole) => hole[0] < one).length),
    name: [map.run, layer.label].filter(Boolean).join(" · "),
    colour: map.colour,
    cross_colour: bad,
    dotted: true,
    skipped: null,
    width: samples.width,
    source: { ...context.part("layer_map").source, ...own, meaning: map.meanings[figure] },
    isRounded: true,
  };
  const isThinned = columns.some(({ count }) => count > 1);
  // A mean needs every earlier value. Saying that it has been made keeps the plot from making a wrong one.
  const { smoothing: weight } = context.choices();
  const smoothing = isThinned || map.window ? weight : 0;
  const caveats = [
    isThinned && `extremes of each ${whole(samples.width)} steps`,
    smoothing && "not smoothed",
    map.run && `“${map.run}” only`,
  ];
  return {
    ...content,
    title,
    note: layer.label,
    legend: curve.value.every(Number.isFinite) ? [] : [[NOT_FINITE, bad]],
    data: { ...content.data, curves: [curve], smoothing, is_overlay: false, caveats, own_x: undefined },
  };
}
