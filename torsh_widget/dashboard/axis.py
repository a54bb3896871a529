"""Steps as another x: epochs, time, samples or a metric."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .. import metric_names as names
from ..history.buckets import bucket_width
from ..history.points import FIRST, LAST, Floats, Steps
from ..history.restarts import RankAttempt
from ..history.spans import Span, attempt_span
from ..history.store import History, raw_points
from ..history.summaries.logged import Logged
from ..history.summaries.reader import SummaryReader
from ..protocol.limits import MAX_STEP
from ..run.attempt_notices import missing_steps
from .epochs import EVERY_STEP, epoch_knots
from .metric_x import MetricX
from .pauses import cell_pauses, long_waits
from .quantities import Clock

USUAL_AXES = ("step", "epoch", "elapsed", "wall", "samples")  # any other is a metric
_KNOTS = 512
_LEAST_SHARE_COUNTED = 0.95  # of the steps, for their samples to make an axis
_NO_DATA = {"epoch": "no epoch data", "samples": "no samples data"}


class Axis(NamedTuple):
    """Converts between steps and x. It interpolates between known pairs, and extrapolates beyond them."""

    unit: str
    steps: Floats
    xs: Floats
    gaps: tuple[int, ...] = ()  # the first step after missing ones, and in time after a downtime or a pause
    origin: float | None = None  # on an axis of time, the Unix time at which x is 0
    guessed: tuple[Span, ...] = ()  # the steps whose x is an estimate
    lack: str = ""  # why this run cannot have the axis that was asked for
    is_continued: bool = False  # past the run's end, the steps are another run's
    # The metric at whose values curves lie. If it cannot stand for the steps, all else goes by step.
    against: MetricX | None = None
    is_own: bool = False  # it is one plot's, as the job defined it, and all else goes by step

    @property
    def own_x(self) -> str | None:
        """The x of the curves, where the scene's axis need not give it."""
        if self.against and self.against.metric == names.EPOCH:
            return names.LOGGED_EPOCH
        return self.against.metric if self.against else self.unit if self.is_own else None

    def x(self, steps: Any) -> Floats:
        return np.asarray(steps, np.float64) if self.unit == "step" else _along(steps, self.steps, self.xs)

    def step(self, xs: Any) -> Floats:
        return _along(xs, self.xs, self.steps).round(6)  # so that a whole step comes back whole

    def is_guess(self, steps: Steps) -> Steps:
        return np.asarray(sum((first <= steps) & (steps <= last) for first, last in self.guessed))

    def attempt(self, steps: Any) -> Steps:
        """How many of the axis's gaps lie before each step."""
        return np.asarray(np.searchsorted(self.gaps, steps, "right"))


AxisMaker = Callable[[SummaryReader, str, Span | None, int], Axis]  # `make_axis`, perhaps remembered

BY_STEP = Axis("step", np.array([0.0, 1.0]), np.array([0.0, 1.0]))


def _along(values: Any, knots: Floats, images: Floats) -> Floats:
    values = np.asarray(values, np.float64)
    beyond = values - np.clip(values, knots[0], knots[-1])
    slope = (images[-1] - images[0]) / (knots[-1] - knots[0])
    return np.asarray(np.interp(values, knots, images) + beyond * slope)


def axis_named(name: str, histories: Sequence[History]) -> str:
    """A name that a job logs as its step or its epoch, such as `global_step`, stands for that axis."""
    if name in USUAL_AXES or any(name in history.metrics for history in histories):
        return name
    step, epoch = names.position_keys((name,))
    return "step" if step else "epoch" if epoch else name


def make_axes(
    readers: Sequence[SummaryReader], kind: str, window: Span | None, detail: int, make: AxisMaker
) -> list[Axis]:
    """Each run's axis. If one has too little to go by, all go by step. `window` is in the first's steps."""
    kind = axis_named(kind, [reader.history for reader in readers])
    axes = [make(reader, kind, None if at else window, detail) for at, reader in enumerate(readers)]
    if kind not in USUAL_AXES and not any(kind in reader.history.metrics for reader in readers):
        return [_by_step(reader, f"no {kind}") for reader in readers]
    if kind == "step" or len(axes) == 1:
        return axes
    if window and not any(axis.lack for axis in axes):
        in_view = _continued(axes, readers).x(window)
        for at, reader in enumerate(readers[1:], 1):
            first, last = np.clip(axes[at].step(in_view), -MAX_STEP, MAX_STEP)
            axes[at] = make(reader, kind, (int(first) - 1, int(last) + 1), detail)
    if any(axis.lack for axis in axes):
        return [
            against_metric(reader, kind, window, detail)._replace(lack=axis.lack)
            if axis.against
            else _by_step(reader, axis.lack)
            for reader, axis in zip(readers, axes, strict=True)
        ]
    return [_continued(axes, readers), *axes[1:]]


