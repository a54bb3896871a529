"""All the rows of many small frames, with the bodies of only those frames that have something to add."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...errors import FormatError
from ...history.points import Floats, Steps
from ...history.storage.rows import rows_of
from ...protocol.batches import FrameBatch
from ...protocol.content import Block, Body
from ...protocol.expander import Expander, UndefinedError
from ...protocol.fields import STEPS, TIMES, VALUES
from ...protocol.frames import MALFORMED, VERSION, Frame
from ...protocol.stored_frames import SHORT_OVERHEAD, stored_at
from .arrays import FEWEST_FRAMES, FrameRun, Indices
from .layouts import Alike
from .news import heartbeats_of, kept_heartbeats, to_decode
from .short_frames import short_frames
from .whole_frames import whole_frames


class _Rows(NamedTuple):
    frames: Indices  # the one that each row is from
    steps: Steps
    times: Floats
    values: Floats


def condense_at(data: bytes, start: int, expander: Expander, last_heartbeat: float) -> FrameBatch | None:
    """Of the frames from `start` on. None unless they are many, small, sound and mostly alike.

    `last_heartbeat` is the time of one that will be taken later, which tells how old these ones are.
    """
    is_long = len(data) - start >= FEWEST_FRAMES * SHORT_OVERHEAD
    if not is_long or not isinstance(first := stored_at(data, start), Frame):
        return None
    try:
        if first.version == VERSION:
            found = whole_frames(data, start)
        else:
            found = short_frames(data, start, first.number, expander)
        return found and _condense(data, found[0], list(found[1]), expander, last_heartbeat)
    except (FormatError, UndefinedError, *MALFORMED):  # taking them one by one tells which is at fault
        return None


def _condense(
    data: bytes, run: FrameRun, groups: list[Alike], expander: Expander, last_heartbeat: float
) -> FrameBatch | None:
    count = len(run.starts)
    is_odd = np.ones(count, bool)
    for group in groups:
        is_odd[group.frames] = False
    if is_odd.sum() > count // 4:
        return None
    needed = to_decode(groups, is_odd)
    places = zip(needed.tolist(), run.starts[needed].tolist(), strict=True)
    decoded = {index: _decoded(data, start, expander) for index, start in places}
    stream = decoded[0][0]
    if any(own_stream != stream for own_stream, _ in decoded.values()):
        return None
    bodies = {index: body for index, (_, body) in decoded.items()}
    blocks = _blocks(groups, {index: bodies[index] for index in np.flatnonzero(is_odd).tolist()})
    is_kept = kept_heartbeats(groups, bodies, count, last_heartbeat)
    # A heartbeat without its neighbours would be misjudged.
    bodies = {index: body if is_kept[index] else replace(body, pulse=None) for index, body in bodies.items()}
    is_kept[needed] = False
    bodies |= {index: body for group in groups for index, body in heartbeats_of(group, is_kept)}
    news = [(run.first_number + index, bodies[index]) for index in sorted(bodies)]
    numbers = range(run.first_number, run.first_number + count)
    return FrameBatch(stream, numbers, news, int(run.stops[-1] - run.starts[0]), blocks)


def _decoded(data: bytes, start: int, expander: Expander) -> tuple[int, Body]:
    if not isinstance(frame := stored_at(data, start), Frame):
        raise FormatError("A frame is damaged")
    return expander.expand(frame)


def _blocks(groups: list[Alike], odd: dict[int, Body]) -> list[Block]:
    """One for each set of names, in the order in which they first appear."""
    found: list[tuple[int, Block, _Rows]] = []
    for group in groups:
        for place, block in enumerate(group.body.blocks):
            found.append((int(group.frames[0]), block, _rows_of_group(group, place, block)))
    for index, body in odd.items():
        for block in body.blocks:
            rows = rows_of(block.steps, block.times, block.values)
            found.append((index, block, _Rows(np.full(len(rows.steps), index), *rows)))
    tables: dict[tuple[tuple[str, ...], bool, int | None], list[_Rows]] = {}
    for _, block, own in sorted(found, key=lambda one: one[0]):
        tables.setdefault((block.names, block.measured, block.rank), []).append(own)
    blocks = []
    for (names, measured, rank), parts in tables.items():
        joined = parts[0]
        if len(parts) > 1:
            frames, *arrays = map(np.concatenate, zip(*parts, strict=True))
            order = frames.argsort(kind="stable")
            joined = _Rows(frames, *(array.take(order, axis=0) for array in arrays))
        steps = int(joined.steps[0]) if (np.diff(joined.steps) == 1).all() else joined.steps.tobytes()
        blocks.append(Block(names, steps, joined.times.tobytes(), joined.values.tobytes(), measured, rank))
    return blocks


def _rows_of_group(group: Alike, place: int, block: Block) -> _Rows:
    frames = group.frames
    steps, times, values = (_column(group, place, part, block) for part in (STEPS, TIMES, VALUES))
    steps = steps.astype("<i8")
    if isinstance(block.steps, int):
        steps = steps + np.arange(times.shape[1])
    return _Rows(frames.repeat(times.shape[1]), steps.ravel(), times.ravel(), values.reshape(times.size, -1))


def _column(group: Alike, place: int, part: int, block: Block) -> np.ndarray:
    if (numbers := group.read("blocks", place, part)) is not None:
        return numbers
    fixed = (block.steps, block.times, block.values)[part - STEPS]
    row = np.frombuffer(fixed, "<i8" if part == STEPS else "<f8") if isinstance(fixed, bytes) else [fixed]
    return np.tile(row, (len(group.frames), 1))
