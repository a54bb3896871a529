// Names without what they all share.

// A setting stays with its value, and a number stays whole.
const WORD_ENDS = /(?<=[/,\s_]|(?<![\d.]e|[=_/,\s-])-)(?=[^/,\s_])/;
const WORTH_CUTTING = 6; // characters

/** How many words all begin with. Each keeps one. @param {string[][]} names */
function sharedWords(names) {
  let count = 0;
  while (names.every((words) => count + 1 < words.length && words[count] === names[0][count])) count++;
  return count;
}

/**
 * Only a start and an end that all names have are cut, so different names stay different.
 * @param {string[]} names
 * @returns {{short: string[], shared: string}} `shared` has "…" in the place of the short name.
 */
export function shortNames(names) {
  if (names.length < 2) return { short: names, shared: "" };
  const split = names.map((name) => name.split(WORD_ENDS));
  let first = sharedWords(split);
  // In "lr_0.1" the number means little without its word.
  if (/[_-]$/.test(split[0][first - 1] ?? "") && split.every((words) => /^-?\d/.test(words[first]))) first--;
  const last = sharedWords(split.map((words) => words.slice(first).reverse()));
  const [start, end] = [split[0].slice(0, first), split[0].slice(split[0].length - last)]
    .map((words) => words.join(""))
    .map((text) => (text.length < WORTH_CUTTING && !text.endsWith("/") ? "" : text));
  const middles = names.map((name) => name.slice(start.length, name.length - end.length));
  const joint = end && middles.every((name) => name.length > 1 && name.at(-1) === middles[0].at(-1)) ? 1 : 0;
  return {
    short: middles.map((name) => name.slice(0, name.length - joint)),
    shared: start || end ? `${start}…${joint ? middles[0].at(-1) : ""}${end}` : "",
  };
}
