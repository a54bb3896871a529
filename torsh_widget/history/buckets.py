"""Summaries of ranges of steps. Buckets are aligned powers of two, so they hold still as a run grows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .points import LAST, Floats, Points, Steps, group_starts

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
