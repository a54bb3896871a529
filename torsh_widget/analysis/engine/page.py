"""A range of steps as the rules read it. Each metric is read once, and only if a rule asks."""

from collections.abc import Iterable
from functools import cached_property, lru_cache

import numpy as np

from ... import metric_names as names
from ...history.epoch_steps import (
    counts_epochs,
    grid_by_training_step,
    has_non_finite,
    points_by_training_step,
)
from ...history.grid import Grid
from ...history.points import NO_POINTS, Floats, Steps
from ...history.store import WIDE, History
from .. import timing
from ..thresholds import Thresholds
from .step_times import StepTimes

_FEW = 8


@lru_cache(maxsize=8)
def _not_measured(metrics: tuple[str, ...]) -> frozenset[str]:
    return frozenset(name for name in metrics if name not in names.MEASURED and not names.metric_phase(name))


def lowest_rank(history: History, metric: str | None) -> int | None:
    """Of those that log a metric."""
    return None if metric is None else min(history.spans(metric), default=None)


class _Grids:
    def __init__(self, history: History, first: int, last: int) -> None:
        self.most_rows = 0
        self._history, self._range = history, (first, last)
        self._grids: dict[str | None, Grid] = {}

    def __call__(self, metric: str | None) -> Grid:
        if metric not in self._grids:
            self._grids[metric] = grid = grid_by_training_step(self._history, metric, *self._range)
            self.most_rows = max(self.most_rows, len(grid.steps))
        return self._grids[metric]


class Page:
    """What a rule reads at a time: steps `first` to `last` of the attempt that began at `began`."""

    def __init__(self, history: History, limits: Thresholds, first: int, last: int, began: int) -> None:
        self.history, self.limits = history, limits
        self.first, self.last, self.began = first, last, began
        self.ranks = history.ranks
        self.grid = _Grids(history, first, last)
        self._means: dict[str | None, tuple[Steps, Floats]] = {}
        self._parts: dict[tuple[int, int], Page] = {}

    def part(self, first: int, last: int) -> "Page":
        """Other steps of the same attempt. The rules that ask for them share one page."""
        if (first, last) == (self.first, self.last):
            return self
        if (first, last) not in self._parts:
            self._parts[first, last] = Page(self.history, self.limits, first, last, self.began)
        return self._parts[first, last]

    @property
    def begins_attempt(self) -> bool:
        return self.first == self.began

    def counted(self, so_far: int, more: int) -> int:
        """A count over the pages of one attempt."""
        return int(more) + (0 if self.begins_attempt else so_far)

    def role(self, role: str) -> str | None:
        """The metric that fills a role, as this page's attempt spells it."""
        return self.history.role(role, self.first)

    def mean(self, metric: str | None) -> tuple[Steps, Floats]:
        """The mean over the ranks that log a metric, at the steps where that is finite."""
        if metric not in self._means:
            grid = self.grid(metric)
            # Rank by rank, so that a sum does not depend on the page's shape.
            mean = grid.filled(0.0).cumsum(axis=1)[:, -1] / np.count_nonzero(grid.logged, axis=1)
            self._means[metric] = grid.steps[np.isfinite(mean)], mean[np.isfinite(mean)]
        return self._means[metric]

    def of_one_rank(self, metric: str | None) -> tuple[Steps, Floats]:
        """The finite values of a metric that all ranks share, as the lowest rank that logs it has them."""
        rank, points = lowest_rank(self.history, metric), NO_POINTS
        if metric is not None and rank is not None:
            points = points_by_training_step(self.history, metric, rank, self.first, self.last)
        return points.steps[np.isfinite(points.values)], points.values[np.isfinite(points.values)]

    def maybe_broken(self, besides: Iterable[str | None]) -> set[str]:
        """Logged metrics, among which are all that have a NaN or an infinity here.

        It looks at whole rows, which costs far less than a grid for each of many metrics.
        """
        wanted = _not_measured(tuple(self.history.metrics)).difference(besides)
        if not wanted or (len(self.ranks) >= WIDE and len(wanted) <= _FEW):  # such grids are at hand
            return set(wanted)
        by_epoch = counts_epochs(self.history) & wanted  # their rows lie at other steps
        found = {metric for metric in by_epoch if has_non_finite(self.history, metric)}
        for attempt in self.history.attempt_index.attempts:
            for table in attempt.tables if attempt.superseded_from > self.first else ():
                if not wanted.isdisjoint(table.names):
                    is_finite = np.isfinite(table.read_columns(None, self.first, self.last).values)
                    if not is_finite.all():
                        found.update(table.names[column] for column in np.flatnonzero(~is_finite.all(axis=0)))
        return found & wanted

    @cached_property
    def times(self) -> StepTimes:
        return StepTimes(self.history, self.grid, timing.timed_steps(self.grid), self.began)

    @cached_property
    def compared_times(self) -> StepTimes:
        """The times of only those steps at which the own time of at least two ranks is known."""
        times = self.times
        if times.has_peer_times.all():
            return times
        return StepTimes(self.history, self.grid, times.steps[times.has_peer_times], self.began)
