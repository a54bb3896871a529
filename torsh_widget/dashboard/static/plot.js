import { dateLabel, makeTickers, numberLabels, xLabels } from "./ticks.js";
import { showSteps, stepsInView, stepsOfRange, wholeRun, xOf, xRange } from "./window.js";

/** @param {import("./context.js").Theme} theme */
export const tooltipStyle = ({ paper, ink, text, font }) => `
  :host {
    --background-color: ${paper};
    --color: ${ink};
    --divider-color: #8d96a366;
    --tooltip-arrow-color: var(--background-color);
    border-radius: 6px;
    font-family: ${font};
  }
  .bk-tooltip-row-label { color: ${text}; }
  .curve { max-width: 22em; font-weight: 600; overflow-wrap: anywhere; }
  .curve i { display: inline-block; width: 8px; height: 8px; margin-right: 5px; border-radius: 2px; }
  .rows { display: grid; grid-template-columns: auto 1fr; gap: 0 8px; font-variant-numeric: tabular-nums; }
  .rows > .bk-tooltip-row-label { text-align: left; }`;
const NO_RING_AFTER_CLICK = ".bk-events:focus:not(:focus-visible) { outline: 0; }";
const UNIT_LABELS = new Map([
  ["elapsed", "time"],
  ["wall", "clock"],
]);
const DAY_SECONDS = 86_400;
// In pixels: where the x axis's title begins, with the space after it, and the least space between two labels.
const [TITLE_MARGINS, LABEL_GAP] = [10, 14];
const CLICK_SLACK = 4;
const NARROW = 360;
const RESTART = { text: "restart", colour: "#8d96a3" };
// A pan changes the width of a range by rounding errors only. A range that shrinks below this share was zoomed.
const SAME_WIDTH = 0.999;

/** A column for each of these values, as long as `like`. @param {object} values @param {ArrayLike<number>} like */
const columnsOf = (values, like) =>
  Object.fromEntries(Object.entries(values).map(([name, value]) => [name, Array.from(like, () => value)]));

/**
 * @typedef {object} Painter What one kind of plot adds to the shared axes.
 * @property {(content: any, xs: number[], find: (name: string) => any) => {top: number, sources: object}} paint
 * @property {(x: number, y: number, event: MouseEvent) => void} click
 * @property {(find: (name: string) => any) => void} [prepare] Sets models up before the plot is first shown.
 */

/**
 * A Bokeh figure in its own document, whose named sources and models follow a panel's content.
 * @param {HTMLElement} body
 * @param {string} figure
 * @param {import("./context.js").Context} context
 * @param {Painter} painter
 */
