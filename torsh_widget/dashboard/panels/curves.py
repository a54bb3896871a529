"""What all line plots share. The page scales and smooths them, so that it can while a cell is running."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, cast

import numpy as np

from ...history.buckets import Columns, bucket_width
from ...history.epoch_steps import ByTrainingStep
from ...history.points import LAST, Steps
from ...history.repeats import may_repeat, values_averaged
from ...history.restarts import first_step_of
from ...history.summaries import envelope, skipped
from ...history.summaries.reader import Quantity
from .. import theme
from ..against import describe_x
from ..axis import x_in_attempt
from ..rates import over_time
from ..scene import Content, RunView, Scene
from ..source import Source
from .curve_source import curve_source

EXACT_BUCKETS = 512
_TREND_BUCKETS = 256
_MOST_VALUES_READ = 1 << 20  # for one curve of a live view, of all ranks together
_WHOLE_PER_BUCKET = 4  # among several runs, a curve with so few values is not thinned
_MOST_STEPS_COUNTED = 1 << 14  # of one curve, to tell how many values each is the mean of
_FEW_RUNS = 8
_SHARES = 32  # a live plot has at most the points of so many lone runs

_Options = ParamSpec("_Options")


class Curve(NamedTuple):
    """One line. Its columns are "x", "step" and "value", and perhaps these:

    - "low" and "high", for a band
    - "smooth", at the chosen smoothing
    - "attempt": neighbours that differ in it are not joined
    - "is_guess": its x rests on a guess, such as an epoch's length
    - "averaged": how many values were logged at the step, or 0 if they were not counted
    - "last_step": a point is the mean of the steps from "step" to this one
    """

    label: str  # in the legend
    colour: str
    columns: Columns
    width: int = 1  # steps a bucket
    dotted: bool = False
    name: str = ""  # on hover, where the label does not say enough
    skipped: dict[str, Any] | None = None  # with which the page smooths at other weights
    source: Source | None = None
    run: str = ""  # its key
    series: str = ""  # which of its run's curves it is. In an overlay each has a line style
    means: dict[str, Any] | None = None  # of a thinned curve's buckets, as its extremes would bias a group


def _kept(
    make: Callable[Concatenate[Scene, RunView, _Options], Curve],
) -> Callable[Concatenate[Scene, RunView, _Options], Curve]:
    """Among several runs, the curve of one that has ended is made once. See `Dashboard._recall`."""

    @wraps(make)
    def kept(scene: Scene, view: RunView, /, *args: _Options.args, **options: _Options.kwargs) -> Curve:
        if len(scene.views) == 1 or scene.is_report:
            return make(scene, view, *args, **options)
        basis = view.key, view.label, _buckets_in_view(scene, view), len(scene.views) > _FEW_RUNS
        last: list[Any] = view.state.once((make, *args, *options.items()), list)
        if not last or last[0] != basis or not all(map(_is_same, last[1], view.axis)):
            last[:] = basis, view.axis, make(scene, view, *args, **options)
        return cast(Curve, last[2])

    return kept


def _buckets_in_view(scene: Scene, view: RunView) -> object:
    """It stays the same while a longer run grows."""
    (first, last), (start, end) = view.steps, view.summaries.span
    mosts = (_buckets_of_a_run(scene, usual) for usual in (EXACT_BUCKETS, _TREND_BUCKETS))
    return max(first, start), min(last, end), [bucket_width(first, last, most) for most in mosts]


def _is_same(one: Any, other: Any) -> bool:
    return one is other or bool(np.array_equal(one, other) if isinstance(one, np.ndarray) else one == other)


@_kept
def exact_curve(
    scene: Scene, view: RunView, quantity: Quantity, label: str, colour: str, *, is_spare: bool = False
) -> Curve:
    """Logged values only, with every spike and NaN. A spare curve is in a report in case it is picked."""
    gaps, most = view.axis.gaps, _buckets_of_a_run(scene, EXACT_BUCKETS, is_spare=is_spare)
    buckets, width = view.summaries.buckets_apart(quantity, view.steps, most, gaps)
    points = envelope.exact(buckets, gaps)
    if scene.is_of_several and _is_better_whole(view, buckets, width, len(points["step"]), most):
        buckets, width = view.summaries.buckets_of_width(quantity, view.steps, 1), 1
        points = envelope.exact(buckets, gaps)
    columns = _placed(view, points)
    finite = np.isfinite(columns["value"])
    steps, values = columns["step"][finite], columns["value"][finite]
    if weight := scene.choices.smoothing:
        columns["smooth"] = np.full(len(finite), np.nan)
        columns["smooth"][finite] = view.summaries.smoothed(quantity, weight, steps)
    is_whole = bool(width == 1 or (finite.all() and buckets["count"].sum() == len(steps)))
    source = curve_source(scene, view, quantity, is_whole=is_whole)
    if not isinstance(quantity, ByTrainingStep):
        columns |= _averaged(view, source, columns["step"], int(buckets["count"].sum()))
    curve = Curve(label, colour, columns, width, source=source, run=view.key)
    if not len(steps):
        return curve
    rows, past = int(buckets["count"].sum()), min(int(steps[0]) - view.summaries.span[0], skipped.MEMORY)
    if rows > len(steps) and scene.is_of_several:
        curve = curve._replace(means=_means(view, buckets) | {"past": past})
    if rows == len(steps) and not past:
        return curve
    is_small = (rows + past) * len(view.history.ranks) <= _MOST_VALUES_READ
    # Many curves' sums would be most of an update, and the kernel soon answers a new weight.
    is_small &= rows == len(steps) or len(scene.views) <= _FEW_RUNS
    # A run that does not fit in memory would be read from disk again for each curve.
    is_in_memory = len(view.history.stages()) == 1
    if (is_small and is_in_memory) or (scene.is_report and (is_in_memory or not is_spare)):
        runs = view.summaries.skipped(quantity, steps, width)
        return curve._replace(skipped=runs | {"sums": runs["sums"].tobytes(), "weights": skipped.WEIGHTS})
    return curve._replace(skipped=skipped.from_means(buckets, steps, values))


def _is_better_whole(view: RunView, buckets: Columns, width: int, drawn: int, most: int) -> bool:
    """Few values cost no more than their buckets' extremes and means, and make a group's mean exact."""
    values = int(buckets["count"].sum()) + width * int((~np.isfinite(buckets["bad"])).sum())  # at most
    return width > 1 and drawn < values <= _WHOLE_PER_BUCKET * most and len(view.history.stages()) == 1


def _averaged(view: RunView, source: Source, steps: Steps, rows: int) -> Columns:
    """The column "averaged", unless each point of one rank's curve is a single logged value."""
    if source.kind != "logged" or source.rank is None:
        return {}
    if not may_repeat(view.history, source.metric, source.rank, *view.steps):
        return {}
    if rows > _MOST_STEPS_COUNTED:
        return {"averaged": np.zeros(len(steps), np.int64)}
    counts = values_averaged(view.history, source.metric, source.rank, steps)
    return {"averaged": counts} if (counts > 1).any() else {}


