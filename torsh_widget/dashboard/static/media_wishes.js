// What the viewer has picked on the Media tab. See `wishes.py`.

/** @typedef {import("./media.js").Wishes} Wishes */

const NO_WISHES = { search: "", page: 0, run_page: 0, picks: {}, enlarged: "" };

/** @param {import("./context.js").Context} context @returns {Wishes} */
export const wishesOf = (context) => ({ ...NO_WISHES, ...context.choices().media });

/** @param {import("./context.js").Context} context @param {Partial<Wishes>} change */
export const wish = (context, change) => context.choose({ media: { ...wishesOf(context), ...change } });
