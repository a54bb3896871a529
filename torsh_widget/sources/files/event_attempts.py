"""Which attempt each picture, text and histogram of an event file belongs to.

In a log with any scalars, those and the purges decide where attempts begin, and media change none of that.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...history.storage.media_table import MediaRecords
from .event_file import Event, EventFile
from .reader import Integers, RowGroup, StartOver
from .row_assigner import SKIPPED
from .subfolders import prefix_of


@dataclass
class EventRows(RowGroup):
    events: list[Event] = field(default_factory=list)  # one for each row
    purge: Event | None = None


class NewMedia(NamedTuple):
    """The items of one name and kind that a file has gained."""

    subfolder: str
    file: EventFile
    name: str
    kind: str
    records: MediaRecords
    restarts: int  # in a log of only media, how many there were up to this file


def restarts_of_media(files: Iterable[EventFile]) -> dict[EventFile, int]:
    """Of one run. As with metrics, a restart is a new file that takes up a name at an earlier step."""
    restarts = 0
    by_file = {}
    reached: dict[str, tuple[int, float]] = {}  # by name, its highest step and when that file ended
    for file in sorted(files, key=lambda file: file.media.began):
        spans = {prefix_of(file.folder) + name: span for name, span in file.media.step_spans().items()}
        if any(
            name in reached and low < reached[name][0] and reached[name][1] < file.media.began
            for name, (low, _) in spans.items()
        ):
            restarts, reached = restarts + 1, {}
        for name, (_, high) in spans.items():
            reached[name] = max(reached.get(name, (high, 0.0)), (high, file.media.ended))
        if restarts and spans:
            by_file[file] = restarts
    return by_file


class _Start(NamedTuple):
    attempt: int
    event: Event  # the attempt's first loss, or a purge
    last_loss: Event | None  # of the attempt before; None for a purge that begins no attempt
    is_new_file: bool  # the event's file had no loss before


class MediaAttempts:
    """Of one run. Where that has no training loss, any scalar stands in for it."""

    def __init__(self) -> None:
        self._starts: list[_Start] = []
        self._attempt = 0
        self._last_loss: Event | None = None
        self._with_loss: set[EventFile] = set()
        self._last_placed: dict[EventFile, MediaRecords] = {}  # each file's newest item

    def note_rows(self, group: EventRows, attempts: Integers, loss: str | None) -> None:
        rows = group.numbers[loss].rows if loss in group.numbers else np.arange(0 if loss else len(attempts))
        for row, attempt in zip(rows.tolist(), attempts[rows].tolist(), strict=True):
            if attempt != SKIPPED:
                event = group.events[row]
                if attempt > self._attempt:
                    self._begin(event, attempt)
                self._last_loss = event
                self._with_loss.add(event.file)

    def note_purge(self, event: Event, attempt: int | None) -> None:
        self._begin(event, attempt or 0)

    def _begin(self, event: Event, attempt: int) -> None:
        last_loss = (self._last_loss or event) if attempt > self._attempt else None
        start = _Start(attempt, event, last_loss, event.file not in self._with_loss)
        for file, newest in self._last_placed.items():  # at an earlier look, before this start was known
            if last_loss is None or _follows(start, file, newest, any_step=True).any():
                raise StartOver
        self._starts.append(start)
        self._attempt = attempt

    def place(self, file: EventFile, records: MediaRecords) -> Iterator[tuple[int, MediaRecords]]:
        """Each attempt's items, without those that a purge took back within it."""
        known = self._last_placed.get(file)
        if known is None or known["offset"][0] < records["offset"][-1]:
            self._last_placed[file] = records[-1:].copy()
        attempts = np.zeros(len(records), np.int64)
        for start in self._starts:
            follows = _follows(start, file, records)
            if start.last_loss is None:
                is_purged = ~follows & (attempts == start.attempt) & (records["step"] >= start.event.step)
                attempts[is_purged] = SKIPPED
            else:
                attempts[follows] = start.attempt
        for attempt in np.unique(attempts[attempts != SKIPPED]).tolist():
            yield attempt, records[attempts == attempt]


def _follows(
    start: _Start, file: EventFile, records: MediaRecords, any_step: bool = False
) -> NDArray[np.bool_]:
    """A resumed job may log its settings or a first sample before its first loss."""
    event, last_loss = start.event, start.last_loss
    follows = _is_after(event, file, records, or_in_it=True)
    if last_loss is None:
        return follows
    if file is event.file and start.is_new_file:
        return np.ones_like(follows)
    if file is event.file or file.began > last_loss.time:
        follows |= _is_after(last_loss, file, records) & (any_step or records["step"] <= event.step)
    return follows


def _is_after(
    event: Event, file: EventFile, records: MediaRecords, or_in_it: bool = False
) -> NDArray[np.bool_]:
    """In the order in which the files' events are merged."""
    if file is event.file:
        return records["offset"] >= file.media.address + event.offset + (0 if or_in_it else 1)
    return records["time"] >= event.time if file.index > event.file.index else records["time"] > event.time
