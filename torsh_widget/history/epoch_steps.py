"""Metrics whose steps count epochs or the like, at the training's steps after which they were logged."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .. import metric_names as names
from .grid import Grid, grid_of
from .points import FIRST, LAST, NO_POINTS, Combined, Points, Steps, alone, concatenate, resolve
from .restarts import RankAttempt
from .spans import Span, attempt_span
from .store import History, raw_points
from .summaries.logged import Logged
from .training_clock import FAR_BEHIND, TrainingClock, clock_of, rows_of, tells_of_training

_MOST_VALUES = 20_000  # each new one has all of them read again
_FASTER, _FAR_FASTER = 8, 10  # times; an evaluator that falls behind the training stays within them
_BURST = 0.1  # of the time between two values
_MOST_COUNTERS = 3
_LEAST_IN_DOUBT = 3  # values


class _Placed(NamedTuple):
    """One attempt's values of a metric, at the training's steps."""

    points: Points
    own_steps: Steps
    settled: int  # so many of the first cannot move, whatever rows are yet to come
    rows: int


@dataclass
class _Known:
    version: int = -1
    by_epoch: frozenset[str] = frozenset()
    verdicts: dict[str, bool] = field(default_factory=dict)  # that no later row can change
    outlasting: dict[str, tuple[int, bool]] = field(default_factory=dict)  # as of so many rows
    broken: dict[str, tuple[int, bool]] = field(default_factory=dict)  # likewise
    apart: dict[str, tuple[int, bool]] = field(default_factory=dict)  # likewise
    sharing: dict[tuple[str, str, int], bool] = field(default_factory=dict)  # of so many first values
    placed: dict[tuple[str, int, int], tuple[RankAttempt, _Placed]] = field(default_factory=dict)


@dataclass(frozen=True)
class ByTrainingStep(Logged):
    """As `Logged`, for a metric that counts epochs."""

    def read(self, history: History, first: int, last: int) -> Combined:
        if self.rank is not None:
            return alone(points_by_training_step(history, self.metric, self.rank, first, last))
        return grid_by_training_step(history, self.metric, first, last).combined()


def said_to_count_epochs(history: History) -> set[str]:
    """The metrics of which a worker has said so."""
    launches = history.attempt_index.since_last_rerun
    return {name for launch in launches for stream in launch for name in stream.plan.by_epoch}


def counts_epochs(history: History) -> frozenset[str]:
    """Those too whose times show that the training takes several steps to one of theirs."""
    known = _known(history)
    if known.version != history.version:
        known.by_epoch = frozenset(said_to_count_epochs(history) | _seen_to_count_epochs(history, known))
        for (metric, _, _), (attempt, _) in list(known.placed.items()):
            _placed(history, attempt, metric)  # so that the summaries hear of values that have moved
        known.version = history.version
    return known.by_epoch


def steps_in_doubt(history: History) -> list[str]:
    """The metrics that stay at their own steps, though the training was far past them when they came."""
    by_epoch = counts_epochs(history)
    return [metric for metric in _behind(history) if metric not in by_epoch and _is_apart(history, metric)]


def points_by_training_step(history: History, metric: str, rank: int, first: int, last: int) -> Points:
    """As `History.points`, which it is for any other metric."""
    if metric not in counts_epochs(history):
        return history.points(metric, rank, first, last)
    points, _ = _moved(history, metric, rank)
    return points.take((first <= points.steps) & (points.steps <= last))


def grid_by_training_step(history: History, metric: str | None, first: int, last: int) -> Grid:
    if metric is None or metric not in counts_epochs(history):
        return history.grid(metric, first, last)
    return grid_of([points_by_training_step(history, metric, rank, first, last) for rank in history.ranks])


def span_by_training_step(history: History, metric: str | None, until: int) -> Span | None:
    """As `History.span`, which it is for any other metric."""
    if metric not in counts_epochs(history):
        return history.span(metric, until=until)
    steps = grid_by_training_step(history, metric, FIRST, until).steps
    return (int(steps[0]), int(steps[-1])) if len(steps) else None


def superseded_by_training_step(history: History, attempt: RankAttempt, metric: str) -> Points:
    """What an attempt logged in steps that a restart abandoned."""
    points = _placed(history, attempt, metric).points
    return points.take(points.steps >= attempt.superseded_from)


def training_step(history: History, metric: str, step: int) -> int:
    """For one of a metric's own steps."""
    return next((own for own, epoch in _pairs(history, metric) if epoch == step), step)


