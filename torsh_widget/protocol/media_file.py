"""Reading ranges of a media file, for a viewer, a worker or a relay."""

import os
from collections.abc import Iterable
from typing import BinaryIO

from .media import MEDIA_FILE_HEADER

Range = tuple[int, int]  # an offset and a size

_MAGIC = MEDIA_FILE_HEADER[:4]
HEADER_RANGE = 0, len(MEDIA_FILE_HEADER)


def read_ranges(file: BinaryIO, ranges: Iterable[Range]) -> list[bytes]:
    """Each is shorter where the file ends. Raises `OSError`."""
    end, pieces = file.seek(0, os.SEEK_END), []
    for offset, size in ranges:
        file.seek(min(offset, end))
        pieces.append(file.read(max(min(size, end - offset), 0)))
    return pieces


def within(ranges: Iterable[Range], most_bytes: int) -> list[Range]:
    """The same ranges, with the last ones cut so that all together have so many bytes at most."""
    allowed = []
    for offset, size in ranges:
        allowed.append((offset, min(size, most_bytes)))
        most_bytes -= allowed[-1][1]
    return allowed


def is_newer(header: bytes) -> bool:
    """Whether a later release wrote the file. A damaged header costs nothing: items have checksums."""
    version, known = (int.from_bytes(one[4:], "little") for one in (header, MEDIA_FILE_HEADER))
    return header.startswith(_MAGIC) and known < version < 256
