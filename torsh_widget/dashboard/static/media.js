// The Media tab: a card for each name and run, over one slider. `dashboard/media/` sends what they show.

import { make, setText } from "./dom.js";
import { makeMediaCard } from "./media_card.js";
import { makePager } from "./media_pager.js";
import { makeSlider } from "./media_slider.js";
import { latestStep } from "./media_steps.js";
import { wish, wishesOf } from "./media_wishes.js";

/** @typedef {import("./context.js").Context} Context */
/** @typedef {{rank?: number | null, index?: number | null, sort?: [number, boolean] | null, row?: number}} Pick */
/** @typedef {{search: string, page: number, run_page: number, picks: Record<string, Pick>, enlarged: string}} Wishes See `wishes.py`. */
/** @typedef {{key: string, label: string, colour: string}} Run */
/**
 * @typedef {object} Moment The items of one name at one step. See `moments.py`.
 * @property {number} step
 * @property {[rank: number, count: number][]} ranks
 * @property {[rank: number, index: number][]} places Of those that were sent.
 * @property {any[]} items
 * @property {number | null} logged_at The training's step, if `step` counts something else.
 * @property {number | null} [next] In a report, the next step that the run has.
 */
/** @typedef {{steps: number[], rank: number | null, step_count: number, items: any[]}} Sample Histograms over the steps. */
/**
 * @typedef {object} Track One name of one run. See `shelf.py`.
 * @property {string} key
 * @property {{steps: Float64Array}[]} steps
 * @property {Moment[]} moments Those that the page holds, ascending.
 * @property {Sample | null} sample
 * @property {number} [first] In a report, the first step that the run has.
 */

/** @template Item @param {Item[]} all @param {number} wanted @param {number} size */
function pageOf(all, wanted, size) {
  const last = Math.floor(Math.max(all.length - 1, 0) / size);
  const page = Math.min(wanted, last);
  const items = all.slice(page * size, (page + 1) * size);
  const [from, to, total] = [page * size + 1, page * size + items.length, all.length].map(digits);
  return { items, page, last, span: `${from === to ? from : `${from}–${to}`} of ${total}` };
}

/** @param {number} count */
const digits = (count) => count.toLocaleString("en-US");

/** As `on_show` in `wishes.py`. @param {any} catalogue @param {Context} context */
function onShow({ names, runs, most_runs, names_a_page, has_pictures }, context) {
  const [wishes, { unticked, filtered_out }] = [wishesOf(context), context.choices()];
  const hidden = new Set(runs.length > 1 ? [...unticked, ...filtered_out] : []);
  /** @type {Run[]} */
  const ticked = runs.filter((/** @type {Run} */ run) => !hidden.has(run.key));
  const sideBySide = Math.max(Math.min(ticked.length, most_runs), 1);
  const words = wishes.search.toLowerCase().split(/\s+/);
  /** @type {string[]} */
  const found = names.filter((/** @type {string} */ name) =>
    words.every((word) => name.toLowerCase().includes(word)),
  );
  const size = names_a_page[sideBySide];
  // The grid keeps its shape on the last page, and during a search.
  const places = Math.min(names.length, size);
  const page = pageOf(ticked, wishes.run_page, sideBySide);
  const inRow =
    sideBySide > 1 ? Math.ceil(places / 2) : places === 4 && !has_pictures ? 2 : Math.min(places, 3);
  const rows = Math.ceil(places / inRow);
  return {
    names: pageOf(found, wishes.page, size),
    runs: page,
    hiddenRuns: runs.length - ticked.length,
    hasManyNames: names.length > size,
    shape: { columns: inRow * page.items.length, rows },
    // Pictures come first, and gain most from the places that are left over.
    tallCards: (inRow * rows - places) * page.items.length,
  };
}

