"""Each rank's totals over exactly one range of steps, without reading all of a long range."""

from functools import partial
from typing import Protocol

import numpy as np

from ..buckets import Columns, bucket_width
from ..points import Floats, Steps, group_starts
from ..spans import Span
from ..store import History
from ..summary_store import Watermark
from .pyramid import Pyramid

_NARROWEST_KEPT = 32
_MOST_CELLS_KEPT = 1 << 17  # of each figure
_FEW_CELLS = 1 << 16  # so many are read sooner than their summaries are made
_MOST_RANGES = 4  # viewers of one run may each have zoomed elsewhere


class RankFigures(Protocol):
    """Some figures of every rank. It is the key to their summaries, so equal ones must read the same."""

    def read(self, history: History, first: int, last: int) -> tuple[Steps, Floats]:
        """Ascending steps, and values as steps by figures by ranks. What is not known is NaN."""
        ...


def rank_totals(history: History, figures: RankFigures, steps: Span) -> tuple[Floats, Floats]:
    """The sum and the count of the finite values, each as figures by ranks."""
    return history.summary((figures, "totals"), partial(_Totals, figures, len(history.ranks))).over(
        history, steps
    )


class _Totals:
    def __init__(self, figures: RankFigures, ranks: int) -> None:
        self._figures, self._ranks = figures, max(ranks, 1)
        self._most_kept = max(_MOST_CELLS_KEPT // self._ranks, 4)
        self._watermark = Watermark()
        self._known: dict[Span, tuple[Floats, Floats]] = {}

    def over(self, history: History, steps: Span) -> tuple[Floats, Floats]:
        changed_from = history.changed_from(self._watermark)
        sound = [item for item in self._known.items() if item[0][1] < changed_from]
        self._known = dict(sound[-_MOST_RANGES:])
        if steps not in self._known:
            parts = self._parts(history, *steps)
            total, count = (
                np.concatenate([part[name] for part in parts]).sum(axis=0) for name in ("total", "count")
            )
            self._known[steps] = total, count
        return self._known[steps]

    def _parts(self, history: History, first: int, last: int) -> list[Columns]:
        """The whole buckets within the range come from the summaries, and the two ends from the rows."""
        span = history.span() or (0, 0)
        width = max(_NARROWEST_KEPT, bucket_width(*span, self._most_kept))
        start, stop = -(-first // width) * width, (last + 1) // width * width
        if start >= stop or (last - first) * self._ranks < _FEW_CELLS:
            ends, parts = [(first, last)], []
        else:
            ends = [(first, start - 1), (stop, last)]
            make = partial(Pyramid, self._buckets, _merged, _NARROWEST_KEPT, self._most_kept)
            pyramid = history.summary((self._figures, "totals by bucket"), make)
            parts = [pyramid.buckets(history, span, start, stop - 1, width)]
        pieces = [piece for end in ends if end[0] <= end[1] for piece in history.pieces(*end)]
        parts += [self._buckets(history, *piece, width) for piece in pieces]
        return parts or [self._buckets(history, first, first - 1, width)]

    def _buckets(self, history: History, first: int, last: int, width: int) -> Columns:
        steps, values = self._figures.read(history, first, last)
        finite = np.isfinite(values)
        return _merged({"step": steps, "total": np.where(finite, values, 0.0), "count": finite}, width)


@np.errstate(over="ignore", invalid="ignore")
def _merged(sums: Columns, width: int) -> Columns:
    starts = group_starts(sums["step"] // width)
    merged = {name: np.add.reduceat(sums[name], starts) for name in ("total", "count")}
    return merged | {"step": sums["step"][starts] // width * width}
