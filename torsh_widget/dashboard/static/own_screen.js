// What the viewer has chosen for the header and the Overview. See `panels/overview.py`.

/** @typedef {import("./context.js").Context} Context */
/** @typedef {string | string[]} Entry One plot: a metric, a pattern or a built-in plot, or a list of them. */

/** @param {Entry} entry */
export const namesOf = (entry) => [entry].flat();

/** @param {Context} context @returns {Entry[]} */
export function chosenPanels(context) {
  const { panels } = context.choices();
  return panels.length ? panels : (context.part("overview")?.data?.usual ?? []);
}

/** @param {Context} context @returns {string[]} */
export function chosenHeadline(context) {
  const { headline } = context.choices();
  return headline.length ? headline : (context.part("overview")?.data?.usual_headline ?? []);
}

/** The metrics that can be chosen. A report has only some. @param {Context} context @returns {string[]} */
export function metricsOnOffer(context) {
  const metrics = context.part("catalogue")?.data?.metrics ?? [];
  return context.offline
    ? metrics.filter((/** @type {string} */ name) => context.part(`metric:${name}`))
    : metrics;
}

/**
 * What a name stands for. One that the kernel has not yet seen is taken for a metric's.
 * @param {Context} context @param {string} name
 * @returns {{key?: string, metrics: string[], count: number, lack: string}} `key` is a built-in plot's.
 */
export function meaningOf(context, name) {
  const { found, built_in } = context.part("overview").data;
  const isIt = (/** @type {any[]} */ [one]) => one === name;
  const [known, key] = [found.find(isIt), built_in.find(isIt)?.[1]];
  if (known) return { metrics: known[1], count: known[2], lack: known[3] };
  const isBuiltIn = key && !metricsOnOffer(context).includes(name);
  return isBuiltIn ? { key, metrics: [], count: 0, lack: "" } : { metrics: [name], count: 1, lack: "" };
}

/** Makes `button` put a metric on the Overview, or take it off. @param {Context} context @param {HTMLButtonElement} button @param {string} metric */
export function setPin(context, button, metric) {
  const [panels, most] = [chosenPanels(context), context.part("overview")?.data?.most.panels ?? 0];
  const isPinned = panels.some((entry) => namesOf(entry).includes(metric));
  const without = panels.flatMap(
    /** @returns {Entry[]} */ (entry) => {
      const kept = namesOf(entry).filter((name) => name !== metric);
      return kept.length > 1 ? [kept] : kept;
    },
  );
  button.ariaPressed = String(isPinned);
  button.ariaLabel = `Pin ${metric}`;
  button.disabled = isPinned ? !without.length : panels.length >= most;
  const refusal = isPinned ? "The Overview's only plot" : `The Overview has room for ${most} plots`;
  button.title = button.disabled ? refusal : isPinned ? "Take it off the Overview" : "Put it on the Overview";
  button.onclick = () => context.choose({ panels: isPinned ? without : [metric, ...panels] });
}

/** A report's header, with the headline that its reader has chosen. @param {any} header @param {Context} context */
export function withHeadline(header, context) {
  const [saved, { headline }] = [context.part("overview")?.data?.header, context.choices()];
  if (!saved || String(headline) === String(header.drawn_for?.headline)) return header;
  const newest = new Map(saved.newest);
  const chosen = headline.map((name) => [name, newest.get(name) ?? "–"]);
  const speed = saved.speed.slice(0, Math.max(saved.room - saved.ranks.length - chosen.length, 0));
  return { ...header, figures: chosen.length ? [...chosen, ...speed, ...saved.ranks] : saved.usual };
}
