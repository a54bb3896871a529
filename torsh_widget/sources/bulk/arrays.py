"""Many frames as rows of bytes, with their checksums checked together."""

from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...protocol.frames import CRC_RESIDUE

Bytes = NDArray[np.uint8]
Indices = NDArray[np.intp]

FEWEST_FRAMES = 256  # fewer are quicker to decode one by one
FEWEST_ALIKE = 8
CRC_BYTES = 4


class FrameRun(NamedTuple):
    """Frames that lie end to end and have consecutive numbers."""

    first_number: int
    starts: Indices
    stops: Indices


def rows_at(data: Bytes, starts: Indices, size: int) -> Bytes:
    items = sliding_window_view(data, size).view(f"V{size}")[:, 0]
    return items[starts].view(np.uint8).reshape(len(starts), size)


def are_sound(rows: Bytes) -> bool:
    """Whether each row ends in its own CRC-32. All such rows of one length do the same to a running CRC."""
    first = rows[0].tobytes()
    return crc32(first) == CRC_RESIDUE and crc32(rows.data) == crc32(first * len(rows))


def leading(flags: NDArray[np.bool_]) -> int:
    """How many are true before the first that is not."""
    return int(np.append(flags, False).argmin())


def groups_of(keys: NDArray[np.integer]) -> list[Indices]:
    """The ascending indices of each distinct key."""
    order = keys.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
