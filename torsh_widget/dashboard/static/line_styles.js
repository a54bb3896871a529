// With several runs, colour tells the run, and the style of a line tells which of its curves it is.

import { make } from "./dom.js";

// In pixels.
const DASHES = [
  [],
  [6, 3],
  [1.5, 2.5],
  [8, 3, 1.5, 3],
  [13, 3],
  [3, 6],
  [7, 2, 1.5, 2, 1.5, 2],
  [1.5, 2, 1.5, 7],
];
const SVG = "http://www.w3.org/2000/svg";

/** The dashes of each series. Hiding a run changes none. @param {import("./lines.js").Curve[]} curves All that were sent. */
export function stylesOf(curves) {
  const inOrder = [...curves.filter((curve) => !curve.dotted), ...curves.filter((curve) => curve.dotted)];
  const names = new Set(inOrder.flatMap((curve) => curve.series ?? []));
  const needsKey = names.size > 1 || curves.some((curve) => curve.series !== undefined && curve.dotted);
  return new Map(needsKey ? [...names].map((name, at) => [name, DASHES[at % DASHES.length]]) : []);
}

/** @param {HTMLElement} key @param {Map<string, number[]>} styles */
export function setStyleKey(key, styles) {
  const names = JSON.stringify([...styles.keys()]);
  if (key.dataset.names === names) return;
  key.dataset.names = names;
  const entries = [...styles].map(([name, dashes]) => {
    const [sample, line] = ["svg", "path"].map((tag) => document.createElementNS(SVG, tag));
    line.setAttribute("d", "M0 4H20");
    line.setAttribute("stroke-dasharray", dashes.join(" "));
    sample.append(line);
    return Object.assign(make("span", "", sample, name), { title: name });
  });
  key.replaceChildren(...entries);
}
