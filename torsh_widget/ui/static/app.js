import { makeCard } from "./card.js";
import { make, setText } from "./dom.js";
import { makeHeader } from "./header.js";
import { watchTheme } from "./theme.js";

// Frames that come faster than this are painted as one. An animation frame would drop none.
const PAINT_DELAY_MS = 15;

/**
 * Draws one view of a Monitor, and returns the function that removes it.
 * @param {HTMLElement} host
 * @param {import("./loader.js").Link} link
 * @param {{Bokeh: any, css: string}} code
 */
export function mount(host, link, { Bokeh, css }) {
  const layout = link.parts.get("layout");
  link.choices ??= layout.choices;
  let theme = { dark: false, text: "gray", font: "sans-serif" };
  let inSight = true;
  /** @type {number | undefined} */
  let timer;
  /** @type {Map<string, unknown[]>} What each part was last drawn from. */
  const drawn = new Map();
  const failure = make("div", "failure");

  /** @type {import("./context.js").Context} */
  const context = {
    Bokeh,
    plots: layout.plots,
    theme: () => theme,
    choices: () => link.choices,
    choose(change) {
      link.choices = { ...link.choices, ...change };
      link.send({ type: "choose", choices: link.choices });
      for (const listener of link.listeners) listener();
    },
    fail(error) {
      console.error(error);
      setText(failure, `The Monitor could not draw: ${error}`);
    },
  };

  const header = makeHeader(context);
  const tabs = Object.entries(layout.tabs).map(([name, panels]) => {
    const cards = Object.entries(panels).map(([key, kind]) => makeCard(key, kind, context));
    const button = make("button", "", name);
    const page = make("div", "page", ...cards.map((card) => card.element));
    [button.role, page.role, page.dataset.tab] = ["tab", "tabpanel", name];
    button.onclick = () => context.choose({ tab: name });
    return { name, cards, button, page };
  });
  const tabList = make("div", "tabs", ...tabs.map((tab) => tab.button));
  tabList.role = "tablist";
  const [chip, route] = [make("button", "chip"), make("span", "route")];
  chip.onclick = () => context.choose({ rank: null });
  chip.title = "End the highlight";
  const bar = make("div", "toolbar", tabList, chip, route);
  const root = make("div", "monitor", header.element, failure, bar, ...tabs.map((tab) => tab.page));
  // A shadow root keeps the notebook's styles out, and lets its theme's variables in.
  const shell = make("div", "torsh-monitor");
  shell.attachShadow({ mode: "open" }).append(make("style", "", css), root);
  // Or the notebook would take Enter and the arrows for its own shortcuts.
  shell.dataset.lmSuppressShortcuts = "true";
  host.replaceChildren(shell);

  /** @param {string} key @param {(content: any) => void} update */
  function draw(key, update) {
    const inputs = [link.parts.get(key), link.choices, theme];
    if (drawn.get(key)?.every((input, index) => input === inputs[index])) return;
    drawn.set(key, inputs);
    update(inputs[0]);
  }

  function paint() {
    timer = undefined;
    if (!inSight || document.hidden) return;
    try {
      themes.check();
      draw("header", header.update);
      setText(route, link.parts.get("header").route ?? "");
      chip.hidden = link.choices.rank === null;
      setText(chip, `rank ${link.choices.rank} ×`);
      for (const { name, cards, button, page } of tabs) {
        page.hidden = name !== link.choices.tab;
        button.ariaSelected = String(!page.hidden);
        button.hidden = page.hidden && !cards.some((card) => link.parts.get(card.key));
        if (!page.hidden) for (const card of cards) draw(card.key, card.update);
      }
    } catch (error) {
      context.fail(error);
    }
    requestAnimationFrame(link.painted);
  }

  function schedule() {
    timer ??= window.setTimeout(paint, PAINT_DELAY_MS);
  }

  const themes = watchTheme(root, (next) => {
    theme = next;
    root.classList.toggle("dark", theme.dark);
    schedule();
  });
  const sight = new IntersectionObserver(
    (entries) => {
      inSight = entries[entries.length - 1].isIntersecting;
      schedule();
    },
    { rootMargin: "400px" },
  );
  sight.observe(shell);
  document.addEventListener("visibilitychange", schedule);
  link.listeners.add(schedule);
  paint();

  return () => {
    link.listeners.delete(schedule);
    document.removeEventListener("visibilitychange", schedule);
    sight.disconnect();
    themes.stop();
    window.clearTimeout(timer);
    for (const tab of tabs) for (const card of tab.cards) card.remove();
  };
}
