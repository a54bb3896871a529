// What the heat map, the map of layers and the bars of phases put into saved files.

import { FIGURES } from "./layer_cells.js";
import { cellBoxes } from "./layer_grid.js";
import { hasWhole, qualified, tableOf } from "./plot_values.js";
import { whose, xAxisOf } from "./saved_axis.js";
import { moved, STRIPES, shape } from "./svg.js";
import { along } from "./window.js";

/** @typedef {import("./context.js").Context} Context */
/** @typedef {import("./context.js").Saved} Saved */

/** @param {any} content @param {HTMLElement} body @param {HTMLElement} key @param {Context} context @returns {Saved} */
export function savedHeat({ source, sources: { cells }, data }, body, key, context) {
  const [axis, isWhole] = [xAxisOf(body, context), hasWhole(source, context)];
  const joinsSteps = cells.step.some(
    (/** @type {number} */ step, /** @type {number} */ at) => step < cells.last[at],
  );
  const highest = data.group > 1 ? `, of the highest of ${data.group} ranks` : "";
  /** @param {number} side */
  const edge = (side) =>
    cells.x.map((/** @type {number} */ x, /** @type {number} */ at) => x + side * 0.499 * cells.width[at]);
  const drawn = () => {
    const columns = {
      step: cells.step,
      x: cells.x,
      value: cells.value,
      rank: cells.rank,
      left: edge(-1),
      right: edge(1),
    };
    if (isWhole) return [{ source, columns }];
    const mean = qualified(source, `mean of the finite values from step to last_step${highest}`);
    return [{ source: mean, columns: { ...columns, last_step: cells.last } }];
  };
  return {
    axes: [axis.title, "rank"],
    notes: [whose(source), ...axis.notes, joinsSteps ? "a cell is the mean of its steps" : ""],
    key,
    table: (say) => tableOf(context, { ...axis, sources: [source], isWhole, drawn }, say),
  };
}

/** One path for each colour, as a map has thousands of cells. @param {import("./layer_words.js").Drawn} drawn @param {string} paper @param {number} height */
function cellShapes({ rows, cells, scale, holes }, paper, height) {
  /** @type {Map<string, string>} */
  const paths = new Map();
  /** @param {string} fill @param {number[]} box */
  function add(fill, box) {
    const [left, top, right, bottom] = box.map((one) => Number(one.toFixed(2)));
    paths.set(fill, `${paths.get(fill) ?? ""}M${left} ${top}H${right}V${bottom}H${left}z`);
  }
  const { boxes, gaps } = cellBoxes(rows, cells, scale, holes);
  for (const { left, top, right, bottom, isSpaced, shown } of boxes) {
    const box = [left, top, right, bottom - (isSpaced ? 1 : 0)];
    add(scale.colourOf(shown), box);
    if (Number.isNaN(shown.value)) add(STRIPES, box);
  }
  for (const [left, right] of gaps) add(paper, [left, 0, right, height]);
  return [...paths].map(([fill, d]) => shape("path", { d, fill, "shape-rendering": "crispEdges" }));
}

/**
 * @param {any} content @param {import("./layer_words.js").Drawn} drawn
 * @param {{body: HTMLElement, canvas: HTMLElement, key: HTMLElement, count: HTMLElement}} parts @param {Context} context
 * @returns {Saved}
 */
export function savedLayerMap(content, drawn, { body, canvas, key, count }, context) {
  const [{ data, samples, figure }, axis] = [drawn, xAxisOf(body, context)];
  const [metric, layers] = [FIGURES[figure], drawn.rows.flatMap((row) => row.layers)];
  const source = { ...content.source, metric, meaning: data.meanings[metric] };
  const thinned = samples.width > 1 ? `least and greatest of each ${samples.width} steps, ` : "";
  /** @param {import("./layer_cells.js").Layer} layer */
  function seriesOf(layer) {
    const points = samples.columns[layer.model].flatMap(({ bucket }) =>
      samples.points(bucket, layer, figure),
    );
    const step = points.map((point) => point.step);
    const x = step.map((one) => along(one, data.knots[0], data.knots[1]));
    return {
      source: qualified({ ...source, rank: layer.rank, layer: layer.name }, `${thinned}rounded to float32`),
      columns: { step, x, value: points.map((point) => point.value) },
    };
  }
  const [outer, inner] = [body.getBoundingClientRect(), canvas.getBoundingClientRect()];
  /** @type {import("./plot_values.js").Plotted} */
  const plotted = {
    ...axis,
    sources: [source],
    isWhole: false,
    drawn: () => layers.map(seriesOf),
    request: { layers: layers.map(({ rank, name }) => [rank, name]) },
  };
  return {
    title: `${data.titles[metric]} by layer`,
    axes: [axis.title, "layer"],
    notes: [
      whose(source),
      ...axis.notes,
      count.textContent ?? "",
      key.querySelector(".note")?.textContent ?? "",
    ],
    key,
    beneath: () => [
      moved(inner.x - outer.x, inner.y - outer.y, cellShapes(drawn, context.theme().paper, inner.height)),
    ],
    table: (say) => tableOf(context, plotted, say),
  };
}

/** @param {{source: import("./plot_values.js").Source, data: {rank: number, values: number[]}[], legend: [string, string][]}} content @param {boolean} byPhase @returns {Saved} */
export function savedBars({ source, data, legend }, byPhase) {
  const rows = data.flatMap(({ rank, values }) =>
    values.map((value, at) => [source.run_name, rank, legend[at][0], value, source.meaning]),
  );
  return {
    axes: ["mean time a step", byPhase ? "phase" : "rank"],
    notes: [whose(source)],
    table: () => ({ columns: ["run", "rank", "phase", "mean_ms_per_step", "steps"], rows }),
  };
}
