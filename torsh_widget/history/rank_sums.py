"""Buckets that keep each rank apart: a row a bucket and a column a rank, of totals and of counts."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .buckets import Columns
from .points import Points, group_starts
from .pyramid import Pyramid
from .store import History

RankReader = Callable[[History, int, int, int], Points]  # of a rank, a first step and a last

_NARROWEST_KEPT = 32


def rank_sums(read: RankReader, most_kept: int) -> Pyramid:
    """Only finite values count. It must be made anew when the history's ranks change."""
    return Pyramid(partial(_sums, read), _merge, _NARROWEST_KEPT, most_kept)


def _sums(read: RankReader, history: History, first: int, last: int, width: int) -> Columns:
    origin, ranks = first // width, history.ranks
    size = max(last // width - origin + 1, 0)
    total, count = np.zeros((size, len(ranks))), np.zeros((size, len(ranks)))
    for column, rank in enumerate(ranks):
        steps, values, _ = read(history, rank, first, last)
        finite = np.isfinite(values)
        bucket = steps[finite] // width - origin
        total[:, column] = np.bincount(bucket, values[finite], size)
        count[:, column] = np.bincount(bucket, minlength=size)
    return {"step": (np.arange(size) + origin) * width, "total": total, "count": count}


def _merge(sums: Columns, width: int) -> Columns:
    starts = group_starts(sums["step"] // width)
    with np.errstate(over="ignore", invalid="ignore"):
        merged = {name: np.add.reduceat(sums[name], starts) for name in ("total", "count")}
    return merged | {"step": sums["step"][starts] // width * width}
