import { chosenContent, smoothOf } from "./chosen_curves.js";
import { make } from "./dom.js";
import { highlightOf } from "./highlight.js";
import { makeTooltip, pointedAt } from "./hover.js";
import { bandsOf, FEWER, hasFewer, linesOf, pointsWhere } from "./line_sources.js";
import { setStyleKey, stylesOf } from "./line_styles.js";
import { onOwnX } from "./own_x.js";
import { embedPlot } from "./plot.js";
import { lacksDetail, showRemark, whatDwarfs, whatIsLeftOut, whoIsMissing, whyEmpty } from "./remarks.js";
import { openRun, runSelection } from "./runs.js";
import { savedLines } from "./saved_lines.js";
import { below, rangeOf, usualHighs } from "./scaling.js";
import { chooseStep, stepOf } from "./window.js";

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
 * @property {Float64Array} [averaged]
 * @property {import("./smoothing.js").Skipped | null} skipped
 * @property {string} name
 * @property {string} colour
 * @property {string} cross_colour
 * @property {boolean} dotted
 * @property {boolean} [faint]
 * @property {number} width
 * @property {string} [run] Its key, in an overlay.
 * @property {string} [label] Of its run or group.
 * @property {string} [series]
 * @property {Means | null} [means]
 * @property {import("./chosen_curves.js").Group} [group] Makes it a group's mean.
 */
/** @typedef {import("./bands.js").Member & {count: Float64Array, past: number}} Means Of a thinned curve's buckets. */

const FEW_POINTS = 40;
const MANY_POINTS = 400;
const MANY_CURVES = 16;
const [FAINT, FAINTER] = [0.28, 0.1];
const SEE_THROUGH = 0.75;
// A canvas drops a line that goes much further than this many heights of the plot beyond it.
const FURTHEST = 1000;
// In pixels: a plot's borders, the least height of its frame, and the height of a row of marks.
const [BORDERS, LOWEST_FRAME, MARK_ROW] = [28, 120, 11];
const FIRST_MARK = 0.04; // of the frame, from its top
const MOST_MARK_ROWS = 4;

/**
 * The heights of the marks, with a row for each run's crosses, so that none is hidden.
 * @param {Curve[]} curves @param {HTMLElement} body @param {(share: number) => number} heightAt
 */
function markHeights(curves, body, heightAt) {
  const isBroken = (/** @type {Curve} */ curve) => !curve.value.every(Number.isFinite);
  const rows = [...new Set(curves.filter(isBroken).map((curve) => curve.cross_colour))];
  // Measuring makes the browser lay the page out, so the usual plot does without.
  const pixel = 1 / Math.max(rows.length > 1 ? body.clientHeight - BORDERS : 0, LOWEST_FRAME);
  const rowOf = (/** @type {Curve} */ curve) =>
    Math.max(rows.indexOf(curve.cross_colour), 0) % MOST_MARK_ROWS;
  return {
    top: heightAt(FIRST_MARK),
    crosses: curves.map((curve) => heightAt(FIRST_MARK + rowOf(curve) * MARK_ROW * pixel)),
  };
}

/** @param {{x: ArrayLike<number>}} curve @param {ArrayLike<number> | undefined} values @param {number[]} range Of x. */
function valuesIn({ x }, values, [start, end]) {
  const found = [];
  for (let at = 0; values && at < values.length; at++)
    if (start <= x[at] && x[at] <= end) found.push(values[at]);
  return found;
}

/** The edges of a band that the y range makes room for. @param {Curve} curve @param {boolean} log */
function edgesOf({ low, high, group }, log) {
  if (!group) return [low, high];
  // A mean less a deviation can be as good as zero, which is many decades below any run.
  if (log) return [low?.map((edge, at) => Math.max(edge, group.least[at])), high];
  // One run's spike takes the band far across zero, where no run has been.
  const has = (/** @type {number} */ sign) =>
    group.members.some(({ value }) => value.some((one) => one * sign > 0));
  return [
    has(-1) ? low : low?.map((edge) => Math.max(edge, 0)),
    has(1) ? high : high?.map((edge) => Math.min(edge, 0)),
  ];
}

