"""One plot, drawn with `bokeh.plotting`, so that it can be restyled as any other figure."""

from collections.abc import Sequence, Set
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
_FAINT, _FEWER, _BAND = 0.28, 0.35, 0.18
_DASHES = ((), (6, 3), (2, 3), (8, 3, 2, 3), (13, 3), (3, 6), (7, 2, 2, 2, 2, 2), (2, 2, 2, 7))  # in pixels
_WIDTH, _HEIGHT = 760, 400  # of the frame, which a long legend must not squeeze
_LEGEND_ROWS = 20


def metric_figure(dashboard: Dashboard, metric: str | Sequence[str], *, hidden: Set[str]) -> Figure:
    """`hidden` has the keys of the runs to leave out."""
    names = [metric] if isinstance(metric, str) else metric
    if not isinstance(names, Sequence) or not names or not all(isinstance(name, str) for name in names):
        raise TorshWidgetError(
            f"figure takes the name of a metric, a pattern, or a list of them, not {metric!r:.60}."
        )
    with dashboard.scene(is_fine=True) as scene:
        lines, x_unit, y_title, is_log, notes = lines_of(scene, names, hidden)
        choices = scene.choices
        is_zoomed = choices.window is not None and x_unit == scene.axis.unit
        ends = scene.axis.x(np.add(choices.window or (0, 0), (-0.5, 0.5)))
    x_scale = 1000 if x_unit == "wall" else 1  # Bokeh's dates are in milliseconds
    plot: Any = figure(
        title=", ".join(names),
        frame_width=_WIDTH,
        frame_height=_HEIGHT,
        x_axis_label=_X_TITLES.get(x_unit, x_unit),
        y_axis_label=y_title,
        x_axis_type="datetime" if x_unit == "wall" else "linear",
        y_axis_type="log" if is_log else "linear",
        tools="pan,box_zoom,wheel_zoom,reset,save",
    )
    if is_zoomed:
        plot.x_range = models.Range1d(*(ends * x_scale).tolist())
    if not is_log:
        _keep_to_the_sign(plot.y_range, lines)
    if notes:
        look: Any = {"text_font_style": "normal", "text_font_size": "11px", "text_color": "#667080"}
        plot.add_layout(Title(text="; ".join(notes), name="notes", **look), "below")
    for axis in plot.axis:
        if isinstance(axis.formatter, models.BasicTickFormatter):
            axis.formatter.power_limit_high = 9  # or step 500,000 would read 5.000e+5
    plot.grid.grid_line_color, plot.grid.grid_line_alpha = theme.GREY, 0.2

    items = []
    for line in lines:
        scaled = line._replace(columns=line.columns | {"x": line.columns["x"] * x_scale})
        items.append(LegendItem(label=line.label, renderers=_draw(plot, scaled, is_log)))
    not_finite = (curve["x"][~np.isfinite(curve["value"])] for line in lines for curve in line.logged)
    if len(broken := np.unique(np.concatenate([np.empty(0), *not_finite]))):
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


def _keep_to_the_sign(y_range: Any, lines: list[Line]) -> None:
    """One run's spike takes a group's band far across zero. The range does not follow where no run went."""
    logged = np.concatenate([np.empty(0), *(curve["value"] for line in lines for curve in line.logged)])
    groups = [line.columns for line in lines if line.size]
    if not (logged < 0).any() and any((group["low"] < 0).any() for group in groups):
        y_range.start = 0
    if not (logged > 0).any() and any((group["high"] > 0).any() for group in groups):
        y_range.end = 0


def _draw(plot: Any, line: Line, log: bool) -> list[Any]:
    """The renderers of one line. Where a group lacks runs it has others, whose name and data are apart."""
    if not line.size:
        return _draw_part(plot, line, log, 1)
    renderers, is_whole = [], line.columns["count"] == line.size
    for rows, label, alpha in ((is_whole, line.label, 1), (~is_whole, f"{line.label}, fewer runs", _FEWER)):
        if rows.any():
            part = line._replace(label=label, columns={name: one[rows] for name, one in line.columns.items()})
            renderers += _draw_part(plot, part, log, alpha)
    return renderers


def _draw_part(plot: Any, line: Line, log: bool, alpha: float) -> list[Any]:
    """Each renderer has the label as its name."""
    look, renderers = {"color": line.colour, "name": line.label}, []
    if outlines := _outlines(line.columns, log):
        xs, ys = zip(*outlines, strict=True)
        renderers.append(plot.patches(list(xs), list(ys), fill_alpha=_BAND * alpha, line_color=None, **look))
    columns = _apart(line.columns)
    source, is_smoothed = models.ColumnDataSource(columns), "smooth" in columns
    stroke = look | {"source": source, "line_dash": _DASHES[line.style % len(_DASHES)]}
    raw_alpha = alpha * (_FAINT if is_smoothed else 1)
    renderers.append(plot.line("x", "value", line_width=1.5, alpha=raw_alpha, **stroke))
    if is_smoothed:
        renderers.append(plot.line("x", "smooth", line_width=2, alpha=alpha, **stroke))
    drawn = np.pad(np.isfinite(columns["value"]), 1)
    if len(alone := np.flatnonzero(drawn[1:-1] & ~drawn[:-2] & ~drawn[2:])):
        view = models.CDSView(filter=models.IndexFilter(indices=alone.tolist()))
        dot = {"size": 5, "line_alpha": alpha, "fill_alpha": 1 if alpha == 1 else 0}
        renderers.append(plot.scatter("x", "value", source=source, view=view, **dot, **look))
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
