"""Finding a frame in a long journal without reading all of it."""

import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from .frames import Frame
from .journal import JournalReader

_WINDOW = 1 << 13  # bytes that cost about as much to read through as to bisect


class Tail(NamedTuple):
    start: int
    frames: list[Frame]  # the whole ones from that byte on
    end: int  # the byte after the last of them, or 0


def tails(file: BinaryIO, length: int = _WINDOW) -> Iterator[Tail]:
    """The last `length` bytes, then ever more of them, up to the whole journal."""
    size = start = file.seek(0, os.SEEK_END)
    while start:
        start, found, end = max(size - length, 0), [], 0
        for frame in (reader := JournalReader(start)).read(file):
            found.append(frame)
            end = reader.offset
        yield Tail(start, found, end)
        length *= 4


def last_frame(file: BinaryIO) -> tuple[Frame | None, int]:
    """The last whole frame, and the byte after it."""
    return next(((tail.frames[-1], tail.end) for tail in tails(file) if tail.frames), (None, 0))


def frames_from(file: BinaryIO, number: int) -> Iterator[Frame]:
    """The frames with this number or a higher one. Numbers rise through a journal, so it is bisected."""
    low, high = 0, file.seek(0, os.SEEK_END)
    while high - low > _WINDOW:
        reader = JournalReader(middle := (low + high) // 2, _WINDOW)
        frame = next(reader.read_stored(file), None)
        if frame is None or frame.number > number:
            high = middle
        else:
            low = reader.offset - len(frame.data)
            if frame.number >= number - 1:  # bisecting on would read a large frame again and again
                break
    return (frame for frame in JournalReader(low, 8 * _WINDOW).read(file) if frame.number >= number)
