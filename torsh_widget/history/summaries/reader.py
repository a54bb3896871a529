"""Reading a run's summaries. The history keeps them, so all who view one run share them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import numpy as np

from ..buckets import Columns, bucket_width
from ..grid import Grid
from ..points import FIRST, LAST, Combined, Floats, Points, Steps, group_starts
from ..spans import Span
from ..store import History
from ..summary_store import Summary, Watermark
from . import envelope
from .pyramid import Pyramid, joined
from .skipped import SkippedValues
from .smoothing import Smoother

NARROWEST_KEPT = 32
_MOST_BUCKETS_KEPT = 1 << 17
_FINER = 8  # buckets in one that is cut


class Quantity(Protocol):
    """A series over steps. It is the key to its summaries, so equal quantities must read the same."""

    def read(self, history: History, first: int, last: int) -> Combined: ...


class RankQuantity(Protocol):
    """A quantity with a column for each rank. It may have several figures for each step."""

    def read(self, history: History, first: int, last: int) -> Grid | tuple[Steps, Floats]: ...


@dataclass
class _CutBuckets:
    watermark: Watermark = field(default_factory=Watermark)
    by_start: dict[int, Columns] = field(default_factory=dict)


class SummaryReader:
    """Answers from summaries, and makes those that are missing. It is good while the run's lock is held."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.span = history.span() or (0, 0)
        self._planned: list[tuple[Pyramid, Span, int]] | None = None
        self._also_planned: set[Callable[[History, int], None]] = set()

    def buckets(self, quantity: Quantity, steps: Span, most: int) -> tuple[Columns, int]:
        """A quantity's envelope over a range of steps, and the width of its buckets."""
        width = bucket_width(*steps, most)
        return self.buckets_of_width(quantity, steps, width), width

    def buckets_of_width(self, quantity: Quantity, steps: Span, width: int) -> Columns:
        make = partial(
            Pyramid, partial(_envelopes, quantity), envelope.merge, NARROWEST_KEPT, _MOST_BUCKETS_KEPT
        )
        return self._view(quantity, make, steps, width)

    def buckets_apart(
        self, quantity: Quantity, steps: Span, most: int, cuts: Sequence[int]
    ) -> tuple[Columns, int]:
        """As `buckets`, but each of the ascending `cuts` begins a new bucket."""
        buckets, width = self.buckets(quantity, steps, most)
        if not cuts or width == 1:
            return buckets, width
        kept = self._kept((quantity, width, tuple(cuts)), _CutBuckets)
        changed_from = self.history.changed_from(kept.watermark)
        kept.by_start = {start: one for start, one in kept.by_start.items() if start + width <= changed_from}

        def cut(start: int) -> Columns:
            if start not in kept.by_start:
                kept.by_start[start] = self._cut(quantity, start, width, cuts)
            return kept.by_start[start]

        return _replace_cut(buckets, cuts, cut), width

    def _cut(self, quantity: Quantity, start: int, width: int, cuts: Sequence[int]) -> Columns:
        """One bucket in parts, which are merged from narrower buckets."""
        inside = [cut for cut in cuts if start < cut < start + width]
        finer, narrower = self.buckets(quantity, (start, start + width - 1), _FINER)
        finer = _replace_cut(finer, inside, lambda start: self._cut(quantity, start, narrower, inside))
        sides = np.searchsorted(inside, finer["first_step"], "right")
        parts = ({name: column[sides == side] for name, column in finer.items()} for side in np.unique(sides))
        return joined([envelope.merge(part, width) for part in parts])

    def rank_sums(self, quantity: RankQuantity, steps: Span, width: int, most_kept: int) -> Columns:
        """The "total" and the "count" of finite values, with a row a bucket and a column a rank."""
        make = partial(Pyramid, partial(_sums, quantity), _merged_sums, NARROWEST_KEPT, most_kept)
        return self._view((quantity, "by rank", most_kept), make, steps, width)

    def smoothed(self, quantity: Quantity, weight: float, steps: Steps) -> Floats:
        make = partial(Smoother, partial(_means, quantity), weight)
        return self.history.summary((quantity, weight), make).at(self.history, self.span[0], steps)

    def skipped(self, quantity: Quantity, steps: Steps, width: int) -> Columns:
        """The values before and between the finite ones at these steps. It reads their rows once."""
        kept = self._kept((quantity, width, int(steps[0])), partial(SkippedValues, partial(_means, quantity)))
        return kept.around(self.history, self.span[0], steps)

    def _kept(self, key: object, make: Callable[[], Summary]) -> Summary:
        return self.history.summaries.get(key, make, is_of_view=True)

    @contextmanager
    def reading_ahead(self) -> Iterator[None]:
        """Buckets asked for in here come back empty, and are then made in one pass over the rows."""
        self._planned, self._also_planned = [], set()
        planned = self._planned
        try:
            yield
        finally:
            self._planned = None
        for begin, end in self.history.stages():
            for pyramid, (first, last), width in planned:
                if first <= end and begin <= last:
                    pyramid.read_ahead(self.history, self.span, max(first, begin), end, width)
            for read_until in self._also_planned:
                read_until(self.history, end)

    def puts_off(self, read_until: Callable[[History, int], None]) -> bool:
        """True within `reading_ahead`, whose pass then calls it with the last step of each stage."""
        self._also_planned.add(read_until)
        return self._planned is not None

    def _view(self, key: object, make: Callable[[], Pyramid], steps: Span, width: int) -> Columns:
        pyramid = self.history.summary(key, make)
        if self._planned is not None:
            self._planned.append((pyramid, steps, width))
            steps = LAST, FIRST
        return pyramid.buckets(self.history, self.span, *steps, width)


def _replace_cut(buckets: Columns, cuts: Sequence[int], parts_of: Callable[[int], Columns]) -> Columns:
    """Each bucket that has values on both sides of a cut gives way to its parts."""
    first, last = (np.searchsorted(cuts, buckets[end], "right") for end in ("first_step", "last_step"))
    whole = {name: column[first == last] for name, column in buckets.items()}
    buckets = joined([whole, *map(parts_of, buckets["step"][first != last].tolist())])
    order = buckets["first_step"].argsort()
    return {name: column[order] for name, column in buckets.items()}


def _means(quantity: Quantity, history: History, first: int, last: int) -> Points:
    return quantity.read(history, first, last).mean


def _envelopes(quantity: Quantity, history: History, first: int, last: int, width: int) -> Columns:
    return envelope.of_points(quantity.read(history, first, last), width)


def _sums(quantity: RankQuantity, history: History, first: int, last: int, width: int) -> Columns:
    read = quantity.read(history, first, last)
    steps, values = read[0], read[1]
    finite = np.isfinite(values)
    return _merged_sums({"step": steps, "total": np.where(finite, values, 0.0), "count": finite}, width)


def _merged_sums(sums: Columns, width: int) -> Columns:
    starts = group_starts(sums["step"] // width)
    with np.errstate(over="ignore", invalid="ignore"):
        merged = {name: np.add.reduceat(sums[name], starts) for name in ("total", "count")}
    return merged | {"step": sums["step"][starts] // width * width}
