"""What all line plots share: summarised curves, a steady range, and the marks along the steps."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...history.buckets import Columns, Summary, bucket_means, extremes
from ...history.points import FIRST, Combined, Floats, Points, group_starts
from ...history.store import History
from .. import theme
from ..plots import MOST_CURVES
from ..scene import Content, Scene

_EXACT_BUCKETS = 512
_TREND_BUCKETS = 256
_FEW_POINTS = 40
_LARGEST = 1e300

Reader = Callable[[History, int], Points]  # the points from a step on


class Curve(NamedTuple):
    label: str
    colour: str
    columns: Columns  # "step" and "value"; the first curve's "low" and "high" are drawn as a band
    dotted: bool = False


def _with_band(columns: Columns, steps: Any, low: Floats, high: Floats, width: int) -> Columns:
    """Give each point the least `low` and greatest `high` of its bucket."""
    starts = group_starts(steps // width)
    bucket = np.searchsorted(steps[starts] // width, columns["step"] // width)
    for name, values, pick in (("low", low, np.fmin), ("high", high, np.fmax)):
        columns[name] = pick.reduceat(np.where(np.isfinite(values), values, np.nan), starts)[bucket]
    return columns


def exact_summary(read: Callable[[History, int], Combined]) -> Summary:
    """Logged values only: the ends and each bucket's extremes of the mean, and the band over ranks."""

    def summarise(history: History, first: int, width: int) -> Columns:
        ranks = read(history, first)
        steps, values, _ = ranks.mean
        ends = [len(steps) - 1, 0][: (1 + (first == FIRST)) * bool(len(steps))]
        kept = np.union1d(extremes(steps, values, width), ends).astype(np.intp)
        return _with_band({"step": steps[kept], "value": values[kept]}, steps, ranks.low, ranks.high, width)

    return Summary(summarise, _EXACT_BUCKETS)


def trend_summary(read: Reader) -> Summary:
    """For figures that jitter, such as times: each bucket's mean, and a band that keeps its extremes."""

    def summarise(history: History, first: int, width: int) -> Columns:
        points = read(history, first)
        means = bucket_means(points, width)
        columns: Columns = {"step": means.steps, "value": means.values}
        return _with_band(columns, points.steps, points.values, points.values, width)

    return Summary(summarise, _TREND_BUCKETS)


def trend_note(unit: str, summary: Summary) -> str:
    return unit if summary.width == 1 else f"{unit}, mean of {summary.width:,} steps"


def step_axis(scene: Scene) -> dict[str, float]:
    first, last = scene.steps
    return {"start": first - 0.5, "end": max(last, first + 9) + 0.5}


def marks(scene: Scene, kinds: Sequence[str], top: float) -> dict[str, Columns]:
    """Restarts, and where findings of these kinds began."""
    found = [
        finding for finding in scene.findings if finding.kind in kinds and finding.first_step is not None
    ]
    labels: Any = [finding.kind.replace("_", " ") for finding in found]
    return {
        "restarts": {"x": np.array(scene.history.restart_steps())},
        "findings": {
            "x": np.array([finding.first_step for finding in found]),
            "y": np.full(len(found), top),
            "text": labels,
        },
    }


def value_range(arrays: Sequence[Floats], *, from_zero: bool) -> tuple[float, float]:
    """Rounded outwards, so that it seldom moves; a constant gets room around it."""
    values = np.concatenate([np.zeros(int(from_zero)), *arrays])
    values = np.clip(values[np.isfinite(values)], -_LARGEST, _LARGEST)
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    if high - low <= max(abs(high) * 1e-9, 1 / _LARGEST):
        margin = abs(high) / 10 if abs(high) > 1 / _LARGEST else 1.0
        low, high = low - margin * (not from_zero), high + margin
    unit = 10 ** math.floor(math.log10(high - low)) / 5
    pad = (high - low) * 0.04
    return math.floor(low / unit) * unit - pad / 2, math.ceil((high + 2 * pad) / unit) * unit


def draw(
    content: Content, curves: Sequence[Curve], x_axis: dict[str, float], *, from_zero: bool, band: bool = True
) -> float:
    """Fill a panel's content with curves. Returns the height at which marks go."""
    banded = curves[0].columns if band and curves and "low" in curves[0].columns else None
    # A jittery figure's rare outlier may leave the frame; a logged value's never does.
    spread = [banded["low"], banded["high"]] if banded and not from_zero else []
    low, high = value_range([curve.columns["value"] for curve in curves] + spread, from_zero=from_zero)
    top = high - (high - low) * 0.04
    content.properties = {"x": x_axis, "y": {"start": low, "end": high}}
    content.legend = [(curve.label, curve.colour) for curve in curves if curve.label] + content.legend

    nothing = np.empty(0)
    bad_steps, bad_values = [nothing], [nothing]
    for index in range(MOST_CURVES):
        curve = curves[index] if index < len(curves) else Curve("", "", {"step": nothing, "value": nothing})
        steps, values = curve.columns["step"], curve.columns["value"]
        finite = np.isfinite(values)
        alone = finite & ~np.append(finite[1:], False) & ~np.append(False, finite[:-1])
        dots = finite if curve.dotted and len(steps) <= _FEW_POINTS else alone
        content.sources[f"curve{index}"] = {"x": steps, "value": np.where(finite, values, np.nan)}
        content.sources[f"dots{index}"] = {"x": steps[dots], "value": values[dots]}
        if curve.colour:
            content.properties[f"line{index}"] = {"line_color": curve.colour}
            content.properties[f"dot{index}"] = {"fill_color": curve.colour}
        bad_steps.append(steps[~finite])
        bad_values.append(values[~finite])
    bad = np.concatenate(bad_steps)
    content.sources["non_finite"] = {
        "x": bad,
        "y": np.full(len(bad), top),
        "value": np.concatenate(bad_values),
    }
    if len(bad):
        content.legend.append(("NaN or ∞", theme.RED))

    edges = banded or dict.fromkeys(("step", "low", "high"), nothing)
    known = np.isfinite(edges["low"]) & np.isfinite(edges["high"])
    content.sources["band"] = {
        "x": edges["step"][known],
        "low": edges["low"][known],
        "high": edges["high"][known],
    }
    return top


def draw_by_step(
    content: Content,
    scene: Scene,
    curves: Sequence[Curve],
    kinds: Sequence[str],
    *,
    from_zero: bool,
    band: bool = True,
) -> Content:
    """Curves over the run's steps, with restarts and findings of these kinds marked."""
    top = draw(content, curves, step_axis(scene), from_zero=from_zero, band=band)
    content.sources |= marks(scene, kinds, top)
    return content
