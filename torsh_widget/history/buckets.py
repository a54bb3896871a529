"""Summaries of ranges of steps. Buckets are aligned powers of two, so they hold still as a run grows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .points import FIRST, LAST, Floats, Points, Steps, group_starts
from .store import History, Watermark

Columns = dict[str, NDArray[Any]]  # of equal length, one of them named "step"


def bucket_width(first: int, last: int, most_buckets: int) -> int:
    width = 1
    while last // width - first // width >= most_buckets and width < LAST:
        width *= 2
    return width


def extremes(steps: Steps, values: Floats, width: int) -> NDArray[np.intp]:
    """The indices of each bucket's least, greatest and first non-finite value, in order."""
    if width == 1 or not len(steps):
        return np.arange(len(steps))
    buckets = steps // width
    starts = group_starts(buckets)
    sizes = np.diff(starts, append=len(steps))
    finite = np.isfinite(values)
    only_finite = np.where(finite, values, np.nan)
    wanted = [
        only_finite == np.repeat(pick.reduceat(only_finite, starts), sizes) for pick in (np.fmin, np.fmax)
    ]
    matches = [np.flatnonzero(mask) for mask in (*wanted, ~finite)]
    return np.unique(np.concatenate([index[group_starts(buckets[index])] for index in matches]))


def thin(points: Points, most: int) -> Points:
    """At most `most` of the points: each bucket's extremes, and both ends where there is room."""
    steps, values, _ = points
    if len(steps) <= most:
        return points
    a_bucket = 2 if np.isfinite(values).all() else 3
    if most < 2 + 2 * a_bucket:
        overall = extremes(np.zeros_like(steps), values, 2)
        by_importance = [
            *sorted(overall, key=lambda index: not np.isfinite(values[index])),
            len(steps) - 1,
            0,
        ]
        return points.take(np.sort(list(dict.fromkeys(by_importance))[:most]))
    width = bucket_width(int(steps[0]), int(steps[-1]), (most - 2) // a_bucket)
    return points.take(np.union1d(extremes(steps, values, width), [0, len(steps) - 1]))


def bucket_means(points: Points, width: int) -> Points:
    """The mean of the finite values in each bucket, at the bucket's first step."""
    points = points.take(np.isfinite(points.values))
    starts = group_starts(points.steps // width)
    means = np.add.reduceat(points.values, starts) / np.diff(starts, append=len(points.steps))
    return Points(points.steps[starts] // width * width, means, points.times[starts])


class Summary:
    """Bucketed columns over the whole run. When data arrives, only the buckets it touches are redone."""

    def __init__(self, summarise: Callable[[History, int, int], Columns], most_buckets: int) -> None:
        """`summarise(history, first, width)` gives the columns from step `first` on."""
        self.width = 1
        self._summarise = summarise
        self._most_buckets = most_buckets
        self._watermark = Watermark()
        self._columns: Columns | None = None
        self._depends_on: object = None

    def columns(self, history: History, depends_on: object = None) -> Columns:
        """The summary now. It is redone whole when `depends_on` differs from the last call's."""
        changed_from = history.changed_from(self._watermark)
        known, self._columns = self._columns, None  # an interrupted update must not leave a stale tail
        if depends_on != self._depends_on:
            known, self._depends_on = None, depends_on
        if known is not None and changed_from == LAST:
            self._columns = known
            return known
        width = bucket_width(*(history.span() or (0, 0)), self._most_buckets)
        if known is None or width != self.width or changed_from == FIRST:
            self.width = width
            self._columns = self._summarise(history, FIRST, width)
        else:
            first = changed_from // width * width
            kept, tail = known["step"] < first, self._summarise(history, first, width)
            self._columns = {name: np.concatenate([known[name][kept], tail[name]]) for name in tail}
        return self._columns
