import { watchConnection } from "./connection.js";
import { makeControls } from "./controls.js";
import { ignoreRepeatedClicks, make, setText } from "./dom.js";
import { makeHeader } from "./header.js";
import { askForValues } from "./kernel_values.js";
import { makeLegend } from "./legend.js";
import { makeWayBack, partOf } from "./opened.js";
import { withHeadline } from "./own_screen.js";
import { tellLeftOut } from "./runs.js";
import { makeStrip } from "./strip.js";
import { makeTabs } from "./tabs.js";
import { watchTheme } from "./theme.js";

// Updates that come faster than this are painted as one. An animation frame would drop none.
const PAINT_DELAY_MS = 15;
// VS Code puts widgets on white in every theme. Others that share a box with this one still need that.
const NO_WHITE_BACKGROUND = `.cell-output-ipywidget-background:has(.torsh-monitor):not(:has(.widget-container)) {
  background: transparent !important;
}`;

/**
 * Draws one view of a Monitor, and returns the function that removes it.
 * @param {HTMLElement} host
 * @param {import("./loader.js").Link} link
 * @param {{Bokeh: any, css: string}} code
 */
export function mount(host, link, { Bokeh, css }) {
  const { model } = link;
  /** The name under which the host's model holds a choice. @param {string} choice */
  const nameOf = (choice) => link.parts.get("names")?.[choice] ?? choice;
  /** @type {string[]} */
  const choices = link.parts.get("layout").choices;
  let theme = { dark: false, text: "gray", ink: "black", paper: "white", font: "sans-serif" };
  let inSight = true;
  /** @type {number | undefined} */
  let timer;
  const failure = make("div", "failure");
  const offline = Boolean(model.get("_offline"));
  const isInSight = () => inSight && !document.hidden;
  const connection = offline ? null : watchConnection(host, link, isInSight, schedule);

  /** @type {import("./context.js").Context} */
  const context = {
    Bokeh,
    offline,
    part: (key) => partOf(link.parts, model.get(nameOf("opened")), key),
    send(message) {
      connection?.expectAnswer();
      link.send(message);
    },
    askForValues: (request) => askForValues(link, request),
    theme: () => theme,
    choices: () =>
      /** @type {any} */ (Object.fromEntries(choices.map((one) => [one, model.get(nameOf(one))]))),
    choose(change) {
      for (const [choice, value] of Object.entries(change)) model.set(nameOf(choice), value);
      connection?.expectAnswer();
      model.save_changes();
    },
    fail(error) {
      console.error(error);
      setText(failure, `The Monitor could not draw: ${error}`);
    },
  };

  const [header, tabs] = [makeHeader(context), makeTabs(context)];
  const [controls, strip] = [makeControls(context), makeStrip(context)];
  const legend = makeLegend(context);
  const wayBack = makeWayBack(context, link.parts);
  const toolbar = make("div", "toolbar", tabs.list, controls.element);
  const footer = make("div", "footer", strip.element, ...controls.footer);
  const root = make(
    "div",
    "monitor",
    wayBack.element,
    header.element,
    failure,
    toolbar,
    legend.element,
    ...tabs.pages,
    footer,
  );
  ignoreRepeatedClicks(root);
  // A shadow root keeps the notebook's styles out, and lets its theme's variables in.
  const shell = make("div", "torsh-monitor");
  shell.attachShadow({ mode: "open" }).append(make("style", "", css), root);
  // Or the notebook would take Enter and the arrows for its own shortcuts.
  shell.dataset.lmSuppressShortcuts = "true";
  // JupyterLab cancels a line break that it hears of in a cell, and with it Enter in a form or a note.
  root.addEventListener("beforeinput", (event) => {
    if (event.inputType === "insertLineBreak") event.stopPropagation();
  });
  const summary = `.torsh-summary-${CSS.escape(model.get("_widget_id") ?? "")}`;
  const hideSummary = `${summary}, .jp-OutputArea-child:has(${summary}) { display: none !important; }`;
  host.replaceChildren(make("style", "", hideSummary + NO_WHITE_BACKGROUND), shell);

  function paint() {
    timer = undefined;
    if (!isInSight()) return;
    try {
      themes.check();
      tellLeftOut(context);
      const shown = connection?.qualify(context.part("header")) ?? context.part("header");
      root.classList.toggle("stale", Boolean(shown.is_stale));
      wayBack.update();
      header.update(withHeadline(shown, context));
      controls.update(shown);
      if (context.part("strip")) {
        strip.update(context.part("strip"));
        legend.update();
        tabs.update(context.part("header"));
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
  const size = new ResizeObserver(schedule);
  size.observe(shell);
  document.addEventListener("visibilitychange", schedule);
  link.listeners.add(schedule);
  paint();

  return () => {
    link.listeners.delete(schedule);
    document.removeEventListener("visibilitychange", schedule);
    sight.disconnect();
    size.disconnect();
    themes.stop();
    connection?.stop();
    window.clearTimeout(timer);
    tabs.remove();
  };
}
