"""The two Bokeh figures that panels fill. They are serialised once; the page sets their named parts."""

from functools import cache
from typing import Any

from bokeh.embed import json_item
from bokeh.models import (
    BasicTicker,
    ColumnDataSource,
    CustomJSHover,
    CustomJSTickFormatter,
    FixedTicker,
    Grid,
    HoverTool,
    Line,
    LinearAxis,
    LinearColorMapper,
    Plot,
    Range1d,
    Rect,
    Scatter,
    VArea,
    VSpan,
)

from . import theme

MOST_CURVES = 9

_SHORT_NUMBER = """
const size = Math.max(...ticks.map(Math.abs)), gap = Math.abs(ticks[1] - ticks[0]) || size
if (tick != 0 && (size >= 1e12 || size < 1e-3)) return Number(tick.toPrecision(4)).toExponential()
const [unit, suffix] = gap >= 1e8 ? [1e9, "G"] : gap >= 1e5 && size >= 1e6 ? [1e6, "M"]
  : gap >= 500 && size >= 1e4 ? [1e3, "k"] : [1, ""]
return (tick / unit).toLocaleString("en-US", {maximumSignificantDigits: 10}) + (tick ? suffix : "")
"""


def _frame(y_ticker: BasicTicker | FixedTicker) -> Plot:
    plot = Plot(
        x_range=Range1d(name="x"),
        y_range=Range1d(name="y"),
        sizing_mode="stretch_both",
        toolbar_location=None,
        background_fill_color=None,
        border_fill_color=None,
        outline_line_color=None,
        # Fixed borders keep the frames aligned, and still while the labels change.
        min_border_left=50,
        min_border_right=14,
        min_border_top=6,
        min_border_bottom=22,
        context_menu=None,
    )
    x_ticker = BasicTicker(desired_num_ticks=5, min_interval=1, num_minor_ticks=0)
    tickers: dict[Any, Any] = {"below": x_ticker, "left": y_ticker}
    for side, ticker in tickers.items():
        formatter: Any = CustomJSTickFormatter(code=_SHORT_NUMBER)
        axis = LinearAxis(
            ticker=ticker,
            formatter=formatter,
            axis_line_color=None,
            major_tick_line_color=None,
            minor_tick_line_color=None,
            major_tick_out=0,
            major_label_standoff=6,
            major_label_text_font_size="11px",
        )
        plot.add_layout(axis, side)
    return plot


def _draw(plot: Plot, source: str, columns: str, glyph: Any) -> Any:
    data = ColumnDataSource({column: [] for column in columns.split()}, name=source)
    return plot.add_glyph(data, glyph)


def _hover(renderers: list[Any], tooltips: list[tuple[str, str]], **options: Any) -> HoverTool:
    exact: Any = {"@value": CustomJSHover(code="return String(value)")}
    return HoverTool(renderers=renderers, tooltips=tooltips, formatters=exact, **options)


def _add_marks(plot: Plot) -> None:
    restarts = _draw(plot, "restarts", "x", VSpan(x="x", line_color=theme.GREY, line_dash=[4, 3]))
    flag = Scatter(
        x="x", y="y", marker="inverted_triangle", size=11, fill_color=theme.ORANGE, line_color=None
    )
    findings = _draw(plot, "findings", "x y text", flag)
    plot.add_tools(_hover([restarts], [("restart at step", "@x{0,0}")]))
    plot.add_tools(_hover([findings], [("step", "@x{0,0}"), ("finding", "@text")]))


def _lines() -> Plot:
    ticker = BasicTicker(desired_num_ticks=4, num_minor_ticks=0)
    plot = _frame(ticker)
    plot.add_layout(Grid(dimension=1, ticker=ticker, grid_line_color=theme.GREY, grid_line_alpha=0.2))
    _draw(
        plot, "band", "x low high", VArea(x="x", y1="low", y2="high", fill_color=theme.BLUE, fill_alpha=0.18)
    )
    lines, dots = [], []
    for index in range(MOST_CURVES):
        line = Line(x="x", y="value", line_width=1.5, line_join="round", name=f"line{index}")
        lines.append(_draw(plot, f"curve{index}", "x value", line))
        dot = Scatter(x="x", y="value", size=5.5, line_color=None, name=f"dot{index}")
        dots.append(_draw(plot, f"dots{index}", "x value", dot))
    cross = Scatter(x="x", y="y", marker="x", size=8, line_color=theme.RED, line_width=2)
    dots.append(_draw(plot, "non_finite", "x y value", cross))
    tooltips = [("step", "@x{0,0}"), ("value", "@value{exact}")]
    plot.add_tools(_hover(lines[:1], tooltips, mode="vline", name="hover"))
    plot.add_tools(_hover(lines[1:] + dots, tooltips, limit=1, name="near"))
    _add_marks(plot)
    return plot


def _heat() -> Plot:
    plot = _frame(FixedTicker(name="rank_ticks"))
    # The page picks the palette of its theme from the tags.
    colours = LinearColorMapper(
        palette=theme.HEAT_LIGHT, name="colours", tags=[theme.HEAT_LIGHT, theme.HEAT_DARK]
    )
    colour: Any = {"field": "value", "transform": colours}
    cell = Rect(
        x="x", y="y", width=1, height=1, fill_color=colour, line_color=colour, line_width=0.6, name="cell"
    )
    cells = _draw(plot, "cells", "x y step rank value", cell)
    outline = Rect(x="x", y="y", width="width", height="height", fill_color=None, line_width=2)
    outline.line_color = theme.HIGHLIGHT
    _draw(plot, "highlight", "x y width height", outline)
    plot.add_tools(
        _hover([cells], [("rank", "@rank{0}"), ("step", "@step{0,0}"), ("value", "@value{exact}")])
    )
    _add_marks(plot)
    return plot


@cache
def serialised() -> dict[str, Any]:
    """Each figure, by the kind of panel that shows it."""
    return {"lines": json_item(_lines()), "heat": json_item(_heat())}
