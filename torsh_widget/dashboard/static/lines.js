import { make, setText } from "./dom.js";
import { makeTooltip } from "./hover.js";
import { embedPlot } from "./plot.js";
import { lacksDetail, whatIsLeftOut, whyEmpty } from "./remarks.js";
import { below, rangeOf, usualHighs } from "./scaling.js";
import { smoothed } from "./smoothing.js";
import { stepOf, stepsInView } from "./window.js";

/**
 * @typedef {object} Curve See `curves.py`.
 * @property {Float64Array} x
 * @property {Float64Array} step
 * @property {Float64Array} value
 * @property {Float64Array} [low]
 * @property {Float64Array} [high]
 * @property {Float64Array} [smooth]
 * @property {Float64Array} [attempt]
 * @property {Float64Array} [last_step]
 * @property {Float64Array} [is_guess]
 * @property {import("./smoothing.js").Skipped | null} skipped
 * @property {string} name
 * @property {string} colour
 * @property {string} cross_colour
 * @property {boolean} dotted
 * @property {boolean} [faint]
 * @property {number} width
 */

const FEW_POINTS = 40;
const MANY_POINTS = 400;
const FAINT = 0.28;
const SEE_THROUGH = 0.75;
// A canvas drops a line that goes much further than this many heights of the plot beyond it.
const FURTHEST = 1000;
// In pixels: a plot's borders, the least height of its frame, and the height of a row of marks.
const [TOP_BORDER, BORDERS, LOWEST_FRAME, MARK_ROW] = [6, 28, 120, 11];
const MOST_MARK_ROWS = 4;

/**
 * Columns of the points that pass a test.
 * @param {Curve[]} curves @param {(curve: Curve, at: number, index: number) => boolean} test
 * @param {Record<string, (curve: Curve, index: number) => unknown>} styles More columns, which go by the curve.
 */
function pointsWhere(curves, test, styles) {
  const found = curves.flatMap((curve, index) =>
    [...curve.x.keys()].filter((at) => test(curve, at, index)).map((at) => ({ curve, index, at })),
  );
  /** @param {"x" | "step" | "value"} name */
  const column = (name) => found.map(({ curve, at }) => curve[name][at]);
  const styled = Object.entries(styles).map(([name, of]) => [
    name,
    found.map(({ curve, index }) => of(curve, index)),
  ]);
  return { x: column("x"), step: column("step"), value: column("value"), ...Object.fromEntries(styled) };
}

/**
 * The heights of the marks: below the remark, and with a row for each run's crosses, so that none is hidden.
 * @param {Curve[]} curves @param {HTMLElement} remark @param {(share: number) => number} heightAt
 */
function markHeights(curves, remark, heightAt) {
  const isBroken = (/** @type {Curve} */ curve) => !curve.value.every(Number.isFinite);
  const rows = [...new Set(curves.filter(isBroken).map((curve) => curve.cross_colour))];
  const hasRemark = Boolean(remark.textContent) && !remark.classList.contains("alone");
  // Measuring makes the browser lay the page out, so the usual plot does without.
  const frame = hasRemark || rows.length > 1 ? (remark.parentElement?.clientHeight ?? 0) - BORDERS : 0;
  const pixel = 1 / Math.max(frame, LOWEST_FRAME);
  const first = hasRemark
    ? (Math.max(remark.offsetHeight, 15) - TOP_BORDER + MARK_ROW / 2 + 1) * pixel
    : 0.04;
  const rowOf = (/** @type {Curve} */ curve) =>
    Math.max(rows.indexOf(curve.cross_colour), 0) % MOST_MARK_ROWS;
  return {
    top: heightAt(first),
    crosses: curves.map((curve) => heightAt(first + rowOf(curve) * MARK_ROW * pixel)),
  };
}

/** A column with a NaN between attempts, which lifts the pen. @param {Curve} curve @param {Float64Array} column */
function apart({ attempt }, column) {
  if (!attempt) return column;
  const begins = (/** @type {number} */ at) => at > 0 && attempt[at] !== attempt[at - 1];
  return Float64Array.from([...column].flatMap((value, at) => (begins(at) ? [Number.NaN, value] : [value])));
}

