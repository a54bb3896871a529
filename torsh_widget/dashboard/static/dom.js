// Everything that a run names reaches the page through these, as text and never as markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} [className]
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/** Leaves equal text alone, so that a selection survives an update. @param {Element} element @param {string} text */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Shows a stack or a traceback at its end, where the innermost call and the error are. @param {HTMLElement} element @param {string} text */
export function setTrace(element, text) {
  element.hidden = !text;
  if (element.textContent === text) return;
  element.textContent = text;
  element.scrollTop = element.scrollHeight;
}

/**
 * Gives `parent` one child an item. Children are reused, so focus, hover and clicks survive an update.
 * @template Item
 * @param {Element} parent
 * @param {readonly Item[]} items
 * @param {HTMLElement} blank New children are copies of it.
 * @param {(child: HTMLElement, item: Item, index: number) => void} update
 */
export function setChildren(parent, items, blank, update) {
  while (parent.children.length > items.length) parent.lastElementChild?.remove();
  while (parent.children.length < items.length) parent.append(blank.cloneNode(true));
  items.forEach((item, index) => {
    update(/** @type {HTMLElement} */ (parent.children[index]), item, index);
  });
}

/** @param {Element} parent @param {number} index */
export const childAt = (parent, index) => /** @type {HTMLElement} */ (parent.children[index]);

/** @param {HTMLSelectElement | HTMLOptGroupElement} select @param {string[][]} options Value and label. @param {string} [chosen] */
export function setOptions(select, options, chosen) {
  setChildren(select, options, make("option"), (option, [value, label]) => {
    setText(option, label);
    if (option.getAttribute("value") !== value) option.setAttribute("value", value);
  });
  if (chosen !== undefined && "value" in select && select.value !== chosen) select.value = chosen;
}

/**
 * Makes a double click count as one click. The second would undo the first, or hit what has moved there.
 * @param {HTMLElement} root
 */
export function ignoreRepeatedClicks(root) {
  root.addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
}

const SETTLING_MS = 700;

/**
 * For buttons whose meaning changes under the pointer: they rest a moment, so that a late click misses.
 * @param {() => Iterable<Element>} buttons
 */
export function makeSettling(buttons) {
  let timer = 0;
  /** @param {boolean} rests */
  const mark = (rests) => {
    for (const one of buttons()) one.ariaDisabled = rests ? "true" : null;
  };
  return () => {
    mark(true);
    window.clearTimeout(timer);
    timer = window.setTimeout(mark, SETTLING_MS, false);
  };
}

/** @param {Event} event */
export const isSettling = (event) => /** @type {Element} */ (event.currentTarget).ariaDisabled === "true";

/** @param {string} label @param {(event: MouseEvent) => void} onclick @param {string} [className] */
export function button(label, onclick, className = "") {
  const element = make("button", className, label);
  element.onclick = onclick;
  return element;
}
