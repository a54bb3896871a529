"""Which texts, pictures, histograms and tables a run has, by the rules for restarts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .media_entry import MediaEntry
from .points import FIRST, LAST, NO_POINTS, Steps
from .restarts import RankAttempt
from .storage.media_table import MediaRecords, MediaTable
from .store import History
from .stream import Stream

_STREAMS_ASKED = 64


class _Part(NamedTuple):
    attempt: RankAttempt
    kind: str
    records: MediaRecords


def media_names(history: History) -> dict[str, set[str]]:
    """The kinds of each name that has an item which no restart superseded."""
    names: dict[str, set[str]] = {}
    for attempt, until in _attempts(history, None):
        for name, tables in attempt.stream.media.items():
            for kind, table in tables.items():
                if kind not in names.get(name, ()) and _reaches(table, until):
                    names.setdefault(name, set()).add(kind)
    return names


def last_media_step(history: History) -> int | None:
    """Of any name."""
    reached = (
        table.read(FIRST, until)["step"]
        for attempt, until in _attempts(history, None)
        for tables in attempt.stream.media.values()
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
    entries.sort(key=lambda entry: (entry.step, entry.rank, entry.time, entry.offset))
    return entries


def replaced_media(history: History) -> dict[str, set[int]]:
    """By name, the attempts that have lost items to a later one which did not train."""
    index = history.attempt_index
    later = [
        attempt.stream
        for attempt in index.attempts
        if attempt.stream.media
        and (attempt.only_adds or attempt.stream.plan.first_step is None)
        and len(index.by_rank[attempt.rank]) > 1
    ][:_STREAMS_ASKED]
    known: dict[int, dict[str, set[int]]] = history.summary("replaced media", dict)
    if (count := count_media(history) if later else 0) not in known:
        found: dict[str, set[int]] = {}
        for rank, name in {(stream.rank, name) for stream in later for name in stream.media}:
            for attempt, kind, shown in _parts(history, name, FIRST, LAST, [rank]):
                if len(shown) < len(
                    attempt.stream.media[name][kind].read(FIRST, attempt.superseded_from - 1)
                ):
                    found.setdefault(name, set()).add(history.attempt_number(attempt.stream))
        known.clear()
        known[count] = found
    return known[count]


def _reaches(table: MediaTable, until: int) -> bool:
    return until >= LAST or len(table.read(FIRST, until)) > 0


def _attempts(history: History, ranks: Sequence[int] | None) -> Iterator[tuple[RankAttempt, int]]:
    """Those that have media, each with its last step that counts: rank by rank, and the newest first."""
    for rank in history.ranks if ranks is None else ranks:
        # A run of only media has no step of training, so a restart begins at its first item.
        restarts: list[Stream] = []
        for attempt in reversed(history.attempts(rank)):
            if (stream := attempt.stream).media and stream.rank == rank:
                starts = [
                    later.first_media_step() for later in restarts if later.subfolder == stream.subfolder
                ]
                yield attempt, min([attempt.superseded_from, *starts]) - 1
                if stream.plan.first_step is None and not attempt.only_adds:
                    restarts.append(stream)


def _parts(
    history: History, name: str, first: int, last: int, ranks: Sequence[int] | None
) -> Iterator[_Part]:
    """As with values, a later attempt's items take the place of an earlier one's at the same step."""
    taken: dict[int, list[Steps]] = {}  # by rank
    for attempt, until in _attempts(history, ranks):
        later = [*taken.get(attempt.rank, ())]
        for kind, table in attempt.stream.media.get(name, {}).items():
            records = table.read(first, min(last, until))
            if later:
                records = records[~np.isin(records["step"], np.concatenate(later))]
            taken.setdefault(attempt.rank, []).append(records["step"])
            yield _Part(attempt, kind, records)
