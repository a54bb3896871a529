"""The lines of one plot, with the viewer's choices applied as the page applies them."""

import re
from collections.abc import Iterator, Sequence, Set
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from ... import wording
from ...errors import TorshWidgetError
from ...history.buckets import Columns
from ...history.points import FIRST, LAST
from .. import theme
from ..against import view_against
from ..exact_values import MOST_VALUES, Allowance, TooManyValuesError, curve_values
from ..scene import Content, Scene
from .contents import contents_of
from .groups import Group, groups_of, mean_and_band

_COLUMNS = ("x", "step", "value", "smooth", "low", "high", "attempt")
_OF_BUCKETS = re.compile(r", mean of (up to )?[\d,]+ steps")  # see `trend_note`


class Line(NamedTuple):
    """Its columns are those of a `Curve`. A group's mean has "count" in place of "step"."""

    label: str
    colour: str
    columns: Columns
    logged: list[dict[str, Any]]  # the curves behind it: its own, or those of its group's runs
    style: int = 0  # with several runs, which of the plot's series it is
    size: int = 0  # of its group


class Lines(NamedTuple):
    lines: list[Line]
    x_unit: str
    y_title: str
    is_log: bool
    notes: list[str]


def lines_of(scene: Scene, names: Sequence[str], hidden: Set[str]) -> Lines:
    (contents, shortfalls), choices = contents_of(scene, names), scene.choices
    hidden = hidden if scene.is_of_several else set()
    curves = [curve for curve in _curves_of(contents, scene) if curve["source"].run not in hidden]
    if not curves:
        raise TorshWidgetError(
            f"Every run that has {', '.join(map(repr, names))} is unticked or filtered out."
        )
    curves, thinning = _filled(scene, curves)
    notes = [*shortfalls, *_notes_of(contents, is_exact=not thinning), thinning]
    if any("smooth" in curve for curve in curves):
        notes.append(f"smoothing {choices.smoothing}, raw behind")
    if (drawn := len({view.key for view in scene.views} - hidden)) < (
        wanted := len(scene.names.keys() - hidden)
    ):
        sample = "a random sample of each group, " if choices.group_by else ""
        notes.append(f"{sample}{drawn} of {wanted:,} runs")
    if scene.lacks_past:
        notes.append("the history is not all in")

    lines: list[Line] = []
    metrics = _metrics_of(curves)
    series = list(dict.fromkeys(curve["series"] for curve in curves if "series" in curve))
    if choices.group_by and scene.is_of_several and any(one.data.get("x_turns") for one in contents):
        notes.append("not grouped, as x turns back")
    elif choices.group_by and scene.is_of_several:
        for group in groups_of(scene.rows, choices.group_by):
            lines += _group_lines(group, len(set(group.keys) - hidden), curves, series)
        curves = [curve for curve in curves if "series" not in curve]
        notes.append("mean ± 1 SD")
        if any((line.columns["count"] < line.size).any() for line in lines):
            notes.append("fewer runs where faint")
    lines += [_line(curve, scene, series, has_several_metrics=len(metrics) > 1) for curve in curves]
    x_unit = contents[0].data.get("own_x") or scene.axis.unit
    is_log = choices.log_y and not all(content.data["from_zero"] for content in contents)
    return Lines(lines, x_unit, _y_title(contents, metrics), is_log, list(filter(None, notes)))


def _curves_of(contents: list[Content], scene: Scene) -> list[dict[str, Any]]:
    """As `static/joined_plots.js` joins them: the metrics of one run each get a colour, and no band."""
    curves = [
        curve | {"is_rank": _is_of_a_rank(curve, scene), "is_trend": one.data["from_zero"]}
        for one in contents
        for curve in one.data["curves"]
    ]
    if len(contents) == 1:
        return curves
    own = {(one["source"].run, one["source"].metric): one for one in curves if not one["is_rank"]}
    if scene.is_of_several:
        return list(own.values())
    return [
        {name: column for name, column in curve.items() if name not in ("low", "high")} | {"colour": colour}
        for curve, colour in zip(own.values(), cycle(theme.SERIES))
    ]


