// The only code in the widget's saved state, so it stays small. The rest arrives as the part "code".

/**
 * @typedef {object} Link What the views of one Monitor share.
 * @property {Map<string, any>} parts The newest of each part that the kernel sent.
 * @property {Set<() => void>} listeners
 * @property {(message: object) => void} send
 * @property {() => void} painted Tells the kernel that the page has caught up.
 * @property {() => void} ping Asks the kernel for a sign of life.
 * @property {any} model
 * @property {{heardAt: number, drawnAt: number, isLive: boolean, isBusy: boolean}} news For `connection.js`.
 */
/** @typedef {{mount: typeof import("./app.js").mount, Bokeh: any, css: string}} Code */

/** @type {any} */
const page = globalThis;
/** @type {Map<string, Promise<Code>>} Loaded once a page, by version. */
const loaded = (page[Symbol.for("torsh_widget")] ??= new Map());
const ANSWER_PATIENCE_MS = 30_000;
const POLL_MS = 500;

/** @typedef {ArrayBuffer | ArrayBufferView} Binary Jupyter gives a DataView, and Colab a Uint8Array. */

/** @param {Binary} data */
const bytesOf = (data) =>
  (ArrayBuffer.isView(data)
    ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
    : new Uint8Array(data)
  ).slice();

/** @param {Binary} data @param {Map<string, any>} parts Those that it may point to. */
function decode(data, parts) {
  const bytes = bytesOf(data);
  const end = 4 + new DataView(bytes.buffer).getUint32(0, true);
  const floats = new Float64Array(bytes.buffer.slice(end));
  const text = new TextDecoder().decode(bytes.subarray(4, end));
  return JSON.parse(text, (_, value) => {
    if (value?.$piece) return parts.get(value.$piece);
    return value?.$floats ? floats.subarray(...value.$floats) : value;
  });
}

/** @param {Binary} data @returns {Promise<Code>} */
async function load(data) {
  const stream = new Blob([bytesOf(data)]).stream().pipeThrough(new DecompressionStream("gzip"));
  const files = await new Response(stream).json();
  /** @param {string} source */
  const urlOf = (source) => URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  /** @type {Record<string, string>} */
  const urls = {};
  /** @param {string} name @returns {string} */
  const link = (name) =>
    (urls[name] ??= urlOf(
      files[name].replace(
        / from "\.\/(.+?)"/g,
        (/** @type {string[]} */ ...match) => ` from "${link(match[1])}"`,
      ),
    ));
  // BokehJS puts itself on `this`. A private object keeps it apart from the user's own Bokeh.
  const bokeh = `const scope = {}; (function (require) {${files.bokeh}\n}).call(scope); export default scope.Bokeh;`;
  const [app, scope] = await Promise.all([import(link("app.js")), import(urlOf(bokeh))]);
  const sheets = new Set(["style.css", ...Object.keys(files).filter((name) => name.endsWith(".css"))]);
  return { mount: app.mount, Bokeh: scope.default, css: [...sheets].map((name) => files[name]).join("") };
}

/** After a reload, the kernel can no longer update the output that holds the summary. @param {any} model */
function renewSummary(model) {
  const [id, text, manager] = [model.get("_widget_id"), model.get("_summary"), model.widget_manager];
  if (!text || !manager?.kernel?.hasComm?.(id)) return;
  const className = `torsh-summary-${id}`;
  const html = Object.assign(document.createElement("pre"), { className, textContent: text }).outerHTML;
  for (const { outputs } of manager.context?.model?.cells ?? []) {
    for (let index = 0; index < (outputs?.length ?? 0); index++) {
      const { data } = outputs.get(index);
      if (!data["text/html"]?.includes(className) || data["text/plain"] === text) continue;
      const renewed = { "text/plain": text, "text/html": html };
      outputs.set(index, { output_type: "display_data", data: renewed, metadata: {} });
    }
  }
}

