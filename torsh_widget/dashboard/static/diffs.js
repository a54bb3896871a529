// Uncommitted changes as git prints them: one run's, or what several runs do not share.
import { make } from "./dom.js";

/** @typedef {{texts: string[], which: (number | null)[], withheld: boolean[], why: string}} Diffs See `details.py`. */
/** @typedef {{head: string, lines: string[]}} Hunk */

const OPEN_UP_TO = 60; // lines, above which files are folded at first
// The job marks with "…" what it has left out, or is not sure of. See `worker/about/diff.py`.
const FILES_LEFT_OUT = /^… the diff is cut here.*\n?/m;
const UNSURE = /^(…|Binary files )/;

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
    else if (line.startsWith("…")) hunks.push({ head: "", lines: [line] });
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
      const kind = { "+": "added", "-": "removed", "…": "unsure" }[line[0]] ?? "";
      block.append(
        make("span", kind && kind !== "unsure" && isShared(line) ? `${kind} shared` : kind, line || " "),
      );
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

/** @typedef {{head: () => Node, diff: string | null, untracked: string[]}} Changed `diff` is null if unknown. */

/** Why a run has no hunk of its own in a file. @param {Changed} run @param {string} name @param {Hunk[]} [hunks] */
function whyNone({ diff, untracked }, name, hunks) {
  if (diff === null) return "Its changes were not recorded.";
  if (hunks && isUnsure(hunks)) return "Not recorded in full. What is recorded, all share.";
  if (hunks) return "Only the changes that all share.";
  if (untracked.some((path) => path === name || (path.endsWith("/") && name.startsWith(path))))
    return "Not known: git did not track this file.";
  if (FILES_LEFT_OUT.test(diff)) return "Not known: files are left out of this run's diff.";
  return "No uncommitted change to this file.";
}

/** @param {Hunk[]} hunks */
const isUnsure = (hunks) => linesOf(hunks).some((line) => UNSURE.test(line));

/** For each file, the hunks that not every run has. @param {Changed[]} columns */
export function drawUnshared(columns) {
  const runs = columns.filter(({ diff }) => diff !== null);
  const parsed = runs.map(({ diff }) => parse((diff ?? "").replace(FILES_LEFT_OUT, "")));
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
    /** @param {Changed} run */
    const column = (run) => {
      const at = runs.indexOf(run);
      const block = own[at]?.length
        ? drawHunks(own[at], (line) => lines.every((others) => others.has(line)))
        : make("div", "note", whyNone(run, name, parsed[at]?.get(name)));
      return make("td", "", run.head(), block);
    };
    // As a table, it has the columns of the tables above it.
    return foldable(name, isShort, () =>
      make("table", "", make("tr", "", make("td"), ...columns.map(column))),
    );
  });
  const others = unshared.filter((file) => !differing.includes(file)).map(({ name }) => name);
  const cut = others.filter((name) => isUnsure(parsed[0].get(name) ?? []));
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
