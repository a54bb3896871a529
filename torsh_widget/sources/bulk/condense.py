"""All the rows of many small frames, with the bodies of only those frames that have something to add."""

from typing import NamedTuple

import numpy as np

from ...errors import FormatError
from ...history.heartbeats import may_be_kept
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
    stream, first = _decoded(data, int(run.starts[0]), expander)
    needed, bodies = _needed(groups, is_odd, first.world, last_heartbeat), {}
    for index, start in zip(needed.tolist(), run.starts[needed].tolist(), strict=True):
        own_stream, bodies[index] = _decoded(data, start, expander)
        if own_stream != stream:
            return None
    blocks = _blocks(groups, {index: bodies[index] for index in np.flatnonzero(is_odd).tolist()})
    news = [(run.first_number + index, body) for index, body in bodies.items()]
    numbers = range(run.first_number, run.first_number + count)
    return FrameBatch(stream, numbers, news, int(run.stops[-1] - run.starts[0]), blocks)


def _decoded(data: bytes, start: int, expander: Expander) -> tuple[int, Body]:
    if not isinstance(frame := stored_at(data, start), Frame):
        raise FormatError("A frame is damaged")
    return expander.expand(frame)


def _needed(groups: list[Alike], is_odd: np.ndarray, world: int, last_heartbeat: float) -> Indices:
    """The frames to decode. Of the rest, only the rows and heartbeats that thinning would drop are new."""
    has_news, is_needed = is_odd.copy(), np.zeros_like(is_odd)
    times = np.full(len(is_odd), np.nan)  # of heartbeats with no stack
    for group in groups:
        body, frames, own_times = group.body, group.frames, group.read("pulse", "time")
        # The last has the newest plan.
        is_needed[frames[-1]] = is_needed[group.extremes()] = True
        if (
            body.hello
            or body.goodbye
            or body.warnings
            or (body.pulse and (body.pulse.stack or own_times is None))
        ):
            has_news[frames] = True
        elif own_times is not None:
            times[frames] = own_times[:, 0]
    if len(quiet := np.flatnonzero(~np.isnan(times))):
        is_needed[quiet[may_be_kept(times[quiet], last_heartbeat, world)]] = True
        # A stack is compared with that of the heartbeat before it.
        is_needed[quiet[quiet.searchsorted(np.flatnonzero(has_news)) - 1]] = True
    is_needed[0] = True
    return np.flatnonzero(is_needed | has_news)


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
        frames, *arrays = map(np.concatenate, zip(*parts, strict=True))
        order = frames.argsort(kind="stable")
        steps, times, values = (array[order].tobytes() for array in arrays)
        blocks.append(Block(names, steps, times, values, measured, rank))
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
