"""One value a step, and the rules that get there from what was logged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Steps = NDArray[np.int64]

FIRST, LAST = -(1 << 62), 1 << 62  # beyond every step


class Points(NamedTuple):
    steps: Steps
    values: Floats
    times: Floats

    def take(self, which: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Points":
        return Points(self.steps[which], self.values[which], self.times[which])

    def at(self, steps: Steps, missing: float = np.nan) -> Floats:
        """The values at these steps."""
        if not len(self.steps):
            return np.full(len(steps), missing)
        index = np.minimum(np.searchsorted(self.steps, steps), len(self.steps) - 1)
        return np.where(self.steps[index] == steps, self.values[index], missing)


NO_POINTS = Points(np.empty(0, np.int64), np.empty(0), np.empty(0))


class Raw(NamedTuple):
    """Points as they were sent: in any order, and perhaps several a step."""

    points: Points
    age: int  # higher for a later attempt
    measured: bool


def concatenate(parts: Sequence[Points]) -> Points:
    return Points(*map(np.concatenate, zip(NO_POINTS, *parts, strict=True)))


def group_starts(keys: Steps) -> NDArray[np.intp]:
    """Where each run of equal keys begins."""
    return np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))


def resolve(parts: Sequence[Raw]) -> Points:
    """One value a step, whatever order the parts arrived in.

    A later attempt beats an earlier one, and a logged value a measured one. Then logged
    repeats are averaged, while of measured ones the newest counts.
    """
    points = concatenate([part.points for part in parts])
    if (points.steps[1:] > points.steps[:-1]).all():
        return points
    priority = np.repeat(
        [2 * part.age + (not part.measured) for part in parts], [len(part.points.steps) for part in parts]
    )
    order = np.lexsort((points.values, points.times, priority, points.steps))
    points, priority = points.take(order), priority[order]
    is_last = np.append(points.steps[1:] != points.steps[:-1], True)
    winning = priority[is_last][np.cumsum(is_last) - is_last]
    return combine_sorted(points.take(is_last | ((priority == winning) & (priority % 2 == 1)))).mean


class Combined(NamedTuple):
    """Several values a step, such as those of all ranks. Times are each step's latest."""

    steps: Steps
    times: Floats
    total: Floats
    low: Floats
    high: Floats
    counts: NDArray[np.intp]

    @property
    def mean(self) -> Points:
        # Rounding must not move the mean of equal values.
        return Points(self.steps, np.clip(self.total / self.counts, self.low, self.high), self.times)

    @property
    def sum(self) -> Points:
        return Points(self.steps, self.total, self.times)


def combine(parts: Sequence[Points]) -> Combined:
    points = concatenate(parts)
    return combine_sorted(points.take(np.argsort(points.steps, kind="stable")))


def combine_sorted(points: Points) -> Combined:
    starts = group_starts(points.steps)
    with np.errstate(invalid="ignore", over="ignore"):
        return Combined(
            steps=points.steps[starts],
            times=np.maximum.reduceat(points.times, starts),
            total=np.add.reduceat(points.values, starts),
            low=np.minimum.reduceat(points.values, starts),
            high=np.maximum.reduceat(points.values, starts),
            counts=np.diff(starts, append=len(points.steps)),
        )
