// A result against a setting, with a point for each run that passes the filter.
import { axisOf, resultAxis } from "./board_axes.js";
import { styleOf } from "./board_columns.js";
import { fileValue } from "./board_csv.js";
import { isRepeat, outputSettings, settingsThatDiffer } from "./board_groups.js";
import { doubtAbout, isResult } from "./board_rows.js";
import { setUp, setupOf, standings } from "./board_standings.js";
import { counted, settingText } from "./board_values.js";
import { columnTitle } from "./board_words.js";
import { make, setOptions, setText } from "./dom.js";
import { discard, tooltipStyle } from "./plot.js";
import { makePlotControls } from "./plot_controls.js";

/** @typedef {import("./board_rows.js").Row} Row */
/** @typedef {import("./board_rows.js").Column} Column */
/** @typedef {import("./board_standings.js").Standings} Standings */

const REACH = 12; // in pixels, from a click to its point
const SCATTER = 0.3; // of a category's room, so that its runs do not hide each other
const MOST_NAMED = 24; // in a saved picture
const GOLDEN = (Math.sqrt(5) - 1) / 2;

/** Of the settings that differ, a number that most runs have and that is no seed tells the most. @param {Standings} ranked */
export function usualSetting({ board }) {
  const settings = settingsThatDiffer(board);
  /** @param {Column} setting */
  function spreadsRuns({ id, count }) {
    const values = new Set(board.rows.flatMap((row) => row.cells.get(id) ?? []));
    return values.size > 1 && 2 * count >= board.rows.length;
  }
  const choices = settings.filter((setting) => !outputSettings(board).includes(setting));
  const common = choices.filter(spreadsRuns);
  const others = common.filter((setting) => !isRepeat(board, setting));
  const isNumber = (/** @type {Column} */ { id }) =>
    board.rows.some((row) => typeof row.cells.get(id) === "number");
  const isRate = (/** @type {Column} */ { name }) => /(^|[._/])(lr|learning_rate)$/i.test(name);
  return others.find(isRate) ?? others.find(isNumber) ?? others.at(0) ?? common.at(0) ?? settings.at(0);
}

