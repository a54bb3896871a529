// The runs that the pointer or the focus has brought forward. It is no choice: nothing keeps it.

/** @typedef {{keys: Set<string>, listeners: Set<() => void>}} Highlight */
/** @type {WeakMap<object, Highlight>} */
const highlights = new WeakMap();

/** @param {import("./context.js").Context} context */
export function highlightOf(context) {
  const highlight = highlights.get(context) ?? { keys: new Set(), listeners: new Set() };
  highlights.set(context, highlight);
  return highlight;
}

/** Brings these runs forward in every plot. @param {import("./context.js").Context} context @param {string[]} keys */
export function highlightRuns(context, keys) {
  const highlight = highlightOf(context);
  if (keys.length === highlight.keys.size && keys.every((key) => highlight.keys.has(key))) return;
  highlight.keys = new Set(keys);
  for (const listener of highlight.listeners) listener();
}
