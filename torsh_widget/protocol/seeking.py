"""Finding a frame in a long journal without reading all of it."""

import os
from collections.abc import Iterator
from typing import BinaryIO

from .frames import Frame
from .journal import JournalReader

_WINDOW = 1 << 16


def last_frame(file: BinaryIO) -> tuple[Frame | None, int]:
    """The last whole frame, and the byte after it."""
    size, window = file.seek(0, os.SEEK_END), _WINDOW
    while True:
        reader = JournalReader(max(size - window, 0))
        last: tuple[Frame | None, int] = None, 0
        for frame in reader.read(file):
            last = frame, reader.offset
        if last[0] is not None or window >= size:
            return last
        window *= 4


def frames_from(file: BinaryIO, number: int) -> Iterator[Frame]:
    """The frames with this number or a higher one."""
    low, high = 0, file.seek(0, os.SEEK_END)
    while high - low > _WINDOW:
        middle = (low + high) // 2
        frame = next(JournalReader(middle, _WINDOW // 8).read(file), None)
        low, high = (middle, high) if frame is not None and frame.number <= number else (low, middle)
    return (frame for frame in JournalReader(low, _WINDOW).read(file) if frame.number >= number)
