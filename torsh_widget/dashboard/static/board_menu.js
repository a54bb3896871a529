// A button that drops a searchable list.
import { button, childAt, make, setChildren, setText } from "./dom.js";

/** @typedef {{label: string, hint?: string, isOn?: boolean, pick: () => void}} Item One with no `isOn` closes the list. */

const [MOST_LISTED, FEW] = [200, 12];
const blankItem = make("button", "", make("span"), make("small"));

/** @param {string} label @param {() => Item[]} itemsNow Asked only while the list is open. */
export function makeMenu(label, itemsNow) {
  const [search, list, rest] = [make("input"), make("div", "scroll"), make("div", "note")];
  const panel = make("div", "dropped", search, list, rest);
  const opener = button(label, () => show(panel.hidden), "toggle");
  const element = make("div", "menu", opener, panel);
  [search.type, search.placeholder, search.ariaLabel] = ["search", "Search", `Search in ${label}`];
  [panel.tabIndex, list.role, opener.ariaHasPopup] = [-1, "menu", "menu"];
  /** @type {Item[]} */
  let items = [];

  /** @param {boolean} isOpen */
  function show(isOpen) {
    panel.hidden = !isOpen;
    opener.ariaExpanded = String(isOpen);
    [search.value, items] = ["", []];
    update();
    if (isOpen) (search.hidden ? panel : search).focus({ preventScroll: true });
  }

  function update() {
    if (panel.hidden) return;
    // What is listed keeps its place while runs come and go.
    const places = new Map(items.map((item, at) => [item.label, at]));
    const placeOf = (/** @type {Item} */ item) => places.get(item.label) ?? places.size;
    items = itemsNow().sort((a, b) => placeOf(a) - placeOf(b));
    const found = items.filter((item) => item.label.toLowerCase().includes(search.value.toLowerCase()));
    if (!places.size) search.hidden = items.length <= FEW;
    setChildren(
      list,
      found.slice(0, MOST_LISTED),
      blankItem,
      (entry, { label: text, hint = "", isOn, pick }) => {
        setText(childAt(entry, 0), text);
        setText(childAt(entry, 1), hint);
        entry.role = isOn === undefined ? "menuitem" : "menuitemcheckbox";
        entry.ariaChecked = isOn === undefined ? null : String(isOn);
        entry.ariaLabel = entry.title = text;
        entry.onclick = () => {
          pick();
          if (isOn === undefined) close();
        };
      },
    );
    const more = found.length - MOST_LISTED;
    setText(
      rest,
      more > 0 ? `${more.toLocaleString("en-US")} more: search for them.` : found.length ? "" : "None.",
    );
  }

  function close() {
    show(false);
    opener.focus({ preventScroll: true });
  }

  search.oninput = update;
  element.onkeydown = (event) => {
    const entries = [...list.children];
    const at = entries.indexOf(/** @type {Element} */ (event.target));
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (panel.hidden || (!move && event.key !== "Escape")) return;
    event.preventDefault();
    event.stopPropagation();
    if (move) /** @type {HTMLElement | undefined} */ (entries[at + move])?.focus();
    else close();
  };
  // Safari gives a pressed button no focus, so the list would close and open again.
  opener.onpointerdown = (event) => void (panel.hidden || event.preventDefault());
  element.addEventListener("focusout", (event) => {
    if (!element.contains(/** @type {Node | null} */ (event.relatedTarget))) show(false);
  });
  show(false);
  return { element, opener, update };
}
