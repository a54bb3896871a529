// The controls above the leaderboard: its filter, grouping and columns.
import { shownColumns } from "./board_columns.js";
import { termFor } from "./board_filter.js";
import { allButTheSeed, repeatsInWords, settingsThatDiffer } from "./board_groups.js";
import { makeMenu } from "./board_menu.js";
import { findSetting } from "./board_rows.js";
import { setUp, setupOf, standings } from "./board_standings.js";
import { compareCells, counted, isText, plainText, settingText } from "./board_values.js";
import { button, make, setText } from "./dom.js";

/** @typedef {import("./board_rows.js").Board} Board */
/** @typedef {import("./board_menu.js").Item} Item */

const MOST_VALUES = 20; // of one setting, to offer as filters
const LONGEST_EXAMPLE = 24; // letters of a setting's name
const SYNTAX = [
  "Words are looked for in names, tags, notes and settings. All terms must hold.",
  "lr=0.01   lr<0.01   lr=0.1,0.01   lr!=0.1   best.val_acc>0.9",
  "tag:baseline   status:running   verdict:divergence   verdict:none   -word",
].join("\n");

/** @template Value @param {Value[]} values */
function countsOf(values) {
  /** @type {Map<Value, number>} */
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts];
}

/** The terms that these runs answer to, each with the number of runs. @param {Board} board @returns {[string, number][]} */
function termsOf(board) {
  const labels = countsOf([
    ...board.rows.map((row) => termFor("status", ":", row.condition)),
    ...board.rows.filter((row) => row.hasDiverged).map(() => "status:diverged"),
    ...board.rows.map((row) => termFor("verdict", ":", row.verdict || "none")),
    ...board.rows.flatMap((row) => row.tags.map((tag) => termFor("tag", ":", tag))),
  ]);
  const settings = settingsThatDiffer(board).flatMap(({ id, name }) => {
    const values = countsOf(board.rows.flatMap((row) => row.cells.get(id) ?? []));
    const own = ["status", "verdict", "tag", "tags"].includes(name) || board.columns.has(name) ? id : name;
    return (values.length > MOST_VALUES ? [] : values)
      .sort(([a], [b]) => compareCells(a, b))
      .map(([cell, count]) => {
        const isBare = !isText(cell) || /^[a-z_][\w./-]*$/i.test(settingText(cell));
        const value = isBare ? settingText(cell) : JSON.stringify(plainText(cell));
        return /** @type {[string, number]} */ ([termFor(own, "=", value), count]);
      });
  });
  return [...labels, ...settings];
}

/** The header counts a diverged run as only that, whatever its status. @param {Board} board @param {string} term */
function divergedAmong({ rows }, term) {
  const { length } = rows.filter((row) => row.hasDiverged && termFor("status", ":", row.condition) === term);
  return length ? `, ${length.toLocaleString("en-US")} diverged` : "";
}

/** @param {Board} board */
function exampleFor(board) {
  for (const { id, name } of settingsThatDiffer(board)) {
    const cell = board.rows[0].cells.get(id);
    if (typeof cell !== "number" || name.length > LONGEST_EXAMPLE) continue;
    const short = Number.isInteger(cell) ? cell : Number(cell.toPrecision(2));
    return `${termFor(name, "<=", plainText(short))}, `;
  }
  return "";
}

/** @param {import("./context.js").Context} context */
export function makeBoardControls(context) {
  const filter = make("input");
  [filter.type, filter.ariaLabel, filter.title, filter.spellcheck] = [
    "search",
    "Filter the runs",
    SYNTAX,
    false,
  ];
  let typed = "";
  filter.oninput = () => {
    typed = filter.value;
    setUp(context, { filter: typed });
  };

  const terms = makeMenu("Filter by", () =>
    termsOf(standings(context).board).map(([term, count]) => ({
      label: term,
      hint: counted(count, "run") + divergedAmong(standings(context).board, term),
      pick: () => setUp(context, { filter: `${filter.value} ${term}`.trim() }),
    })),
  );

  const groups = makeMenu("Group by", () => {
    const [{ board, unknown }, { group_by }] = [standings(context), context.choices()];
    const settings = [...board.columns.values()].filter((column) => column.kind === "config");
    const options = settings
      .sort((a, b) => Number(b.differs) - Number(a.differs))
      .map((setting) => {
        const others = group_by.filter((name) => findSetting(board, name) !== setting);
        const isOn = others.length < group_by.length;
        const pick = () => context.choose({ group_by: isOn ? others : [...others, setting.name] });
        return { label: setting.name, hint: setting.differs ? "" : "same in all", isOn, pick };
      });
    const strays = unknown.map((name) => {
      const pick = () => context.choose({ group_by: group_by.filter((other) => other !== name) });
      return { label: name, hint: "names no one setting", isOn: true, pick };
    });
    return [...strays, ...options];
  });
  const seeds = button(
    "",
    () => {
      const { board, groupedBy } = standings(context);
      const settings = groupedBy.length ? [] : allButTheSeed(board);
      context.choose({ group_by: settings.map((setting) => setting.name) });
    },
    "toggle seeds",
  );

  const columns = makeMenu("Columns", () => {
    const [ranked, setup] = [standings(context), setupOf(context)];
    const shown = new Set(shownColumns(ranked, setup));
    const offered = [...ranked.board.columns.values()].filter(
      ({ id, count }) => id !== "name" && (count || id === "verdict"),
    );
    return [...new Set([...[...shown].slice(1), ...offered])].map((column) => {
      const isOn = shown.has(column);
      const [added, removed] = [setup.added, setup.removed].map((ids = []) =>
        ids.filter((id) => id !== column.id),
      );
      const change = isOn
        ? { added, removed: [...removed, column.id] }
        : { added: [...added, column.id], removed };
      const hint = column.kind === "config" && !column.differs ? "same in all" : "";
      return { label: column.id, hint, isOn, pick: () => setUp(context, change) };
    });
  });

  function update() {
    const [{ board, problems, groupedBy }, { leaderboard }] = [standings(context), context.choices()];
    // The choice may lag behind the keys, and must not undo them.
    if (typed !== (leaderboard.filter ?? "")) filter.value = typed = leaderboard.filter ?? "";
    filter.placeholder = `Filter: a word, ${exampleFor(board)}status:running`;
    filter.ariaInvalid = String(problems.length > 0);
    groups.opener.classList.toggle("on", groupedBy.length > 0);
    const suggested = groupedBy.length ? [] : allButTheSeed(board);
    seeds.hidden = !groupedBy.length && !suggested.length;
    setText(seeds, groupedBy.length ? "Ungroup" : `Group all but the ${repeatsInWords(board)}`);
    seeds.title = suggested.length ? `Group by ${suggested.map((setting) => setting.name).join(", ")}` : "";
    for (const menu of [terms, groups, columns]) menu.update();
  }

  return { elements: [filter, terms.element, groups.element, seeds, columns.element], update };
}
