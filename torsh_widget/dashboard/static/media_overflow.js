/**
 * Marks a box while it has more below, since many systems show a scroll bar only once it moves.
 * @param {HTMLElement} box
 */
export function watchOverflow(box) {
  const update = () =>
    void box.classList.toggle("goes-on", box.scrollTop + box.clientHeight < box.scrollHeight - 2);
  const resizes = new ResizeObserver(update);
  resizes.observe(box);
  box.addEventListener("scroll", update);
  return { update, remove: () => resizes.disconnect() };
}
