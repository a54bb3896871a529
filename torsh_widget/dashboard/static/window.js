// The window is in steps; plots are in the x of the chosen axis. `axis.py` gives the knots between them.

/** @typedef {import("./context.js").Context} Context */

/** @param {number} value @param {ArrayLike<number>} knots @param {ArrayLike<number>} images */
export function along(value, knots, images) {
  const last = knots.length - 1;
  let [low, high] = [0, last];
  if (knots[0] < value && value < knots[last]) {
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (knots[middle] <= value) low = middle;
      else high = middle;
    }
  }
  return images[low] + ((value - knots[low]) * (images[high] - images[low])) / (knots[high] - knots[low]);
}

/** @param {Context} context @param {number} step */
export function xOf(context, step) {
  const { steps, xs } = context.part("strip");
  return along(step, steps, xs);
}

/** @param {Context} context @param {number} x */
export function stepOf(context, x) {
  const { steps, xs } = context.part("strip");
  return along(x, xs, steps);
}

/** The first and last step of all the runs. @param {Context} context @returns {number[]} */
export const wholeRun = (context) =>
  context.part("strip").whole.map((/** @type {number} */ x) => Math.round(stepOf(context, x)));

/** @param {Context} context @returns {number[]} */
export const stepsInView = (context) => context.choices().window ?? wholeRun(context);

/** Half a step wider at each end, so that whole points and cells show. @param {Context} context */
export function xRange(context) {
  const [first, last] = stepsInView(context);
  // The whole run gets more room, or a mark at its last step would be cut in half.
  const margin = context.choices().window ? 0.5 : Math.max(0.5, (last - first) / 40);
  return [xOf(context, first - margin), xOf(context, last + margin)];
}

/** The steps that an x range shows. @param {Context} context @param {number} start @param {number} end */
export const stepsOfRange = (context, start, end) => [
  Math.round(stepOf(context, start) + 0.5),
  Math.round(stepOf(context, end) - 0.5),
];

/**
 * Shows these steps, kept within the run. Showing all of them resumes following.
 * @param {Context} context @param {number} from @param {number} to
 * @param {Partial<import("./context.js").Choices>} [more]
 */
export function showSteps(context, from, to, more = {}) {
  const [start, end] = wholeRun(context);
  const size = Math.max(Math.round(to - from), 2);
  const first = Math.max(start, Math.min(Math.round(from), end - size));
  if (size >= end - start && more.step === undefined) context.choose({ ...more, window: null, follow: true });
  else context.choose({ ...more, window: [first, Math.min(first + size, end)], follow: false });
}

/** The plots stop following, and stay as they are. @param {Context} context @param {number} step */
export function chooseStep(context, step) {
  const [first, last] = stepsInView(context);
  context.choose({ step, window: [first, last], follow: false });
}

/** @typedef {{choices: Partial<import("./context.js").Choices>, panel: string}} Link See `links.py`. */

/**
 * Makes `button` lead to what a link shows, or hides it.
 * @param {Context} context @param {HTMLElement} button @param {Link | null} [link]
 */
export function setLink(context, button, link) {
  button.hidden = !link;
  if (!link) return;
  button.onclick = () => {
    // The Overview shows this panel even if it is not among the chosen. Steps alone are shown on the loss.
    context.choose({ ...link.choices, linked: link.panel || (link.choices.metrics ? "" : "loss") });
    const root = /** @type {ShadowRoot} */ (button.getRootNode());
    const card = root.querySelector(`[data-panel="${CSS.escape(link.panel)}"]`);
    card?.dispatchEvent(new Event("wanted", { bubbles: true }));
    if (card) scrollToOnceShown(card);
  };
}

/** Scrolls only the card's own tab, and not the notebook. @param {Element} card */
function scrollToOnceShown(card) {
  const shown = new ResizeObserver(() => {
    const page = card.parentElement;
    if (!page || !card.clientHeight) return;
    shown.disconnect();
    const [own, frame] = [card.getBoundingClientRect(), page.getBoundingClientRect()];
    if (own.top >= frame.top && own.bottom <= frame.bottom + 1) return;
    // The last rows cannot reach the top, so room below them lets the page stop at a whole row.
    const tops = [...page.children].map(
      (one) => one.getBoundingClientRect().top - frame.top + page.scrollTop,
    );
    const least = own.bottom - frame.bottom + page.scrollTop - 1;
    const top = Math.min(own.top - frame.top + page.scrollTop, ...tops.filter((one) => one >= least));
    page.style.paddingBottom = "";
    page.style.paddingBottom = `${Math.max(top + page.clientHeight - page.scrollHeight, 0)}px`;
    page.scrollTop = top;
  });
  shown.observe(card);
}
