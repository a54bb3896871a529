"""Reading a journal whose bytes arrive in pieces."""

import math
from collections.abc import Iterator
from io import BytesIO
from typing import BinaryIO, cast

from ...history.whole import WholeHistory
from ...protocol.batches import FrameBatch, Unreadable
from ...protocol.journal import JournalReader
from ..bulk.reading import LONG, read_in_bulk

_OVERLAP = 16


class _Part(BytesIO):
    """Some of a journal's bytes, at the places that they have in it."""

    def __init__(self, start: int, data: bytes) -> None:
        super().__init__(data)
        self._start = start

    def seek(self, offset: int, whence: int = 0, /) -> int:
        return super().seek(offset - self._start) + self._start


class Cursor:
    def __init__(self, reader: JournalReader) -> None:
        self.reader = reader
        self.position = reader.offset  # of the next new byte
        self._last = b""  # the few before it
        self._unread = b""  # the beginning of a frame

    @property
    def ask_from(self) -> int:
        """Pieces overlap, since a relay that has lost a journal's end writes other bytes in its place."""
        return self.position - len(self._last)

    def goes_on_with(self, data: bytes) -> bool:
        return self._last.startswith(data[: len(self._last)])

    def read(self, data: bytes, history: WholeHistory, stream: int) -> Iterator[FrameBatch | Unreadable]:
        """The frames that the bytes at `ask_from` complete."""
        if len(data) <= len(self._last):
            return
        reader, start = self.reader, self.reader.offset
        data, self._last = self._unread + data[len(self._last) :], data[-_OVERLAP:]
        part, reader.piece_bytes = cast(BinaryIO, _Part(start, data)), len(data) + 1
        if len(data) < LONG:
            yield from reader.read_batches(part)
        else:
            known = history.streams.get(stream)
            newest = known.heartbeat.time if known and known.heartbeat else -math.inf
            yield from read_in_bulk(reader, part, history, stream, newest)
        self.position, self._unread = start + len(data), data[reader.offset - start :]
