"""Chunks of rows, which can leave memory for a file."""

from collections import OrderedDict
from typing import NamedTuple
from zlib import crc32

import numpy as np
from msgspec import Struct
from typing_extensions import Self

from ...errors import TorshWidgetError
from .rows import Rows
from .spill import Spill

CACHE_BYTES = 128 << 20
_RANKS_A_CACHE = 340  # three chunks of each fit, so that reading one step of all ranks does not evict itself


class Shape(Struct, array_like=True, gc=False):
    """What stays known of a chunk's rows when they leave memory."""

    rows: int
    columns: int
    min_step: int
    max_step: int
    is_ordered: bool
    is_dense: bool  # its steps are consecutive, and so need not be stored

    @classmethod
    def of(cls, rows: Rows) -> Self:
        steps = rows.steps
        is_ordered = bool((steps[1:] > steps[:-1]).all())
        low, high = map(int, (steps[0], steps[-1]) if is_ordered else (steps.min(), steps.max()))
        return cls(
            len(steps),
            rows.values.shape[1],
            low,
            high,
            is_ordered,
            is_ordered and high - low + 1 == len(steps),
        )

    @property
    def memory_bytes(self) -> int:
        return 8 * self.rows * (self.columns + 2)

    @property
    def stored_bytes(self) -> int:
        return self.memory_bytes - (8 * self.rows if self.is_dense else 0)

    def encode(self, rows: Rows) -> bytes:
        arrays = rows.steps, rows.times, np.ascontiguousarray(rows.values.T)
        return b"".join(array.data for array in (arrays[1:] if self.is_dense else arrays))

    def decode(self, data: bytes) -> Rows:
        columns = np.frombuffer(data, "<f8").reshape(-1, self.rows)
        if self.is_dense:
            return Rows(np.arange(self.min_step, self.max_step + 1, dtype="<i8"), columns[0], columns[1:].T)
        return Rows(columns[0].view("<i8"), columns[1], columns[2:].T)


class Place(NamedTuple):
    file: Spill
    start: int
    checksum: int


class Chunk:
    """Rows that are in memory, in a file, or both."""

    __slots__ = ("place", "rows", "shape")

    def __init__(self, shape: Shape, rows: Rows | None, place: Place | None = None) -> None:
        self.shape, self.rows, self.place = shape, rows, place


class Cache:
    """Keeps the full chunks that were used last, and puts the others in a file."""

    def __init__(self) -> None:
        self.ranks = 1
        self.files = [Spill()]  # a chunk goes to the first that has room
        self._in_memory: OrderedDict[Chunk, None] = OrderedDict()
        self._memory_bytes = self._all_bytes = 0

    @property
    def _limit(self) -> int:
        return CACHE_BYTES * max(self.ranks, _RANKS_A_CACHE) // _RANKS_A_CACHE

    @property
    def stages(self) -> int:
        """How many parts of all rows it takes for each to fit with room to spare."""
        return 1 + 4 * self._all_bytes // max(self._limit, 1) if self._all_bytes > self._limit else 1

    def admit(self, chunk: Chunk) -> None:
        """From now on this chunk does not change, and its rows may leave memory."""
        self._all_bytes += chunk.shape.memory_bytes
        if chunk.rows is not None:  # most reads are of one column
            chunk.rows = chunk.rows._replace(values=np.asfortranarray(chunk.rows.values))
            self._keep(chunk)

    def rows(self, chunk: Chunk) -> Rows:
        """Raises `TorshWidgetError` if their file no longer has them."""
        if (rows := chunk.rows) is None:
            chunk.rows = rows = chunk.shape.decode(_stored(chunk))
            self._keep(chunk)
        elif chunk in self._in_memory:
            self._in_memory.move_to_end(chunk)
        return rows

    def _keep(self, chunk: Chunk) -> None:
        self._in_memory[chunk] = None
        self._memory_bytes += chunk.shape.memory_bytes
        while self._memory_bytes > self._limit:
            oldest, _ = self._in_memory.popitem(last=False)
            self._memory_bytes -= oldest.shape.memory_bytes
            # With no room in any file, the only copy stays.
            if oldest.place is not None or any(put(oldest, file) for file in self.files):
                oldest.rows = None


def put(chunk: Chunk, file: Spill) -> bool:
    """Give a chunk a place in this file. False if there is no room."""
    data = _stored(chunk) if chunk.rows is None else chunk.shape.encode(chunk.rows)
    if (start := file.append(data)) is None:
        return False
    chunk.place = Place(file, start, crc32(data))
    return True


def _stored(chunk: Chunk) -> bytes:
    assert chunk.place is not None
    file, start, checksum = chunk.place
    try:
        if crc32(data := file.fetch(start, chunk.shape.stored_bytes)) == checksum:
            return data
        cause = "has changed"
    except OSError as error:
        cause = f"cannot be read: {error.strerror or error}"
    file.disown()
    raise TorshWidgetError(f"The file with a copy of this run's older steps {cause}. Open the run again.")
