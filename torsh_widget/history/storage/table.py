"""Rows that share their metric names, in chunks that a range of steps can skip."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from ...protocol.content import Block, step_bounds
from ..points import FIRST, LAST, NO_POINTS, Points, concatenate
from .chunks import Cache, Chunk, Shape
from .rows import CHUNK_BYTES, Rows, TableKey, joined, part_of

_CHUNKS_A_PART = 64
_MOST_PENDING = 200  # a small block takes far more memory than its rows


class Table:
    """The rows of one rank's attempt that were logged with the same metric names."""

    def __init__(self, key: TableKey, cache: Cache) -> None:
        _, self.measured, self.names = self.key = key
        self._cache = cache
        self._chunks: list[Chunk] = []  # in order of arrival
        # Both ascend whatever the order of steps, so that a range is found by bisection.
        self._highest_up_to: list[int] = []
        self._lowest_from: list[int] = []
        # NumPy is put off until a read: one small block costs more to convert than to keep.
        self._pending: list[Block] = []
        self._bounded = 0  # how many of them are counted in the bounds below
        self._lowest, self._highest = LAST, FIRST
        self._full_chunks = 0  # the one after these still grows
        self._open_rows = 0  # in that one, or pending
        self._full_rows = 0
        self._most_rows = CHUNK_BYTES // (8 * (len(self.names) + 2)) + 1

    @cached_property
    def columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    def extend(self, blocks: list[Block], rows: int) -> None:
        """`rows` is how many they hold."""
        blocks[-1].names = self.names  # a live block's own copy of them can outweigh its rows
        if self._open_rows + rows < self._most_rows:
            self._pending += blocks
            self._open_rows += rows
        else:
            for block in blocks:
                self._extend_in_parts(block)
        if len(self._pending) > _MOST_PENDING:
            self._settle()

    def _extend_in_parts(self, block: Block) -> None:
        start, rows = 0, len(block.times) // 8
        while start < rows:
            stop = min(start + self._most_rows - self._open_rows, rows)
            self._pending.append(block if stop - start == rows else part_of(block, start, stop))
            self._open_rows += stop - start
            start = stop
            if self._open_rows >= self._most_rows:
                self._settle()
                self._close()

    def _close(self) -> None:
        self._full_rows += self._chunks[-1].shape.rows
        self._full_chunks, self._open_rows = len(self._chunks), 0
        self._cache.admit(self._chunks[-1])

    @property
    def rows(self) -> int:
        return self._full_rows + self._open_rows

    @property
    def full_chunks(self) -> list[Chunk]:
        return self._chunks[: self._full_chunks]

    def open_chunk(self) -> Chunk | None:
        self._settle()
        return self._chunks[-1] if self._open_rows else None

    def restore(self, full_chunks: list[Chunk], open_chunk: Chunk | None) -> None:
        """Give an empty table the chunks that an earlier process saved."""
        for chunk in full_chunks:
            self._put(chunk)
            self._close()
        if open_chunk is not None:
            self._put(open_chunk)
            self._open_rows = open_chunk.shape.rows

    def read(self, name: str | None, first: int, last: int) -> list[tuple[Points, bool]]:
        """A column's rows in a range, in parts in order of arrival, and whether each one's steps ascend.

        With no name, the values are the times. They are copies, since a view would hold its whole chunk.
        """
        near, parts = self._near(first, last), []
        for start in range(near.start, near.stop, _CHUNKS_A_PART):
            views, ascends, reached = [], True, FIRST
            for chunk in self._chunks[start : min(start + _CHUNKS_A_PART, near.stop)]:
                if (view := self._view(chunk, name, first, last)) is not None:
                    views.append(view)
                    ascends &= chunk.shape.is_ordered and chunk.shape.min_step > reached
                    reached = chunk.shape.max_step
            if len(views) == 1:
                steps, values, times = views[0]
                parts.append((Points(steps.copy(), values.copy(), times.copy()), ascends))
            elif views:
                parts.append((concatenate(views), ascends))
        return parts

    def read_columns(self, names: Sequence[str] | None, first: int, last: int) -> Rows:
        """The rows in a range of several columns, or of all, in order of arrival."""
        near = self._near(first, last)
        columns = slice(None) if names is None else np.array([self.columns[name] for name in names])
        parts = [Rows(NO_POINTS.steps, NO_POINTS.times, np.empty((0, len(self.names)))[:, columns])]
        for chunk in self._chunks[near.start : near.stop]:
            if first <= chunk.shape.max_step and chunk.shape.min_step <= last:
                steps, times, values = self._cache.rows(chunk)
                is_whole = first <= chunk.shape.min_step and chunk.shape.max_step <= last
                inside = slice(None) if is_whole else (steps >= first) & (steps <= last)
                parts.append(Rows(steps[inside], times[inside], values[inside][:, columns]))
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def _view(self, chunk: Chunk, name: str | None, first: int, last: int) -> Points | None:
        shape = chunk.shape
        if shape.max_step < first or shape.min_step > last:
            return None
        steps, times, values = self._cache.rows(chunk)
        values = times if name is None else values[:, self.columns[name]]
        if shape.is_dense:
            start, stop = max(first - shape.min_step, 0), last - shape.min_step + 1
        elif shape.is_ordered:
            start, stop = int(steps.searchsorted(first)), int(steps.searchsorted(last, "right"))
        else:
            inside = (steps >= first) & (steps <= last)
            return Points(steps[inside], values[inside], times[inside]) if inside.any() else None
        rows = slice(start, stop)
        return Points(steps[rows], values[rows], times[rows]) if start < stop else None

    def ascends(self, first: int, last: int) -> bool:
        """Whether a range is known to have one row a step. No row is read for it."""
        near = self._near(first, last)
        shapes = [chunk.shape for chunk in self._chunks[near.start : near.stop]]
        are_apart = all(one.max_step < later.min_step for one, later in pairwise(shapes))
        return are_apart and all(shape.is_ordered for shape in shapes)

    def bounds(self, first: int, last: int) -> tuple[int, int] | None:
        """The lowest and highest step within a range."""
        if self._bounded < len(self._pending):
            for block in self._pending[self._bounded :]:
                self._widen(*step_bounds(block))
            self._bounded = len(self._pending)
        if first <= self._lowest <= self._highest <= last:
            return self._lowest, self._highest
        near = self._near(first, last)
        low, high = last + 1, first - 1
        for index in near:
            if self._lowest_from[index] >= low:
                break
            low = min(low, self._bounds_in(self._chunks[index], first, last)[0])
        if low > last:
            return None
        for index in reversed(near):
            if self._highest_up_to[index] <= high:
                break
            high = max(high, self._bounds_in(self._chunks[index], first, last)[1])
        return low, high

    def _widen(self, low: int, high: int) -> None:
        if low < self._lowest:
            self._lowest = low
        if high > self._highest:
            self._highest = high

    def _bounds_in(self, chunk: Chunk, first: int, last: int) -> tuple[int, int]:
        """With no step in the range, bounds that lie beyond it."""
        low, high = max(chunk.shape.min_step, first), min(chunk.shape.max_step, last)
        if low <= high:
            if chunk.shape.is_dense or (low, high) == (chunk.shape.min_step, chunk.shape.max_step):
                return low, high
            steps = self._cache.rows(chunk).steps
            if len(inside := steps[(steps >= low) & (steps <= high)]):
                return int(inside.min()), int(inside.max())
        return last + 1, first - 1

    def _near(self, first: int, last: int) -> range:
        """The chunks that may have steps in a range."""
        self._settle()
        return range(bisect_left(self._highest_up_to, first), bisect_right(self._lowest_from, last))

    def _settle(self) -> None:
        if not self._pending:
            return
        rows, index = joined(self._pending), self._full_chunks
        if index < len(self._chunks):
            rows = self._cache.rows(self._chunks[index]).followed_by(rows)
        self._put(Chunk(Shape.of(rows), rows))

    def _put(self, chunk: Chunk) -> None:
        """Make this the open chunk. The pending rows go last, so that an interrupted read loses nothing."""
        index, low, high = self._full_chunks, chunk.shape.min_step, chunk.shape.max_step
        self._highest_up_to[index:] = [max(high, self._highest_up_to[index - 1] if index else -LAST)]
        lowered = bisect_left(self._lowest_from, low, hi=index)
        self._lowest_from[lowered:] = [low] * (index + 1 - lowered)
        self._widen(low, high)
        self._chunks[index:], self._pending, self._bounded = [chunk], [], 0