/** One outline for each attempt. @param {Curve | undefined} curve @param {(value: number) => number} heightOf */
function bandOf(curve, heightOf) {
  /** @type {Map<number | undefined, number[]>} */
  const attempts = new Map();
  const [low, high] = [curve?.low, curve?.high].map((edge) => edge?.map(heightOf) ?? new Float64Array());
  for (const at of low.keys()) {
    const attempt = curve?.attempt?.[at];
    if (!attempts.has(attempt)) attempts.set(attempt, []);
    if (!Number.isNaN(low[at] + high[at])) attempts.get(attempt)?.push(at);
  }
  /** @param {ArrayLike<number>} forth @param {ArrayLike<number>} back */
  const outlines = (forth, back) =>
    [...attempts.values()].map((rows) => [
      ...rows.map((at) => forth[at]),
      ...rows.map((at) => back[at]).reverse(),
    ]);
  return { x: curve ? outlines(curve.x, curve.x) : [], value: outlines(low, high) };
}

/** @param {any} data @param {number} weight @returns {(Float64Array | undefined)[]} */
function smoothCurves(data, weight) {
  return data.curves.map((/** @type {Curve} */ curve) => {
    if (!weight || data.from_zero) return undefined;
    return data.smoothing === weight ? curve.smooth : smoothed(curve, weight);
  });
}

/**
 * @param {import("./context.js").Context} context @param {boolean} log
 * @param {{remark: HTMLElement, ring: HTMLElement}} overlays
 * @returns {import("./plot.js").Painter}
 */