def _means(view: RunView, buckets: Columns) -> dict[str, Any]:
    """The mean of each bucket's finite values, or NaN, in the middle of its steps."""
    mean = np.clip(buckets["total"] / np.maximum(buckets["count"], 1), buckets["min"], buckets["max"])
    steps = {"step": buckets["first_step"], "last_step": buckets["last_step"]}
    means = _placed(view, steps | {"value": mean, "count": buckets["count"]})
    against = view.axis.against
    ends = against.at(means["last_step"])[0] if against else view.axis.x(means["last_step"])
    means["x"] = (means["x"] + np.where(np.isfinite(ends), ends, means["x"])) / 2
    return {name: column for name, column in means.items() if name not in (*steps, "unplaced")}


def _buckets_of_a_run(scene: Scene, usual: int, *, is_spare: bool = False) -> int:
    """Many runs share a plot's points. It is a power of two, so that a new run seldom changes the others."""
    runs = len(scene.views)
    shares = _FEW_RUNS * scene.detail if scene.is_report else _SHARES
    if is_spare and scene.is_report and runs > _FEW_RUNS:
        shares = _SHARES // 2
    return min(usual * scene.detail, 1 << (max(usual * shares // runs, 2).bit_length() - 1))


@_kept
def trend_curve(
    scene: Scene, view: RunView, quantity: Quantity, label: str, colour: str, *, until: int = LAST
) -> Curve:
    """Each bucket's mean, in a band that keeps its extremes. A rate's mean is over time."""
    most = _buckets_of_a_run(scene, _TREND_BUCKETS)
    buckets, width = view.summaries.buckets_apart(quantity, view.steps, most, view.axis.gaps)
    columns = envelope.trend(
        {name: column[buckets["last_step"] <= until] for name, column in buckets.items()}
    )
    columns = over_time(view.summaries, quantity, columns, view.steps, width)
    if width == 1:
        del columns["last_step"]
    source = curve_source(
        scene, view, quantity, is_whole=width == 1 and len(columns["step"]) == len(buckets["step"])
    )
    return Curve(label, colour, _placed(view, columns), width, source=source, run=view.key)


def _placed(view: RunView, columns: Columns) -> Columns:
    attempts = {"attempt": view.axis.attempt(columns["step"])} if view.axis.gaps else {}
    if view.axis.against:
        return view.axis.against.placed(columns | attempts)
    guesses = {"is_guess": view.axis.is_guess(columns["step"])} if view.axis.guessed else {}
    return columns | attempts | guesses | {"x": view.axis.x(columns["step"])}


def run_styles(scene: Scene, label: str = "") -> list[tuple[RunView, str, str]]:
    """Each run with the label and colour of its main curve. Alone, a run needs no name."""
    return [(view, view.label if scene.is_of_several else label, view.colour) for view in scene.views]


def curve_name(scene: Scene, view: RunView, *parts: str) -> str:
    """A curve's whole name, which begins with its run's if several are shown."""
    return " · ".join(filter(None, (view.label if scene.is_of_several else "", *parts)))


def trend_note(unit: str, curves: Sequence[Curve]) -> str:
    widths = {curve.width if _joins_steps(curve) else 1 for curve in curves}
    if widths == {1}:
        return unit
    return f"{unit}, mean of {'up to ' if len(widths) > 1 else ''}{max(widths):,} steps"


def _joins_steps(curve: Curve) -> bool:
    """A job that logs seldom may have no two values in one bucket."""
    steps = curve.columns["step"]
    return bool((curve.columns.get("last_step", steps) != steps).any())


def marks(
    scene: Scene, kinds: Sequence[str], *, every_run: bool = False, on_curves: bool = False
) -> dict[str, Columns]:
    """Restarts, and where findings of these kinds began. In an overlay each says whose it is."""
    restarts, findings = _no_marks(), _no_marks()
    for view in scene.views if every_run else scene.views[:1]:
        index, axis = view.history.attempt_index, view.axis if on_curves else view.axis._replace(against=None)
        trainings = {index.number_of[launch[0]]: first_step_of(launch) for launch in index.trainings}
        restarted = [(step, number, "restart") for number, step in trainings.items() if step is not None][1:]
        began = []
        for found in view.state.judgement().found if scene.with_findings else ():
            if found.finding.kind in kinds and (step := found.finding.first_step) is not None:
                when = f" in attempt {found.attempt}" if found.is_earlier else ""
                began.append((step, found.attempt, found.finding.kind.replace("_", " ") + when))
        for columns, events, colour in ((restarts, restarted, theme.GREY), (findings, began, theme.ORANGE)):
            for step, attempt, text in events:
                if not np.isfinite(x := x_in_attempt(axis, view.history, attempt, step)):
                    continue
                columns["x"].append(x)
                columns["step"].append(step)
                columns["run"].append(view.key)
                columns["text"].append(curve_name(scene, view, text))
                columns["colour"].append(view.colour if scene.is_of_several else colour)
    return {"restarts": restarts, "findings": findings}


def _no_marks() -> dict[str, Any]:
    return {"x": [], "step": [], "run": [], "text": [], "colour": []}


def draw(
    content: Content,
    curves: Sequence[Curve],
    *,
    from_zero: bool,
    band: bool = True,
    unit: str = "",
    is_overlay: bool = False,
) -> Content:
    """Only the first curve may show its band. In an overlay a cross has its run's colour."""
    content.legend = [(curve.label, curve.colour) for curve in curves if curve.label]
    if not all(np.isfinite(curve.columns["value"]).all() for curve in curves):
        content.legend.append(("NaN or ∞", theme.GREY if is_overlay else theme.RED))
    drawn = [
        curve.columns
        | {"name": curve.name or curve.label or content.title, "colour": curve.colour, "source": curve.source}
        | {"dotted": curve.dotted, "width": curve.width, "skipped": curve.skipped}
        | {"cross_colour": curve.colour if is_overlay else theme.RED}
        for curve in curves
    ]
    for columns in drawn[1:] if band else drawn:
        columns.pop("low", None)
        columns.pop("high", None)
    content.data = {"curves": drawn, "from_zero": from_zero, "unit": unit, "is_overlay": is_overlay}
    return content


def draw_by_step(
    content: Content,
    scene: Scene,
    curves: Sequence[Curve],
    kinds: Sequence[str],
    *,
    from_zero: bool,
    band: bool = True,
    unit: str = "",
    every_run: bool = True,
) -> Content:
    """Curves over the shared x axis, with restarts and findings of these kinds marked."""
    is_overlay = scene.is_of_several
    draw(content, curves, from_zero=from_zero, band=band and not is_overlay, unit=unit, is_overlay=is_overlay)
    if is_overlay and every_run:
        _tell_runs(content, scene, curves)
    content.sources |= marks(scene, kinds, every_run=every_run, on_curves=True)
    content.data |= {"smoothing": scene.choices.smoothing, "window": scene.choices.window}
    if any(np.any(curve.columns.get("averaged", 0) > 1) for curve in curves):
        content.note = "; ".join(filter(None, (content.note, "mean where a step has several values")))
    describe_x(content, scene)
    return content


def _tell_runs(content: Content, scene: Scene, curves: Sequence[Curve]) -> None:
    """The page chooses among the runs' curves and groups them. The screen's one legend names the runs."""
    styles = {view.key: (view.label, view.colour) for view in scene.views}
    for curve, drawn in zip(curves, content.data["curves"], strict=True):
        drawn["run"], (label, colour) = curve.run, styles[curve.run]
        # One in another colour, such as a rank's, stays in the plot's legend and joins no group.
        if curve.colour == colour:
            drawn |= {"label": label, "series": curve.series or content.title, "means": curve.means}
    named = set(styles.values())
    content.legend = [entry for entry in content.legend if entry not in named]
