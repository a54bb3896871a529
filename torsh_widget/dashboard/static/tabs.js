import { makeCard } from "./card.js";
import { removeMetrics } from "./catalogue.js";
import { findTab } from "./context.js";
import { button, isSettling, make, makeSettling, setText } from "./dom.js";
import { makeOverview } from "./overview.js";
import { setPin } from "./own_screen.js";

const FIRST_LINES =
  "with tw.Publisher(name) as pub:\n    for batch in pub.batches(loader):\n        pub.log(loss=loss)";

/** A tab's button and its page of cards. @param {import("./context.js").Tab} tab @param {import("./context.js").Context} context */
function makeTab({ name, panels, arrangement, picked_plots }, context) {
  const cards = Object.entries(panels)
    .filter(([, kind]) => kind !== "data")
    .map(([key, kind]) => makeCard(key, kind, context));
  /** @type {typeof cards} These are reused as the choice changes, since a new plot is slow to make. */
  const plots = [];
  const [tab, grid] = [button(name, () => context.choose({ tab: name })), make("div", "grid")];
  const page = make("div", `page ${arrangement}`, ...cards.map((card) => card.element));
  const settle = makeSettling(() => grid.querySelectorAll(".remove"));
  const overview = "overview" in panels ? makeOverview(page, cards, context) : null;
  if (picked_plots && !overview) page.append(grid);
  [tab.role, page.role, page.dataset.tab] = ["tab", "tabpanel", name];

  /** @param {boolean} isShown */
  function update(isShown) {
    if (isShown && page.hidden) for (const card of cards) card.opened();
    page.hidden = !isShown;
    if (!isShown) return;
    if (overview) return overview.update();
    for (const card of cards) card.update();
    const picks = cards.flatMap((card) => card.picks());
    for (const plot of plots.splice(picks.length)) {
      plot.remove();
      plot.element.remove();
    }
    picks.forEach((pick, index) => {
      plots[index] ??= makeCard("", "lines", context);
      if (!plots[index].element.parentNode) grid.append(plots[index].element);
      plots[index].update(pick);
      offerRemoval(plots[index].element, pick.title);
    });
  }

  /** The list cannot remove a metric that only an earlier run had. @param {HTMLElement} card @param {string} metric */
  function offerRemoval(card, metric) {
    /** @type {HTMLElement} */
    const remove = card.querySelector(".remove") ?? make("button", "remove", "×");
    if (!remove.parentNode) card.querySelector(".title")?.after(remove);
    /** @type {HTMLButtonElement} */
    const pin = card.querySelector(".pin") ?? make("button", "pin", "pin");
    if (!pin.parentNode) remove.after(pin);
    setPin(context, pin, metric);
    remove.ariaLabel = remove.title = `Remove ${metric}`;
    remove.onclick = (event) => {
      if (isSettling(event)) return;
      removeMetrics(context, [metric]);
      settle();
    };
  }

  return { name, tab, page, update, cards: () => [...cards, ...plots, ...(overview?.cards() ?? [])] };
}

/** The layout's tabs. A card is first drawn when its tab is opened. @param {import("./context.js").Context} context */
export function makeTabs(context) {
  /** @type {ReturnType<typeof makeTab>[]} */
  const tabs = context.part("layout").tabs.map((/** @type {any} */ tab) => makeTab(tab, context));
  const list = make("div", "tabs", ...tabs.map(({ tab }) => tab));
  list.role = "tablist";

  const hint = make("span", "", "The plots appear when the job starts to publish.");
  const card = make("section", "card waiting", make("div", "empty", hint, make("code", "", FIRST_LINES)));
  const waiting = make("div", "page", card);
  waiting.hidden = true;
  const newest = make("div", "note newest");
  newest.role = "status";

  /** @param {{tabs?: string[], is_blank?: boolean}} header */
  function update({ tabs: offered, is_blank }) {
    const open = findTab(context);
    newest.title = context.part("stored_runs")?.newest ?? "";
    newest.hidden = !newest.title;
    setText(newest, newest.title);
    waiting.hidden = !is_blank || open.opens_while_waiting;
    const inOrder = (offered ?? []).flatMap((one) => tabs.find(({ name }) => name === one)?.tab ?? []);
    const now = [...list.children].filter((tab) => inOrder.includes(/** @type {HTMLButtonElement} */ (tab)));
    if (inOrder.some((tab, at) => tab !== now[at])) list.append(...inOrder);
    for (const { name, tab, update } of tabs) {
      tab.hidden = !(offered ?? [open.name]).includes(name);
      tab.ariaSelected = String(name === open.name);
      update(name === open.name && waiting.hidden);
    }
  }

  function remove() {
    for (const card of tabs.flatMap(({ cards }) => cards())) card.remove();
  }

  return { list, pages: [newest, waiting, ...tabs.map(({ page }) => page)], update, remove };
}
