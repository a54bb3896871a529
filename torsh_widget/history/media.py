"""Which texts, pictures, histograms and tables a run has, by the rules for restarts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .media_entry import MediaEntry
from .media_restarts import Cut, cut_of
from .points import FIRST, LAST, NO_POINTS, Steps
from .restarts import RankAttempt
from .storage.media_table import MediaRecords
from .store import History


class _Part(NamedTuple):
    attempt: RankAttempt
    kind: str
    records: MediaRecords


def media_names(history: History) -> dict[str, set[str]]:
    """The kinds of each name that has an item which no restart superseded."""
    names: dict[str, set[str]] = {}
    for attempt in attempts_with_media(history):
        for name, tables in attempt.stream.media.items():
            for kind in tables.keys() - names.get(name, ()):
                cut = cut_of(history, attempt, name)
                if cut == Cut() or len(cut.kept(tables[kind])):
                    names.setdefault(name, set()).add(kind)
    return names


def last_media_step(history: History) -> int | None:
    """Of any name."""
    reached = (
        cut_of(history, attempt, name).kept(table)["step"]
        for attempt in attempts_with_media(history)
        for name, tables in attempt.stream.media.items()
        for table in tables.values()
    )
    return max((int(steps.max()) for steps in reached if len(steps)), default=None)


def count_media(history: History) -> int:
    """All items that were taken, superseded or not."""
    return sum(stream.media_count for stream in history.streams.values())


def media_steps(history: History, name: str) -> Steps:
    """The steps at which any rank has an item of this name, ascending."""
    parts = _parts(history, name, FIRST, LAST, None)
    return np.unique(np.concatenate([NO_POINTS.steps, *(part.records["step"] for part in parts)]))


def media_entries(
    history: History, name: str, first: int = FIRST, last: int = LAST, ranks: Sequence[int] | None = None
) -> list[MediaEntry]:
    """Those in an inclusive range of steps: by step, then by rank, then in the order logged."""
    entries = [
        MediaEntry(name, kind, step, attempt.rank, time, attempt.stream.id, offset, size, checksum)
        for attempt, kind, records in _parts(history, name, first, last, ranks)
        for step, time, offset, size, checksum in records.tolist()
    ]
    order = {id: history.streams[id].order for id in {entry.stream for entry in entries}}
    entries.sort(key=lambda entry: (entry.step, entry.rank, order[entry.stream], entry.time, entry.offset))
    return entries


def attempts_with_media(history: History, ranks: Sequence[int] | None = None) -> Iterator[RankAttempt]:
    """Rank by rank, and the oldest first."""
    for rank in history.ranks if ranks is None else ranks:
        yield from (one for one in history.attempts(rank) if one.stream.media and one.stream.rank == rank)


def _parts(
    history: History, name: str, first: int, last: int, ranks: Sequence[int] | None
) -> Iterator[_Part]:
    for attempt in attempts_with_media(history, ranks):
        for kind, table in attempt.stream.media.get(name, {}).items():
            yield _Part(attempt, kind, cut_of(history, attempt, name).kept(table, first, last))
