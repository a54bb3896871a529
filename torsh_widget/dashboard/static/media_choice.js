// Which items a card shows, of those that the page holds, and what it says of those that it lacks.

import { latestStep, nextStep, stepLabel } from "./media_steps.js";

/** @typedef {import("./media.js").Moment} Moment */
/** @typedef {import("./media.js").Pick} Pick */
/**
 * @typedef {object} Showing
 * @property {Moment} moment
 * @property {number} rank
 * @property {number} count Of that rank's items at the step.
 * @property {number[]} indices Of those on show.
 * @property {any[]} items
 * @property {boolean} mayGather Several can be shown at once.
 */
/** @typedef {"loading" | "cell" | "report" | "kernel"} Wait Why something is not there. */

const MOST_GATHERED = 12;
const SHOWN_TOGETHER = ["image", "text", "lacking"];

/** As `moment_at` in `moments.py`. @param {Moment} moment @param {Pick} pick @returns {Showing | undefined} */
function showingOf(moment, pick) {
  const [rank, count] = moment.ranks.find(([one]) => one === pick.rank) ?? moment.ranks[0];
  const own = moment.places.flatMap(([one, index], at) =>
    one === rank ? { index, item: moment.items[at] } : [],
  );
  own.sort((one, other) => one.index - other.index);
  const firsts = own.filter((one) => one === own.find(({ item }) => item.kind === one.item.kind));
  const further = own.filter(({ item }) => SHOWN_TOGETHER.includes(item.kind));
  const taken = new Set([...new Set([...firsts, ...further])].slice(0, MOST_GATHERED));
  const gathered = own.filter((one) => taken.has(one));
  const hasContent = own.some(({ item }) => item.kind !== "lacking");
  const index = Math.min(pick.index ?? 0, count - 1);
  const picked = own.find((one) => one.index === index);
  if (!picked) return undefined;
  // With one item picked, the kernel sends no other.
  const mayGather = hasContent && count > 1 && (gathered.length > 1 || own.length === 1);
  const shown = mayGather && (pick.index ?? null) === null ? gathered : [picked];
  const [indices, items] = [shown.map((one) => one.index), shown.map((one) => one.item)];
  return { moment, rank, count, indices, items, mayGather };
}

/** @param {string} what @param {Wait} wait */
export function waitText(what, wait) {
  const texts = {
    loading: `Loading ${what}…`,
    cell: `The kernel cannot send ${what} while a cell is running.`,
    report: `This report does not hold ${what}.`,
    kernel: `The kernel has not sent ${what}, and does not answer.`,
  };
  return texts[wait];
}

/**
 * What is shown in place of the wanted items keeps its own label.
 * @param {import("./media.js").Track | undefined} track
 * @param {{step: number, follows: boolean, pick: Pick, wait: Wait, isKeptUp: boolean}} wanted
 * @param {Showing | undefined} before
 * @returns {{showing?: Showing, said: string, waits: boolean}}
 */
export function chooseItems(track, { step, follows, pick, wait, isKeptUp }, before) {
  if (!track) return { said: waitText("this one", wait), waits: true };
  const [due, first] = [latestStep(track, step), track.first ?? nextStep(track)];
  if (first === undefined) return { said: "This run has none.", waits: false };
  if (step < first) return { said: `None yet: the first is at ${stepLabel(first)}.`, waits: false };
  if (due === undefined) return { said: waitText(stepLabel(first), wait), waits: true };
  const held = track.moments.filter((moment) => moment.step <= due).reverse();
  const exact = held[0]?.step === due ? showingOf(held[0], pick) : undefined;
  // The kernel tells of new steps only for the cards that it knows to be on show.
  if (exact && !isKeptUp && (follows || step > due) && due === latestStep(track))
    return { showing: exact, said: waitText("any newer step", wait), waits: false };
  if (exact) {
    const later = exact.moment.next ?? Number.POSITIVE_INFINITY;
    return {
      showing: exact,
      said: later <= step ? waitText("the steps in between", wait) : "",
      waits: false,
    };
  }
  const isOtherItem = held[0]?.step === due;
  // The newest comes unasked, also during a cell.
  const why = wait === "cell" && follows && !isOtherItem ? "loading" : wait;
  const said = waitText(isOtherItem ? "the item that was picked" : stepLabel(due), why);
  // A step that is about to come takes the place of what is there, with nothing in between.
  if (why === "loading" && !follows && before) return { showing: before, said, waits: true };
  const showing = held.length ? (showingOf(held[0], pick) ?? showingOf(held[0], anyOf(held[0]))) : undefined;
  return { showing, said, waits: !follows };
}

/** @param {Moment} moment @returns {Pick} */
const anyOf = ({ places: [[rank, index]] }) => ({ rank, index });