/**
 * The sources that follow the highlight. A group comes forward with its runs.
 * @param {import("./hover.js").Shown} shown @param {Set<string>} keys @param {(name: string) => any} find
 */
function emphasised({ curves, smooth, heightOf, floor, styles }, keys, find) {
  const isChosen = (/** @type {Curve} */ curve) => keys.has((curve.group?.members[0] ?? curve).run ?? "");
  const strokes = curves.flatMap((curve, at) =>
    isChosen(curve) ? [{ curve, column: smooth[at] ?? curve.value, alpha: 1 }] : [],
  );
  const members = strokes.flatMap(({ curve: { group, colour } }) =>
    (group?.members ?? []).map((one) => ({ curve: { ...one, colour }, column: one.value, alpha: FAINT })),
  );
  const dims = strokes.length > 0;
  if (dims !== "value" in find("smooth_glyph").line_alpha) {
    find("lines_glyph").line_alpha = dims
      ? { value: smooth.some(Boolean) ? FAINTER / 2 : FAINTER }
      : { field: "alpha" };
    find("smooth_glyph").line_alpha = dims ? { value: FAINTER } : { field: "alpha" };
    find("dots_glyph").setv({
      fill_alpha: dims ? { value: FAINTER } : { field: "fill_alpha" },
      line_alpha: dims ? { value: FAINTER } : { field: "alpha" },
    });
  }
  return {
    front: linesOf([...members, ...strokes], heightOf, styles),
    band: bandsOf(dims ? curves.filter(isChosen) : curves, heightOf, floor),
  };
}

/**
 * @param {import("./context.js").Context} context @param {boolean} log
 * @param {{body: HTMLElement, remark: HTMLElement, ring: HTMLElement}} elements
 * @returns {import("./plot.js").Painter & {emphasise: () => void}}
 */
