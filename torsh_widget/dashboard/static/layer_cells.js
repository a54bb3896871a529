// The samples of layers as the page has them, and which of them a cell of the map shows. See `layer_cells.py`.

export const FIGURES = ["gradient_norm", "weight_norm", "update_ratio"];
const [NAN, INFINITE] = [1, 2];
/** @type {Record<string, any>} */
const ARRAYS = {
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  float32: Float32Array,
  float64: Float64Array,
};
// A value over this many times its layer's usual level is a spike, which no lower value may hide.
const SPIKE = 3;
// On the scale of values, a layer this many times below the middle one is shown before its higher neighbours.
const VANISHING = 100;
// What is shown first. Within a tier a logarithm decides, which is less than the distance to the next.
const [PLAIN, FAR_BELOW, ZERO, SPIKING, NOT_FINITE] = [2e3, 6e3, 10e3, 14e3, 18e3];

/** @typedef {{rank: number, name: string, label: string, model: number, row: number}} Layer */
/** @typedef {{step: number, value: number}} Point */
/** @typedef {ReturnType<typeof unpack>} Samples */

/** @param {string} type Of its items. @param {string[]} texts Its bytes, in pieces of base64. @returns {Float64Array} */
function arrayOf(type, texts) {
  const letters = texts.map((text) => atob(text)).join("");
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new ARRAYS[type](bytes.buffer);
}

/** @param {any} data @param {Record<string, string>[]} slices */
function unpack(data, slices) {
  const { ranks, names } = /** @type {{ranks: number[], names: string[][]}} */ (data.layers);
  /** @type {Layer[]} */
  const layers = ranks
    .flatMap((rank, model) => names[model].map((name) => ({ rank, name, model })))
    .map((one, row) => ({
      ...one,
      row,
      label: ranks.length > 1 ? `rank ${one.rank} · ${one.name}` : one.name,
    }));
  /** @param {string} name */
  const whole = (name) =>
    arrayOf(
      data.types[name],
      slices.map((slice) => slice[name]),
    );
  const arrays = Object.fromEntries(Object.keys(slices[0]).map((name) => [name, whole(name)]));
  const { high, low = high, bad } = arrays;
  const usual = arrayOf(data.types.usual, [data.usual]);
  /** @param {number} bucket @param {Layer} layer @param {number} figure */
  const placeOf = (bucket, layer, figure) => (bucket * layers.length + layer.row) * FIGURES.length + figure;
  /** @type {Float64Array[]} */
  const counts = data.count;

  return {
    layers,
    low,
    high,
    bad,
    placeOf,
    /** @type {number} Steps a bucket. */
    width: data.width,
    /** For each model, the buckets in which it has samples. */
    columns: counts.map((count, model) =>
      [...count.keys()]
        .filter((bucket) => count[bucket])
        .map((bucket) => ({
          bucket,
          count: count[bucket],
          first: /** @type {number} */ (data.first_step[model][bucket]),
          last: /** @type {number} */ (data.last_step[model][bucket]),
        })),
    ),
    /** @param {Layer} layer @param {number} figure */
    usual: (layer, figure) => usual[layer.row * FIGURES.length + figure],
    /** A bucket's least, greatest and first non-finite value, in the order of their steps. @param {number} bucket @param {Layer} layer @param {number} figure @returns {Point[]} */
    points(bucket, layer, figure) {
      const at = placeOf(bucket, layer, figure);
      /** @param {string} name */
      const stepOf = (name) => data.step[bucket] + (arrays[`${name}_offset`]?.[at] ?? 0);
      const found = new Map();
      if (!Number.isNaN(high[at])) found.set(stepOf("low"), low[at]).set(stepOf("high"), high[at]);
      if (bad?.[at] === NAN) found.set(stepOf("bad"), Number.NaN);
      if (bad?.[at] === INFINITE) found.set(stepOf("bad"), Number.POSITIVE_INFINITY);
      return [...found].map(([step, value]) => ({ step, value })).sort((one, other) => one.step - other.step);
    },
  };
}

/** @type {WeakMap<object, Samples>} */
const unpacked = new WeakMap();

/** @param {import("./context.js").Context} context */
export function samplesOf(context) {
  const data = context.part("layer_cells")?.data;
  if (data && !unpacked.has(data)) {
    const slices = Array.from({ length: data.slices }, (_, at) => context.part(`layer_cells:${at}`).data);
    unpacked.set(data, unpack(data, slices));
  }
  return unpacked.get(data);
}

/** The layer that the viewer chose, or else the default. @param {import("./context.js").Context} context */
export function chosenLayer(context) {
  const layers = samplesOf(context)?.layers ?? [];
  /** @param {[number, string] | null | undefined} key */
  const find = (key) => layers.find(({ rank, name }) => rank === key?.[0] && name === key[1]);
  return find(context.choices().layer) ?? find(context.part("layer_map")?.data?.default);
}

/** @typedef {(low: number, high: number, usual: number) => [number, number]} Judge Gives one of the two, and its score. */

/** The value that is furthest from the layer's usual level. @type {Judge} */
export function byChange(low, high, usual) {
  if (high > SPIKE * usual) return [high, SPIKING + Math.log(high / usual)];
  if (low === 0) return [0, ZERO];
  const level = usual || high; // a layer that is seldom above zero may have none
  return level / low > high / level
    ? [low, PLAIN + Math.log(level / low)]
    : [high, PLAIN + Math.log(high / level)];
}

/**
 * The highest, unless one is vanishing. Taking the furthest from the middle would stripe an even model.
 * @param {number} middle The median of the layers' usual levels. @returns {Judge}
 */
export const byValue = (middle) => (low, high, usual) => {
  if (high > SPIKE * usual || low * VANISHING >= middle) return [high, PLAIN + Math.log(high)];
  return low === 0 ? [0, ZERO] : [low, FAR_BELOW - Math.log(low)];
};

/**
 * The value that stands out most among some layers and buckets, or nothing if none was measured.
 * @param {Samples} samples @param {Layer[]} layers @param {{bucket: number}[]} columns @param {number} figure
 * @param {Judge} judge
 */
export function standingOut({ low, high, bad, placeOf, usual }, layers, columns, figure, judge) {
  /** @type {{layer: Layer, bucket: number, value: number} | undefined} */
  let best;
  let most = 0;
  for (const { bucket } of columns) {
    for (const layer of layers) {
      const at = placeOf(bucket, layer, figure);
      const [value, score] = bad?.[at]
        ? [Number.NaN, NOT_FINITE]
        : judge(low[at], high[at], usual(layer, figure));
      if (score > most) [best, most] = [{ layer, bucket, value }, score];
    }
  }
  return best;
}
