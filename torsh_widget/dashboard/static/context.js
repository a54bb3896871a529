// The types that the page's modules share.

/**
 * @typedef {object} Choices See `choices.py`.
 * @property {number} smoothing
 * @property {string} x_axis
 * @property {boolean} log_y
 * @property {string[]} metrics
 * @property {number[]} ranks
 * @property {[number, number] | null} window
 * @property {boolean} follow
 * @property {string} tab
 * @property {number | null} step
 * @property {string | null} heat_metric
 * @property {[number, string] | null} layer
 * @property {string | null} layer_figure
 * @property {string} layer_colours
 * @property {boolean} ignore_outliers
 * @property {boolean} superseded
 * @property {boolean} no_plots
 * @property {string[]} headline
 * @property {(string | string[])[]} panels
 * @property {string} linked
 * @property {string} opened
 * @property {string[]} group_by
 * @property {string[]} unticked
 * @property {string[]} filtered_out
 * @property {string[]} left_out
 * @property {Record<string, any>} leaderboard
 * @property {Partial<import("./media.js").Wishes>} media
 */
/**
 * @typedef {{name: string, panels: Record<string, string>, arrangement: string, has_plot_controls: boolean,
 *   opens_while_waiting: boolean, picked_plots: boolean, opens_for: string | null}} Tab See `scene.py`.
 */
/** @typedef {{key: string, title: string, content?: any}} PickedPlot */
/** @typedef {{dark: boolean, text: string, ink: string, paper: string, font: string}} Theme */

/**
 * @typedef {object} Context
 * @property {any} Bokeh
 * @property {boolean} offline True in a saved report, which has no kernel to ask.
 * @property {(key: string) => any} part
 * @property {(message: object) => void} send
 * @property {(request: object) => Promise<import("./kernel_values.js").Answer>} askForValues
 * @property {() => Choices} choices
 * @property {(change: Partial<Choices>) => void} choose
 * @property {() => Theme} theme
 * @property {(error: unknown) => void} fail
 */

/** @typedef {[label: string, colour: string, dash?: number[]]} LegendEntry With a dash, its swatch is a line. */
/**
 * @typedef {object} Table
 * @property {string[]} columns
 * @property {Iterable<import("./files.js").Cell[]>} rows
 * @property {string} [suffix] Of the file's name, and
 * @property {string} [caveat] on the screen: how it falls short.
 */
/**
 * @typedef {object} Saved What a plot's files hold, beside what its body shows.
 * @property {string} [title] By default the card's, as is
 * @property {LegendEntry[]} [legend]
 * @property {string[]} axes The titles of x and y.
 * @property {string[]} [notes]
 * @property {HTMLElement} [key] A scale of colours.
 * @property {() => Node[]} [beneath] Shapes for what the page paints on a canvas of its own.
 * @property {(say: (text: string) => void) => Table | Promise<Table>} table
 */

/**
 * @typedef {object} View Draws one kind of panel inside its card.
 * @property {(content: any) => void} update
 * @property {() => void} [opened] Its tab has been opened again.
 * @property {() => PickedPlot[]} [picks] The plots to show beside it. The page decides, as Python may be busy.
 * @property {() => Saved} [saved] A view that has this can be enlarged and saved.
 * @property {() => void} [remove]
 */

/** @typedef {(body: HTMLElement, tools: HTMLElement, context: Context) => View} ViewMaker */

/**
 * The first tab on offer that fits, or else the first of all.
 * @param {Context} context @param {(tab: Tab) => boolean} [fits] By default, that it is the chosen one.
 */
export function findTab(context, fits = (tab) => tab.name === context.choices().tab) {
  const [tabs, offered] = [/** @type {Tab[]} */ (context.part("layout").tabs), context.part("header").tabs];
  const first = tabs.find((tab) => tab.name === offered?.[0]) ?? tabs[0];
  return tabs.find((tab) => fits(tab) && (offered?.includes(tab.name) ?? true)) ?? first;
}

/**
 * Highlights a rank, or ends its highlight. With Shift or Ctrl, the other chosen ranks stay.
 * @param {Context} context @param {number} rank @param {MouseEvent} event
 */
export function toggleRank(context, rank, event) {
  const { ranks } = context.choices();
  const others =
    event.shiftKey || event.ctrlKey || event.metaKey ? ranks.filter((other) => other !== rank) : [];
  context.choose({ ranks: ranks.includes(rank) ? others : [...others, rank] });
}
