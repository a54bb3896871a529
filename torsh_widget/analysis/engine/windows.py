"""Tables of steps by ranks, and the aligned windows that their steps fall into."""

import numpy as np
from numpy.typing import NDArray

from ...history.grid import Flags
from ...history.points import Floats, Steps, group_starts
from ..reductions import known_mean as known_mean, quantile as quantile

WINDOW = 10

Indices = NDArray[np.intp]


def total(values: Floats) -> float:
    """A sum that does not depend on how its terms are grouped."""
    return float(np.nansum(np.round(values * 1024))) / 1024


class Windows:
    """Groups ascending steps into aligned windows of `WINDOW` steps, leaving out the empty ones.

    One with fewer than `least` steps is joined by those after it, so only the last can be short.
    """

    def __init__(self, steps: Steps, least: int = 1) -> None:
        self.steps = steps
        self.starts = _joined(group_starts(steps // WINDOW), least)
        self.sizes = np.diff(self.starts, append=len(steps))
        self.short_from = int(steps[self.starts[-1]]) if len(steps) and self.sizes[-1] < least else None
        self.of_row = np.repeat(np.arange(len(self.starts)), self.sizes)

    def count(self, flags: Flags) -> Indices:
        return np.add.reduceat(flags, self.starts, dtype=np.intp)

    def sum(self, values: Floats) -> Floats:
        return np.add.reduceat(np.nan_to_num(values), self.starts)

    def quantile(self, values: Floats, share: float = 0.5) -> Floats:
        """Each window's quantile of values that come one to a step."""
        table = np.full((len(self.starts), self.sizes.max(initial=1)), np.nan)
        table[self.of_row, np.arange(len(self.steps)) - self.starts[self.of_row]] = values
        return quantile(table, share)

    def rows(self, windows: Indices) -> Indices:
        """The indices of the steps in these windows."""
        sizes = self.sizes[windows]
        offsets = np.repeat(self.starts[windows] - (np.cumsum(sizes) - sizes), sizes)
        return np.asarray(offsets + np.arange(sizes.sum()))


def _joined(starts: Indices, least: int) -> Indices:
    if (np.diff(starts) >= least).all():
        return starts
    following, kept = starts.searchsorted(starts + least).tolist(), [0]
    while following[kept[-1]] < len(starts):
        kept.append(following[kept[-1]])
    return starts[kept]
