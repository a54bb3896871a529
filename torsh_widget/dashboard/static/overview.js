// Puts the Overview's cards in the chosen order, with one for each plot of the user's metrics.

import { makeCard } from "./card.js";
import { childAt, make, setText } from "./dom.js";
import { joined } from "./joined_plots.js";
import { chosenPanels, meaningOf, namesOf } from "./own_screen.js";

/** @typedef {import("./context.js").Context} Context */
/** @typedef {ReturnType<typeof makeCard>} Card */
/** @typedef {{key: string, title: string, content?: any}} Plot Without content, it is a built-in one. */

/** The plots of one entry. Metrics with different x axes cannot share one. @param {Context} context @param {string[]} names @returns {Plot[]} */
function plotsOf(context, names) {
  const { colours, most } = context.part("overview").data;
  const meanings = names.map((name) => meaningOf(context, name));
  const all = [...new Set(meanings.flatMap(({ metrics }) => metrics))];
  const metrics = all.slice(0, most.curves);
  const lacks = meanings.map(({ lack }) => lack).filter(Boolean);
  /** @type {Map<string, any[]>} */
  const byX = new Map();
  for (const metric of metrics) {
    const part = context.part(`metric:${metric}`);
    // What was sent for an earlier choice may be on another axis.
    if (part?.data?.axis === context.part("strip").unit) {
      byX.set(part.data.own_x, [...(byX.get(part.data.own_x) ?? []), part]);
    } else
      lacks.push(
        part?.empty?.[0] ?? `“${metric}” is ${context.offline ? "not in this report." : "pending…"}`,
      );
  }
  const counts = meanings.map(({ count }) => count);
  const isCut = all.length > most.curves || counts.some((count) => count > most.curves);
  const matches =
    counts.filter(Boolean).length > 1 ? "those" : `the ${Math.max(...counts).toLocaleString("en")}`;
  const plots = [...byX.values()].map((parts) => {
    const plot = joined(parts, colours);
    const title = names.length === 1 && parts.length > 1 ? names[0] : plot.title;
    const notes = [plot.note, isCut && `${most.curves} of ${matches} that match`, ...lacks];
    const key = `panel:${parts.map((part) => part.title).join(",")}`;
    return { key, title, content: { ...plot, title, note: notes.filter(Boolean).join("; ") } };
  });
  const builtIn = meanings.flatMap(({ key }, at) => (key ? [{ key, title: names[at] }] : []));
  if (plots.length || !lacks.length) return [...builtIn, ...plots];
  const title = names.filter((_, at) => !meanings[at].key).join(", ");
  return [...builtIn, { key: `panel:${title}`, title, content: { title, empty: [lacks.join(" "), ""] } }];
}

/** @param {HTMLElement} page @param {Card[]} fixed The cards of the layout. @param {Context} context */
export function makeOverview(page, fixed, context) {
  /** @type {Card[]} These are reused as the choice changes, since a new plot is slow to make. */
  const own = [];
  const hint = make("div", "note hint-line", make("span"), make("code"));
  /** @type {unknown[]} */
  let madeFrom = [];
  /** @type {Plot[]} */
  let plots = [];

  function currentPlots() {
    const { linked, follow } = context.choices();
    const [entries, visited] = [chosenPanels(context).map(namesOf), follow ? "" : linked];
    const metrics = entries.flat().flatMap((name) => meaningOf(context, name).metrics);
    const parts = ["overview", "strip", visited, ...metrics.map((metric) => `metric:${metric}`)].map(
      context.part,
    );
    const inputs = [JSON.stringify([entries, visited]), ...parts];
    if (inputs.length === madeFrom.length && inputs.every((input, at) => input === madeFrom[at]))
      return plots;
    madeFrom = inputs;
    plots = entries.flatMap((names) => plotsOf(context, names));
    if (visited && context.part(visited)?.data && !plots.some(({ key }) => key === visited))
      plots.unshift({ key: visited, title: "" });
    return plots;
  }

  function update() {
    const data = context.part("overview")?.data;
    const { linked, follow } = context.choices();
    if (linked && follow) context.choose({ linked: "" });
    const builtIn = new Set(data?.built_in.map((/** @type {string[]} */ [, key]) => key));
    const keyOf = (/** @type {Card} */ card) => card.element.dataset.panel ?? "";
    const wanted = data ? currentPlots() : [];
    for (const card of own.splice(wanted.filter(({ content }) => content).length)) {
      card.remove();
      card.element.remove();
    }
    /** @type {Map<Card, Plot | undefined>} */
    const shown = new Map(fixed.filter((card) => !builtIn.has(keyOf(card))).map((card) => [card, undefined]));
    let used = 0;
    for (const plot of wanted) {
      if (plot.content) own[used] ??= makeCard("", "lines", context);
      const card = plot.content ? own[used++] : fixed.find((one) => keyOf(one) === plot.key);
      if (card) shown.set(card, plot.content && plot);
    }
    // Only a card that is out of order moves, so that the others keep their focus.
    let before;
    for (const card of fixed) card.element.hidden = !shown.has(card) || !context.part(keyOf(card));
    for (const [{ element }] of shown) {
      const follows = before && element.compareDocumentPosition(before) === Node.DOCUMENT_POSITION_PRECEDING;
      if (before && !follows) before.after(element);
      before = element;
    }
    for (const [card, plot] of shown) card.update(plot);
    if (!hint.parentNode) page.after(hint);
    hint.hidden = !data?.hint;
    hint.title = data?.hint?.join(" ") ?? "";
    for (const at of [0, 1]) setText(childAt(hint, at), data?.hint?.[at] ?? "");
    const count = [...shown.keys()].filter(
      ({ element }) => !element.hidden && !element.matches(".time_bar"),
    ).length;
    page.dataset.plots = String(count);
  }

  return { update, cards: () => own };
}
