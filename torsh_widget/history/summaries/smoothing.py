"""A debiased exponential mean of logged values. It does not depend on which steps are asked for."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from ..points import NO_POINTS, Floats, Points, Steps, concatenate, timeless
from ..store import History
from ..summary_store import Lasting

Read = Callable[[History, int, int], Points]

_FORGOTTEN = 1e-30  # a value with less weight than this cannot move a float64 mean
_MOST_KNOWN = 1 << 15


def smooth(values: Floats, weight: float) -> Floats:
    return pd.Series(values).ewm(alpha=1 - weight, adjust=True).mean().to_numpy()


class Smoother(Lasting):
    lasting = ("_known",)

    def __init__(self, read: Read, weight: float) -> None:
        self._read, self._weight = read, weight
        super().__init__()
        self._known = NO_POINTS

    def at(self, history: History, run_start: int, steps: Steps) -> Floats:
        """The smoothed values at these steps, each of which has a finite value."""
        known = self._known.take(self._known.steps < history.changed_from(self.watermark))
        values = known.at(steps)
        if (missing := np.isnan(values)).any():
            points = self._with_past(history, run_start, int(steps[missing][0]), int(steps[missing][-1]))
            values[missing] = points._replace(values=smooth(points.values, self._weight)).at(steps[missing])
        # Earlier answers are kept too, since another viewer may have zoomed elsewhere.
        both = concatenate([timeless(steps, values), known if len(known.steps) < _MOST_KNOWN else NO_POINTS])
        self._known = both.take(np.unique(both.steps, return_index=True)[1])
        return values

    def _with_past(self, history: History, run_start: int, first: int, last: int) -> Points:
        needed = math.ceil(math.log(_FORGOTTEN) / math.log(self._weight))
        past = finite_points_before(self._read, history, run_start, first, needed)
        return concatenate([past, finite_points(self._read, history, first, last)])


def finite_points(read: Read, history: History, first: int, last: int) -> Points:
    points = concatenate([read(history, *piece) for piece in history.pieces(first, last)])
    return points.take(np.isfinite(points.values))


def finite_points_before(read: Read, history: History, run_start: int, step: int, needed: int) -> Points:
    """At least so many, if the series has them."""
    parts: list[Points] = []
    reach = needed
    while step > run_start and needed > 0:
        parts.insert(0, finite_points(read, history, step - reach, step - 1))
        step, reach, needed = step - reach, reach * 4, needed - len(parts[0].steps)
    return concatenate(parts)