def _continued(axes: Sequence[Axis], readers: Sequence[SummaryReader]) -> Axis:
    """The first run's axis. Past its end it takes the steps of the run that goes furthest, if they follow."""
    lead, trainings = axes[0], filter(None, readers[0].history.attempt_index.training_ranks)
    reached = [span[1] for ranks in trainings if (span := attempt_span(ranks[0], None))]
    end = float(max([readers[0].span[1], *reached]) + 1)
    other, last = max(
        ((axis, reader.span[1]) for axis, reader in zip(axes[1:], readers[1:], strict=True)),
        key=lambda run: float(run[0].x(run[1])),
    )
    joint = np.floor(other.step(lead.x(end))) + 1
    if not end < joint < last:
        return lead
    own = np.append(lead.steps[lead.steps < end], end)
    further = np.unique([joint, *other.steps[other.steps > joint], last])
    xs = np.append(lead.x(own), other.x(further))
    return lead._replace(steps=np.append(own, further), xs=xs, is_continued=True)


def _by_step(reader: SummaryReader, lack: str = "") -> Axis:
    gaps = sorted(last + 1 for _, last in missing_steps(reader.history).values())
    return BY_STEP._replace(gaps=tuple(gaps), lack=lack)


def against_metric(reader: SummaryReader, metric: str, window: Span | None, detail: int) -> Axis:
    """An axis of steps, on which curves lie at a metric's values."""
    axis, against = _by_step(reader), MetricX(reader, metric, window, detail)
    # A counter that a restart resets would draw a line back across the plot.
    gaps = axis.gaps if against.is_rising else tuple(sorted({*axis.gaps, *_restarts(reader.history)}))
    return axis._replace(gaps=gaps, against=against)


def _by_metric(reader: SummaryReader, metric: str, window: Span | None, detail: int) -> Axis:
    axis = against_metric(reader, metric, window, detail)
    assert axis.against is not None
    if lack := axis.against.why_no_axis():
        return axis._replace(lack=lack)
    steps, xs = axis.against.knots
    rising = np.diff(np.maximum.accumulate(xs), prepend=-np.inf) > 0
    if rising.sum() < 2:
        return axis._replace(lack=f"“{metric}” does not always rise")
    return axis._replace(unit=metric, steps=steps[rising].astype(np.float64), xs=xs[rising])


def make_axis(reader: SummaryReader, kind: str, window: Span | None, detail: int = 1) -> Axis:
    """The window has knots of its own, so that a deep zoom is exact."""
    knots, axis = _KNOTS * detail, _by_step(reader)._replace(unit=kind)
    if kind == "step":
        return axis
    if kind not in USUAL_AXES:
        return _by_metric(reader, kind, window, detail)
    steps: Steps | Floats
    if kind == "epoch":
        # The epochs at the window's ends begin and end outside it.
        margin = bucket_width(*reader.span, knots)
        near = [window, (window[0] - margin, window[1] + margin)] if window else []
        if (epochs := epoch_knots(reader, [reader.span, *near], knots)) is None:
            return _by_step(reader, "no whole epoch yet")
        steps, xs, axis = epochs.steps, epochs.epochs, axis._replace(guessed=epochs.guessed)
    elif kind == "samples":
        if (counted := _share_counted(reader, knots)) < _LEAST_SHARE_COUNTED:
            return _by_step(reader, "samples not counted at every step")
        steps, xs = _samples(reader, window, knots)
        axis = axis._replace(guessed=EVERY_STEP if counted < 1 else ())
    else:
        gaps = _stops(reader, window)
        steps, xs = _times(reader, window, knots, gaps)
        origin = _start(reader.history, xs) if kind == "elapsed" else 0.0
        axis, xs = axis._replace(gaps=gaps, origin=origin), xs - origin
    steps, xs = steps[np.isfinite(xs)], xs[np.isfinite(xs)]
    rising = np.diff(np.maximum.accumulate(xs), prepend=-np.inf) > 0
    if rising.sum() < 2:
        return _by_step(reader, _NO_DATA.get(kind, "no time data"))
    return axis._replace(steps=steps[rising].astype(np.float64), xs=xs[rising])