/** @param {import("./context.js").Context} context */
export function makeResultPlot(context) {
  const [across, up, body, note] = [make("select"), make("select"), make("div", "body"), make("div", "note")];
  const element = make("div", "against", make("div", "axes", up, "against", across), body, note);
  [across.ariaLabel, up.ariaLabel] = ["Setting of the plot", "Result of the plot"];
  across.onchange = () => setUp(context, { x: across.value });
  up.onchange = () => setUp(context, { y: up.value });
  const { Document } = context.Bokeh.require("document");
  const owner = Document.from_json(structuredClone(context.part("layout").plots.results.doc));
  const find = (/** @type {string} */ name) => owner.get_model_by_name(name);
  /** @type {any} */
  let views;
  let isRemoved = false;
  /** @type {{rows: Row[], x: number[], y: number[], setting?: Column, result?: Column, titles: string[]}} */
  let drawn = { rows: [], x: [], y: [], titles: [] };
  /** @type {unknown[]} */
  let drawnFrom = [];

  /** @param {"x" | "y"} name @param {string} side @param {import("./board_axes.js").Axis} axis */
  function setAxis(name, side, { start, end, ticks }) {
    const args = { places: [...ticks.keys()], labels: [...ticks.values()] };
    find(`${name}_ticks`).setv({ args, major_code: "return places" });
    find(`${side}_labels`).setv({ args, code: "return labels[places.indexOf(tick)] ?? ''" });
    find(name).setv({ start, end });
  }

  function applyTheme() {
    const [[view], theme] = [views.roots, context.theme()];
    for (const axis of [...view.model.below, ...view.model.left])
      axis.setv({ major_label_text_color: theme.text, major_label_text_font: theme.font });
    for (const tool of view.tool_views?.values() ?? [])
      for (const tooltip of tool.ttmodels?.values() ?? []) tooltip.stylesheets = [tooltipStyle(theme)];
  }

  /** @param {Standings} ranked @param {Column} setting @param {Column} result */
  function drawPoints(ranked, setting, result) {
    const placed = ranked.rows.filter((row) => row.cells.has(setting.id));
    const rows = placed.filter((row) => typeof row.cells.get(result.id) === "number").reverse();
    const [xs, ys] = [setting, result].map(({ id }) => rows.map((row) => row.cells.get(id) ?? 0));
    const [diverged, { log_y }] = [rows.map((row) => row.hasDiverged), context.choices()];
    const [xAxis, yAxis] = [axisOf(context.Bokeh, xs, true), resultAxis(context.Bokeh, ys, diverged, log_y)];
    const scatter = xAxis.kind === "categories" ? SCATTER : 0;
    const x = xs.map((cell, at) => xAxis.place(cell) + scatter * (((rows[at].place * GOLDEN) % 1) - 0.5));
    const colours = new Map(ranked.groups.flatMap((group) => group.rows.map((row) => [row, group.colour])));
    const [doubt, { write }] = [rows.map(doubtAbout), styleOf(ranked, result)];
    const titles = [setting.name, columnTitle(result)];
    drawn = { rows, x, y: ys.map(yAxis.place), setting, result, titles };
    setAxis("x", "below", xAxis);
    setAxis("y", "left", yAxis);
    find("points").data = {
      x,
      y: drawn.y,
      colour: rows.map((row) => colours.get(row) ?? row.colour),
      fill: doubt.map((words) => (words ? 0 : 0.8)),
      name: rows.map((row) => row.name),
      setting: xs.map((cell) => `${titles[0]} = ${settingText(cell)}`),
      result: ys.map((cell) => `${titles[1]} = ${write(cell)}`),
      doubt,
    };
    const logs = [xAxis.kind === "log" && "x", yAxis.kind === "log" && "y"].filter(Boolean);
    const missing = [
      placed.length < ranked.rows.length &&
        `${counted(ranked.rows.length - placed.length, "run")} with no ${setting.name}`,
      rows.length < placed.length && `${counted(placed.length - rows.length, "run")} with no finite result`,
    ].filter(Boolean);
    const notes = [
      logs.length && `Log scale in ${logs.join(" and ")}.`,
      doubt.some(Boolean) && "Hollow: not finished, or with a finding.",
      missing.length && `Not shown: ${missing.join(", ")}.`,
    ];
    setText(note, notes.filter(Boolean).join(" "));
  }

  function update() {
    const [ranked, setup] = [standings(context), setupOf(context)];
    const { columns } = ranked.board;
    const results = [...columns.values()].filter((column) => isResult(column) || column.id === "seconds");
    const setting = columns.get(setup.x ?? "") ?? usualSetting(ranked);
    const result = columns.get(setup.y ?? "") ?? ranked.result ?? results.at(0);
    const settings = new Set([...settingsThatDiffer(ranked.board), ...(setting ? [setting] : [])]);
    setOptions(
      across,
      [...settings].map(({ id, name }) => [id, name]),
      setting?.id,
    );
    setOptions(
      up,
      results.map((column) => [column.id, columnTitle(column)]),
      result?.id,
    );
    if (!views) return;
    const inputs = [ranked, setting, result, context.theme(), context.choices().log_y];
    if (inputs.some((input, at) => input !== drawnFrom[at])) {
      if (inputs[3] !== drawnFrom[3]) applyTheme();
      if (setting && result) drawPoints(ranked, setting, result);
      else setText(note, "No run has a result yet.");
    }
    drawnFrom = inputs;
    const at = drawn.rows.findIndex((row) => row.key === setup.selected);
    find("selected").data = at < 0 ? { x: [], y: [] } : { x: [drawn.x[at]], y: [drawn.y[at]] };
  }

  // Of points that hide each other, each click takes the next.
  body.onclick = (event) => {
    if (!views) return;
    const [{ frame }, box] = [views.roots[0], body.getBoundingClientRect()];
    const [x, y] = [event.clientX - box.left, event.clientY - box.top];
    const near = drawn.rows
      .map((row, at) => ({
        row,
        gap: Math.hypot(frame.x_scale.compute(drawn.x[at]) - x, frame.y_scale.compute(drawn.y[at]) - y),
      }))
      .filter(({ gap }) => gap <= REACH)
      .sort((a, b) => a.gap - b.gap);
    const level = near.filter(({ gap }) => gap <= near[0].gap + 2).map(({ row }) => row);
    const { selected, expanded = [] } = setupOf(context);
    const row = level.at((level.findIndex(({ key }) => key === selected) + 1) % level.length);
    const group = row && standings(context).groups.find(({ rows }) => rows.includes(row));
    setUp(context, {
      selected: row?.key ?? "",
      ...(group && { expanded: [...new Set([...expanded, group.key])] }),
    });
  };

  function saved() {
    const ids = [drawn.setting?.id ?? "", drawn.result?.id ?? ""];
    const lines = drawn.rows.map((row) => [row.name, ...ids.map((id) => fileValue(row.cells.get(id)))]);
    const { groups } = standings(context);
    const shown = new Set(drawn.rows);
    const named = groups.length
      ? groups.filter(({ rows }) => rows.some((row) => shown.has(row)))
      : drawn.rows.map(({ name, colour }) => ({ label: name, colour })).reverse();
    return {
      title: `${drawn.titles[1]} against ${drawn.titles[0]}`,
      axes: drawn.titles,
      legend: named
        .slice(0, MOST_NAMED)
        .map(({ label, colour }) => /** @type {[string, string]} */ ([label, colour])),
      notes: [
        note.textContent ?? "",
        named.length > MOST_NAMED ? `The legend names the first ${MOST_NAMED}.` : "",
      ],
      table: () => ({ columns: ["name", ...ids], rows: lines.reverse() }),
    };
  }
  const controls = makePlotControls(element, body, context, saved);
  body.before(controls.element);

  function remove() {
    isRemoved = true;
    controls.reset();
    if (views) discard(context.Bokeh, owner, views);
    views = undefined;
  }

  /** @param {any} embedded */
  function start(embedded) {
    views = embedded;
    if (isRemoved) return remove();
    Object.assign(body, { plot: views.roots[0] });
    update();
  }
  for (const [name, side] of /** @type {const} */ ([
    ["x", "below"],
    ["y", "left"],
  ]))
    setAxis(name, side, axisOf(context.Bokeh, [], false));
  context.Bokeh.embed.add_document_standalone(owner, body).then(start).catch(context.fail);
  return { element, update, remove, hide: controls.reset };
}
