// The map of layers by steps. Bokeh draws its x axis and marks, over cells that are painted here.

import { button, make, setOptions, setText } from "./dom.js";
import { whole } from "./heat.js";
import { isOnMark } from "./hover.js";
import { chosenLayer, FIGURES, samplesOf } from "./layer_cells.js";
import { cellsOf, makeScale, NARROWEST_CELL, paintCells, rowsOf } from "./layer_grid.js";
import { makeLabels } from "./layer_labels.js";
import { cellTooltip, makeKey } from "./layer_words.js";
import { embedPlot } from "./plot.js";
import { savedLayerMap } from "./saved_maps.js";

/** @typedef {import("./layer_cells.js").Layer} Layer */

// In pixels: the room above the cells for the findings' marks, a letter's width, and the room beside a name.
const [MARKS, LETTER, BESIDE_NAME, LEAST_GUTTER] = [12, 5.8, 20, 56];
const WIDEST_GUTTER = 0.32;
const COLOURINGS = [
  ["change", "Colour each layer against its own median, to see which moved first"],
  ["value", "Colour by the value, to see which layers are far smaller or larger than the others"],
];

/** @type {import("./context.js").ViewMaker} */
export function layerMap(body, tools, context) {
  const [picker, search, count] = [make("select"), make("input"), make("span", "count")];
  picker.ariaLabel = "Figure of the map";
  picker.onchange = () => context.choose({ layer_figure: picker.value });
  Object.assign(search, { type: "search", placeholder: "Search", ariaLabel: "Search the layers" });
  search.title = "Shows only the layers with this text. The arrow keys go from layer to layer.";
  const colourings = COLOURINGS.map(([name, title]) =>
    Object.assign(
      button(name, () => context.choose({ layer_colours: name }), "toggle"),
      { title },
    ),
  );
  tools.append(picker, make("span", "colourings", ...colourings), count, search);

  /** @type {any} */
  let content;
  /** @type {import("./layer_words.js").Drawn | undefined} */
  let drawn;
  /** @type {unknown[]} */
  let paintedFrom = [];
  /** @param {Layer} layer */
  const choose = ({ rank, name }) => context.choose({ layer: [rank, name] });
  const redraw = () => content && plot.update(content);
  const labels = makeLabels(choose, (text) => {
    search.value = text;
    redraw();
  });
  const [canvas, remark, key] = [make("canvas"), make("div", "remark alone"), makeKey()];
  body.append(make("div", "cells", canvas, ...labels.elements), remark);
  body.after(key.element);

  /** @param {Layer[]} layers */
  const matching = (layers) =>
    layers.filter(({ label }) => label.toLowerCase().includes(search.value.trim().toLowerCase()));

  /** @param {import("./layer_cells.js").Samples} samples @param {any} data @param {{start: number, end: number}} range */
  function draw(samples, data, { start, end }) {
    const [figure, isChange] = [FIGURES.indexOf(picker.value), context.choices().layer_colours === "change"];
    const [width, height, { dark }] = [canvas.clientWidth, canvas.clientHeight, context.theme()];
    const inputs = [samples, data, start, end, figure, isChange, width, height, dark, search.value];
    if (!height || inputs.every((input, at) => input === paintedFrom[at])) return;
    paintedFrom = inputs;
    const pixelOf = (/** @type {number} */ x) => ((x - start) / (end - start)) * width;
    const layers = matching(samples.layers);
    drawn = {
      data,
      samples,
      figure,
      isChange,
      scale: makeScale(samples, figure, isChange, data.palettes, dark),
      rows: rowsOf(layers, height),
      cells: samples.columns.map((columns, model) => cellsOf(columns, data.edges[model], pixelOf, width)),
      holes: data.holes.map((/** @type {Float64Array} */ hole) => [...hole].map(pixelOf)),
    };
    paintCells(canvas, drawn.rows, drawn.cells, drawn.scale, drawn.holes);
    key.update(drawn);
    const all = samples.layers.length;
    const some = layers.length < all ? `${whole(layers.length)} of ` : "";
    setText(count, `${some}${whole(all)} layer${all > 1 ? "s" : ""}`);
    const isPending = String(data.window) !== String(context.choices().window) && !context.offline;
    const why = isPending ? "Detail pending…" : "No samples in these steps.";
    setText(remark, !layers.length ? "No layer matches." : drawn.cells.flat().length ? "" : why);
  }

  // A click's own place is rounded, which could pick another row than the tooltip tells of.
  let pointer = { clientX: 0, clientY: 0 };
  /** @param {PointerEvent} event */
  const track = (event) => {
    pointer = event;
  };
  body.addEventListener("pointermove", track, { capture: true });
  body.addEventListener("pointerdown", track, { capture: true });

  function underPointer() {
    const { left, top } = canvas.getBoundingClientRect();
    const [x, y] = [pointer.clientX - left, pointer.clientY - top];
    const row = drawn?.rows.find(({ top, bottom }) => top <= y && y < bottom);
    const isInHole = drawn?.holes.some(([left, right]) => left + NARROWEST_CELL < x && x < right);
    const cells = (row && !isInHole && drawn?.cells[row.layers[0].model]) || [];
    return { row, cell: cells.find(({ left, right }) => left <= x && x < right) };
  }

  const plot = embedPlot(body, "layer_map", context, {
    prepare(find) {
      /** @param {unknown} _source @param {{sx: number, sy: number, glyph_view: any}} pointer */
      find("hover").tooltips = (_source, { sx, sy, glyph_view }) => {
        const [{ row, cell }, { frame }] = [underPointer(), glyph_view.renderer.plot_view];
        if (!drawn || !row || !cell) return null;
        return isOnMark({ marks: content.sources, top: -MARKS / 2 }, frame, sx, sy)
          ? null
          : cellTooltip(drawn, row, cell);
      };
    },

    paint({ data }, _, find) {
      const samples = samplesOf(context);
      const longest = samples?.layers.reduce((most, { label }) => Math.max(most, label.length), 0) ?? 0;
      const wanted = Math.min(longest * LETTER + BESIDE_NAME, body.clientWidth * WIDEST_GUTTER);
      const gutter = Math.round(Math.max(wanted, LEAST_GUTTER));
      body.style.setProperty("--gutter", `${gutter}px`);
      if (find("plot").min_border_left !== gutter) {
        find("plot").min_border_left = gutter;
        /** @type {any} */ (body).plot?.invalidate_layout(); // Bokeh 3.8 would leave the axis where it was
      }
      // The y axis counts pixels, down from the first row.
      const [{ start, end }, height] = [find("x"), canvas.clientHeight];
      find("y").setv({ start: height, end: -MARKS });
      if (samples) draw(samples, data, { start, end });
      labels.update(drawn?.rows ?? [], chosenLayer(context), data.named);
      return {
        top: -MARKS / 2,
        sources: { cover: { x: [start], right: [end], bottom: [height], top: [0] } },
      };
    },

    // A row can stand for many layers. A click picks the one that its cell shows.
    click() {
      const { row, cell } = underPointer();
      if (row) choose((cell && drawn?.scale.shown(row, cell)?.layer) ?? row.layers[0]);
    },
  });

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const [layers, chosen] = [matching(drawn?.samples.layers ?? []), chosenLayer(context)];
    const at = chosen ? layers.indexOf(chosen) : -1;
    const typed = layers.find(({ name }) => name === search.value.trim()) ?? layers[0];
    const next = {
      ArrowDown: layers[at + 1],
      ArrowUp: layers[at - 1],
      Enter: event.target === search ? typed : undefined,
    }[event.key];
    if (event.key === "ArrowDown" || event.key === "ArrowUp") event.preventDefault();
    if (next) choose(next);
  }
  [search.oninput, search.onkeydown, body.onkeydown, body.role] = [redraw, onKey, onKey, "group"];
  body.ariaLabel = "Map of the layers. The up and down arrows choose one.";
  const size = new ResizeObserver(redraw);
  size.observe(body);

  return {
    remove() {
      size.disconnect();
      plot.remove();
    },
    saved() {
      if (!drawn) throw new Error("the map is not drawn yet.");
      return savedLayerMap(content, drawn, { body, canvas, key: key.element, count }, context);
    },
    update(next) {
      content = next;
      const { layer_figure, layer_colours } = context.choices();
      setOptions(picker, Object.entries(content.data.titles), layer_figure ?? content.data.default_figure);
      for (const one of colourings) one.ariaPressed = String(one.textContent === layer_colours);
      redraw();
    },
  };
}