/** The search, and the pages of names and of runs. @param {Context} context */
function makeFinder(context) {
  const [search, note] = [make("input"), make("span", "note")];
  Object.assign(search, { type: "search", placeholder: "Search", ariaLabel: "Search the media" });
  search.oninput = () => wish(context, { search: search.value, page: 0 });
  const [names, runs] = [makePager("names"), makePager("runs")];
  const element = make("div", "finder", search, names.element, note, runs.element);

  /** @param {ReturnType<typeof onShow>} shown @param {number} unopened */
  function update(shown, unopened) {
    const wanted = wishesOf(context).search;
    if (search.value !== wanted && !search.matches(":focus")) search.value = wanted;
    search.hidden = !shown.hasManyNames && !wanted;
    names.element.hidden = search.hidden || !shown.names.items.length;
    names.update(shown.names.span, shown.names, (page) => wish(context, { page }));
    runs.element.hidden = !shown.runs.last;
    runs.update(`runs ${shown.runs.span}`, shown.runs, (run_page) => wish(context, { run_page }));
    const notes = [
      context.part("shelf")?.holds,
      shown.hiddenRuns && `${digits(shown.hiddenRuns)} more hidden by the legend or the table of runs.`,
      unopened && `${digits(unopened)} more of the runs are not open: open one from the table of runs.`,
    ];
    note.title = notes.filter(Boolean).join(" ");
    setText(note, note.title);
    element.hidden = search.hidden && runs.element.hidden && !note.title;
  }

  return { element, update };
}

/** @type {import("./context.js").ViewMaker} */
export function media(body, _tools, context) {
  const [finder, slider] = [makeFinder(context), makeSlider(context)];
  const [grid, nothing] = [make("div", "exhibits"), make("div", "empty")];
  body.append(finder.element, grid, nothing, slider.element);
  /** @type {Map<string, ReturnType<typeof makeMediaCard>>} */
  const cards = new Map();

  /** @param {string[]} keys */
  function arrange(keys) {
    for (const [key, card] of [...cards]) {
      if (keys.includes(key)) continue;
      cards.delete(key);
      card.remove();
    }
    return keys.map((key, at) => {
      const card = cards.get(key) ?? makeMediaCard(key, context);
      cards.set(key, card);
      if (grid.children[at] !== card.element) grid.insertBefore(card.element, grid.children[at] ?? null);
      return card;
    });
  }

  /** @param {any} content */
  function update({ data }) {
    const [shown, shelf] = [onShow(data, context), context.part("shelf")];
    finder.update(shown, data.unopened);
    /** @type {Map<string, Track>} */
    const held = new Map(shelf?.tracks.map((/** @type {Track} */ track) => [track.key, track]));
    const places = shown.names.items.flatMap((name) =>
      shown.runs.items.map((run) => ({ name, run, key: `${run.key}\n${name}` })),
    );
    const tracks = places.flatMap(({ key }) => held.get(key) ?? []);
    const newest = Math.max(...tracks.map((track) => latestStep(track) ?? Number.NEGATIVE_INFINITY));
    const step = context.choices().step ?? newest;
    grid.style.setProperty("--columns", String(shown.shape.columns));
    grid.style.setProperty("--rows", String(shown.shape.rows));
    grid.style.setProperty("--runs", String(shown.runs.items.length));
    [grid.hidden, nothing.hidden] = [!places.length, places.length > 0];
    setText(nothing, shown.runs.items.length ? "No name matches." : "Every run that has media is hidden.");
    const isOfSeveral = Boolean(context.part("header").tally);
    arrange(places.map(({ key }) => key)).forEach((card, at) => {
      const { name, run, key } = places[at];
      const samples = places.flatMap((one) => (one.name === name && held.get(one.key)?.sample) || []);
      card.element.classList.toggle("tall", at < shown.tallCards);
      card.update({ name, run, isOfSeveral, track: held.get(key), step, samples });
    });
    slider.update(tracks, shown.runs.items, newest);
  }

  return { update, remove: () => void arrange([]) };
}