export default () => {
  /** @type {Link} */
  let link;
  let greeted = false;
  return {
    /** @param {{model: any}} context */
    initialize({ model }) {
      let received = 0;
      let confirmed = 0;
      let asked = 0;
      let quietUntil = 0;
      let lastNews = 0;
      let isPolling = false;
      link = {
        model,
        news: { heardAt: 0, drawnAt: 0, isLive: false, isBusy: false },
        parts: new Map(),
        listeners: new Set(),
        send(message) {
          lastNews = Date.now();
          try {
            model.send(message);
          } catch {} // The kernel is gone, which the header says.
        },
        ping: () => link.send({ type: "painted", number: received, wants_answer: true }),
        painted() {
          // One at a time: a running cell would leave a pile of them waiting in the kernel.
          if (received === confirmed || Date.now() < quietUntil) return;
          link.send({ type: "painted", number: received });
          [asked, quietUntil] = [received, Date.now() + ANSWER_PATIENCE_MS];
        },
      };
      const notify = () => {
        lastNews = Date.now();
        for (const listener of link.listeners) listener();
      };
      model.on("change", notify);
      model.on("change:_summary", () => renewSummary(model));
      renewSummary(model);
      model.on("msg:custom", (/** @type {any} */ update, /** @type {Binary[]} */ buffers = []) => {
        const version = model.get("_code_version");
        Object.assign(link.news, { heardAt: Date.now(), isLive: update.is_live, isBusy: update.is_busy });
        if (update.ends_poll) isPolling = false;
        if (!update.keys || update.number < received || (buffers.length && update.number === received))
          return;
        const missedSome = received && update.number > received + (buffers.length ? 1 : 0);
        if (missedSome) model.send({ type: "hello", has_code: loaded.has(version) });
        [received, confirmed] = [update.number, update.confirmed];
        if (confirmed >= asked) quietUntil = 0;
        if (buffers.length) link.news.drawnAt = Date.now();
        buffers.forEach((buffer, index) => {
          const key = update.keys[index];
          if (key !== "code") link.parts.set(key, decode(buffer, link.parts));
          else if (!loaded.has(version)) loaded.set(version, load(buffer));
          if (link.parts.get(key) === null) link.parts.delete(key);
        });
        if (buffers.length || confirmed < received) notify();
      });
      // While no cell runs, Colab may deliver only the kernel's direct answers.
      const poll = () => {
        const hasEnded = ["finished", "failed"].includes(link.parts.get("header")?.status);
        if (isPolling || document.hidden || (hasEnded && Date.now() > lastNews + ANSWER_PATIENCE_MS)) return;
        isPolling = true;
        model.send({ type: "poll", number: received });
      };
      const timer = page.google?.colab && setInterval(poll, POLL_MS);
      return () => clearInterval(timer);
    },

    /** @param {{model: any, el: HTMLElement}} context */
    render({ model, el }) {
      const version = model.get("_code_version");
      let removed = false;
      let unmount = () => {};
      el.textContent = el.classList.contains("jupyter-widgets-disconnected")
        ? "The Monitor has no kernel. Run its cell again."
        : "The Monitor is waiting for its kernel, which cannot answer while a cell is running.";
      // The user's `layout` may be there already.
      el.style.width ||= "100%";
      el.style.minWidth ||= "0";
      el.style.color = "var(--jp-ui-font-color2, gray)";
      const start = () => {
        const code = loaded.get(version);
        if (!code || !link.parts.has("layout")) return;
        link.listeners.delete(start);
        el.textContent = "The Monitor is starting.";
        code
          .then((ready) => {
            if (!removed) unmount = ready.mount(el, link, ready);
          })
          .catch((error) => {
            el.textContent = `The Monitor could not start: ${error}`;
          });
      };
      link.listeners.add(start);
      if (!greeted) link.send({ type: "hello", has_code: loaded.has(version) });
      greeted = true;
      start();
      return () => {
        removed = true;
        link.listeners.delete(start);
        unmount();
      };
    },
  };
};
