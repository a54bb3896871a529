"""A metric's whole course in a few hundred numbers, however long the run is."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from typing_extensions import Self

from ... import metric_names as names
from ...history.points import Floats, Steps

_MOST_CELLS = 243
_KEPT_VALUES = 81  # at each end
_KEPT_HIGHS = 3
_TINY = 1e-12
_NEAR_ZERO = 0.002


class Cells(NamedTuple):
    """Runs of consecutive values, each with its first and last step and its middle value."""

    firsts: Steps
    lasts: Steps
    values: Floats

    def part(self, which: slice) -> "Cells":
        """A copy, since a view would keep a whole page alive."""
        return Cells(self.firsts[which].copy(), self.lasts[which].copy(), self.values[which].copy())

    def then(self, later: "Cells") -> "Cells":
        return Cells(
            np.concatenate([self.firsts, later.firsts]),
            np.concatenate([self.lasts, later.lasts]),
            np.concatenate([self.values, later.values]),
        )

    def highest(self, count: int) -> "Cells":
        """Of equal ones, the earliest."""
        places = np.arange(len(self.values))
        if len(places) > count:
            places = np.flatnonzero(self.values >= np.partition(self.values, -count)[-count])
        places = places[np.argsort(-self.values[places], kind="stable")[:count]]
        return Cells(self.firsts[places], self.lasts[places], self.values[places])

    def merged(self) -> tuple["Cells", "Cells"]:
        """One cell for each three, and those that are left over. A median ignores a lone spike."""
        whole = len(self.values) // 3 * 3
        a, b, c = (self.values[start:whole:3] for start in range(3))
        middle = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
        return Cells(self.firsts[:whole:3], self.lasts[2:whole:3], middle), self.part(slice(whole, None))


def _no_cells() -> Cells:
    return Cells(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


@dataclass(frozen=True)
class Curve:
    """The finite values of one metric. Cells are counted in values, so any way of logging looks alike."""

    metric: str | None = None
    count: int = 0
    cells: Cells = field(default_factory=_no_cells)  # each of 3 ** len(waiting) values
    waiting: tuple[Cells, ...] = ()  # by size, those that do not yet fill a cell of the next size
    head: Cells = field(default_factory=_no_cells)  # the first values, one to a cell
    tail: Cells = field(default_factory=_no_cells)  # and the last
    highs: Cells = field(default_factory=_no_cells)  # and the highest, which a median would hide
    lowest: float = np.inf
    lowest_step: int = 0

    def extended(self, metric: str | None, steps: Steps, values: Floats) -> Self:
        """With these later values. Another metric in the same role starts a new curve."""
        if not len(steps):
            return self
        if metric != self.metric:
            return type(self)(metric).extended(metric, steps, values)
        new = Cells(steps, steps, values)
        if self.count < 2 and _begins_with_a_part(metric, opening := self.head.then(new)):
            return type(self)(metric)._with(opening.part(slice(1, None)))
        return self._with(new)

    def _with(self, new: Cells) -> Self:
        carried, steps, values = new, new.firsts, new.values
        waiting = list(self.waiting)
        for size, earlier in enumerate(self.waiting):
            if len(carried.values):
                carried, waiting[size] = earlier.then(carried).merged()
        cells = self.cells.then(carried)
        while len(cells.values) > _MOST_CELLS:
            cells, rest = cells.merged()
            waiting.append(rest)
        first, last = slice(_KEPT_VALUES), slice(-_KEPT_VALUES, None)
        low = int(values.argmin())
        lowest, lowest_step = min((self.lowest, self.lowest_step), (float(values[low]), int(steps[low])))
        return replace(
            self,
            count=self.count + len(steps),
            cells=cells.part(slice(None)),
            waiting=tuple(waiting),
            head=self.head if self.count >= _KEPT_VALUES else self.head.then(new.part(first)).part(first),
            tail=self.tail.then(new.part(last)).part(last),
            highs=self.highs.then(new).highest(_KEPT_HIGHS),
            lowest=lowest,
            lowest_step=lowest_step,
        )

    @property
    def is_whole(self) -> bool:
        """Whether it is so short that `head` has every value."""
        return self.count <= _KEPT_VALUES

    @property
    def first_step(self) -> int:
        return int(self.head.firsts[0])

    @property
    def last_step(self) -> int:
        return int(self.tail.lasts[-1])

    @cached_property
    def gap(self) -> int:
        """How many steps usually lie between the latest values."""
        return int(median(np.diff(self.tail.firsts[-10:]))) if self.count > 1 else 1

    @cached_property
    def start(self) -> float:
        """Where it began. The very first value can be far off, as with an untrained batch norm."""
        early = median(self.head.values[:3])
        return max(early, min(float(self.head.values[0]), 15 * early))

    @cached_property
    def accumulates(self) -> bool:
        """Whether it began by growing by about its first value a step, as a sum or an average from 0 does."""
        first, steps = self.head.values[0], np.diff(self.head.firsts[:4])
        rises = np.diff(self.head.values[:4])
        # Between two logged values it may have taken in one more, or one for each step.
        each = (rises / first, rises / first / steps) if first > 0 and self.count > 2 else ()
        return any(bool(((shares > 0.5) & (shares < 1.15)).all()) for shares in each)

    @cached_property
    def begins_at_zero(self) -> bool:
        """As an agent's does before its first reward."""
        first, *next_ones = self.head.values[:2]
        return bool(first <= 0 or any(first < _NEAR_ZERO * min(value, 1) for value in next_ones))

    @cached_property
    def window(self) -> int:
        """How many cells make one level."""
        cells = len(self.cells.values)
        return 1 if cells < 12 else max(cells // 40 * 2 + 1, 3)

    @cached_property
    def levels(self) -> Floats:
        """The cells, smoothed."""
        return smoothed(self.cells.values, self.window)

    @cached_property
    def noise(self) -> float:
        """Of one cell, as a share of its value."""
        return noise(self.cells.values)

    def latest(self, count: int) -> float:
        """The middle one of the last so many values, for a sentence to quote."""
        values = np.sort(self.tail.values[-count:])
        return float(values[len(values) // 2])

    def between(self, first: float, last: float) -> Floats:
        """The cells that reach into a range of steps."""
        return self.cells.values[self.cells.lasts.searchsorted(first) : self._begun(last)]

    def level_at(self, step: int) -> float:
        """The level of the last cell that had begun by a step."""
        return float(self.levels[max(self._begun(step) - 1, 0)])

    def _begun(self, step: float) -> int:
        return int(self.cells.firsts.searchsorted(step, "right"))


def _begins_with_a_part(metric: str | None, cells: Cells) -> bool:
    """A loop that logs `running_loss / n` whenever `step % n == 0` begins with an nth of its loss."""
    if len(cells.values) < 2 or cells.firsts[0] > 1 or names.is_evaluation(metric or ""):
        return False
    gap = int(cells.firsts[1] - cells.firsts[0])
    return gap >= 5 and bool(0.3 * gap * cells.values[0] <= cells.values[1] <= 1.3 * gap * cells.values[0])


def median(values: Floats | Steps) -> float:
    """As NumPy's, in a tenth of its time on short arrays."""
    ordered = np.sort(values)
    return float(ordered[(len(ordered) - 1) // 2]) / 2 + float(ordered[len(ordered) // 2]) / 2


def smoothed(values: Floats, window: int) -> Floats:
    """A centred median over an odd window, which keeps a jump where it is. The ends repeat."""
    if window == 1 or len(values) < window:
        return values
    rows = np.clip(np.arange(len(values)) - window // 2, 0, len(values) - window)
    return np.sort(values[rows[:, None] + np.arange(window)], axis=1)[:, window // 2]


def noise(values: Floats) -> float:
    """The deviation of positive values from their trend, on a logarithmic scale: about a share of each."""
    if len(values) < 3:
        return 0.0
    logs = np.log(np.maximum(values, _TINY))
    shares = np.sort(np.abs(logs[1:-1] - logs[:-2] / 2 - logs[2:] / 2))
    # A high quantile also sees noise with two modes, as mixup has. Of few values, it would be the trend's.
    share, of_unit_noise = (0.5, 0.83) if len(shares) < 20 else (0.8, 1.57)
    return float(shares[int((len(shares) - 1) * share)]) / of_unit_noise
