// One name of one run. Its label and its items change in the same frame, so neither is ever the other's.

import { make, setOptions, setText } from "./dom.js";
import { makeEnlarging } from "./enlarging.js";
import { download, fileStem } from "./files.js";
import { chooseItems } from "./media_choice.js";
import { histogramView } from "./media_histogram.js";
import { makePager } from "./media_pager.js";
import { decoded, pictureView } from "./media_picture.js";
import { stepLabel } from "./media_steps.js";
import { tableView } from "./media_table.js";
import { textView } from "./media_text.js";
import { wish, wishesOf } from "./media_wishes.js";
import { iconButton } from "./plot_controls.js";

/** @typedef {import("./media.js").Pick} Pick */
/** @typedef {import("./media_choice.js").Showing} Showing */
/** @typedef {{file: Blob, ending: string}} SavedFile */
/**
 * @typedef {object} Place What the tab tells a card.
 * @property {string} name
 * @property {import("./media.js").Run} run
 * @property {boolean} isOfSeveral
 * @property {import("./media.js").Track | undefined} track
 * @property {number} step The slider's.
 * @property {import("./media.js").Sample[]} samples Of this name in every run on show, which share an axis.
 */
/**
 * @typedef {object} Frame What a card tells the view of its items.
 * @property {Place} place
 * @property {Pick} pick
 * @property {(change: Pick) => void} repick
 * @property {boolean} isEnlarged
 * @property {() => void} enlarge
 * @property {import("./media_choice.js").Wait} wait
 * @property {(HTMLImageElement | undefined)[]} pictures Decoded, one for each item.
 */
/**
 * @typedef {object} ItemView
 * @property {HTMLElement} element
 * @property {(showing: Showing, frame: Frame) => void} update
 * @property {(item: any) => SavedFile} [save]
 * @property {(showing: Showing) => SavedFile | Promise<SavedFile>} [saveSeveral] As one file: a browser holds back the second.
 * @property {() => void} [remove]
 */

/** @returns {ItemView} */
function lackingView() {
  const element = make("div", "empty");
  return { element, update: ({ items }) => setText(element, items[0].cause) };
}

/** @type {Record<string, (context: import("./context.js").Context) => ItemView>} */
const VIEWS = {
  image: pictureView,
  text: textView,
  table: tableView,
  histogram: histogramView,
  lacking: lackingView,
};

/** The items of each kind. One that is lacking keeps its place among pictures or texts. @param {Showing | undefined} showing */
function byKind(showing) {
  /** @type {Map<string, Showing>} */
  const groups = new Map();
  const host = showing?.items.find(({ kind }) => kind === "image" || kind === "text")?.kind;
  showing?.items.forEach((item, at) => {
    const kind = item.kind === "lacking" ? (host ?? item.kind) : item.kind;
    const group = groups.get(kind) ?? { ...showing, items: [], indices: [] };
    groups.set(kind, group);
    group.items.push(item);
    group.indices.push(showing.indices[at]);
  });
  return groups;
}

/** Which of a step's items these are. @param {Showing} showing */
function shareOf({ indices, count }) {
  const [some, all] = [indices.length, count.toLocaleString("en-US")];
  if (some === 1) return `${indices[0] + 1} of ${all}`;
  if (some === count) return `all ${all}`;
  return indices[some - 1] === some - 1 ? `1–${some} of ${all}` : `${some} shown of ${all}`;
}