def x_in_attempt(axis: Axis, history: History, number: int, step: int) -> float:
    """Where one attempt took a step, which a later one may have taken elsewhere. NaN if it had no x."""
    index, steps = history.attempt_index, np.array([step])
    if axis.origin is not None or axis.against:
        for ranks in index.training_ranks:
            is_replaced = (
                ranks and index.number_of[ranks[0].stream] == number and step >= ranks[0].superseded_from
            )
            if is_replaced and axis.against:
                return float(axis.against.in_attempt(ranks, steps)[0])
            if is_replaced and axis.origin is not None and (span := attempt_span(ranks[0], None, last=step)):
                return _time_of(ranks[0], span[1]) - axis.origin
    return float(axis.against.at(steps)[0][0] if axis.against else axis.x(step))


def _share_counted(reader: SummaryReader, knots: int) -> float:
    """Of the steps from the first count of samples to the last. A sum without the others is too small."""
    if (span := reader.history.span(names.SAMPLES)) is None:
        return 1.0
    buckets, _ = reader.buckets(Logged(names.SAMPLES), reader.span, knots)
    return int(buckets["count"].sum()) / (span[1] - span[0] + 1)


def _samples(reader: SummaryReader, window: Span | None, knots: int) -> tuple[Steps, Floats]:
    quantity = Logged(names.SAMPLES)
    fine, _ = reader.buckets(quantity, window or (LAST, FIRST), knots)
    inside = [int(fine["first_step"][0]), int(fine["last_step"][-1]) + 1] if len(fine["step"]) else []
    coarse, _ = reader.buckets_apart(quantity, reader.span, knots, inside)
    is_outside = np.searchsorted(inside, coarse["first_step"], "right") != 1
    steps, counts = (np.append(coarse[name][is_outside], fine[name]) for name in ("last_step", "total"))
    order = steps.argsort()
    return steps[order], np.cumsum(counts[order])


def _restarts(history: History) -> tuple[int, ...]:
    """The first steps of the later attempts that no still later one has replaced."""
    starts = history.restart_steps()
    return tuple(step for at, step in enumerate(starts) if step < min(starts[at + 1 :], default=LAST))


def _stops(reader: SummaryReader, window: Span | None) -> tuple[int, ...]:
    """The first step after each downtime and each pause."""
    gaps = {*_restarts(reader.history), *cell_pauses(reader.history)}
    for clock in _clocks(reader.history)[-1:]:
        gaps |= long_waits(reader, clock, list(filter(None, (reader.span, window))), gaps)
    return tuple(sorted(gaps))


def _clocks(history: History) -> list[Clock]:
    """The loss's time stands for its step, on the lowest rank."""
    usual = [name for name in (history.role(names.LOSS), names.STEP_TIME) if name and name in history.metrics]
    return [Clock(name, min(history.spans(name), default=0)) for name in usual or list(history.metrics)[:1]]


def _start(history: History, times: Floats) -> float:
    """When the first attempt's first rank began, which is before its first step."""
    starts = [stream.started for stream in history.streams.values() if stream.started is not None]
    return min([*starts, *times[np.isfinite(times)][:1].tolist()], default=0.0)


def _times(
    reader: SummaryReader, window: Span | None, knots: int, gaps: Sequence[int]
) -> tuple[Steps, Floats]:
    known = []
    for clock in _clocks(reader.history):
        for steps in filter(None, (reader.span, window)):
            buckets, _ = reader.buckets_apart(clock, steps, knots, gaps)
            known += [(buckets[f"{end}_step"], buckets[end]) for end in ("first", "last")]
    known.append(_ends_of_stretches(reader.history, gaps))
    unique, order = np.unique(np.concatenate([steps for steps, _ in known]), return_index=True)
    return unique, np.concatenate([times for _, times in known])[order]


def _ends_of_stretches(history: History, gaps: Sequence[int]) -> tuple[Steps, Floats]:
    """The first and last step of any metric between two gaps, so that no step is placed in one."""
    steps, times = [], []
    for ranks in filter(None, history.attempt_index.training_ranks):
        first, last = attempt_span(ranks[0], None, last=ranks[0].superseded_from - 1) or (0, -1)
        for start, stop in pairwise([first, *(gap for gap in gaps if first < gap <= last), last + 1]):
            for step in attempt_span(ranks[0], None, start, stop - 1) or ():
                steps.append(step)
                times.append(_time_of(ranks[0], step))
    return np.array(steps, np.int64), np.array(times, np.float64)


def _time_of(attempt: RankAttempt, step: int) -> float:
    """Of a step's first row, since an evaluation may be logged at it much later."""
    return float(min(part.points.times.min() for part in raw_points(attempt, None, step, step)))