def stated_epoch(history: History, metric: str, step: int) -> int | None:
    """The metric's own step, for one of the training's. None unless it counts epochs."""
    return next((epoch for own, epoch in _pairs(history, metric) if own == step), None)


def has_non_finite(history: History, metric: str) -> bool:
    """Whether a metric that counts epochs has a NaN or an infinity. Asking costs less than placing it."""
    attempts = [one for one in history.attempt_index.attempts if metric in one.by_metric]
    known, rows = _known(history).broken, sum(rows_of(one, metric) for one in attempts)
    if known.get(metric, (-1,))[0] != rows:
        parts = (part for one in attempts for part in raw_points(one, metric, FIRST, LAST))
        known[metric] = rows, not all(np.isfinite(part.points.values).all() for part in parts)
    return known[metric][1]


def shares_steps(history: History, metric: str) -> bool:
    """Whether a value is left out, since a later one was logged after the same step of the training."""
    return any(
        len(_moved(history, metric, rank)[1]) < len(np.unique(_kept(history, metric, rank)[1]))
        for rank in history.spans(metric)
    )


def _known(history: History) -> _Known:
    return history.summary("metrics by epoch", _Known)


def _behind(history: History) -> list[str]:
    if (whole := history.span()) is None:
        return []
    return [
        metric
        for metric in history.metrics
        if metric not in history.measured and metric != names.EPOCH
        if (span := history.span(metric)) and FAR_BEHIND * span[1] < whole[1]
    ]


def _attempts_with(history: History, metric: str) -> list[RankAttempt]:
    return [one for one in history.attempts(min(history.spans(metric))) if metric in one.by_metric]


def _rows(history: History, metric: str) -> int:
    return sum(rows_of(one, metric) for one in _attempts_with(history, metric))


def _is_apart(history: History, metric: str) -> bool:
    known, rows = _known(history).apart, _rows(history, metric)
    if rows < _LEAST_IN_DOUBT:
        return False
    if known.get(metric, (-1,))[0] == rows:
        return known[metric][1]
    clock = clock_of(history, _attempts_with(history, metric)[-1])
    if clock is None or clock.metric is None or (span := attempt_span(clock.attempt, metric)) is None:
        return False
    time = _time_of(clock, metric, span[1])
    verdict = clock.reached(FAR_BEHIND * max(span[1], 0) + 1) < time
    if verdict or _is_past(clock, time):
        known[metric] = rows, verdict
    return verdict


def _is_past(clock: TrainingClock, time: float) -> bool:
    """Whether all rows up to a time have arrived."""
    return clock.reached(clock.span[1]) > time and not clock.attempt.stream.missing_frames


def _seen_to_count_epochs(history: History, known: _Known) -> set[str]:
    if not (behind := _behind(history)) or _restarts_count_epochs(history):
        return set()
    outpaced = {metric for metric in behind if _is_outpaced(history, known, metric)}
    found = {metric for metric in outpaced if _can_be_placed(history, known, metric)}
    if not found or not (others := set(behind) - outpaced):
        return found
    counters = sorted(found, key=lambda metric: (-_rows(history, metric), metric))[:_MOST_COUNTERS]
    return found | {
        metric
        for metric in others
        if any(_shares_counter(history, known, metric, other) for other in counters)
        if _can_be_placed(history, known, metric)
    }


