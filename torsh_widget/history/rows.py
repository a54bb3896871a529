"""Blocks of one table, joined into arrays."""

from typing import NamedTuple
from zlib import crc32

import numpy as np

from ..protocol.content import Block
from .points import Floats, Steps

CHUNK_BYTES = 1 << 17


class Rows(NamedTuple):
    steps: Steps
    times: Floats
    values: Floats  # rows by names

    @property
    def nbytes(self) -> int:
        return self.steps.nbytes + self.times.nbytes + self.values.nbytes

    def checksum(self) -> int:
        return crc32(self.values.data, crc32(self.times.data, crc32(self.steps.data)))

    def followed_by(self, later: "Rows") -> "Rows":
        return self._make(map(np.concatenate, zip(self, later, strict=True)))


def rows_of(steps: int | bytes, times: bytes, values: bytes) -> Rows:
    """From arrays as a block has them. Raises `ValueError` if they do not fit together."""
    count = len(times) // 8
    packed = steps if isinstance(steps, bytes) else _packed(range(steps, steps + count))
    return Rows(
        np.frombuffer(packed, "<i8"),
        np.frombuffer(times, "<f8"),
        np.frombuffer(values, "<f8").reshape(count, -1),
    )


def _packed(steps: range | bytes) -> bytes:
    return steps if isinstance(steps, bytes) else np.arange(steps.start, steps.stop, dtype="<i8").tobytes()


def size_of(block: Block) -> int:
    return len(block.values) + 2 * len(block.times)


def is_large(block: Block) -> bool:
    return size_of(block) > CHUNK_BYTES


class RowBuffer:
    """NumPy is put off until a read: one small block costs more to convert than to keep."""

    def __init__(self) -> None:
        self._steps: list[range | bytes] = []
        self._next_step: int | None = None  # what would continue the last range
        self._run_first = 0
        self._times: list[bytes] = []
        self._values: list[bytes] = []

    def add(self, block: Block) -> None:
        steps = block.steps
        if isinstance(steps, bytes):
            self._end_run()
            self._steps.append(steps)
        else:
            if steps != self._next_step:
                self._end_run()
                self._run_first = steps
            self._next_step = steps + len(block.times) // 8
        self._times.append(block.times)
        self._values.append(block.values)

    def _end_run(self) -> None:
        if self._next_step is not None:
            self._steps.append(range(self._run_first, self._next_step))
            self._next_step = None

    def rows(self) -> Rows:
        self._end_run()
        return rows_of(b"".join(map(_packed, self._steps)), b"".join(self._times), b"".join(self._values))
