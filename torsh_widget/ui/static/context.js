// The types that the page's modules share.

/** @typedef {{tab: string, rank: number | null, heat_metric: string | null}} Choices */
/** @typedef {{dark: boolean, text: string, font: string}} Theme */

/**
 * @typedef {object} Context
 * @property {any} Bokeh
 * @property {Record<string, any>} plots The serialised figure of each kind of panel.
 * @property {() => Choices} choices
 * @property {(change: Partial<Choices>) => void} choose
 * @property {() => Theme} theme
 * @property {(error: unknown) => void} fail
 */

/**
 * @typedef {object} View Draws one kind of panel inside its card.
 * @property {(content: any) => void} update
 * @property {() => void} [remove]
 */

/** @typedef {(body: HTMLElement, tools: HTMLElement, context: Context) => View} ViewMaker */

/** Highlights a rank, or ends its highlight. @param {Context} context @param {number} rank */
export function toggleRank(context, rank) {
  context.choose({ rank: context.choices().rank === rank ? null : rank });
}
