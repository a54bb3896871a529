/**
 * Lets one plot take the room of its whole tab. The others keep their sizes beneath it.
 * @param {HTMLElement} box @param {HTMLElement} toggle The button that does it.
 * @param {(isEnlarged: boolean) => void} [tell]
 */
export function makeEnlarging(box, toggle, tell) {
  /** @type {[Element, number][]} */
  let scrolled = [];
  /** @type {AbortController | undefined} */
  let listening;

  /** After a click on a blank part of the widget, the focus is on its cell. @param {KeyboardEvent} event */
  function onKey(event) {
    const { host } = /** @type {ShadowRoot} */ (box.getRootNode());
    const isOurs = /** @type {Node} */ (event.target).contains(host);
    const isForMenu = box.querySelector("[aria-expanded='true']:focus, .formats:focus-within");
    if (event.key !== "Escape" || !isOurs || isForMenu || !box.checkVisibility()) return;
    event.stopPropagation();
    shrink();
    toggle.focus({ preventScroll: true });
  }

  function label() {
    toggle.ariaPressed = String(Boolean(listening));
    toggle.title = listening ? "Back to all plots (Escape)" : "Enlarge";
  }

  function enlarge() {
    const page = /** @type {Element} */ (box.closest(".page"));
    scrolled = [page, ...page.querySelectorAll(".grid, .scroll")].map((one) => [one, one.scrollTop]);
    page.scrollTop = 0;
    box.classList.add("enlarged");
    listening = new AbortController();
    document.addEventListener("keydown", onKey, { capture: true, signal: listening.signal });
    // A finding's link may lead to a plot that this one covers.
    page.addEventListener("wanted", shrink, { signal: listening.signal });
    label();
    tell?.(true);
  }

  function shrink() {
    if (!listening) return;
    listening.abort();
    listening = undefined;
    box.classList.remove("enlarged");
    for (const [one, top] of scrolled) one.scrollTop = top;
    label();
    tell?.(false);
  }

  toggle.onclick = () => (listening ? shrink() : enlarge());
  label();
  return { shrink };
}
