"""Where a journal holds a chunk's rows, and reading them from there."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ..protocol.content import Block
from ..protocol.frames import decode_bodies, unchecked_payloads
from .rows import CHUNK_BYTES, Rows, TableKey, by_table, is_large, joined, rows_of

Place = tuple[Path, int]  # a journal, and the byte at which a frame begins


class Trail:
    """Where a stream's newest frames lie in its journal."""

    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.path: Path | None = None
        self.start = self.stop = 0
        self.is_seen = False  # False for a guess
        self.breaks = 0  # while this stays the same, frames were seen end to end
        self._received_bytes = 0

    def advance(self, size: int, place: Place | None) -> None:
        # A socket carries the journal's own bytes, so with no gap the sizes so far give the place.
        path, start = place or (self.path, self._received_bytes)
        if not (place and self.is_seen and start == self.stop and path is self.path):
            self.breaks += 1
        self.path, self.start, self.stop, self.is_seen = path, start, start + size, place is not None
        self._received_bytes += size


class WholeFrames(NamedTuple):
    """All of one table's small blocks between two bytes."""

    path: Path
    is_certain: bool
    start: int
    stop: int
    table: TableKey
    own_rank: int

    def read(self, file: BinaryIO) -> Rows:
        bodies = decode_bodies(unchecked_payloads(_read(file, self.start, self.stop - self.start)))
        blocks = by_table(bodies, self.own_rank).get(self.table, [])
        return joined([block for block in blocks if not is_large(block)])


class PartOfBlock(NamedTuple):
    """Some rows of a large block, by the bytes at which their arrays begin."""

    path: Path
    is_certain: bool
    first_step: int | None  # of consecutive steps, which are not stored
    steps_at: int
    times_at: int
    values_at: int
    rows: int
    columns: int

    def read(self, file: BinaryIO) -> Rows:
        size = 8 * self.rows
        steps = _read(file, self.steps_at, size) if self.first_step is None else self.first_step
        return rows_of(
            steps, _read(file, self.times_at, size), _read(file, self.values_at, size * self.columns)
        )


Extent = WholeFrames | PartOfBlock


def split(block: Block, frames: bytes, trail: Trail) -> Iterator[tuple[Rows, Extent | None]]:
    """A large block of the trail's frames as chunks, so that a few of its rows can be read alone."""
    steps, columns = block.steps, len(block.names)
    times_at, values_at = (trail.start + _find(array, frames) for array in (block.times, block.values))
    steps_at = trail.start + _find(steps, frames) if isinstance(steps, bytes) else 0
    size = 8 * max(CHUNK_BYTES // (8 * (columns + 2)), 1)
    for start in range(0, len(block.times), size):
        stop = start + size
        part = steps[start:stop] if isinstance(steps, bytes) else steps + start // 8
        rows = rows_of(part, block.times[start:stop], block.values[start * columns : stop * columns])
        first_step = None if isinstance(part, bytes) else part
        places = steps_at + start, times_at + start, values_at + start * columns
        if trail.path is None:
            yield rows, None
        else:
            yield rows, PartOfBlock(trail.path, trail.is_seen, first_step, *places, len(rows.steps), columns)


def _find(array: bytes, frame: bytes) -> int:
    # Searching for all of a long array is slow, and its beginning is nearly always enough.
    start = frame.index(array[:32])
    return start if frame.startswith(array, start) else frame.index(array, start)


def _read(file: BinaryIO, start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)
