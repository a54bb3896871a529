import { make, setChildren } from "./dom.js";

/** @typedef {{share: number, colour: string, tip: string}} Piece */

/** One bar for the run's whole wall time. @type {import("./context.js").ViewMaker} */
export function timeBar(body) {
  /** @param {{data: Piece[]}} content */
  function update({ data }) {
    setChildren(body, data, make("span"), (piece, { share, colour, tip }) => {
      piece.style.flexGrow = String(100 * share);
      piece.style.background = colour;
      piece.role = "img";
      piece.title = piece.ariaLabel = tip;
    });
  }

  return { update };
}
