"""Metrics whose steps count epochs, at the steps of the training after which they were logged."""

import numpy as np

from .grid import Grid, grid_of
from .points import FIRST, LAST, NO_POINTS, Points, Steps, concatenate, resolve
from .restarts import RankAttempt
from .store import History, raw_points
from .training_clock import clock_of


def counts_epochs(history: History) -> set[str]:
    """The metrics of which a worker has said so."""
    launches = history.attempt_index.since_last_rerun
    return {name for launch in launches for stream in launch for name in stream.plan.by_epoch}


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


def training_step(history: History, metric: str, step: int) -> int:
    """For one of a metric's own steps."""
    return next((own for own, epoch in _pairs(history, metric) if epoch == step), step)


def stated_epoch(history: History, metric: str, step: int) -> int | None:
    """The metric's own step, for one of the training's. None unless it counts epochs."""
    return next((epoch for own, epoch in _pairs(history, metric) if own == step), None)


def _pairs(history: History, metric: str) -> list[tuple[int, int]]:
    if metric not in counts_epochs(history) or (rank := min(history.spans(metric), default=None)) is None:
        return []
    points, epochs = _moved(history, metric, rank)
    return list(zip(points.steps.tolist(), epochs.tolist(), strict=True))


def _moved(history: History, metric: str, rank: int) -> tuple[Points, Steps]:
    """With the epoch that each was logged for. Those of steps that a restart abandoned are left out."""
    parts, epochs = [NO_POINTS], [NO_POINTS.steps]
    for attempt in history.attempts(rank):
        if raw := raw_points(attempt, metric, FIRST, LAST):
            points = resolve(raw)
            steps = _steps_at(history, attempt, points.times.tolist())
            is_kept = steps < attempt.superseded_from
            parts.append(Points(steps, points.values, points.times).take(is_kept))
            epochs.append(points.steps[is_kept])
    whole = concatenate(parts)
    # Of several for one step, the last counts.
    newest = len(whole.steps) - 1 - np.unique(whole.steps[::-1], return_index=True)[1]
    return whole.take(newest), np.concatenate(epochs)[newest]


def _steps_at(history: History, attempt: RankAttempt, times: list[float]) -> Steps:
    start = attempt.stream.plan.first_step or 0
    if (clock := clock_of(history, attempt)) is None:
        return np.full(len(times), start, np.int64)
    kept: dict[tuple[int, int], dict[float, int]] = history.summary("steps at times", dict)
    known, steps = kept.setdefault((attempt.stream.id, attempt.rank), {}), []
    for time in times:
        if (step := known.get(time)) is None:
            step = start if (reached := clock.step_at(time)) is None else reached
            if step < clock.span[1] and not attempt.stream.missing_frames:  # or else rows may yet come
                known[time] = step
        steps.append(step)
    return np.array(steps, np.int64)
