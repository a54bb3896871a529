// Histograms as a map over the steps, with the shown step's own beside it on the same axis.

import { make, setChildren, setText } from "./dom.js";
import { csvFile } from "./files.js";
import { valueLabel } from "./hover.js";
import { bulkOf, commonSpan, rebinned, roundSpan, sumOf } from "./media_bins.js";
import { stepLabel } from "./media_steps.js";
import { shape } from "./svg.js";
import { makeTickers, numberLabels } from "./ticks.js";
import { chooseStep } from "./window.js";

/** @typedef {import("./media_bins.js").Histogram} Histogram */
/** @typedef {import("./media.js").Sample} Sample */

const [ROWS, COLUMNS] = [48, 960];
const NOTABLE = 0.02; // of a step's values, beyond the axis
const SHADING = 0.7; // a power under 1 brings out the tails
const WARNING = "#dd5a1c";

/** @param {Sample | null | undefined} sample @returns {{step: number, histogram: Histogram}[]} */
const columnsOf = (sample) =>
  sample?.items.flatMap((histogram, at) =>
    histogram.kind === "histogram" ? { step: sample.steps[at], histogram } : [],
  ) ?? [];

/** With half a gap to spare at each end. @param {number[]} steps */
function stepSpan(steps) {
  const sorted = Float64Array.from(new Set(steps)).sort();
  const [first, last] = [sorted[0], sorted[sorted.length - 1]];
  const half = (last - first) / (sorted.length - 1) / 2 || 0.5;
  return [first - half, last + half];
}

/** @param {number} value @param {number[]} span */
const shareOf = (value, [start, end]) => (value - start) / (end - start);

/** @param {HTMLElement} axis @param {number[]} ticks @param {number[]} span @param {"left" | "bottom"} side */
function setTicks(axis, ticks, span, side) {
  const inside = ticks.filter((tick) => span[0] <= tick && tick <= span[1]);
  const labels = numberLabels(inside, false, 1e6);
  setChildren(axis, inside, make("span"), (label, tick, at) => {
    setText(label, labels[at]);
    label.style[side] = `${100 * shareOf(tick, span)}%`;
  });
}

/**
 * Returns how many steps reach beyond the axis. A step's fullest row has the full colour.
 * @param {HTMLCanvasElement} canvas @param {ReturnType<typeof columnsOf>} columns
 * @param {{steps: number[], values: number[]}} spans @param {string} colour
 */
function paint(canvas, columns, spans, colour) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.clearRect(0, 0, COLUMNS, ROWS);
  const xs = columns.map(({ step }) => COLUMNS * shareOf(step, spans.steps));
  const half =
    xs.length > 1 ? (xs[xs.length - 1] - xs[0]) / (xs.length - 1) / 2 : Math.min(xs[0], COLUMNS - xs[0]);
  const marked = columns.filter(({ histogram }, at) => {
    const left = Math.round(at ? (xs[at - 1] + xs[at]) / 2 : xs[at] - half);
    const width = Math.max(
      Math.round(at + 1 < xs.length ? (xs[at] + xs[at + 1]) / 2 : xs[at] + half) - left,
      1,
    );
    const { rows, under, over } = rebinned(histogram, spans.values, ROWS);
    const fullest = Math.max(...rows, under, over);
    pen.fillStyle = colour;
    rows.forEach((share, row) => {
      pen.globalAlpha = share && (share / fullest) ** SHADING;
      pen.fillRect(left, ROWS - 1 - row, width, 1);
    });
    [pen.fillStyle, pen.globalAlpha] = [WARNING, 1];
    const [isOver, isUnder] = [
      over > NOTABLE || histogram.above + histogram.nan > 0,
      under > NOTABLE || histogram.below > 0,
    ];
    if (isOver) pen.fillRect(left, 0, width, 1);
    if (isUnder) pen.fillRect(left, ROWS - 1, width, 1);
    return isOver || isUnder;
  });
  return marked.length;
}

/** @param {Histogram} histogram */
function describe({ counts, edges, nan, below, above, outside }) {
  const [low, high] = [edges[0], edges[edges.length - 1]];
  let digits = 3;
  while (digits < 17 && low < high && valueLabel(low, digits) === valueLabel(high, digits)) digits++;
  const total = sumOf(counts).toLocaleString("en-US", { maximumSignificantDigits: 12 });
  const range = `${valueLabel(low, digits)} to ${valueLabel(high, digits)}`;
  const unbinned = { NaN: nan, "−∞": below, "+∞": above, "in no bin": outside };
  const apart = Object.entries(unbinned).filter(([, count]) => count);
  return {
    finite: counts.length ? `${total} values, ${range}` : outside ? "no bins" : "no finite value",
    apart: apart.map(([name, count]) => `${count.toLocaleString("en-US")} ${name}`).join(", "),
  };
}

