// Uncommitted changes as git prints them: one run's, or what several runs do not share.
import { make } from "./dom.js";

/** @typedef {{texts: string[], which: (number | null)[], withheld: boolean[], why: string}} Diffs See `details.py`. */
/** @typedef {{head: string, lines: string[]}} Hunk */

const OPEN_UP_TO = 60; // lines, above which files are folded at first

/** Each file's hunks. What precedes its first hunk, such as a new mode, is a hunk too. @param {string} diff */
function parse(diff) {
  /** @type {Map<string, Hunk[]>} */
  const files = new Map();
  /** @type {Hunk[]} */
  let hunks = [];
  for (const line of diff ? diff.replace(/\n$/, "").split("\n") : []) {
    const isFile = line.startsWith("diff --git ");
    if (isFile || !files.size) {
      const name = isFile ? (/^diff --git a\/(.+) b\/\1$/.exec(line)?.[1] ?? line.slice(11)) : "…";
      hunks = files.get(name) ?? [];
      files.set(name, hunks);
      hunks.push({ head: "", lines: isFile ? [] : [line] });
    } else if (line.startsWith("@@")) hunks.push({ head: line, lines: [] });
    else if (hunks[hunks.length - 1].head || !/^(index|---|\+\+\+) /.test(line))
      hunks[hunks.length - 1].lines.push(line);
  }
  return files;
}

/** @param {Hunk[]} hunks @param {(line: string) => boolean} [isShared] Such a line is not stressed. */
function drawHunks(hunks, isShared = () => false) {
  const block = make("pre", "hunks");
  for (const { head, lines } of hunks.filter((hunk) => hunk.lines.length)) {
    if (head) block.append(make("span", "place", head));
    for (const line of lines) {
      const kind = { "+": "added", "-": "removed" }[line[0]] ?? "";
      block.append(make("span", kind && isShared(line) ? `${kind} shared` : kind, line || " "));
    }
  }
  return block;
}

/** A long diff is drawn only when its file is unfolded. @param {string} name @param {boolean} isOpen @param {() => Node} draw */
function foldable(name, isOpen, draw) {
  const element = make("details", "", make("summary", "", name));
  element.ontoggle = () => element.children.length === 1 && element.append(draw());
  if (isOpen) element.append(draw());
  element.open = isOpen;
  return element;
}

/** @param {Hunk[]} hunks */
const linesOf = (hunks) => hunks.flatMap((hunk) => hunk.lines);

/** @param {string} diff */
export function drawDiff(diff) {
  const files = [...parse(diff)];
  const isShort = linesOf(files.flatMap(([, hunks]) => hunks)).length <= OPEN_UP_TO;
  return files.map(([name, hunks]) => foldable(name, isShort, () => drawHunks(hunks)));
}

/** For each file, the hunks that not every run has. @param {{head: () => Node, diff: string}[]} runs */
export function drawUnshared(runs) {
  const parsed = runs.map(({ diff }) => parse(diff));
  const names = [...new Set(parsed.flatMap((files) => [...files.keys()]))];
  // A change further up moves a hunk, so its line numbers count only if nothing else differs.
  const unshared = names.map((name) => {
    const all = parsed.map((files) => (files.get(name) ?? []).filter((hunk) => hunk.lines.length));
    /** @param {(hunk: Hunk) => string} textOf */
    const by = (textOf) => {
      const texts = all.map((hunks) => new Set(hunks.map(textOf)));
      return all.map((hunks) => hunks.filter((hunk) => !texts.every((own) => own.has(textOf(hunk)))));
    };
    const own = by((hunk) => hunk.lines.join("\n"));
    return { name, own: own.flat().length ? own : by((hunk) => [hunk.head, ...hunk.lines].join("\n")) };
  });
  const differing = unshared.filter(({ own }) => own.flat().length);
  const isShort = linesOf(differing.flatMap(({ own }) => own.flat())).length <= OPEN_UP_TO * runs.length;
  const drawn = differing.map(({ name, own }) => {
    const lines = own.map((hunks) => new Set(linesOf(hunks)));
    /** @param {Hunk[]} hunks @param {number} at */
    const column = (hunks, at) => {
      const lack = parsed[at].has(name) ? "Only the changes that all share." : "No change to this file.";
      const block = drawHunks(hunks, (line) => lines.every((others) => others.has(line)));
      return make("div", "", runs[at].head(), hunks.length ? block : make("div", "note", lack));
    };
    return foldable(name, isShort, () => make("div", "abreast", ...own.map(column)));
  });
  const others = unshared.filter((file) => !differing.includes(file)).map(({ name }) => name);
  // The job marks with "…" what it has left out of a file's changes.
  const cut = others.filter((name) => linesOf(parsed[0].get(name) ?? []).some((line) => line[0] === "…"));
  const alike = others.filter((name) => !cut.includes(name));
  /** @param {string} words @param {string[]} files */
  const listed = (words, files) =>
    files.length ? [make("div", "note", `${words}: ${files.join(", ")}`)] : [];
  return [
    ...drawn,
    ...listed("Changed alike in all", alike),
    ...listed("Not recorded in full, so they may differ", cut),
  ];
}
