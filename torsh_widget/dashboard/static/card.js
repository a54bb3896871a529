import { bars } from "./bars.js";
import { standings } from "./board_standings.js";
import { catalogue } from "./catalogue.js";
import { comparison } from "./comparison.js";
import { details } from "./details.js";
import { childAt, make, setChildren, setText } from "./dom.js";
import { events } from "./events.js";
import { heat } from "./heat.js";
import { hotLines } from "./hot_lines.js";
import { ofChosenLayer } from "./layer_curves.js";
import { layerMap } from "./layer_map.js";
import { lines } from "./lines.js";
import { media } from "./media.js";
import { makePlotControls } from "./plot_controls.js";
import { runSelection } from "./runs.js";
import { table } from "./table.js";
import { timeBar } from "./time_bar.js";

/** @type {Record<string, import("./context.js").ViewMaker>} */
const VIEWS = {
  lines,
  heat,
  bars,
  table,
  events,
  catalogue,
  comparison,
  details,
  media,
  hot_lines: hotLines,
  time_bar: timeBar,
  layer_map: layerMap,
  layer_lines: lines,
};
const blankEntry = make("span", "", make("i"), make("span"));

/**
 * The card that every panel has: a title, a legend, and its view or a hint of what would fill it.
 * @param {string} key
 * @param {string} kind
 * @param {import("./context.js").Context} context
 */
export function makeCard(key, kind, context) {
  const [title, note] = [make("span", "title"), make("span", "note")];
  const [legend, tools] = [make("span", "legend"), make("span", "tools")];
  const body = make("div", "body");
  const empty = make("div", "empty", make("span"), make("code"));
  const caption = make("div", "caption", title, note, tools, legend);
  const element = make("section", `card ${kind}`, caption, body, empty);
  if (kind === "bars") element.append(legend);
  element.dataset.panel = key;
  /** @type {import("./context.js").View | undefined} */
  let view;

  /** @type {ReturnType<typeof makePlotControls> | undefined} */
  let controls;
  /** @type {any} */
  let shown;

  function describe() {
    const saved = /** @type {import("./context.js").Saved} */ (view?.saved?.());
    return {
      title: shown.title,
      legend: shown.legend,
      ...saved,
      notes: [...(saved.notes ?? []), shown.note],
    };
  }

  /** @type {unknown[]} */
  let drawnFrom = [];

  /** @param {import("./context.js").PickedPlot} [picked] What a card that is reused shows now. */
  function update(picked) {
    if (picked && element.dataset.panel !== picked.key) controls?.reset();
    if (picked) element.dataset.panel = picked.key;
    const sent =
      picked?.content ??
      context.part(picked?.key ?? key) ??
      (picked && { ...picked, empty: ["Pending…", ""] });
    const shared = ["strip", "catalogue", "stored_runs", "events", "layer_map", "layer_cells"].map(
      context.part,
    );
    const inputs = [
      sent,
      ...shared,
      runSelection(context),
      kind === "comparison" && standings(context),
      kind === "media" && context.part("shelf"),
      kind === "media" && element.closest(".stale"),
      JSON.stringify(context.choices()),
      context.theme(),
    ];
    if (inputs.every((input, index) => input === drawnFrom[index])) return;
    drawnFrom = inputs;
    const content = kind === "layer_lines" && sent ? ofChosenLayer(sent, context) : sent;
    element.hidden = !content;
    shown = content;
    if (!content || content.empty) controls?.reset();
    if (!content) return;
    setText(title, content.title);
    setText(note, content.note ?? "");
    [title.title, note.title] = [content.title, content.note ?? ""];
    setChildren(legend, content.legend ?? [], blankEntry, (entry, [label, colour]) => {
      childAt(entry, 0).style.background = colour;
      childAt(entry, 0).classList.toggle("cross", label === "NaN or ∞");
      setText(childAt(entry, 1), label);
      entry.title = label;
    });
    body.hidden = tools.hidden = Boolean(content.empty);
    empty.hidden = !content.empty;
    if (content.empty) {
      setText(childAt(empty, 0), content.empty[0]);
      setText(childAt(empty, 1), content.empty[1]);
    } else {
      view ??= VIEWS[kind](body, tools, context);
      view.update(content);
    }
    if (view?.saved && !controls) {
      controls = makePlotControls(element, body, context, describe);
      caption.after(controls.element);
    }
    if (controls) controls.element.hidden = body.hidden;
  }

  function remove() {
    controls?.reset();
    view?.remove?.();
  }

  const picks = () => view?.picks?.() ?? [];
  return { element, update, picks, opened: () => view?.opened?.(), remove };
}
