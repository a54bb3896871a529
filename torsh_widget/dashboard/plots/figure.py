"""What every figure has: axes, tools and marks."""

from typing import Any

from bokeh import models

from .. import theme

_AT_STEP = "return Number.isNaN(value) ? '' : ` at step ${value.toLocaleString('en-US')}`"


def blank_figure(y_axis: Any, y_scale: Any) -> models.Plot:
    plot = models.Plot(
        x_range=models.Range1d(name="x"),
        y_range=models.Range1d(name="y"),
        y_scale=y_scale,
        sizing_mode="stretch_both",
        toolbar_location=None,
        background_fill_color=None,
        border_fill_color=None,
        outline_line_color=None,
        # Fixed borders keep the plots aligned, and still while the labels change.
        min_border_left=50,
        min_border_right=14,
        min_border_top=6,
        min_border_bottom=22,
        context_menu=None,
    )
    # The page asks Bokeh's tickers of numbers, dates or durations, as the axis needs; see `ticks.js`.
    ticker: Any = models.CustomJSTicker(name="x_ticks")
    axes: dict[Any, Any] = {"below": models.LinearAxis(ticker=ticker), "left": y_axis}
    policies = {
        "below": models.CustomLabelingPolicy(name="x_room"),
        "left": models.NoOverlap(min_distance=14),
    }
    for side, axis in axes.items():
        axis.update(
            formatter=models.CustomJSTickFormatter(name=f"{side}_labels"),
            axis_line_color=None,
            major_tick_line_color=None,
            minor_tick_line_color=None,
            major_tick_out=0,
            major_label_policy=policies[side],
            major_label_standoff=6,
            major_label_text_font_size="11px",
        )
        plot.add_layout(axis, side)
    # The wheel zooms only with Ctrl, so that the page still scrolls.
    wheel = models.WheelZoomTool(dimensions="width", modifiers="ctrl", speed=1 / 300)
    plot.add_tools(models.PanTool(dimensions="width"), wheel)
    plot.toolbar.active_scroll = wheel
    return plot


def add_glyph(plot: models.Plot, source: str, columns: str, glyph: Any) -> Any:
    data = models.ColumnDataSource({column: [] for column in columns.split()}, name=source)
    return plot.add_glyph(data, glyph)


def add_cover(plot: models.Plot) -> None:
    """Covers the plot unseen, so that the page can write the tooltip for any place; see `hover.js`."""
    cover = models.Quad(left="x", right="right", bottom="bottom", top="top", fill_alpha=0, line_color=None)
    renderer = add_glyph(plot, "cover", "x right bottom top", cover)
    plot.add_tools(
        models.HoverTool(renderers=[renderer], point_policy="follow_mouse", show_arrow=False, name="hover")
    )


def add_marks(plot: models.Plot) -> None:
    dashes = models.VSpan(x="x", line_color="colour", line_dash=[4, 3])
    flag = models.Scatter(x="x", y="y", marker="inverted_triangle", size=11, fill_color="colour")
    flag.line_color = None
    for source, glyph in (("restarts", dashes), ("findings", flag)):
        renderer = add_glyph(plot, source, "x y step text colour", glyph)
        at_step: Any = {"@step": models.CustomJSHover(code=_AT_STEP)}
        plot.add_tools(models.HoverTool(renderers=[renderer], tooltips="@text@step{at}", formatters=at_step))
    add_glyph(plot, "moment", "x", models.VSpan(x="x", line_color=theme.HIGHLIGHT, line_width=1.5))