def _is_of_a_rank(curve: dict[str, Any], scene: Scene) -> bool:
    return not ("series" in curve or curve["dotted"] or curve["colour"] == scene.colours[curve["source"].run])


def _metrics_of(curves: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(curve["source"].metric for curve in curves))


def _notes_of(contents: list[Content], *, is_exact: bool) -> list[str]:
    """What holds for every plot is said once, and the rest with its plot's title."""
    told = {}
    for content in contents:
        note = _OF_BUCKETS.sub("", content.note) if is_exact else content.note
        note = note.replace("mean and range", "mean") if len(contents) > 1 else note
        told[content.title] = list(filter(None, (*note.split("; "), *content.data.get("caveats", ()))))
    notes = (
        text if all(text in other for other in told.values()) else f"{title}: {text}"
        for title, texts in told.items()
        for text in texts
    )
    return list(dict.fromkeys(notes))


def _y_title(contents: list[Content], metrics: list[str]) -> str:
    unit, *others = {content.data["unit"] for content in contents}
    name = contents[0].title if len(contents) == 1 else "value"
    if len(metrics) == 1 and not contents[0].data["from_zero"]:
        name = metrics[0]
    return f"{name} ({unit})" if unit and not others else name


def _filled(scene: Scene, curves: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], str]:
    """With every value, or past the limit as they were drawn, and then with words that say so."""
    views, allowance, filled = {view.key: view for view in scene.views}, Allowance(MOST_VALUES), []
    try:
        for curve in curves:
            source = curve["source"]
            view = view_against(scene, views[source.run], source.against)
            exact = curve_values(view, source, scene.choices.smoothing, allowance)
            # A rate ends at the last step that all ranks have reported, as beyond it their sum would dip.
            last = np.max(curve.get("last_step", curve["step"]), initial=FIRST) if curve["is_trend"] else LAST
            rows = exact["step"] <= last
            drawn = {name: column[rows] for name, column in exact.items() if name in curve}
            filled.append(
                {name: one for name, one in curve.items() if name not in _COLUMNS} | drawn | {"means": None}
            )
    except TooManyValuesError:
        width = max(curve["width"] for curve in curves)
        return curves, f"thinned to buckets of {width:,} steps"
    return filled, ""


def _line(curve: dict[str, Any], scene: Scene, series: list[str], *, has_several_metrics: bool) -> Line:
    source = curve["source"]
    parts = (
        source.run_name if scene.is_of_several or not has_several_metrics else "",
        source.metric if has_several_metrics else "",
        f"rank {source.rank}" if curve["is_rank"] else "",
    )
    columns = {name: curve[name] for name in _COLUMNS if name in curve}
    style = series.index(curve["series"]) if "series" in curve else 0
    return Line(" · ".join(filter(None, parts)), curve["colour"], columns, [curve], style)


def _group_lines(group: Group, size: int, curves: list[dict[str, Any]], series: list[str]) -> Iterator[Line]:
    own = [curve for curve in curves if curve.get("run") in group.keys and len(curve["x"])]
    for style, name in enumerate(series):
        if members := [curve for curve in own if curve.get("series") == name]:
            label = f"{group.label} ({wording.count(size, 'run')})"
            label += f" · {', '.join(_metrics_of(members))}" if len(series) > 1 else ""
            yield Line(label, group.colour, _mean(members), members, style, size)


def _mean(members: list[dict[str, Any]]) -> Columns:
    # A thinned curve has its buckets' extremes, whose mean is not the mean of the values.
    plain = [member["means"] or member for member in members]
    columns = mean_and_band(plain, "value")
    if "smooth" in members[0]:
        smoothed = [
            own | {"smooth": _smooth_at(member, own)} for member, own in zip(members, plain, strict=True)
        ]
        smooth = mean_and_band(smoothed, "smooth")
        columns |= {"smooth": smooth["value"], "low": smooth["low"], "high": smooth["high"]}
    return columns


def _smooth_at(member: dict[str, Any], points: Columns) -> np.ndarray:
    if points is member:
        return np.asarray(member["smooth"])
    known = np.isfinite(member["smooth"])
    between = np.interp(points["x"], member["x"][known], member["smooth"][known])
    return np.where(np.isfinite(points["value"]), between, np.nan)