function linePainter(context, log, { remark, ring }) {
  /** @param {number | undefined} value */
  const drawable = (value) => value !== undefined && Number.isFinite(value) && (!log || value > 0);
  /** @type {import("./hover.js").Shown | undefined} */
  let shown;

  return {
    prepare(find) {
      find("hover").tooltips = makeTooltip(ring, () => shown);
    },

    paint({ data, sources }, [start, end], find) {
      /** @type {Curve[]} */
      const curves = data.curves;
      const choices = context.choices();
      const smooth = smoothCurves(data, choices.smoothing);
      /** @param {{x: ArrayLike<number>}} curve @param {Float64Array | undefined} values */
      const inView = ({ x }, values) => [...(values ?? [])].filter((_, at) => start <= x[at] && x[at] <= end);
      const superseded = (choices.superseded && sources?.superseded) || { x: [], value: [] };
      const raw = curves.map((curve) => ({ name: curve.name, values: inView(curve, curve.value) }));
      const edges = curves.map((curve) => [curve.low, curve.high].map((edge) => inView(curve, edge)));
      // A jittery figure's rare outlier may leave the plot; a logged value's never does.
      const series = curves.map((curve, index) => [
        raw[index].values,
        inView(curve, smooth[index]),
        ...(data.from_zero ? [usualHighs(edges[index][1], raw[index].values)] : edges[index]),
      ]);
      series[0]?.push(inView(superseded, superseded.value), data.reaches ?? []);
      const options = { fromZero: data.from_zero, log, ignoreOutliers: choices.ignore_outliers };
      const range = rangeOf(series, options);
      find("y").setv(range);

      const values = raw.flatMap((curve) => curve.values);
      const isEmpty = !values.some(drawable) && !inView(superseded, superseded.value).some(drawable);
      const isUnknown =
        isEmpty && values.length < FEW_POINTS && lacksDetail(data, choices.window, [start, end]);
      const lack = context.offline ? "The report is too coarse for these steps." : "Detail pending…";
      const isEstimate = curves.some(
        (curve, index) =>
          smooth[index] && smooth[index] !== curve.smooth && curve.skipped && !curve.skipped.weights,
      );
      const withBands = raw.map(({ name, values }, index) => ({
        name,
        values: values.concat(...edges[index]),
      }));
      const remarks = isEmpty
        ? [isUnknown ? lack : whyEmpty(values, Boolean(choices.window) && !data.seconds)]
        : [
            ...whatIsLeftOut(withBands, range, log),
            isEstimate ? "smoothing is approximate" : "",
            ...(data.caveats ?? []),
          ];
      setText(remark, remarks.filter(Boolean).join("; "));
      remark.classList.toggle("alone", isEmpty);
      const { top, crosses } = markHeights(curves, remark, (share) => below(range, share, log));
      const axis = data.seconds ? "elapsed" : context.part("strip").unit;
      shown = {
        curves,
        smooth,
        top,
        crosses,
        axis,
        unit: data.unit,
        jitters: data.from_zero,
        marks: sources ?? {},
      };
      // An empty plot has no scale to tell of.
      find("y_axis").major_label_text_alpha = isEmpty ? 0 : 1;
      find("grid").visible = !isEmpty;

      const reach = log ? Number.POSITIVE_INFINITY : FURTHEST * (range.end - range.start);
      /** @param {number} value */
      const heightOf = (value) =>
        drawable(value) ? Math.max(range.start - reach, Math.min(value, range.end + reach)) : Number.NaN;
      /** @param {(Float64Array | undefined)[]} columns @param {(index: number) => number} alphaOf */
      const linesOf = (columns, alphaOf) => {
        const drawn = curves.flatMap((curve, index) =>
          columns[index] ? [{ curve, column: columns[index], alpha: alphaOf(index) }] : [],
        );
        return {
          x: drawn.map(({ curve }) => apart(curve, curve.x)),
          value: drawn.map(({ curve, column }) => apart(curve, column.map(heightOf))),
          colour: drawn.map(({ curve }) => curve.colour),
          alpha: drawn.map(({ alpha }) => alpha),
        };
      };
      // In an overlay only dots tell a run's second curve from its first, so the first has none.
      const dotsTell = data.is_overlay && curves.some((curve) => curve.dotted);
      const isDash = (/** @type {Curve} */ curve) => dotsTell && !curve.dotted;
      /** @param {Curve} curve @param {number} at @param {number} index */
      const isMarked = (curve, at, index) => {
        if (!drawable(curve.value[at])) return false;
        const joins = (/** @type {number} */ other) =>
          drawable(curve.value[other]) && curve.attempt?.[other] === curve.attempt?.[at];
        if (!joins(at - 1) && !joins(at + 1)) return true;
        const crowding = raw[index].values.length / FEW_POINTS;
        if (dotsTell) return curve.dotted && at % 2 ** Math.ceil(Math.log2(Math.max(crowding, 1))) === 0;
        return crowding <= 1 && (curve.dotted || !choices.follow);
      };
      const dots = pointsWhere(curves, isMarked, {
        colour: (curve) => curve.colour,
        marker: (curve) => (isDash(curve) ? "dash" : "circle"),
        size: (curve) => (isDash(curve) ? 8 : 4),
      });
      const bad = pointsWhere(curves, (curve, at) => !Number.isFinite(curve.value[at]), {
        colour: (curve) => curve.cross_colour,
        y: (_, index) => crosses[index],
      });
      // Dense curves are drawn finely, and do not hide each other.
      const isDense = raw[0]?.values.length > MANY_POINTS;
      const solid = isDense && curves.filter((curve) => !curve.dotted).length > 1 ? SEE_THROUGH : 1;
      find("lines_glyph").line_width = { value: isDense ? 1.1 : 1.5 };
      return {
        top,
        sources: {
          lines: linesOf(
            curves.map((curve) => curve.value),
            (index) => (smooth[index] || curves[index].faint ? FAINT : solid),
          ),
          smooth: linesOf(smooth, () => 1),
          band: bandOf(curves[0], heightOf),
          dots,
          superseded,
          non_finite: bad,
          cover: { x: [start], right: [end], bottom: [range.start], top: [range.end] },
        },
      };
    },

    click(x) {
      if (context.offline) return;
      const [first, last] = stepsInView(context);
      context.choose({ step: Math.round(stepOf(context, x)), window: [first, last], follow: false });
    },
  };
}

/** @type {import("./context.js").ViewMaker} */
export function lines(body, _tools, context) {
  const overlays = { remark: make("div", "remark"), ring: make("div", "ring") };
  const hideRing = () => {
    overlays.ring.hidden = true;
  };
  // Bokeh answers a move after this does, and shows the ring again if it has a point to tell of.
  body.addEventListener("pointermove", hideRing, { capture: true });
  body.addEventListener("pointerleave", hideRing);
  hideRing();
  body.append(overlays.remark, overlays.ring);
  /** @type {ReturnType<typeof embedPlot> | undefined} */
  let plot;
  let isLog = false;
  return {
    remove: () => plot?.remove(),
    update(content) {
      // Times and rates are read against zero, so they stay linear.
      const log = context.choices().log_y && !content.data.from_zero;
      if (!plot || log !== isLog) {
        plot?.remove();
        plot = embedPlot(body, log ? "log_lines" : "lines", context, linePainter(context, log, overlays));
        isLog = log;
      }
      plot.update(content);
    },
  };
}
