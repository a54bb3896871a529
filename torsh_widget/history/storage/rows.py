"""Blocks of one table, joined into arrays."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...protocol.content import Block
from ..points import Floats, Steps

CHUNK_BYTES = 1 << 17
_FEW = 8  # blocks, which are quicker to number one by one

TableKey = tuple[int, bool, tuple[str, ...]]  # rank, measured, names


class Rows(NamedTuple):
    steps: Steps
    times: Floats
    values: Floats  # rows by names

    def followed_by(self, later: "Rows") -> "Rows":
        steps, times, values = (np.concatenate(pair) for pair in zip(self, later, strict=True))
        return Rows(steps, times, values)


def rows_of(steps: int | bytes, times: bytes, values: bytes) -> Rows:
    """From arrays as a block has them. Raises `ValueError` if they do not fit together."""
    count = len(times) // 8
    packed = _packed(range(steps, steps + count)) if isinstance(steps, int) else steps
    return Rows(
        np.frombuffer(packed, "<i8"),
        np.frombuffer(times, "<f8"),
        np.frombuffer(values, "<f8").reshape(count, -1),
    )


def _packed(steps: range) -> bytes:
    return np.arange(steps.start, steps.stop, dtype="<i8").tobytes()


def joined(blocks: Sequence[Block]) -> Rows:
    times, values = [block.times for block in blocks], [block.values for block in blocks]
    return rows_of(_joined_steps(blocks, times), b"".join(times), b"".join(values))


def _joined_steps(blocks: Sequence[Block], times: list[bytes]) -> bytes:
    given = [block.steps for block in blocks]
    if len(given) < _FEW or bytes in set(map(type, given)):
        return b"".join(
            steps if isinstance(steps, bytes) else _packed(range(steps, steps + len(when) // 8))
            for steps, when in zip(given, times, strict=True)
        )
    sizes = np.fromiter(map(len, times), np.int64, len(times)) // 8
    stops = sizes.cumsum()
    steps = np.repeat(np.array(given) - (stops - sizes), sizes) + np.arange(stops[-1])
    return np.asarray(steps, "<i8").tobytes()


def by_column(blocks: Sequence[Block]) -> list[Block]:
    """A block for each name of one table's blocks."""
    rows = joined(blocks)
    steps, times = rows.steps.tobytes(), rows.times.tobytes()
    columns = dict(zip(blocks[0].names, rows.values.T, strict=True))
    return [Block((name,), steps, times, values.tobytes()) for name, values in columns.items()]


def without_names(blocks: Sequence[Block], names: Container[str]) -> Block | None:
    """One table's blocks as one, less the columns of these names. None if no column is left."""
    kept = {name: column for column, name in enumerate(blocks[0].names) if name not in names}
    if not kept:
        return None
    steps, times, values = joined(blocks)
    arrays = steps.tobytes(), times.tobytes(), values[:, list(kept.values())].tobytes()
    return Block(tuple(kept), *arrays, blocks[0].measured)


def part_of(block: Block, start: int, stop: int) -> Block:
    """The rows from `start` up to `stop`."""
    steps = block.steps[8 * start : 8 * stop] if isinstance(block.steps, bytes) else block.steps + start
    width = 8 * len(block.names)
    times, values = block.times[8 * start : 8 * stop], block.values[width * start : width * stop]
    return Block(block.names, steps, times, values, block.measured, block.rank)


def lowest_step(blocks: Iterable[Block]) -> int:
    given = [block.steps for block in blocks]
    return min(
        [steps if isinstance(steps, int) else int(np.frombuffer(steps, "<i8").min()) for steps in given]
    )


def by_table(blocks: Iterable[Block], own_rank: int) -> dict[TableKey, list[Block]]:
    tables: dict[TableKey, list[Block]] = {}
    last_key, own = None, []
    for block in blocks:
        key = own_rank if block.rank is None else block.rank, block.measured, block.names
        if key != last_key:  # comparing names is quicker than hashing them
            last_key, own = key, tables.setdefault(key, [])
        own.append(block)
    return tables
