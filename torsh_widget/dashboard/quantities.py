"""The series that plots draw. Each class has a `read` method that gives its values for a range of steps.

The history caches a series' summaries in a dict, with the instance as the key. So each class is a frozen
dataclass, whose fields must include everything that changes its values.
"""

from dataclasses import dataclass

import numpy as np

from .. import metric_names as names
from ..analysis import timing
from ..analysis.stages import Stages
from ..history.grid import Grid
from ..history.points import Combined, alone
from ..history.store import History


@dataclass(frozen=True)
class StepsASecond:
    def read(self, history: History, first: int, last: int) -> Combined:
        step = history.across_ranks(names.STEP_TIME, first, last).mean
        return alone(step._replace(values=1000 / np.where(step.values > 1e-9, step.values, np.nan)))


@dataclass(frozen=True)
class BalancePercent:
    is_logged: bool  # a logged balance replaces the derived one at every step
    stages: tuple[Stages, ...]

    def read(self, history: History, first: int, last: int) -> Combined:
        points = timing.balance(history, first, last)
        return alone(points._replace(values=points.values * 100))


@dataclass(frozen=True)
class ByRank:
    metric: str | None  # None is own time

    def read(self, history: History, first: int, last: int) -> Grid:
        if self.metric is None:
            return timing.own_times(history, first, last)
        return history.grid(self.metric, first, last)


@dataclass(frozen=True)
class Clock:
    """When one rank logged a metric, in Unix seconds."""

    metric: str
    rank: int

    def read(self, history: History, first: int, last: int) -> Combined:
        points = history.points(self.metric, self.rank, first, last)
        return alone(points._replace(values=points.times))
