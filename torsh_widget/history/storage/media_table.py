"""Where one worker's items of one name and kind lie."""

from struct import Struct

import numpy as np
from numpy.typing import NDArray

from ...protocol.media import MediaItem

MediaRecords = NDArray[np.void]

RECORD = np.dtype([("step", "<i8"), ("time", "<f8"), ("offset", "<i8"), ("size", "<u4"), ("checksum", "<u4")])
_pack = Struct("<qdqII").pack
_MOVED = 1 << 31  # a bit that no size has


class MediaTable:
    """An item takes 32 bytes, so that a million stay in memory."""

    __slots__ = ("packed",)

    def __init__(self, packed: bytes | bytearray = b"") -> None:
        self.packed = bytearray(packed)

    def __len__(self) -> int:
        return len(self.packed) // RECORD.itemsize

    def add(self, item: MediaItem) -> None:
        size = item.size | _MOVED if item.is_moved else item.size
        self.packed += _pack(item.step, item.time, item.offset, size, item.checksum)

    def read(self, first: int, last: int) -> MediaRecords:
        """A copy of those in an inclusive range of steps, in order of arrival."""
        # A view of the table itself would keep it from growing for as long as a traceback held it.
        records = np.frombuffer(bytes(self.packed), RECORD)
        if (is_moved := records["size"] >= _MOVED).any():
            records = records[is_moved | ~np.isin(records["offset"], records["offset"][is_moved])]
            records["size"] &= _MOVED - 1
        return records[(records["step"] >= first) & (records["step"] <= last)]
