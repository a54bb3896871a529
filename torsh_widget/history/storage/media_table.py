"""Where one worker's items of one name and kind lie."""

import zlib
from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...protocol.media import MediaItem
from ..points import FIRST, LAST

MediaRecords = NDArray[np.void]

RECORD = np.dtype([("step", "<i8"), ("time", "<f8"), ("offset", "<i8"), ("size", "<u4"), ("checksum", "<u4")])
pack_record = Struct("<qdqII").pack
_MOVED = 1 << 31  # a bit that no size has
_ROWS_A_CHUNK = 256
_CHUNK_BYTES = _ROWS_A_CHUNK * RECORD.itemsize


class _Chunk(NamedTuple):
    """Compressed records. Each is stored as its difference from the one before, which is mostly zeros."""

    lowest_step: int
    highest_step: int
    has_moves: bool  # which take back records of any step
    data: bytes

    @classmethod
    def of(cls, packed: bytes) -> "_Chunk":
        words = np.frombuffer(packed, "<i8").reshape(_ROWS_A_CHUNK, -1)
        changes = words.copy()
        changes[1:] -= words[:-1]
        steps, sizes = words[:, 0], np.frombuffer(packed, RECORD)["size"]
        return cls(
            int(steps.min()),
            int(steps.max()),
            bool(sizes.max() >= _MOVED),
            zlib.compress(changes.view(np.uint8).T.tobytes(), 1),
        )

    def unpacked(self) -> bytes:
        changes = np.frombuffer(zlib.decompress(self.data), np.uint8).reshape(-1, _ROWS_A_CHUNK).T
        return np.ascontiguousarray(changes).view("<i8").cumsum(axis=0, dtype="<i8").tobytes()


class MediaTable:
    """An item takes about 10 bytes, so that millions stay in memory."""

    __slots__ = ("_chunks", "_newest")

    def __init__(self, packed: bytes | bytearray = b"") -> None:
        self._chunks: list[_Chunk] = []
        self._newest = bytearray()
        self.extend(bytes(packed))

    def __len__(self) -> int:
        return len(self._chunks) * _ROWS_A_CHUNK + len(self._newest) // RECORD.itemsize

    @property
    def packed(self) -> bytearray:
        return bytearray().join(self._parts(-np.inf, np.inf))

    def add(self, item: MediaItem) -> None:
        size = item.size | _MOVED if item.is_moved else item.size
        self.extend(pack_record(item.step, item.time, item.offset, size, item.checksum))

    def extend(self, packed: bytes) -> None:
        self._newest += packed
        while len(self._newest) >= _CHUNK_BYTES:
            self._chunks.append(_Chunk.of(bytes(self._newest[:_CHUNK_BYTES])))
            del self._newest[:_CHUNK_BYTES]

    def read(self, first: int, last: int) -> MediaRecords:
        """A copy of those in an inclusive range of steps, in order of arrival."""
        records = np.frombuffer(b"".join(self._parts(first, last)), RECORD)
        if (is_moved := records["size"] >= _MOVED).any():
            records = records[is_moved | ~np.isin(records["offset"], records["offset"][is_moved])]
            records["size"] &= _MOVED - 1
        return records[(records["step"] >= first) & (records["step"] <= last)]

    def highest(self) -> tuple[int, float]:
        """The highest step, and the time of its last item."""
        newest = np.frombuffer(bytes(self._newest), RECORD)["step"].tolist()
        step = max(newest + [chunk.highest_step for chunk in self._chunks])
        if not len(records := self.read(step, step)):  # they were moved
            records = self.read(FIRST, LAST)
            records = records[records["step"] == records["step"].max()]
        return int(records["step"][0]), float(records["time"].max())

    def _parts(self, first: float, last: float) -> Iterator[bytes]:
        for chunk in self._chunks:
            if chunk.has_moves or (chunk.lowest_step <= last and first <= chunk.highest_step):
                yield chunk.unpacked()
        yield bytes(self._newest)
