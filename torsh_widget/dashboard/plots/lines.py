"""The figure of line plots."""

from typing import Any

from bokeh import models
from bokeh.core.properties import field
from bokeh.models import glyphs

from .. import theme
from .figure import add_cover, add_glyph, add_marks, blank_figure


def line_figure(*, log: bool) -> models.Plot:
    # Bokeh's LogTicker spaces its ticks linearly below two decades, which leaves most of the axis bare.
    ticker: Any = (
        models.CustomJSTicker(name="log_ticks")
        if log
        else models.BasicTicker(desired_num_ticks=4, num_minor_ticks=0)
    )
    axis = (models.LogAxis if log else models.LinearAxis)(ticker=ticker, name="y_axis")
    plot = blank_figure(axis, models.LogScale() if log else models.LinearScale())
    plot.add_layout(
        models.Grid(dimension=1, ticker=ticker, grid_line_color=theme.GREY, grid_line_alpha=0.2, name="grid")
    )
    band = glyphs.Patches(xs="x", ys="value", fill_color="colour", line_color=None, name="band_area")
    add_glyph(plot, "band", "x value colour", band)
    add_glyph(
        plot, "superseded", "x value", models.Line(x="x", y="value", line_color=theme.GREY, line_alpha=0.55)
    )
    for source, width in (("lines", 1.5), ("smooth", 2), ("front", 2.2)):
        lines = models.MultiLine(
            xs="x", ys="value", line_color="colour", line_alpha="alpha", line_width=width
        )
        lines.update(line_join="round", line_dash=field("dash"), name=f"{source}_glyph")
        add_glyph(plot, source, "x value colour alpha dash", lines)
    add_glyph(
        plot,
        "dots",
        "x value colour marker size fill_alpha alpha",
        models.Scatter(
            x="x",
            y="value",
            marker="marker",
            size="size",
            fill_color="colour",
            fill_alpha="fill_alpha",
            line_color="colour",
            line_alpha="alpha",
            line_width=1.5,
            name="dots_glyph",
        ),
    )
    cross = models.Scatter(x="x", y="y", marker="x", size=8, line_color="colour", line_width=2)
    add_glyph(plot, "non_finite", "x y step value colour", cross)
    add_cover(plot)
    add_marks(plot)
    return plot
