// The leaderboard's card, which puts its parts together.
import { shownColumns } from "./board_columns.js";
import { makeBoardControls } from "./board_controls.js";
import { saveTable } from "./board_csv.js";
import { settingsThatDiffer } from "./board_groups.js";
import { makeResultPlot, usualSetting } from "./board_plot.js";
import { makeSelected } from "./board_selected.js";
import { setUp, setupOf, standings } from "./board_standings.js";
import { makeTable } from "./board_table.js";
import { counted } from "./board_values.js";
import { whyNotGrouped, winnerLine } from "./board_words.js";
import { watchEdges } from "./cut_numbers.js";
import { button, make, setText } from "./dom.js";
import { makePicker } from "./run_picker.js";
import { runSelection } from "./runs.js";
import { makeSideBySide } from "./side_by_side.js";

// With this many runs and this much room, the plot is there without being asked for.
const [PLOT_RUNS, PLOT_WIDTH] = [5, 900];

/** What the table leaves out or cannot do. @param {import("./context.js").Context} context @param {boolean} isOutOfOrder */
function notesOn(context, isOutOfOrder) {
  const [ranked, setup, { shortfall }] = [standings(context), setupOf(context), runSelection(context)];
  const shown = new Set([...shownColumns(ranked, setup), ...ranked.groupedBy]);
  const unshown = settingsThatDiffer(ranked.board).filter((setting) => !shown.has(setting)).length;
  const notes = [
    ranked.groups.length && "Each group has its mean ± standard deviation.",
    unshown && `Not shown: ${counted(unshown, "setting")} in which runs differ.`,
    shortfall && `In the plots: ${shortfall}.`,
    isOutOfOrder && "The order is held while you are in the table.",
  ];
  return notes.filter(Boolean).join(" ");
}

/** @type {import("./context.js").ViewMaker} */
export function comparison(body, tools, context) {
  const picker = makePicker(context, () => selected.kernelButtons);
  const selected = makeSelected(context, picker.pick);
  const [controls, table, beside] = [makeBoardControls(context), makeTable(context, draw), makeSideBySide()];
  const edges = [table.element, beside.element].map(watchEdges);
  const plotButton = button(
    "Plot",
    () => setUp(context, { plot: !isOn(plotButton), beside: false }),
    "toggle",
  );
  const besideButton = button(
    "Side by side",
    () => setUp(context, { beside: !isOn(besideButton) }),
    "toggle",
  );
  const save = button("CSV", () => saveTable(standings(context)), "toggle");
  const isOn = (/** @type {HTMLElement} */ toggle) => toggle.ariaPressed === "true";
  const [count, winner, notes] = [make("span", "count"), make("div", "leader"), make("div", "note notes")];
  const bar = make("div", "board-controls", ...controls.elements, plotButton, besideButton, save);
  const panes = make("div", "panes", table.element);
  plotButton.title = "A result against a setting";
  besideButton.title = "Speed, balance and learning rates too";
  save.ariaLabel = save.title = "Save the table as CSV";
  count.role = "status";
  tools.before(count);
  tools.append(...picker.tools);
  body.append(bar, winner, panes, beside.element, selected.element, notes, ...picker.notes);
  /** @type {ReturnType<typeof makeResultPlot> | undefined} */
  let plot;
  /** @type {import("./side_by_side.js").Results | null} */
  let results = null;

  /** @param {import("./board_standings.js").Standings} ranked */
  function drawWinner(ranked) {
    const problem = { text: ranked.problems.join(" "), isDoubtful: true, title: "" };
    const { text, isDoubtful, title = "" } = problem.text ? problem : winnerLine(ranked);
    const unheeded = [...whyNotGrouped(ranked), ranked.unranked].filter(Boolean);
    // A sentence that took another line would move the table under the pointer.
    winner.style.height = table.isHeld() ? `${winner.getBoundingClientRect().height}px` : "";
    winner.classList.toggle("doubtful", isDoubtful || unheeded.length > 0);
    winner.title = title;
    setText(winner, [...unheeded, text].join(" "));
  }

  function draw() {
    const [ranked, setup] = [standings(context), setupOf(context)];
    const [all, passed] = [ranked.board.rows.length, ranked.rows.length];
    const isBeside = Boolean(results && all > 1 && setup.beside);
    const hasRoom = all >= PLOT_RUNS && body.clientWidth >= PLOT_WIDTH;
    plotButton.hidden = !usualSetting(ranked);
    besideButton.hidden = !results;
    const hasPlot = !plotButton.hidden && !isBeside && (setup.plot ?? hasRoom);
    [plotButton.ariaPressed, besideButton.ariaPressed] = [String(hasPlot), String(isBeside)];
    body.classList.toggle("alone", all < 2);
    bar.hidden = winner.hidden = count.hidden = all < 2;
    panes.hidden = isBeside || !all;
    beside.element.hidden = !results || (all > 1 && !isBeside);
    const runs = (passed < all ? `${passed.toLocaleString("en-US")} of ` : "") + counted(all, "run");
    setText(count, ranked.groups.length ? `${runs} in ${counted(ranked.groups.length, "group")}` : runs);
    if (results) beside.update(results);
    if (all > 1) controls.update();
    if (all > 1) drawWinner(ranked);
    selected.update();
    if (hasPlot && !plot) panes.append((plot = makeResultPlot(context)).element);
    if (plot) plot.element.hidden = !hasPlot;
    if (hasPlot) plot?.update();
    else plot?.hide();
    setText(notes, notesOn(context, !panes.hidden && table.update()));
    for (const edge of edges) edge.update();
    picker.update();
  }

  return {
    opened: picker.listRuns,
    remove() {
      plot?.remove();
      table.remove();
      for (const edge of edges) edge.remove();
    },
    update({ data }) {
      results = data.results;
      draw();
    },
  };
}
