"""Reading a journal in bulk where that pays, and by batches elsewhere."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from ...errors import FormatError
from ...history.whole import WholeHistory
from ...protocol.batches import FrameBatch, Unreadable
from ...protocol.journal import JournalReader
from ...protocol.seeking import tails
from .condense import condense_at

LONG = 1 << 16  # unread bytes
_LONGEST_PAUSE = 8 << 20
_TAIL_BYTES = 1 << 13


def read_in_bulk(
    reader: JournalReader, file: BinaryIO, history: WholeHistory, stream: int, last_heartbeat: float
) -> Iterator[FrameBatch | Unreadable]:
    """For a `history` that takes each batch before the next is made.

    `last_heartbeat` is the time of one of the stream's that it has or will get, or minus infinity.
    """
    retry_at, pause = 0, LONG

    def condense(data: bytes, start: int) -> FrameBatch | None:
        nonlocal retry_at, pause
        if reader.offset < retry_at:
            return None
        batch = condense_at(data, start, reader.expander, last_heartbeat)
        if batch is not None and batch.stream == stream and not history.has_any(stream, batch.numbers):
            pause = LONG
            return batch
        if len(data) - start >= LONG:  # each try passes over all the rest of the data
            retry_at, pause = reader.offset + pause // 2, min(2 * pause, _LONGEST_PAUSE)
        return None

    return reader.read_batches(file, condense)


def last_heartbeat_in(file: BinaryIO, stream: int) -> float:
    """The time of one near the journal's end, or minus infinity."""
    for frame in reversed(next(tails(file, _TAIL_BYTES)).frames):
        with suppress(FormatError):
            if frame.stream == stream and (heartbeat := frame.body().pulse) is not None:
                return heartbeat.time
    return -math.inf
