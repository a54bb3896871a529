"""The figure of a result against a setting."""

from typing import Any

from bokeh import models

from .. import theme
from .figure import add_glyph, blank_figure


def result_figure() -> models.Plot:
    """The page places the points and the ticks, so these linear axes also serve for logarithms and text."""
    ticker: Any = models.CustomJSTicker(name="y_ticks")
    plot = blank_figure(models.LinearAxis(ticker=ticker), models.LinearScale())
    plot.toolbar.update(tools=[], active_scroll=None)
    x_axis: Any = plot.below[0]
    y_axis: Any = plot.left[0]
    x_axis.major_label_policy = models.NoOverlap(min_distance=6)
    plot.add_layout(models.Grid(axis=y_axis, dimension=1, grid_line_color=theme.GREY + "30"))
    point = models.Scatter(x="x", y="y", size=8, fill_color="colour", fill_alpha="fill", line_color="colour")
    point.line_width = 1.5
    points = add_glyph(plot, "points", "x y colour fill name setting result doubt", point)
    ring = models.Scatter(x="x", y="y", size=16, fill_color=None, line_color=theme.HIGHLIGHT, line_width=2)
    add_glyph(plot, "selected", "x y", ring)
    tooltip = "<b>@name</b><br>@setting<br>@result<br>@doubt"
    plot.add_tools(models.HoverTool(renderers=[points], tooltips=tooltip, limit=3))
    return plot
