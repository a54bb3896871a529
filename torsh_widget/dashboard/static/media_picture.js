// One picture, or several of a step side by side.

import { childAt, make, setChildren, setText } from "./dom.js";

const GAP = 4; // pixels
const [CAPTION, EDGE] = [16, 1];
const WHOLE_SHARE = 0.95; // of its room, that a picture still fills
const blankTile = make("figure", "", make("div", "frame"), make("figcaption"));

/** Undefined if the browser cannot read it. @param {any} item */
export function decoded({ format, data, caption }) {
  const picture = Object.assign(new Image(), {
    src: `data:image/${format};base64,${data}`,
    alt: caption ?? "",
  });
  return picture.decode().then(
    () => picture,
    () => undefined,
  );
}

/**
 * How many columns make the pictures largest, and the room that each then has.
 * @param {number} count @param {number} aspect @param {number[]} room @param {number} caption Its height.
 */
function bestTiling(count, aspect, [width, height], caption) {
  const tilings = Array.from({ length: count }, (_, at) => {
    const [columns, rows] = [at + 1, Math.ceil(count / (at + 1))];
    const room = [(width + GAP) / columns - GAP, (height + GAP) / rows - GAP - caption];
    return { columns, room, size: Math.min(room[0], room[1] * aspect) };
  });
  return tilings.reduce((best, one) => (one.size > best.size ? one : best));
}

/** A small one grows by a whole number of the screen's pixels, where that wastes little room. @param {HTMLImageElement} picture @param {number[]} room */
function fit(picture, [width, height]) {
  const { naturalWidth, naturalHeight } = picture;
  const most = Math.max(Math.min(width / naturalWidth, height / naturalHeight), 0) * devicePixelRatio;
  const scale = (Math.floor(most) >= WHOLE_SHARE * most ? Math.floor(most) : most) / devicePixelRatio;
  picture.classList.toggle("crisp", most >= 1);
  picture.style.width = `${Math.max(naturalWidth * scale, 1)}px`;
  picture.style.height = `${Math.max(naturalHeight * scale, 1)}px`;
}

/** Side by side in one PNG, each pixel as it is. @param {HTMLImageElement[]} pictures @returns {Promise<Blob>} */
function sheetOf(pictures) {
  const width = Math.max(...pictures.map((one) => one.naturalWidth), 1) + GAP;
  const height = Math.max(...pictures.map((one) => one.naturalHeight), 1) + GAP;
  const columns = Math.max(Math.ceil(Math.sqrt(pictures.length)), 1);
  const rows = Math.max(Math.ceil(pictures.length / columns), 1);
  const sheet = new OffscreenCanvas(columns * width - GAP, rows * height - GAP);
  const pen = sheet.getContext("2d");
  pictures.forEach((one, at) => {
    pen?.drawImage(one, (at % columns) * width, Math.floor(at / columns) * height);
  });
  return sheet.convertToBlob();
}

/** @returns {import("./media_card.js").ItemView} */
export function pictureView() {
  const [tiles, caption, about] = [make("div", "tiles"), make("span", "words"), make("span", "about")];
  const remark = make("span", "words");
  const remarks = make("div", "under remarks", remark);
  const element = make("div", "pictures", tiles, make("div", "under", caption, about), remarks);
  /** @type {HTMLImageElement[]} */
  let pictures = [];

  function arrange() {
    if (!pictures.length || !tiles.clientWidth) return;
    const aspect = pictures[0].naturalWidth / pictures[0].naturalHeight;
    const words = tiles.classList.contains("captioned") ? CAPTION : 0;
    const { columns, room } = bestTiling(
      tiles.children.length,
      aspect,
      [tiles.clientWidth - 2 * EDGE, tiles.clientHeight - 2 * EDGE],
      words,
    );
    for (const picture of pictures) fit(picture, room);
    const widest = Math.max(...pictures.map((picture) => Number.parseFloat(picture.style.width)));
    tiles.style.gridTemplateColumns = `repeat(${columns}, ${words ? Math.min(room[0], 2 * widest) : widest}px)`;
  }
  const resizes = new ResizeObserver(arrange);
  resizes.observe(tiles);

  return {
    element,
    update({ items, indices, count }, frame) {
      const isOne = items.length === 1;
      tiles.classList.toggle("captioned", !isOne && items.some((item) => item.caption));
      setChildren(tiles, items, blankTile, (tile, item, at) => {
        const shown = frame.pictures[at] ?? item.cause ?? "The browser cannot read this picture.";
        if (childAt(tile, 0).firstChild !== shown) childAt(tile, 0).replaceChildren(shown);
        setText(childAt(tile, 1), isOne ? "" : (item.caption ?? ""));
        tile.title = item.caption ?? item.cause ?? "";
        tile.onclick = () =>
          count === 1 || frame.pick.index === indices[at]
            ? frame.enlarge()
            : frame.repick({ index: indices[at] });
      });
      pictures = frame.pictures.flatMap((picture) => picture ?? []);
      const real = items.filter((item) => item.kind === "image");
      const sizes = [...new Set(real.map((item) => `${item.width} × ${item.height}`))];
      const facts = [sizes.length === 1 && sizes[0], real.some((item) => item.is_cut) && "shown reduced"];
      remark.title = [...new Set(real.map((item) => item.remark))].filter(Boolean).join(" ");
      remarks.hidden = !remark.title;
      caption.title = isOne ? (items[0].caption ?? "") : "";
      about.title = facts.filter(Boolean).join(" · ");
      for (const one of [caption, about, remark]) setText(one, one.title);
      arrange();
    },
    save({ format, data }) {
      const bytes = Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0));
      return {
        file: new Blob([bytes], { type: `image/${format}` }),
        ending: format === "jpeg" ? "jpg" : format,
      };
    },
    saveSeveral: async () => ({ file: await sheetOf(pictures), ending: "png" }),
    remove: () => resizes.disconnect(),
  };
}