def _shares_counter(history: History, known: _Known, metric: str, other: str) -> bool:
    """Whether another metric has the steps of its first two values, after the same steps of the training."""
    if (key := (metric, other, min(_rows(history, metric), 2))) in known.sharing:
        return known.sharing[key]
    opening, verdict = _opening(history, metric), True
    if not opening:
        return False
    for clock, step in opening:
        time = _time_of(clock, metric, step)
        verdict = (
            verdict
            and attempt_span(clock.attempt, other, step, step) is not None
            and clock.step_at(time) == clock.step_at(_time_of(clock, other, step))
        )
    verdict = verdict and clock.metric != metric and clock.reached(FAR_BEHIND * max(step, 0) + 1) < time
    if _is_past(clock, time):
        known.sharing[key] = verdict
    return verdict


def _restarts_count_epochs(history: History) -> bool:
    """Then they do not say which of the training's steps they abandon."""
    resumed = {stream for launch in history.attempt_index.since_last_rerun[1:] for stream in launch}
    return any(
        clock.is_finer_than_loss and FAR_BEHIND * (one.stream.plan.first_step or 0) + 1 < clock.span[0]
        for one in history.attempts(history.ranks[0])
        if one.stream in resumed and (clock := clock_of(history, one))
    )


def _can_be_placed(history: History, known: _Known, metric: str) -> bool:
    if (rows := _rows(history, metric)) > _MOST_VALUES:
        return False
    as_of, outlasts = known.outlasting.get(metric, (0, True))
    if outlasts or as_of != rows:
        outlasts = _outlasts(clock_of(history, _attempts_with(history, metric)[-1]), metric)
        known.outlasting[metric] = rows, outlasts
    return not outlasts


def _outlasts(clock: TrainingClock | None, metric: str) -> bool:
    """Whether the clock has stopped, so that three values or more would lie at its last step."""
    if clock is None or (span := attempt_span(clock.attempt, metric)) is None:
        return False
    for _ in range(2):
        if (span := attempt_span(clock.attempt, metric, last=span[1] - 1)) is None:
            return False
    return _time_of(clock, metric, span[1]) > clock.reached(clock.span[1])


def _is_outpaced(history: History, known: _Known, metric: str) -> bool:
    """It goes by the first two values that were logged during the training, so a live verdict stays."""
    if metric in known.verdicts:
        return known.verdicts[metric]
    if len(opening := _opening(history, metric)) < 2:
        return False
    (earlier, first), (clock, second) = opening
    began, time = _time_of(earlier, metric, first), _time_of(clock, metric, second)
    stride, start = second - first, max(int(earlier.steps_at(np.array([began]))[0]), earlier.span[0])
    # What the training loop itself logs cannot fall behind it.
    pace = FAR_BEHIND if tells_of_training(metric) else _FASTER
    least = max(start + stride * min(max(stride, pace), _FAR_FASTER), FAR_BEHIND * second + 1)
    # Equal times prove nothing, since a log may have them to the second.
    verdict = stride > 0 and clock.metric not in (metric, None) and clock.reached(least) < time
    verdict = verdict and not _precedes_bursts(clock, began, time)
    is_whole = not any(one.stream.missing_frames for one in _attempts_with(history, metric))
    if is_whole and _is_past(clock, time):
        known.verdicts[metric] = verdict
    return verdict


def _precedes_bursts(clock: TrainingClock, first: float, second: float) -> bool:
    """Whether the losses between two values all came right after the first, and so may be of earlier work."""
    if not first < clock.began or (step := clock.step_at(second)) is None:
        return False
    return clock.reached(step) - first < _BURST * (second - first)


def _opening(history: History, metric: str) -> list[tuple[TrainingClock, int]]:
    """The steps of the first two values that were logged during the training."""
    current = {stream for launch in history.attempt_index.since_last_rerun for stream in launch}
    clocks = (clock_of(history, one) for one in _attempts_with(history, metric) if one.stream in current)
    return [(clock, step) for clock in clocks if clock for step in _first_two(clock.attempt, metric)][:2]