function linePainter(context, log, { body, remark, ring }) {
  /** @param {number | undefined} value */
  const drawable = (value) => value !== undefined && Number.isFinite(value) && (!log || value > 0);
  /** @type {import("./hover.js").Shown | undefined} */
  let shown;
  /** @type {(name: string) => any} */
  let named;

  return {
    emphasise() {
      if (!shown) return;
      for (const [name, data] of Object.entries(emphasised(shown, highlightOf(context).keys, named))) {
        if (data.x.length || named(name).get_length()) named(name).data = data;
      }
    },

    prepare(find) {
      named = find;
      find("hover").tooltips = makeTooltip(ring, () => shown);
    },

    paint({ data, sources }, [start, end], find) {
      /** @type {Curve[]} */
      const curves = data.curves;
      /** @type {Curve[]} */
      const singles = data.singles ?? curves;
      const choices = context.choices();
      const smooth = curves.map((curve) => smoothOf(data, curve, choices.smoothing));
      /** @param {{x: ArrayLike<number>}} curve @param {Float64Array | undefined} values */
      const inView = (curve, values) => valuesIn(curve, values, [start, end]);
      const superseded = (choices.superseded && sources?.superseded) || { x: [], value: [] };
      const raw = curves.map((curve) => ({ name: curve.name, values: inView(curve, curve.value) }));
      const edges = curves.map((curve) => edgesOf(curve, log).map((edge) => inView(curve, edge)));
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

      const isEmpty =
        !raw.some(({ values }) => values.some(drawable)) &&
        !inView(superseded, superseded.value).some(drawable);
      const values = isEmpty ? raw.flatMap((curve) => curve.values) : [];
      const isUnknown =
        isEmpty &&
        values.length < FEW_POINTS &&
        lacksDetail({ ...data, curves: singles }, choices.window, [start, end]);
      const lack = context.offline ? "The report is too coarse for these steps." : "Detail pending…";
      const isEstimate =
        smooth.some(Boolean) &&
        (curves.some(({ group }) => group && group.bucket > 1) ||
          (data.smoothing !== choices.smoothing &&
            singles.some(({ skipped }) => skipped && !skipped.weights)));
      const groups = curves.flatMap((curve) =>
        curve.group ? [{ ...curve.group, counts: inView(curve, curve.group.count) }] : [],
      );
      // The edges of a run's band are values that it logged. Those of a group's are not.
      const withBands = raw.map(({ name, values }, index) => ({
        name,
        values: curves[index].group ? values : values.concat(...edges[index]),
      }));
      const remarks = isEmpty
        ? [data.lack || (isUnknown ? lack : whyEmpty(values, Boolean(choices.window) && !data.seconds))]
        : [
            ...whatIsLeftOut(withBands, range, log),
            data.singles && !log && !choices.ignore_outliers ? whatDwarfs(raw, range) : "",
            whoIsMissing(groups),
            isEstimate ? "smoothing is approximate" : "",
            ...(data.caveats ?? []),
          ];
      showRemark(remark, body, remarks.filter(Boolean).join("; "), isEmpty);
      const { top, crosses } = markHeights(curves, body, (share) => below(range, share, log));
      const axis = data.own_x ?? (data.seconds ? "elapsed" : context.part("strip").unit);
      const reach = log ? Number.POSITIVE_INFINITY : FURTHEST * (range.end - range.start);
      /** @param {number} value */
      const heightOf = (value) =>
        drawable(value) ? Math.max(range.start - reach, Math.min(value, range.end + reach)) : Number.NaN;
      shown = {
        heightOf,
        floor: range.start,
        styles: data.styles,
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

      const isCrowd = curves.length > MANY_CURVES;
      // In an overlay dots tell a run's second curve from its first, so the first has none.
      const dotsTell = data.is_overlay && curves.some((curve) => curve.dotted);
      const isDash = (/** @type {Curve} */ curve) => dotsTell && !curve.dotted;
      /** @param {Curve} curve @param {number} at @param {number} index */
      const isMarked = (curve, at, index) => {
        if (!drawable(curve.value[at])) return false;
        const joins = (/** @type {number} */ other) =>
          drawable(curve.value[other]) && curve.attempt?.[other] === curve.attempt?.[at];
        if (!joins(at - 1) && !joins(at + 1)) return true;
        if (isCrowd || curve.group) return false;
        const crowding = raw[index].values.length / FEW_POINTS;
        if (dotsTell) return curve.dotted && at % 2 ** Math.ceil(Math.log2(Math.max(crowding, 1))) === 0;
        return crowding <= 1 && (curve.dotted || !choices.follow);
      };
      const dots = pointsWhere(curves, isMarked, {
        colour: (curve) => curve.colour,
        marker: (curve) => (isDash(curve) ? "dash" : "circle"),
        size: (curve) => (isDash(curve) ? 8 : 4),
        fill_alpha: (curve, _, at) => (hasFewer(curve, at) ? 0 : 1),
        alpha: (curve, _, at) => (hasFewer(curve, at) ? FEWER : 1),
      });
      const bad = pointsWhere(curves, (curve, at) => !Number.isFinite(curve.value[at]), {
        colour: (curve) => curve.cross_colour,
        y: (_, index) => crosses[index],
      });
      // Dense curves are drawn finely, and do not hide each other.
      const isDense = isCrowd || raw[0]?.values.length > MANY_POINTS;
      const solid = isDense && curves.filter((curve) => !curve.dotted).length > 1 ? SEE_THROUGH : 1;
      find("lines_glyph").line_width = { value: isDense ? 1.1 : 1.5 };
      find("smooth_glyph").line_width = { value: isCrowd ? 1.3 : 2 };
      const strokes = curves.map((curve, index) => {
        const alpha = smooth[index] || curve.faint ? (isCrowd ? FAINTER : FAINT) : solid;
        return { curve, column: curve.value, alpha };
      });
      const smoothStrokes = curves.map((curve, index) => ({ curve, column: smooth[index], alpha: 1 }));
      return {
        top,
        sources: {
          lines: linesOf(strokes, heightOf, data.styles),
          smooth: linesOf(smoothStrokes, heightOf, data.styles),
          ...emphasised(shown, highlightOf(context).keys, find),
          dots,
          superseded,
          non_finite: bad,
          cover: { x: [start], right: [end], bottom: [range.start], top: [range.end] },
        },
      };
    },

    click(x, y) {
      const { frame } = /** @type {any} */ (body).plot;
      const pointed = shown && pointedAt(shown, frame, frame.x_scale.compute(x), frame.y_scale.compute(y));
      const [run, hasMedia] = [pointed?.run, Boolean(context.part("media"))];
      // Only on this axis is a step every run's.
      const isShared = context.part("strip").unit === "step";
      const own = isShared || !context.part("header").tally ? pointed?.step : undefined;
      const step = own ?? Math.round(stepOf(context, x));
      // A click on a run's spike leads to its samples of that moment.
      const keepsStep = !run || (hasMedia && isShared);
      if (run) openRun(context, run);
      // In a report, only the media can show another step.
      if (keepsStep && (hasMedia || !context.offline)) chooseStep(context, step);
    },
  };
}

/** What a plot has on screen, for saving it. @param {import("./context.js").Context} context @param {any} data */
function drawnOf(context, data) {
  /** @type {Curve[][]} */
  const [all, curves] = [data.curves, data.singles ?? data.curves];
  const groups = all.flatMap((curve) => (curve.group ? [{ ...curve, ...curve.group }] : []));
  const keys = new Set(curves.map((curve) => curve.run));
  const named = groups.length ? groups : runSelection(context).runs.filter((run) => keys.has(run.key));
  return {
    curves,
    smooth: curves.map((curve) => smoothOf(data, curve, context.choices().smoothing)),
    groups,
    legend: [...new Map(named.map(({ label, colour }) => [label, colour]))],
    styles: [...data.styles],
  };
}

/** @type {import("./context.js").ViewMaker} */
export function lines(body, tools, context) {
  const overlays = { remark: make("div", "remark"), ring: make("div", "ring") };
  const hideRing = () => {
    overlays.ring.hidden = true;
  };
  // Bokeh answers a move after this does, and shows the ring again if it has a point to tell of.
  body.addEventListener("pointermove", hideRing, { capture: true });
  body.addEventListener("pointerleave", hideRing);
  hideRing();
  body.append(overlays.ring);
  /** @type {ReturnType<typeof embedPlot> | undefined} */
  let plot;
  /** @type {ReturnType<typeof linePainter> | undefined} */
  let painter;
  let isLog = false;
  /** @type {any} */
  let data;
  /** @type {any} */
  let current;
  const key = make("span", "styles");
  tools.append(key);
  const highlight = highlightOf(context);
  const emphasise = () => (body.offsetParent || !highlight.keys.size) && painter?.emphasise();
  highlight.listeners.add(emphasise);
  return {
    remove() {
      highlight.listeners.delete(emphasise);
      plot?.remove();
    },
    saved: () =>
      savedLines(current, { ...drawnOf(context, data), remark: overlays.remark.textContent }, body, context),
    update(content) {
      current = content;
      // Times and rates are read against zero, so they stay linear.
      const log = context.choices().log_y && !content.data.from_zero;
      if (!plot || log !== isLog) {
        plot?.remove();
        painter = linePainter(context, log, { body, ...overlays });
        plot = embedPlot(body, log ? "log_lines" : "lines", context, painter);
        isLog = log;
      }
      const [chosen, styles] = [
        chosenContent(context, onOwnX(content, context)),
        stylesOf(content.data.curves),
      ];
      setStyleKey(key, styles);
      data = { ...chosen.data, styles };
      plot.update({ ...chosen, data });
    },
  };
}
