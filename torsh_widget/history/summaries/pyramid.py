"""Summaries at every power-of-two width, so that a view costs the same however long the run is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..buckets import Columns, bucket_width
from ..points import FIRST, LAST
from ..store import History
from ..summary_store import Lasting

_PAGE_BUCKETS = 1024
_FAN_OUT = 8
_WORTH_SAVING = 256  # buckets made from rows at one time
_MOST_PIECES = 6  # viewers of one run may each have zoomed elsewhere


@dataclass
class _Page:
    columns: Columns
    stale_from: int


class Pyramid(Lasting):
    """Keeps a series' buckets at many widths, each merged from narrower ones. The narrowest are not kept."""

    lasting = "_pages", "_base", "_is_read"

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
        super().__init__()
        self._pages: dict[tuple[int, int], _Page] = {}  # by width and first step
        self._span = (0, 0)
        self._base = narrowest_kept
        self._is_read = False  # once pages are filled, reading ahead would only make them stale
        self._pieces: dict[tuple[int, int], _Page] = {}  # likewise, with the last used last

    def buckets(self, history: History, span: tuple[int, int], first: int, last: int, width: int) -> Columns:
        """The whole buckets that touch `first` to `last`. `span` holds all of the run's steps."""
        self._look(history, span)
        self._is_read |= first <= last and width >= self._base
        return self._range(history, first // width * width, last // width * width + width - 1, width)

    def read_ahead(self, history: History, span: tuple[int, int], first: int, last: int, width: int) -> None:
        """Summarise one stage of a view, while its rows are in memory, and no step beyond it."""
        self._look(history, span)
        if width >= self._base and not self._is_read:
            self._span = span[0], last
            try:
                self._range(history, first, last, self._base)
            finally:
                self._outdate(last + 1)

    def _look(self, history: History, span: tuple[int, int]) -> None:
        if (changed_from := history.changed_from(self.watermark)) != LAST:
            self._outdate(changed_from)
        self._span = span
        # A short run's whole view is kept too, or each refresh would read all steps of all ranks.
        narrowest = min(self._narrowest_kept, bucket_width(*span, _PAGE_BUCKETS))
        self._rebase(history, max(narrowest, bucket_width(*span, self._most_kept)))

    def _outdate(self, step: int) -> None:
        for page in (*self._pages.values(), *self._pieces.values()):
            page.stale_from = min(page.stale_from, step)

    def _rebase(self, history: History, base: int) -> None:
        """As the run grows, the narrowest pages are merged into wider ones and dropped."""
        if base > self._base and self._pages:
            if base <= self._base * _FAN_OUT:
                self._range(history, FIRST, LAST, base)
            self._pages = {key: page for key, page in self._pages.items() if key[0] >= base}
        self._base = base

    def _range(self, history: History, first: int, last: int, width: int) -> Columns:
        first, last = max(first, self._span[0] // width * width), min(last, self._span[1] | (width - 1))
        if first > last:
            return self._read(history, first, last, width)
        if width < self._base:
            return self._piece(history, first, last, width)
        size = width * _PAGE_BUCKETS
        starts = range(first // size * size, last + 1, size)
        return joined([between(self._page(history, start, width), first, last) for start in starts])

    def _page(self, history: History, start: int, width: int) -> Columns:
        def summarise(first: int, last: int) -> Columns:
            if width > self._base:
                return self._merge(
                    self._range(history, first, last, max(width // _FAN_OUT, self._base)), width
                )
            if min(last, self._span[1]) - max(first, self._span[0]) >= _WORTH_SAVING * width:
                history.summaries.has_unsaved_work = True
            # A wide bucket that is still filling would be read from its start at each refresh.
            filling = max(first, self._span[1] // width * width - width)
            if width <= self._narrowest_kept or last < self._span[1] or (width, start) not in self._pages:
                return self._read(history, first, last, width)
            fine = max(self._narrowest_kept, width // _PAGE_BUCKETS)
            newest = self._merge(self._piece(history, filling, last, fine), width)
            return joined([self._read(history, first, filling - 1, width), newest])

        page = _updated(
            self._pages.get((width, start)), start, start + width * _PAGE_BUCKETS - 1, width, summarise
        )
        self._pages[width, start] = page
        return page.columns

    def _piece(self, history: History, first: int, last: int, width: int) -> Columns:
        """Buckets narrower than the pages'. The last few ranges are kept: the next mostly overlaps one."""
        starts = [start for known, start in self._pieces if known == width and start <= first]
        page = self._pieces[width, max(starts)] if starts else None
        page = _updated(page, first, last, width, lambda first, last: self._read(history, first, last, width))
        page = _Page(between(page.columns, first, last), last + 1)
        others = [item for item in self._pieces.items() if item[0] != (width, first)]
        self._pieces = dict([*others, ((width, first), page)][-_MOST_PIECES:])
        return page.columns

    def _read(self, history: History, first: int, last: int, width: int) -> Columns:
        """In pieces, so that many ranks are never in memory over a long range."""
        pieces = list(history.pieces(first, min(last, self._span[1]), width)) or [(first, first - 1)]
        return joined([self._summarise(history, *piece, width) for piece in pieces])


def _updated(
    page: _Page | None, start: int, last: int, width: int, summarise: Callable[[int, int], Columns]
) -> _Page:
    if page is not None and page.stale_from > last:
        return page
    first = start if page is None else max(start, page.stale_from // width * width)
    sound = [] if page is None else [between(page.columns, start, first - 1)]
    return _Page(joined([*sound, summarise(first, last)]), LAST)


def between(columns: Columns, first: int, last: int) -> Columns:
    steps = columns["step"]
    rows = slice(steps.searchsorted(first), steps.searchsorted(last, "right"))
    return {name: column[rows] for name, column in columns.items()}


def joined(parts: list[Columns]) -> Columns:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