def _first_two(attempt: RankAttempt, metric: str) -> list[int]:
    first = attempt_span(attempt, metric)
    return [span[0] for span in (first, first and attempt_span(attempt, metric, first[0] + 1)) if span]


def _time_of(clock: TrainingClock, metric: str, step: int) -> float:
    return clock._replace(metric=metric).reached(step)


def _pairs(history: History, metric: str) -> list[tuple[int, int]]:
    if metric not in counts_epochs(history) or (rank := min(history.spans(metric), default=None)) is None:
        return []
    points, epochs = _moved(history, metric, rank)
    return list(zip(points.steps.tolist(), epochs.tolist(), strict=True))


def _moved(history: History, metric: str, rank: int) -> tuple[Points, Steps]:
    """With the epoch that each was logged for. Of several for one step, the last counts."""
    whole, epochs = _kept(history, metric, rank)
    newest = len(whole.steps) - 1 - np.unique(whole.steps[::-1], return_index=True)[1]
    return whole.take(newest), epochs[newest]


def _kept(history: History, metric: str, rank: int) -> tuple[Points, Steps]:
    """Without those of steps that a restart abandoned."""
    parts, epochs = [NO_POINTS], [NO_POINTS.steps]
    for attempt in history.attempts(rank):
        if metric in attempt.by_metric:
            points, own_steps, _, _ = _placed(history, attempt, metric)
            is_kept = points.steps < attempt.superseded_from
            parts.append(points.take(is_kept))
            epochs.append(own_steps[is_kept])
            if attempt.only_adds:  # an evaluation of an epoch that the training has had belongs there
                step_of = dict(zip(np.concatenate(epochs[:-1]), concatenate(parts[:-1]).steps, strict=True))
                steps = [step_of.get(*pair) for pair in zip(epochs[-1], parts[-1].steps, strict=True)]
                parts[-1] = parts[-1]._replace(steps=np.array(steps, np.int64))
    return concatenate(parts), np.concatenate(epochs)


def _placed(history: History, attempt: RankAttempt, metric: str) -> _Placed:
    known, key = _known(history), (metric, attempt.stream.id, attempt.rank)
    _, old = known.placed.get(key, (attempt, _Placed(NO_POINTS, NO_POINTS.steps, 0, 0)))
    if (rows := rows_of(attempt, metric)) == old.rows and (
        old.settled == len(old.own_steps) or known.version == history.version
    ):
        return old
    points = resolve(raw_points(attempt, metric, FIRST, LAST))
    same = old.settled if np.array_equal(points.times[: old.settled], old.points.times[: old.settled]) else 0
    steps = np.full(len(points.steps), attempt.stream.plan.first_step or 0, np.int64)
    settled = 0
    if (clock := _clock_for(history, attempt)) is not None:
        steps[:same] = old.points.steps[:same]
        new = clock.steps_at(points.times[same:])
        steps[same:] = np.where(new == FIRST, clock.attempt.stream.plan.first_step or 0, new)
        if not clock.attempt.stream.missing_frames:
            settled = int(np.logical_and.accumulate(steps < clock.span[1]).sum())
    if len(moved := np.setxor1d(old.points.steps, steps)) and old.rows:
        history.summaries.note_change(int(moved[0]))
    known.placed[key] = attempt, _Placed(points._replace(steps=steps), points.steps, settled, rows)
    return known.placed[key][1]


def _clock_for(history: History, attempt: RankAttempt) -> TrainingClock | None:
    """An attempt that only adds values goes by the training before it."""
    if not attempt.only_adds:
        return clock_of(history, attempt)
    earlier = (
        one
        for one in reversed(history.attempts(attempt.rank))
        if one.age < attempt.age and one.stream.subfolder == attempt.stream.subfolder
    )
    return next(filter(None, (clock_of(history, one) for one in earlier)), None)
