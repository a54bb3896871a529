"""Rows that share their metric names, in chunks that a range of steps can skip."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..protocol.content import Block
from .points import Floats, Points, Steps

_CHUNK_BYTES = 1 << 18


class _Chunk(NamedTuple):
    steps: Steps
    times: Floats
    values: Floats  # rows by names
    min_step: int
    max_step: int


class Table:
    def __init__(self, names: tuple[str, ...], measured: bool) -> None:
        self.measured = measured
        self.columns = {name: column for column, name in enumerate(names)}
        self._chunks: list[_Chunk] = []
        # NumPy is put off until a read: one small block costs more to convert than to keep.
        self._pending: list[Block] = []
        self._pending_bytes = 0

    def append(self, block: Block) -> None:
        self._pending.append(block)
        self._pending_bytes += len(block.values)
        if self._pending_bytes >= _CHUNK_BYTES:
            self._settle()

    def read(self, name: str | None, first: int, last: int) -> Iterator[Points]:
        """A column's rows in a range of steps, chunk by chunk. With no name, the values are the times."""
        self._settle()
        chunks = [chunk for chunk in self._chunks if chunk.max_step >= first and chunk.min_step <= last]
        for chunk in chunks:
            values = chunk.times if name is None else chunk.values[:, self.columns[name]]
            points = Points(chunk.steps, values, chunk.times)
            if chunk.min_step < first or chunk.max_step > last:
                points = points.take((chunk.steps >= first) & (chunk.steps <= last))
            if len(points.steps):
                yield points

    def bounds(self, first: int, last: int) -> tuple[int, int] | None:
        """The lowest and highest step within a range."""
        self._settle()
        found: list[int] = []
        for chunk in self._chunks:
            if first <= chunk.min_step and chunk.max_step <= last:
                found += [chunk.min_step, chunk.max_step]
            elif chunk.max_step >= first and chunk.min_step <= last:
                inside = chunk.steps[(chunk.steps >= first) & (chunk.steps <= last)]
                found += [int(inside.min()), int(inside.max())] if len(inside) else []
        return (min(found), max(found)) if found else None

    def _settle(self) -> None:
        if not self._pending:
            return
        blocks = self._pending
        steps = np.concatenate([_steps_of(block) for block in blocks])
        times = np.frombuffer(b"".join(block.times for block in blocks), "<f8")
        values = np.frombuffer(b"".join(block.values for block in blocks), "<f8").reshape(len(steps), -1)
        full = self._chunks
        if full and full[-1].values.nbytes < _CHUNK_BYTES // 8:
            *full, tail = full
            steps, times = np.concatenate([tail.steps, steps]), np.concatenate([tail.times, times])
            values = np.concatenate([tail.values, values])
        chunk = _Chunk(steps, times, values, int(steps.min()), int(steps.max()))
        self._chunks, self._pending, self._pending_bytes = [*full, chunk], [], 0


def _steps_of(block: Block) -> Steps:
    if isinstance(block.steps, bytes):
        return np.frombuffer(block.steps, "<i8")
    return np.arange(block.steps, block.steps + len(block.times) // 8, dtype=np.int64)
