// Veils the numbers that the edge of a scrolling table cuts, since 0.85 of 0.8512 or 25 of 125 reads as another.

const SLACK = 1; // pixels

/** @param {HTMLElement} box It scrolls a table, whose first column stays in place. */
function cutCells(box) {
  const rows = [...box.querySelectorAll("tr")].filter((row) => row.cells.length > 1);
  if (!rows.length || box.scrollWidth <= box.clientWidth) return [];
  const left = rows[0].cells[0].getBoundingClientRect().right;
  const right = box.getBoundingClientRect().left + box.clientLeft + box.clientWidth;
  const range = document.createRange();
  /** @param {DOMRect} own @param {number} edge */
  const spans = (own, edge) => own.left < edge - SLACK && edge + SLACK < own.right;
  return Object.entries({ left, right }).flatMap(([side, edge]) => {
    const at = [...rows[0].cells].findIndex((cell) => spans(cell.getBoundingClientRect(), edge));
    return rows.flatMap(({ cells: { [at]: cell } }) => {
      if (cell?.tagName !== "TD" || !/\d/.test(cell.textContent ?? "")) return [];
      range.selectNodeContents(cell);
      const text = range.getBoundingClientRect();
      // What no scrolling can show whole has to be read in parts.
      return spans(text, edge) && text.width <= right - left ? [{ cell, side }] : [];
    });
  });
}

/** @param {HTMLElement} box */
export function watchEdges(box) {
  /** @type {ReturnType<typeof cutCells>} */
  let veiled = [];
  function update() {
    const cut = cutCells(box);
    for (const { cell } of veiled) delete cell.dataset.cut;
    for (const { cell, side } of cut) cell.dataset.cut = side;
    veiled = cut;
  }
  const resizes = new ResizeObserver(update);
  resizes.observe(box);
  box.addEventListener("scroll", update);
  return { update, remove: () => resizes.disconnect() };
}
