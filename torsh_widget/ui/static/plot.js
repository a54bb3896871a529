const TOOLTIP_STYLE = `
  :host {
    --background-color: var(--jp-layout-color1, #fff);
    --color: var(--jp-ui-font-color0, #15181d);
    --divider-color: #8d96a366;
    --tooltip-arrow-color: var(--background-color);
    border-radius: 6px;
    font-family: var(--jp-ui-font-family, system-ui, sans-serif);
  }
  .bk-tooltip-row-label { color: #8d96a3; }`;

/**
 * A Bokeh figure in its own document, whose named sources and models follow a panel's content.
 * @param {HTMLElement} body
 * @param {any} figure
 * @param {import("./context.js").Context} context
 * @param {(find: (name: string) => any, content: any) => void} [afterUpdate]
 */
export function embedPlot(body, figure, context, afterUpdate) {
  /** @type {any} */
  let views;
  /** @type {any} */
  let content;
  let removed = false;
  /** @type {Map<string, any>} */
  const named = new Map();
  /** @param {string} name */
  const find = (name) => named.get(name);

  function paint() {
    if (!views || !content) return;
    const { text, font } = context.theme();
    const plot = views.roots[0].model;
    for (const axis of [...plot.below, ...plot.left]) {
      axis.setv({ major_label_text_color: text, major_label_text_font: font });
    }
    for (const [name, values] of Object.entries(content.properties ?? {})) find(name).setv(values);
    for (const [name, data] of Object.entries(content.sources ?? {})) {
      const source = find(name);
      if (data.x.length || source.get_length()) source.data = data;
    }
    body.dataset.unit = content.x_unit ?? "step";
    // Bokeh's tooltips are white in any theme, and only their tool's view knows them.
    for (const tool of views.roots[0].tool_views?.values() ?? []) {
      for (const tooltip of tool.ttmodels?.values() ?? []) tooltip.stylesheets = [TOOLTIP_STYLE];
    }
    afterUpdate?.(find, content);
  }

  function remove() {
    removed = true;
    if (!views) return;
    const { documents } = context.Bokeh;
    const owner = views.roots[0].model.document;
    views.clear();
    owner.clear();
    if (documents.includes(owner)) documents.splice(documents.indexOf(owner), 1);
    views = undefined;
  }

  context.Bokeh.embed
    .embed_item(structuredClone(figure), body)
    .then((/** @type {any} */ embedded) => {
      views = embedded;
      if (removed) return remove();
      for (const model of views.roots[0].model.references()) if (model.name) named.set(model.name, model);
      Object.assign(body, { plot: views.roots[0] }); // for tests, and for the browser's console
      paint();
    })
    .catch(context.fail);

  return {
    remove,
    /** @param {any} next */
    update(next) {
      content = next;
      paint();
    },
    /** The y value under the pointer. @param {MouseEvent} event @returns {number | undefined} */
    valueAt: (event) =>
      views?.roots[0].frame.y_scale.invert(event.clientY - body.getBoundingClientRect().top),
  };
}

/** @type {import("./context.js").ViewMaker} */
export const lines = (body, _tools, context) => embedPlot(body, context.plots.lines, context);
