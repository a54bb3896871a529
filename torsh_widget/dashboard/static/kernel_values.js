// Asks the kernel for every value behind a plot. See `exact_values.py`.

const TICK_MS = 250;
// Until the kernel says that it has heard: while it runs a cell, and otherwise. Then, for the values.
const [TICKS_IF_BUSY, TICKS_TO_HEAR, TICKS_TO_READ] = [8, 60, 1200];

/**
 * @typedef {object} Series
 * @property {import("./plot_values.js").Source} source
 * @property {Record<string, ArrayLike<number> | undefined> & Record<"step" | "x" | "value", ArrayLike<number>>} columns
 * @property {number} [asked] The place of the source that it answers.
 * @property {string} [group]
 * @property {(at: number) => string} [caveatAt] Goes before the meaning of one row.
 */
/** @typedef {{series?: Series[], lacks_past?: boolean, problem?: string}} Answer */

/** @param {any[]} described @param {ArrayBuffer | ArrayBufferView} data @returns {Series[]} */
function unpack(described, data) {
  const isView = ArrayBuffer.isView(data);
  const floats = new Float64Array(
    isView ? data.buffer.slice(data.byteOffset, data.byteOffset + data.byteLength) : data,
  );
  let end = 0;
  return described.map(({ columns, length, ...rest }) => {
    const take = (/** @type {string} */ name) => [name, floats.subarray(end, (end += length))];
    return { ...rest, columns: Object.fromEntries(columns.map(take)) };
  });
}

/** @param {import("./loader.js").Link} link @param {object} request @returns {Promise<Answer>} */
export function askForValues({ model, send }, request) {
  const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
  let [ticks, busyTicks, isHeard] = [0, 0, false];
  return new Promise((resolve) => {
    /** @param {Answer} answer */
    function end(answer) {
      window.clearInterval(timer);
      model.off("msg:custom", onMessage);
      resolve(answer);
    }

    /** @param {any} message @param {ArrayBufferView[]} buffers */
    function onMessage(message, buffers) {
      if (message.values !== id) return;
      isHeard = true;
      if (message.problem) end(message);
      else if (message.series)
        end({ ...message, series: unpack(message.series, buffers[0] ?? new ArrayBuffer(0)) });
    }

    const timer = window.setInterval(() => {
      busyTicks = !isHeard && model.widget_manager?.kernel?.status === "busy" ? busyTicks + 1 : 0;
      if (busyTicks > TICKS_IF_BUSY) end({ problem: "a cell is running" });
      else if (++ticks > (isHeard ? TICKS_TO_READ : TICKS_TO_HEAR))
        end({ problem: "the kernel does not answer" });
    }, TICK_MS);
    model.on("msg:custom", onMessage);
    send({ type: "values", id, request });
  });
}
