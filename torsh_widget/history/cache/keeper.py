"""Saving a history to the cache, and getting it back in a later process."""

import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec import Raw, Struct

from ...errors import TorshWidgetError
from ...protocol.checksums import Checksums
from ..storage.chunks import Chunk, Place, put
from ..storage.layer_table import LayerTable
from ..storage.profile_table import ProfileTable
from ..storage.table import Table
from ..stream import Stream
from ..whole import WholeHistory
from .folder import RowFile, RunCache
from .index import SavedChunk, SavedHistory, SavedTable

_CHECKED_BYTES = 16 << 20  # of each file of rows. Each chunk is checked again when it is read
_MOST_FILES, _FILES_LEFT = 8, 3  # each viewer adds one, so the small ones are joined now and then
_SHARE_OF_TIME = 1 / 200  # that saving a growing run may take
_SHORTEST_REST = 60.0


class _Index(Struct):
    basis: Raw
    files: dict[str, Checksums]
    history: Raw


class HistoryKeeper:
    """Keeps one history in the cache. A `basis` is the caller's own record of what was read into it."""

    def __init__(self, origin: str, limit: int) -> None:
        self.has_given_up = self._has_saved = False
        self._run = RunCache(origin, limit)
        self._own_file = RowFile(self._run)
        self._rest_until = 0.0

    @property
    def has_rested(self) -> bool:
        return time.monotonic() >= self._rest_until

    def rest(self, seconds: float = 0.0) -> None:
        self._rest_until = time.monotonic() + max(seconds, _SHORTEST_REST)

    def take_rows_of(self, history: WholeHistory) -> None:
        """Rows that leave memory then go where a save will need them."""
        history.rows.files[:-1] = [self._own_file]

    def restored(self, accepts: Callable[[Raw], bool]) -> WholeHistory | None:
        """None unless a sound one was saved, and the caller `accepts` its basis."""
        if (content := self._run.read_index()) is None:
            return None
        try:
            index = msgspec.msgpack.decode(content, type=_Index)
            files = {
                name: RowFile.reopen(self._run, name, checksums, _CHECKED_BYTES)
                for name, checksums in index.files.items()
            }
            if accepts(index.basis):
                return _history_from(msgspec.msgpack.decode(index.history, type=SavedHistory), files)
        except (OSError, msgspec.DecodeError):
            pass
        self._run.delete()
        return None

    def save(self, history: WholeHistory, basis: object) -> None:
        """A cache that is full or cannot be written costs only time, so this never raises."""
        began, history.summaries.has_unsaved_work = time.monotonic(), False
        try:
            self._save(history, basis)
            self._has_saved = True
        except (OSError, TorshWidgetError, OverflowError, UnicodeError):
            self.has_given_up = True
            if not self._has_saved:  # the part that did fit is of no use to a later viewer
                self._own_file.is_full = True
                with suppress(OSError):
                    self._own_file.path.unlink()
        self.rest((time.monotonic() - began) / _SHARE_OF_TIME)

    def _save(self, history: WholeHistory, basis: object) -> None:
        tables = history.all_tables()
        layers = [(stream, one) for stream in history.streams.values() for one in stream.layers.values()]
        profiles = [(stream, stream.profile) for stream in history.streams.values() if stream.profile]
        every = [table for _, table in tables] + [one.rows for _, one in layers]
        every += [one.rows for _, one in profiles]
        chunks = [chunk for table in every for chunk in table.full_chunks]
        before = _files_of(chunks)
        if self._own_file.size and not self._own_file.path.exists():  # the cache has been deleted
            self._own_file = RowFile(self._run)
        self.take_rows_of(history)
        staying = sorted((file for file in before if file.path.exists()), key=lambda file: -file.size)
        if len(staying) > _MOST_FILES:
            del staying[_FILES_LEFT:]
        for chunk in chunks:
            is_placed = chunk.place is not None and chunk.place.file in (*staying, self._own_file)
            if not is_placed and not put(chunk, self._own_file):
                raise OSError("The cache is full")
        files = {file.path.name: file.checksums for file in _files_of(chunks)}
        saved = SavedHistory(
            [stream.saved() for stream in history.streams.values()],
            history.ranks_of_streams(),
            [(table.key, _saved_table(stream, table)) for stream, table in tables],
            [(one.key, _saved_table(stream, one.rows)) for stream, one in layers],
            [(one.saved(), _saved_table(stream, one.rows)) for stream, one in profiles],
            list(history.metrics),
            history.dropped.entries(),
            _restarts(history),
            history.summaries.saved(),
        )
        content = msgspec.msgpack.encode({"basis": basis, "files": files, "history": saved})
        self._run.write_index(content, files, [file.path.name for file in before])


def _files_of(chunks: list[Chunk]) -> set[RowFile]:
    return {chunk.place.file for chunk in chunks if chunk.place and isinstance(chunk.place.file, RowFile)}


def _saved_table(stream: Stream, table: Table) -> SavedTable:
    full = []
    for chunk in table.full_chunks:
        assert chunk.place is not None
        file, start, checksum = chunk.place
        assert isinstance(file, RowFile)
        full.append(SavedChunk(chunk.shape, file.path.name, start, checksum))
    last = table.open_chunk()
    growing = None if last is None or last.rows is None else (last.shape, last.shape.encode(last.rows))
    return SavedTable(stream.id, full, growing)


def _chunks_of(table: SavedTable, files: dict[str, RowFile]) -> tuple[list[Chunk], Chunk | None]:
    """The full ones, and the one that still grows."""
    full = [Chunk(c.shape, None, Place(files[c.file], c.start, c.checksum)) for c in table.full_chunks]
    growing = table.open_chunk
    return full, growing and Chunk(growing[0], growing[0].decode(growing[1]))


def _history_from(saved: SavedHistory, files: dict[str, RowFile]) -> WholeHistory:
    history = WholeHistory()
    history.streams = {stream.id: Stream.restored(stream) for stream in saved.streams}
    history.metrics = dict.fromkeys(saved.metrics)
    for rank, stream in saved.attempts:
        history.attempt_of(history.streams[stream], rank)
    for key, one in saved.tables:
        history.restore_table(history.streams[one.stream], key, *_chunks_of(one, files))
    for layer_key, one in saved.layer_tables:
        table = history.streams[one.stream].layers[layer_key] = LayerTable(layer_key, history.rows)
        table.rows.restore(*_chunks_of(one, files))
    for places, one in saved.profiles:
        worker = history.streams[one.stream]
        worker.profile = ProfileTable(worker.rank, history.rows, places)
        worker.profile.rows.restore(*_chunks_of(one, files))
    for entry in saved.dropped:
        history.dropped.add(*entry)
    # This also makes the index of attempts, without which a later restart would not drop the summaries.
    if _restarts(history) == saved.restarts:
        history.summaries.restore(saved.summaries)
    return history


def _restarts(history: WholeHistory) -> list[tuple[int, int, bool]]:
    return [(one.age, one.superseded_from, one.only_adds) for one in history.attempt_index.attempts]
