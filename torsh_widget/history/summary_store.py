"""A history's summaries, and the news by which each redoes only its tail."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar
from weakref import WeakSet

from msgspec import Struct

from . import plain_data
from .points import FIRST, LAST

Summary = TypeVar("Summary")

_MOST_SUMMARIES = 192
_MOST_OF_VIEWS = 160


class Watermark:
    """The lowest step that changed since its owner last asked, so that a cache redoes only its tail."""

    def __init__(self) -> None:
        self.changed_from = FIRST


class Lasting:
    """A summary that outlives the process. The `repr` of its key must tell it from all others."""

    lasting: ClassVar[tuple[str, ...]]  # its attributes that are saved; see `plain_data.py`

    def __init__(self) -> None:
        self.watermark = Watermark()


class SavedSummary(Struct, array_like=True):
    changed_from: int
    attributes: plain_data.Encoded


class SummaryStore:
    def __init__(self) -> None:
        self.has_unsaved_work = False  # some summary has had to read much
        self._of_run: dict[object, Any] = {}  # the last used last
        self._of_views: dict[object, Any] = {}  # apart, so that zooming about cannot push the others out
        self._watermarks: WeakSet[Watermark] = WeakSet()
        self._changed_from = LAST
        self._saved: dict[str, SavedSummary] = {}  # by an earlier process, and not yet asked for
        self._since_saved = Watermark()

    def note_change(self, step: int) -> None:
        if step < self._changed_from:
            self._changed_from = step

    def clear(self) -> None:
        self._of_run, self._of_views, self._saved, self._changed_from = {}, {}, {}, FIRST

    def hand_watermarks_to(self, other: "SummaryStore") -> None:
        """For their owners, all steps have then changed."""
        for watermark in self._watermarks:
            watermark.changed_from = FIRST
            other._watermarks.add(watermark)

    def changed_from(self, watermark: Watermark) -> int:
        """The lowest step that changed since the last call with this watermark; `LAST` if none did."""
        step, watermark.changed_from = self.peek(watermark), LAST
        return step

    def peek(self, watermark: Watermark) -> int:
        """As `changed_from`, but the watermark stays where it is."""
        self._watermarks.add(watermark)
        if self._changed_from != LAST:
            for other in self._watermarks:
                other.changed_from = min(other.changed_from, self._changed_from)
            self._changed_from = LAST
        return watermark.changed_from

    def get(self, key: object, make: Callable[[], Summary], *, is_of_view: bool = False) -> Summary:
        """The summary of this key. The least used are dropped when there are many."""
        kept, most = (self._of_views, _MOST_OF_VIEWS) if is_of_view else (self._of_run, _MOST_SUMMARIES)
        summary: Summary = kept.pop(key) if key in kept else self._made(key, make)
        kept[key] = summary
        if len(kept) > most:
            del kept[next(iter(kept))]
        return summary

    def _made(self, key: object, make: Callable[[], Summary]) -> Summary:
        summary = make()
        if isinstance(summary, Lasting) and self._saved and (saved := self._saved.pop(repr(key), None)):
            vars(summary).update(zip(summary.lasting, plain_data.decode(saved.attributes), strict=True))
            self.changed_from(summary.watermark)
            summary.watermark.changed_from = min(saved.changed_from, self.peek(self._since_saved))
        return summary

    def saved(self) -> dict[str, SavedSummary]:
        """The lasting ones, the last used last."""
        since = self.peek(self._since_saved)
        saved = {
            key: SavedSummary(min(s.changed_from, since), s.attributes) for key, s in self._saved.items()
        }
        for key, summary in (*self._of_views.items(), *self._of_run.items()):
            if isinstance(summary, Lasting):
                attributes = plain_data.encode([getattr(summary, name) for name in summary.lasting])
                if attributes is not None:
                    saved[repr(key)] = SavedSummary(self.peek(summary.watermark), attributes)
        return dict(list(saved.items())[-(_MOST_SUMMARIES + _MOST_OF_VIEWS) :])

    def restore(self, saved: dict[str, SavedSummary]) -> None:
        """They must be of the rows as these are now."""
        self._saved = saved
        self.changed_from(self._since_saved)
