"""Keeping what was read of a run's folder in the cache, and going on from there."""

from collections.abc import Collection
from pathlib import Path

from ...history.frame_numbers import FrameNumbers
from ...history.whole import WholeHistory
from ...protocol.checksums import Checksums
from ..journal_cache import JournalCache
from .journals import JournalFile

# Of all the run's journals, the bytes that are compared with what was read: if they are untouched, and if
# they have grown.
_CHECKED_BYTES, _CHECKED_AFTER_GROWTH = 16 << 20, 128 << 20


class FolderCache(JournalCache):
    def __init__(self, folder: Path, limit: int) -> None:
        super().__init__(str(folder.resolve()), limit)

    def history(self, journals: Collection[JournalFile]) -> WholeHistory:
        """The one that was saved, with the journals set to read on from there, or else an empty one."""
        by_name = {journal.path.name: journal for journal in journals}

        def are_unchanged(read: dict[str, Checksums]) -> bool:
            total = sum(checksums.size for checksums in read.values())
            return all(name in by_name and _begins_with(by_name[name], read[name], total) for name in read)

        history, readers = self.open(sum(journal.size() for journal in journals), are_unchanged)
        for name, reader in readers.items():
            journal = by_name[name]
            journal.reader = reader
            if (stream := history.streams.get(journal.stream)) is not None:
                journal.frames = FrameNumbers([*stream.received.edges])
        return history

    def save_if_level(self, history: WholeHistory, journals: Collection[JournalFile]) -> bool:
        """False if the history has frames that were not found in the journals, as from a socket."""
        found = {journal.stream: journal.frames for journal in journals if journal.frames}
        if is_level := found == {id: stream.received for id, stream in history.streams.items()}:
            self.save(history, {journal.path.name: journal.reader for journal in journals})
        return is_level


def _begins_with(journal: JournalFile, read: Checksums, total: int) -> bool:
    """Raises `OSError`."""
    budget = _CHECKED_AFTER_GROWTH if journal.size() > read.stamp[0] else _CHECKED_BYTES
    with journal.path.open("rb", buffering=0) as file:
        return read.match(file, budget * read.size // max(total, 1))
