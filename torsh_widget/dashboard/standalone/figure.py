"""One metric's plot, drawn with `bokeh.plotting`, so that it can be restyled as any other figure."""

from collections.abc import Set
from typing import Any, cast

import numpy as np
from bokeh import models
from bokeh.models.annotations import Legend, LegendItem, Title
from bokeh.plotting import figure

from ...errors import TorshWidgetError
from ...history.buckets import Columns
from .. import theme
from ..dashboard import Dashboard
from .lines import Line, lines_of

Figure = figure
_X_TITLES = {"elapsed": "elapsed time (s)", "wall": "time (UTC)"}
_FAINT, _BAND = 0.28, 0.18
_WIDTH, _HEIGHT = 760, 400  # of the frame, which a long legend must not squeeze
_LEGEND_ROWS = 20


def metric_figure(dashboard: Dashboard, metric: str, *, hidden: Set[str]) -> Figure:
    """`hidden` has the keys of the runs to leave out."""
    if not isinstance(metric, str):
        raise TorshWidgetError(f"figure takes the name of a metric, not {metric!r:.60}.")
    with dashboard.scene(is_fine=True) as scene:
        lines, x_unit, y_unit, notes = lines_of(scene, metric, hidden)
        choices = scene.choices
        is_zoomed = choices.window is not None and x_unit == scene.axis.unit
        ends = scene.axis.x(np.add(choices.window or (0, 0), (-0.5, 0.5)))
    x_scale = 1000 if x_unit == "wall" else 1  # Bokeh's dates are in milliseconds
    plot: Any = figure(
        title=metric,
        frame_width=_WIDTH,
        frame_height=_HEIGHT,
        x_axis_label=_X_TITLES.get(x_unit, x_unit),
        y_axis_label=f"{metric} ({y_unit})" if y_unit else metric,
        x_axis_type="datetime" if x_unit == "wall" else "linear",
        y_axis_type="log" if choices.log_y else "linear",
        tools="pan,box_zoom,wheel_zoom,reset,save",
    )
    if is_zoomed:
        plot.x_range = models.Range1d(*(ends * x_scale).tolist())
    if notes:
        look: Any = {"text_font_style": "normal", "text_font_size": "11px", "text_color": "#667080"}
        plot.add_layout(Title(text="; ".join(notes), name="notes", **look), "below")
    plot.grid.grid_line_color, plot.grid.grid_line_alpha = theme.GREY, 0.2

    items = []
    for line in lines:
        scaled = line._replace(columns=line.columns | {"x": line.columns["x"] * x_scale})
        items.append(LegendItem(label=line.label, renderers=_draw(plot, scaled, choices.log_y)))
    if len(broken := np.unique(np.concatenate([np.empty(0), *(line.not_finite for line in lines)]))):
        marks = plot.vspan(x=broken * x_scale, line_color=theme.RED, line_dash="dotted", name="NaN or ∞")
        items.append(LegendItem(label="NaN or ∞", renderers=[marks]))
    legend = Legend(items=items, click_policy="hide", location="top_left", border_line_color=None)
    legend.update(
        ncols=-(-len(items) // _LEGEND_ROWS) or 1,
        label_text_font_size="12px",
        label_height=16,
        glyph_height=16,
    )
    plot.add_layout(legend, "right")
    curves = [one for one in plot.renderers if isinstance(one.glyph, models.Line)]
    x_row = ("x", "@x{%F %T}") if x_unit == "wall" else ("x", "@x{0,0.[000]}")
    rows = [("", "$name"), x_row, ("value", "@value{%.6g}")]
    formatters: Any = {"@value": "printf"} | ({"@x": "datetime"} if x_unit == "wall" else {})
    plot.add_tools(models.HoverTool(renderers=curves, tooltips=rows, formatters=formatters, limit=1))
    return cast(Figure, plot)


def _draw(plot: Any, line: Line, log: bool) -> list[Any]:
    """The renderers of one line. Each has its label as its name."""
    look, renderers = {"color": line.colour, "name": line.label}, []
    if outlines := _outlines(line.columns, log):
        xs, ys = zip(*outlines, strict=True)
        renderers.append(plot.patches(list(xs), list(ys), fill_alpha=_BAND, line_color=None, **look))
    columns = _apart(line.columns)
    source, is_smoothed = models.ColumnDataSource(columns), "smooth" in columns
    renderers.append(
        plot.line("x", "value", source=source, line_width=1.5, alpha=_FAINT if is_smoothed else 1, **look)
    )
    if is_smoothed:
        renderers.append(plot.line("x", "smooth", source=source, line_width=2, **look))
    drawn = np.pad(np.isfinite(columns["value"]), 1)
    if len(alone := np.flatnonzero(drawn[1:-1] & ~drawn[:-2] & ~drawn[2:])):
        view = models.CDSView(filter=models.IndexFilter(indices=alone.tolist()))
        renderers.append(plot.scatter("x", "value", source=source, view=view, size=5, **look))
    return renderers


def _breaks(columns: Columns) -> np.ndarray:
    return np.flatnonzero(np.diff(columns.get("attempt", ()))) + 1


def _apart(columns: Columns) -> dict[str, Any]:
    """With a row of NaN wherever the page lifts its pen. These are copies, which the user may change."""
    breaks, kept = _breaks(columns), [name for name in columns if name != "attempt"]
    return {name: np.insert(columns[name].astype(np.float64), breaks, np.nan) for name in kept}


def _outlines(columns: Columns, log: bool) -> list[tuple[np.ndarray, np.ndarray]]:
    """One for each stretch of the band."""
    if "low" not in columns:
        return []
    x, low, high = columns["x"], columns["low"], columns["high"]
    if log and (high > 0).any():  # an edge at or below zero has no place on the scale
        shown = np.concatenate([low, high, columns["value"]])
        low, high = np.where(low <= 0, shown[shown > 0].min(), low), np.where(high > 0, high, np.nan)
    stretches = (
        rows[np.isfinite(low[rows] + high[rows])] for rows in np.split(np.arange(len(x)), _breaks(columns))
    )
    return [
        (np.append(x[rows], x[rows][::-1]), np.append(low[rows], high[rows][::-1]))
        for rows in stretches
        if (low[rows] < high[rows]).any()
    ]
