// Curves as the columns of Bokeh's sources. One renderer draws all the lines, however many runs there are.

/** @typedef {import("./lines.js").Curve} Curve */
/** @typedef {(value: number) => number} HeightOf NaN for a value that cannot be drawn. */
/** @typedef {{curve: Curve, column: Float64Array | undefined, alpha: number}} Stroke */

export const FEWER = 0.35; // of a group's alpha, where some of its runs have no value

/** Whether a point of a group's mean lacks some of its runs. @param {Curve} curve @param {number} at */
export const hasFewer = ({ group }, at) => group !== undefined && group.count[at] < group.size;

/**
 * Columns of the points that pass a test.
 * @param {Curve[]} curves @param {(curve: Curve, at: number, index: number) => boolean} test
 * @param {Record<string, (curve: Curve, index: number, at: number) => unknown>} styles More columns.
 */
export function pointsWhere(curves, test, styles) {
  /** @type {{curve: Curve, index: number, at: number}[]} */
  const found = [];
  curves.forEach((curve, index) => {
    for (let at = 0; at < curve.x.length; at++) if (test(curve, at, index)) found.push({ curve, index, at });
  });
  /** @param {"x" | "step" | "value"} name */
  const column = (name) => found.map(({ curve, at }) => curve[name][at]);
  const styled = Object.entries(styles).map(([name, of]) => [
    name,
    found.map(({ curve, index, at }) => of(curve, index, at)),
  ]);
  return { x: column("x"), step: column("step"), value: column("value"), ...Object.fromEntries(styled) };
}

/** A column with a NaN between attempts, which lifts the pen. @param {Curve} curve @param {Float64Array} column */
function apart({ attempt }, column) {
  if (!attempt || attempt[0] === attempt[attempt.length - 1]) return column;
  const begins = (/** @type {number} */ at) => at > 0 && attempt[at] !== attempt[at - 1];
  return Float64Array.from([...column].flatMap((value, at) => (begins(at) ? [Number.NaN, value] : [value])));
}

/** The rows of each stretch in which the pen stays down. @param {Curve} curve */
function stretchesOf({ x, attempt }) {
  /** @type {number[][]} */
  const stretches = [];
  for (const at of x.keys()) {
    if (!at || attempt?.[at] !== attempt?.[at - 1]) stretches.push([]);
    stretches[stretches.length - 1].push(at);
  }
  return stretches;
}

/**
 * A group's line is in two parts, and the one with fewer runs is faint.
 * @param {Stroke[]} strokes @param {HeightOf} heightOf @param {Map<string | undefined, number[]>} styles
 */
export function linesOf(strokes, heightOf, styles) {
  const [whole, fewer] = [false, true].map((isFewer) =>
    strokes.flatMap(({ curve, column, alpha }) => {
      const { group } = curve;
      if (!column || (isFewer && !group?.count.some((count) => count < group.size))) return [];
      const heights = column.map((value, at) =>
        isFewer === hasFewer(curve, at) ? heightOf(value) : Number.NaN,
      );
      return [{ curve, heights, alpha: isFewer ? alpha * FEWER : alpha }];
    }),
  );
  const drawn = [...whole, ...fewer];
  return {
    x: drawn.map(({ curve }) => apart(curve, curve.x)),
    value: drawn.map(({ curve, heights }) => apart(curve, heights)),
    colour: drawn.map(({ curve }) => curve.colour),
    alpha: drawn.map(({ alpha }) => alpha),
    dash: drawn.map(({ curve }) => styles.get(curve.series) ?? []),
  };
}

/**
 * One outline for each stretch of each band.
 * @param {Curve[]} curves @param {HeightOf} heightOf
 * @param {number} floor A group's band may reach below zero, and so to the bottom of a log scale.
 */
export function bandsOf(curves, heightOf, floor) {
  const outlines = curves.flatMap((curve) => {
    if (!curve.low || !curve.high) return [];
    const high = curve.high.map(heightOf);
    const low = curve.low.map((edge) =>
      curve.group && edge <= 0 && Number.isNaN(heightOf(edge)) ? floor : heightOf(edge),
    );
    return stretchesOf(curve).flatMap((stretch) => {
      const rows = stretch.filter((at) => !Number.isNaN(low[at] + high[at]));
      /** @param {Float64Array} forth @param {Float64Array} back */
      const around = (forth, back) => [
        ...rows.map((at) => forth[at]),
        ...rows.map((at) => back[at]).reverse(),
      ];
      return rows.length
        ? [{ x: around(curve.x, curve.x), value: around(low, high), colour: curve.colour }]
        : [];
    });
  });
  return {
    x: outlines.map(({ x }) => x),
    value: outlines.map(({ value }) => value),
    colour: outlines.map(({ colour }) => colour),
  };
}