/** @param {import("./context.js").Context} context @returns {import("./media_card.js").ItemView} */
export function histogramView(context) {
  const tickers = makeTickers(context.Bokeh);
  const canvas = Object.assign(make("canvas"), { width: COLUMNS, height: ROWS });
  const [yAxis, xAxis, marker] = [make("div", "y-ticks"), make("div", "x-ticks"), make("i", "marker")];
  const [bars, ownAxis] = [shape("path", {}), make("div", "own-ticks")];
  const own = make(
    "div",
    "own",
    shape("svg", { viewBox: `0 0 100 ${ROWS}`, preserveAspectRatio: "none" }, bars),
    ownAxis,
  );
  const [apart, finite, about] = [make("span", "apart"), make("span", "words"), make("span", "about")];
  const map = make("div", "over-steps", canvas, marker);
  const plots = make("div", "plots", yAxis, map, own, make("span", "unit", "step"), xAxis);
  let spans = { steps: [0, 1], values: [0, 1] };
  /** @type {ReturnType<typeof columnsOf>} */
  let columns = [];
  /** @type {unknown[]} */
  let drawnFrom = [];
  let marked = 0;

  /** @param {MouseEvent} event */
  function columnAt(event) {
    const step = spans.steps[0] + (event.offsetX / canvas.clientWidth) * (spans.steps[1] - spans.steps[0]);
    return columns.reduce((best, one) =>
      Math.abs(one.step - step) < Math.abs(best.step - step) ? one : best,
    );
  }
  canvas.onclick = (event) => columns.length && chooseStep(context, columnAt(event).step);
  canvas.onpointermove = (event) => {
    const column = columns.length ? columnAt(event) : undefined;
    const facts = column ? Object.values(describe(column.histogram)).filter(Boolean) : [];
    canvas.title = column ? `${stepLabel(column.step)}: ${facts.join(", ")}` : "";
  };

  /** @param {Histogram} histogram @param {number} step @param {import("./media_card.js").Frame} frame */
  function drawMap(histogram, step, { place, isEnlarged }) {
    const [sample, all] = [place.track?.sample, place.samples.flatMap(columnsOf)];
    const inputs = [
      sample,
      isEnlarged,
      place.run.colour,
      all.length ? place.samples.length : histogram,
      ...place.samples,
    ];
    if (inputs.every((one, at) => one === drawnFrom[at])) return;
    drawnFrom = inputs;
    const known = all.length ? all : [{ step, histogram }];
    columns = columnsOf(sample);
    spans = {
      steps: stepSpan(known.map((one) => one.step)),
      values: commonSpan(known.map((one) => one.histogram)),
    };
    marked = paint(canvas, columns, spans, place.run.colour);
    setTicks(
      yAxis,
      tickers.x(spans.values[0], spans.values[1], "value", isEnlarged ? 8 : 4),
      spans.values,
      "bottom",
    );
    setTicks(
      xAxis,
      tickers.x(spans.steps[0], spans.steps[1], "step", isEnlarged ? 8 : 3),
      spans.steps,
      "left",
    );
  }

  /** One that lies mostly beyond the axis gets its own, whose ends are written on it. @param {Histogram} histogram */
  function drawOwn(histogram) {
    const shared = rebinned(histogram, spans.values, ROWS);
    const ownSpan = shared.under + shared.over > 0.5 ? roundSpan(bulkOf(histogram)) : undefined;
    const { rows } = ownSpan ? rebinned(histogram, ownSpan, ROWS) : shared;
    const fullest = Math.max(...rows) || 1;
    const outline = Array.from(rows, (share) => `H${((100 * share) / fullest).toFixed(2)}v-1`);
    bars.setAttribute("d", `M0,${ROWS}${outline.join("")}H0z`);
    own.classList.toggle("rescaled", Boolean(ownSpan));
    setChildren(ownAxis, ownSpan ? numberLabels(ownSpan, false, 1e6).reverse() : [], make("span"), setText);
    return Boolean(ownSpan);
  }

  return {
    element: make("div", "histograms", plots, make("div", "under", apart, finite, about)),
    update({ items: [histogram], moment, rank }, frame) {
      drawMap(histogram, moment.step, frame);
      const isRescaled = drawOwn(histogram);
      const share = shareOf(moment.step, spans.steps);
      [marker.hidden, marker.style.left] = [share < 0 || share > 1, `${100 * share}%`];
      const [facts, sample] = [describe(histogram), frame.place.track?.sample];
      [apart.title, finite.title] = [facts.apart, facts.finite + (isRescaled ? ", on its own scale" : "")];
      const all = sample?.step_count || sample?.steps.length || 0;
      const notes = [
        !sample && (context.offline ? "no room for the map" : "loading the map…"),
        columns.length < all && `${columns.length} of ${all.toLocaleString("en-US")} steps`,
        sample && (sample.rank ?? rank) !== rank && `map of rank ${sample.rank}`,
        marked && `${marked} marked`,
      ];
      about.title = notes.filter(Boolean).join(" · ");
      for (const one of [apart, finite, about]) setText(one, one.title);
      if (marked) about.title += ". A red mark is a step with NaN, or with values beyond the axis.";
    },
    save({ counts, edges, nan, below, above, outside }) {
      const bins = Array.from(counts, (count, at) => [edges[at], edges[at + 1], count]);
      const odd = [
        [Number.NEGATIVE_INFINITY, below],
        [Number.POSITIVE_INFINITY, above],
        [Number.NaN, nan],
      ];
      const rest = odd.filter(([, count]) => count).map(([value, count]) => [value, value, count]);
      if (outside) rest.push([Number.NEGATIVE_INFINITY, Number.POSITIVE_INFINITY, outside]);
      return { file: csvFile(["from", "to", "count"], [...bins, ...rest]), ending: "csv" };
    },
  };
}
