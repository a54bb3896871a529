"""Summaries at every power-of-two width, so that a view costs the same however long the run is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .buckets import Columns, bucket_width
from .points import LAST
from .store import History, Watermark

_PAGE_BUCKETS = 1024
_FAN_OUT = 8
_POINTS_A_READ = 1 << 19


@dataclass
class _Page:
    columns: Columns
    stale_from: int


class Pyramid:
    """Wide buckets are merged from narrower ones and kept. The narrowest are read anew each time."""

    def __init__(
        self,
        summarise: Callable[[History, int, int, int], Columns],
        merge: Callable[[Columns, int], Columns],
        narrowest_kept: int,
        most_kept: int,
    ) -> None:
        """`summarise(history, first, last, width)` reads a range; `merge(columns, width)` widens buckets."""
        self._summarise, self._merge = summarise, merge
        self._narrowest_kept, self._most_kept = narrowest_kept, most_kept
        self._watermark = Watermark()
        self._pages: dict[tuple[int, int], _Page] = {}  # by width and first step
        self._span = (0, 0)
        self._base = narrowest_kept

    def buckets(self, history: History, span: tuple[int, int], first: int, last: int, width: int) -> Columns:
        """The whole buckets that touch `first` to `last`. `span` holds all of the run's steps."""
        if (changed_from := history.changed_from(self._watermark)) != LAST:
            for page in self._pages.values():
                page.stale_from = min(page.stale_from, changed_from)
        self._span = span
        # A short run's whole view is kept too, or each refresh would read all steps of all ranks.
        narrowest = min(self._narrowest_kept, bucket_width(*span, _PAGE_BUCKETS))
        self._base = max(narrowest, bucket_width(*span, self._most_kept))
        return self._range(history, first // width * width, last // width * width + width - 1, width)

    def _range(self, history: History, first: int, last: int, width: int) -> Columns:
        first, last = max(first, self._span[0] // width * width), min(last, self._span[1] | (width - 1))
        if width < self._base or first > last:
            return self._read(history, first, last, width)
        size = width * _PAGE_BUCKETS
        starts = range(first // size * size, last + 1, size)
        columns = _joined([self._page(history, start, width) for start in starts])
        return _rows(columns, slice(*np.searchsorted(columns["step"], [first, last + 1])))

    def _page(self, history: History, start: int, width: int) -> Columns:
        page, last = self._pages.get((width, start)), start + width * _PAGE_BUCKETS - 1
        if page is not None and page.stale_from > last:
            return page.columns
        first = start if page is None else max(start, page.stale_from // width * width)
        if width == self._base:
            columns = self._read(history, first, min(last, self._span[1]), width)
        else:
            columns = self._merge(
                self._range(history, first, last, max(width // _FAN_OUT, self._base)), width
            )
        if page is not None:
            columns = _joined(
                [_rows(page.columns, slice(np.searchsorted(page.columns["step"], first))), columns]
            )
        self._pages[width, start] = _Page(columns, LAST)
        return columns

    def _read(self, history: History, first: int, last: int, width: int) -> Columns:
        """In pieces, so that many ranks are never in memory over a long range."""
        ranks = max(len(history.ranks), 1)
        piece = max(_POINTS_A_READ // ranks // width, (last - first) // width // ranks + 1) * width
        starts = range(first, max(last, first) + 1, piece)
        return _joined([self._summarise(history, at, min(at + piece - 1, last), width) for at in starts])


def _rows(columns: Columns, which: slice) -> Columns:
    return {name: column[which] for name, column in columns.items()}


def _joined(parts: list[Columns]) -> Columns:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