export function embedPlot(body, figure, context, painter) {
  // `embed_item` would fail, and leak its document, in a cell that the notebook has detached.
  const { Document } = context.Bokeh.require("document");
  const owner = Document.from_json(structuredClone(context.part("layout").plots[figure].doc));
  /** @type {any} */
  let views;
  /** @type {any} */
  let content;
  /** @type {import("./context.js").Theme | undefined} */
  let theme;
  let [removed, painting, unit] = [false, false, ""];
  let drawnWidth = 0;
  /** @type {Map<string, any>} */
  const named = new Map();
  for (const model of owner.roots()[0].references()) if (model.name) named.set(model.name, model);
  /** @param {string} name */
  const find = (name) => named.get(name);
  // Plots of a process's figures run over that rank's own clock, and some over a metric. They are not zoomed.
  const ownUnit = () => content.data.own_x ?? (content.data.seconds ? "elapsed" : "");
  const ownRange = ({ seconds, own_range } = content.data) =>
    seconds ? [-seconds / 50, seconds * 1.02] : (own_range ?? [0, 1]);

  function setXAxis() {
    const range = find("x");
    const next = ownUnit() || context.part("strip").unit;
    const [start, end] = ownUnit() ? ownRange() : xRange(context);
    // The plot that is being dragged keeps its own range, or a pan of under one step would go nowhere.
    const shows = String(stepsOfRange(context, range.start, range.end));
    const keeps = next === unit && !ownUnit() && !context.choices().follow;
    if (!keeps || shows !== String(stepsInView(context))) range.setv({ start, end });
    if (unit !== next) find("x_ticks").change.emit();
    unit = next;
    drawnWidth = end - start;
    const title = UNIT_LABELS.get(unit) ?? (context.part("strip").is_guessed ? `≈${unit}` : unit);
    // Within a day the ticks tell only the time.
    body.dataset.unit = unit === "wall" && end - start < DAY_SECONDS ? dateLabel(start * 1000) : title;
    return [start, end];
  }

  /** Leaves out each label that would touch the axis's title or the label before. @param {any} indices @param {any[]} boxes */
  function keepApart(indices, boxes) {
    let free = TITLE_MARGINS + (Number.parseFloat(getComputedStyle(body, "::after").width) || 0);
    for (const index of [...indices]) {
      if (boxes[index].left < free) indices.unset(index);
      else free = boxes[index].right + LABEL_GAP;
    }
    return indices;
  }

  function prepareTicks() {
    find("x_room").setv({ args: { keepApart }, code: "return keepApart(indices, bboxes)" });
    const tickers = makeTickers(context.Bokeh);
    /** @param {string} name @param {(start: number, end: number) => number[]} ticks */
    const place = (name, ticks) =>
      find(name)?.setv({ args: { ticks }, major_code: "return ticks(cb_data.start, cb_data.end)" });
    /** @param {string} name @param {(ticks: number[]) => string[]} labels */
    const label = (name, labels) =>
      find(name).setv({ args: { labels }, code: "return (this.labels ??= labels(ticks))[index]" });
    place("x_ticks", (start, end) => tickers.x(start, end, unit, body.clientWidth < NARROW ? 3 : 5));
    place("log_ticks", tickers.log);
    label("below_labels", (ticks) => xLabels(ticks, unit));
    label("left_labels", (ticks) => numberLabels(ticks, figure === "log_lines"));
  }

  function applyTheme() {
    if (theme === context.theme()) return;
    theme = context.theme();
    const { dark, text, font } = theme;
    find("band_area")?.setv({ fill_alpha: dark ? 0.3 : 0.18 });
    const [view] = views.roots;
    for (const axis of [...view.model.below, ...view.model.left]) {
      axis.setv({ major_label_text_color: text, major_label_text_font: font });
    }
    // Bokeh's tooltips are white in any theme, and only their tool's view knows them.
    for (const tool of view.tool_views?.values() ?? []) {
      for (const tooltip of tool.ttmodels?.values() ?? []) tooltip.stylesheets = [tooltipStyle(theme)];
    }
  }

  function paint() {
    if (!views || !content) return;
    painting = true;
    try {
      applyTheme();
      for (const [name, values] of Object.entries(content.properties ?? {})) find(name).setv(values);
      const { top, sources } = painter.paint(content, setXAxis(), find);
      const { step } = context.choices();
      const { findings: found, restarts } = content.sources ?? {};
      const all = {
        ...content.sources,
        ...sources,
        moment: { x: step === null || ownUnit() ? [] : [xOf(context, step)] },
        ...(restarts && { restarts: { ...columnsOf(RESTART, restarts.x), ...restarts } }),
        ...(found && { findings: { ...found, y: Array.from(found.x, () => top) } }),
      };
      for (const [name, data] of Object.entries(all)) {
        const source = find(name);
        if (data !== source.data && (data.x.length || source.get_length())) source.data = data;
      }
    } finally {
      painting = false;
    }
  }

  function onRangeChange() {
    if (painting || !content || content.data.seconds) return;
    if (ownUnit()) return queueMicrotask(returnToWindow);
    const { start, end } = find("x");
    let [first, last] = stepsOfRange(context, start, end);
    if (!context.choices().window && end - start < drawnWidth * SAME_WIDTH) {
      // A touchpad zooms by less than the whole run's margins at a time, and would never get past them.
      const [runFirst, runLast] = wholeRun(context);
      first = Math.max(first, runFirst);
      last = Math.min(last, first + runLast - runFirst - 1);
    }
    showSteps(context, first, last);
    queueMicrotask(returnToWindow);
  }

  /** A gesture past the run's ends, or past the deepest zoom, changes no choice, so no update would undo it. */
  function returnToWindow() {
    if (!views) return;
    painting = true;
    try {
      setXAxis();
    } finally {
      painting = false;
    }
  }

  /** @param {any} embedded */
  function start(embedded) {
    views = embedded;
    if (removed) return remove();
    const [view] = views.roots;
    view.canvas_view.model.stylesheets = [NO_RING_AFTER_CLICK];
    find("x").change.connect(onRangeChange);
    Object.assign(body, { plot: view }); // for tests, and for the browser's console
    paint();
  }

  function remove() {
    removed = true;
    if (views) discard(context.Bokeh, owner, views);
    views = undefined;
  }

  let pressedAt = 0;
  body.onpointerdown = (event) => {
    pressedAt = event.clientX;
  };
  body.onclick = (event) => {
    if (!views || ownUnit() || Math.abs(event.clientX - pressedAt) > CLICK_SLACK) return;
    const [{ frame }, box] = [views.roots[0], body.getBoundingClientRect()];
    const [x, y] = [event.clientX - box.left, event.clientY - box.top];
    if (frame.bbox.contains(x, y)) painter.click(frame.x_scale.invert(x), frame.y_scale.invert(y), event);
  };
  prepareTicks();
  painter.prepare?.(find);
  context.Bokeh.embed.add_document_standalone(owner, body).then(start).catch(context.fail);

  return {
    remove,
    /** @param {any} next */
    update(next) {
      content = next;
      paint();
    },
  };
}

/** Bokeh lists every document, which would keep its data alive. @param {any} Bokeh @param {any} owner @param {any} views */
export function discard({ documents }, owner, views) {
  views.clear();
  owner.clear();
  if (documents.includes(owner)) documents.splice(documents.indexOf(owner), 1);
}
