"""The figure of the map of layers: its x axis, tools and marks. The page paints the cells behind it."""

from bokeh import models

from .figure import add_cover, add_marks, blank_figure


def layer_figure() -> models.Plot:
    plot = blank_figure(models.LinearAxis(visible=False), models.LinearScale())
    plot.name = "plot"
    add_cover(plot)
    add_marks(plot)
    return plot