/** @param {string} key @param {import("./context.js").Context} context */
export function makeMediaCard(key, context) {
  const [title, run, step] = [
    make("span", "title"),
    make("span", "run", make("i"), make("span")),
    make("span", "at"),
  ];
  const [earlier, rank, ranks] = [make("span", "earlier", "earlier"), make("span", "rank"), make("select")];
  const [pager, toggle, saver] = [
    makePager("item"),
    iconButton("Enlarge", "grow", "shrink"),
    iconButton("Save", "save"),
  ];
  const [stage, instead, said] = [make("div", "stage"), make("div", "empty"), make("div", "said")];
  const label = make("span", "which", run, rank, ranks, step, earlier);
  const controls = make("div", "plot-controls", make("div", "buttons", saver, toggle));
  const element = make(
    "section",
    "card exhibit",
    make("div", "caption", title, label, pager.element),
    controls,
    stage,
    instead,
    said,
  );
  [ranks.ariaLabel, said.role] = ["Rank", "status"];
  earlier.title = "This is the latest at or before the slider's step.";
  const enlarging = makeEnlarging(element, toggle, (isEnlarged) => {
    if (isEnlarged || wishesOf(context).enlarged === key) wish(context, { enlarged: isEnlarged ? key : "" });
  });
  /** @type {Map<string, ItemView>} By kind. */
  const views = new Map();
  /** @type {Showing | undefined} */
  let shown;
  /** @type {Place} */
  let place;
  /** @type {Map<object, HTMLImageElement | undefined>} */
  let pictures = new Map();
  let [isDecoding, isRemoved] = [false, false];

  const pick = () => wishesOf(context).picks[key] ?? {};
  /** @param {Pick} change */
  const repick = (change) =>
    wish(context, { picks: { ...wishesOf(context).picks, [key]: { ...pick(), ...change } } });
  ranks.onchange = () => repick({ rank: Number(ranks.value) });

  /** @param {string} kind @param {Showing} group */
  async function save(kind, group) {
    const [view, { items, indices, moment, count }] = [views.get(kind), group];
    const isOne = items.length === 1;
    const words = [
      place.isOfSeveral && fileStem(place.run.label),
      fileStem(place.name),
      `step${moment.step}`,
      moment.ranks.length > 1 && `rank${group.rank}`,
      count > 1 && (isOne ? indices[0] + 1 : fileStem(shareOf(group))),
      items.some((item) => item.is_cut || item.kind === "lacking") && "reduced",
    ];
    const saved = isOne ? view?.save?.(items[0]) : await view?.saveSeveral?.(group);
    if (saved) download(saved.file, `${words.filter(Boolean).join("-")}.${saved.ending}`);
  }
  saver.onclick = () => {
    for (const [kind, group] of byKind(shown)) save(kind, group).catch(context.fail);
  };

  /** @returns {import("./media_choice.js").Wait} */
  function whyWait() {
    if (context.offline) return "report";
    if (element.closest(".stale")) return "kernel";
    return context.part("shelf")?.cannot_ask ? "cell" : "loading";
  }

  /** @param {Showing | undefined} showing */
  function setLabel(showing) {
    setText(step, showing ? stepLabel(showing.moment.step) : "");
    const isEarlier = showing && (showing.moment.logged_at ?? showing.moment.step) < place.step;
    earlier.hidden = !isEarlier || element.classList.contains("waits");
    const all = showing?.moment.ranks.map(([one]) => [String(one), `rank ${one}`]) ?? [];
    ranks.hidden = all.length < 2;
    if (!ranks.hidden) setOptions(ranks, all, String(showing?.rank));
    rank.hidden = all.length !== 1 || !(showing?.rank || context.part("header").has_several_ranks);
    setText(rank, all[0]?.[1] ?? "");
    pager.element.hidden = !showing || showing.count < 2;
    if (!showing) return;
    const { indices, count, mayGather } = showing;
    const isGathered = indices.length > 1;
    const first = isGathered || (mayGather && (pick().index ?? null) !== null) ? -1 : 0;
    const page = isGathered ? -1 : indices[0];
    pager.update(shareOf(showing), { page, first, last: count - 1 }, (index) =>
      repick({ index: index < 0 ? null : index }),
    );
  }

  /** @param {Showing | undefined} showing @param {import("./media_choice.js").Wait} wait */
  function setItems(showing, wait) {
    const groups = byKind(showing);
    if (String([...groups.keys()]) !== String([...views.keys()])) {
      removeViews();
      for (const kind of groups.keys()) views.set(kind, VIEWS[kind](context));
      stage.replaceChildren(...[...views.values()].map((view) => view.element));
    }
    const isCut = showing?.items.some((item) => item.is_cut);
    saver.hidden = ![...views.values()].some((view) => view.save);
    saver.title = isCut ? "Save what is shown, which is reduced. Enlarge it first for more." : "Save";
    const [isEnlarged, enlarge] = [element.classList.contains("enlarged"), () => toggle.click()];
    for (const [kind, group] of groups) {
      const own = group.items.map((item) => pictures.get(item));
      views
        .get(kind)
        ?.update(group, { place, pick: pick(), repick, isEnlarged, enlarge, wait, pictures: own });
    }
  }

  function removeViews() {
    for (const view of views.values()) view.remove?.();
    views.clear();
  }

  /** @param {ReturnType<typeof chooseItems>} chosen */
  function show({ showing, said: waitsFor, waits }) {
    const loggedAt = showing?.moment.logged_at ?? null;
    const text = waitsFor || (loggedAt === null ? "" : `Logged at training ${stepLabel(loggedAt)}.`);
    shown = showing;
    element.classList.toggle("waits", waits);
    element.classList.toggle("counts-apart", loggedAt !== null);
    [stage.hidden, instead.hidden, said.hidden] = [!showing, Boolean(showing), !showing || !text];
    setText(showing ? said : instead, text);
    setText(showing ? instead : said, "");
    element.classList.toggle("loading-now", text.startsWith("Loading"));
    setLabel(showing);
    setItems(showing, whyWait());
  }

  function render() {
    if (isDecoding || isRemoved) return;
    const wanted = {
      step: place.step,
      follows: context.choices().step === null,
      pick: pick(),
      wait: whyWait(),
      isKeptUp: context.part("shelf")?.on_show?.includes(key) ?? true,
    };
    const chosen = chooseItems(place.track, wanted, shown);
    const images = chosen.showing?.items.filter((item) => item.kind === "image") ?? [];
    if (images.every((item) => pictures.has(item))) return show(chosen);
    // A picture that is shown before it is decoded is blank for a frame or two.
    isDecoding = true;
    Promise.all(images.map((item) => pictures.get(item) ?? decoded(item)))
      .then((ready) => {
        [isDecoding, pictures] = [false, new Map(images.map((item, at) => [item, ready[at]]))];
        if (!isRemoved) show(chosen);
        render();
      })
      .catch(context.fail);
  }

  show({ said: "", waits: false });
  return {
    element,
    /** @param {Place} next */
    update(next) {
      const isNew = !place;
      place = next;
      setText(title, place.name);
      setText(/** @type {Element} */ (run.lastChild), place.run.label);
      [title.title, run.title, run.hidden] = [place.name, place.run.label, !place.isOfSeveral];
      Object.assign(element.dataset, { media: place.name, run: place.run.label });
      element.classList.toggle("of-run", place.isOfSeveral);
      element.classList.toggle("crowded", place.isOfSeveral || context.part("header").has_several_ranks);
      // A page that is loaded anew finds the card as it was left.
      if (isNew && wishesOf(context).enlarged === key) toggle.click();
      element.style.setProperty("--run", place.run.colour);
      render();
    },
    remove() {
      isRemoved = true;
      enlarging.shrink();
      removeViews();
      element.remove();
    },
  };
}
