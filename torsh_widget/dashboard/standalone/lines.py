"""The lines of one metric's plot, with the viewer's choices applied as the page applies them."""

from collections.abc import Set
from typing import Any, NamedTuple

import numpy as np

from ... import wording
from ...errors import TorshWidgetError
from ...history.buckets import Columns
from ..against import view_against
from ..exact_values import MOST_VALUES, Allowance, TooManyValuesError, curve_values
from ..panels import learning
from ..scene import Scene
from .groups import groups_of, mean_and_band

_COLUMNS = ("x", "step", "value", "smooth", "low", "high", "attempt")


class Line(NamedTuple):
    """Its columns are those of a `Curve`. A group's mean has "count" in place of "step"."""

    label: str
    colour: str
    columns: Columns
    not_finite: np.ndarray  # the x of each NaN and infinity, also those that a mean leaves out


class Lines(NamedTuple):
    lines: list[Line]
    x_unit: str
    y_unit: str
    notes: list[str]


def lines_of(scene: Scene, metric: str, hidden: Set[str]) -> Lines:
    content, choices = learning.metric(metric, scene, is_shown=True), scene.choices
    if content.empty:
        raise TorshWidgetError(content.empty[0])
    hidden = hidden if scene.is_of_several else set()
    curves = [curve for curve in content.data["curves"] if curve["source"].run not in hidden]
    if not curves:
        raise TorshWidgetError(f"Every run that has {metric!r} is unticked or filtered out.")
    curves, thinning = _filled(scene, curves)
    notes = [content.note, thinning, *content.data.get("caveats", ())]
    if choices.smoothing:
        notes.append(f"smoothing {choices.smoothing}, over the faint raw values")
    if (drawn := len({view.key for view in scene.views} - hidden)) < (
        wanted := len(scene.names.keys() - hidden)
    ):
        notes.append(f"{drawn} of {wanted:,} runs")
    if scene.lacks_past:
        notes.append("the history is not all in")

    lines = []
    if choices.group_by and scene.is_of_several and content.data.get("x_turns"):
        notes.append("not grouped, as x turns back")
    elif choices.group_by and scene.is_of_several:
        for group in groups_of(scene.rows, choices.group_by):
            members = [
                one for one in curves if "series" in one and one["run"] in group.keys and len(one["x"])
            ]
            lines += [_mean(group.label, group.colour, members)] if members else []
        curves = [curve for curve in curves if "series" not in curve]
        notes.append("mean of each group's runs, ± 1 standard deviation")
        if any(len(np.unique(line.columns["count"])) > 1 for line in lines):
            notes.append("a line breaks where its runs change")
    lines += [_line(curve, scene) for curve in curves]
    x_unit = content.data.get("own_x") or scene.axis.unit
    return Lines(lines, x_unit, content.data["unit"], list(filter(None, notes)))


def _filled(scene: Scene, curves: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], str]:
    """With every value, or past the limit as they were drawn, and then with words that say so."""
    views, allowance, filled = {view.key: view for view in scene.views}, Allowance(MOST_VALUES), []
    try:
        for curve in curves:
            source = curve["source"]
            view = view_against(scene, views[source.run], source.against)
            exact = curve_values(view, source, scene.choices.smoothing, allowance)
            drawn = {name: column for name, column in exact.items() if name in curve}
            filled.append(
                {name: one for name, one in curve.items() if name not in _COLUMNS} | drawn | {"means": None}
            )
    except TooManyValuesError:
        width = max(curve["width"] for curve in curves)
        return curves, f"thinned to buckets of {width:,} steps"
    return filled, ""


def _line(curve: dict[str, Any], scene: Scene) -> Line:
    source = curve["source"]
    is_own = "series" in curve or curve["colour"] == scene.colours[source.run]
    label = source.run_name if is_own else f"{source.run_name} · rank {source.rank}"
    columns = {name: curve[name] for name in _COLUMNS if name in curve}
    return Line(label, curve["colour"], columns, _not_finite(curve))


def _mean(label: str, colour: str, members: list[dict[str, Any]]) -> Line:
    # A thinned curve has its buckets' extremes, whose mean is not the mean of the values.
    plain = [member["means"] or member for member in members]
    columns = mean_and_band(plain, "value")
    if "smooth" in members[0]:
        smoothed = [
            own | {"smooth": _smooth_at(member, own)} for member, own in zip(members, plain, strict=True)
        ]
        smooth = mean_and_band(smoothed, "smooth")
        columns |= {"smooth": smooth["value"], "low": smooth["low"], "high": smooth["high"]}
    name = f"{label} ({wording.count(len(members), 'run')})"
    return Line(name, colour, columns, np.concatenate(list(map(_not_finite, members))))


def _smooth_at(member: dict[str, Any], points: Columns) -> np.ndarray:
    if points is member:
        return np.asarray(member["smooth"])
    known = np.isfinite(member["smooth"])
    between = np.interp(points["x"], member["x"][known], member["smooth"][known])
    return np.where(np.isfinite(points["value"]), between, np.nan)


def _not_finite(curve: dict[str, Any]) -> np.ndarray:
    return np.asarray(curve["x"][~np.isfinite(curve["value"])])
