"""Finding and grouping the short frames of a journal of format 2, among which lie a few long ones."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ...errors import FormatError
from ...protocol.definitions import Template
from ...protocol.expander import Expander
from ...protocol.frames import MAGIC, Frame, read_at
from ...protocol.stored_frames import MOST_FILLING_BYTES, SHORT_FIELDS, SHORT_MARKER, SHORT_OVERHEAD
from .arrays import (
    CRC_BYTES,
    FEWEST_ALIKE,
    FEWEST_FRAMES,
    Bytes,
    FrameRun,
    Indices,
    are_sound,
    rows_at,
)
from .layouts import Alike, Holes, Layout

_LENGTH_AT, _NUMBER_AT, _TEMPLATE_AT = 1, 3, 7
_MOST_TEMPLATES = 64

_layouts: WeakKeyDictionary[Template, tuple[Layout, Holes | None]] = WeakKeyDictionary()


def short_frames(
    data: bytes, start: int, first_number: int, expander: Expander
) -> tuple[FrameRun, Iterator[Alike]] | None:
    """As `whole_frames`. The expander learns what the long ones define."""
    whole = np.frombuffer(data, np.uint8)
    shorts = start + np.flatnonzero(whole[start : max(len(data) - SHORT_OVERHEAD, 0)] == SHORT_MARKER)
    # A byte that only equals the marker is very seldom followed by a number that could come here.
    places = _numbers_at(data, shorts + _NUMBER_AT, "<u4").astype(np.intp) - first_number
    is_likely = places.view(np.uintp) <= ((shorts - start) // SHORT_OVERHEAD).view(np.uintp)
    shorts, places = shorts.compress(is_likely), places.compress(is_likely)
    if len(shorts) < FEWEST_FRAMES:
        return None
    lengths = _numbers_at(data, shorts + _LENGTH_AT, "<u2")
    stops = shorts + lengths + SHORT_OVERHEAD
    is_chained = (stops[:-1] == shorts[1:]) & (places[1:] - places[:-1] == 1)
    is_chained &= lengths[1:] <= MOST_FILLING_BYTES
    chains = _chains(data, start, first_number, shorts, stops, places, np.flatnonzero(~is_chained))
    if chains is None:
        return None
    starts, longs = chains
    for frame in longs:
        expander.expand(frame)
    run = FrameRun(first_number, starts[:-1], starts[1:])
    return run, _alike(whole, data, run, expander)


def _chains(
    data: bytes,
    start: int,
    first_number: int,
    shorts: Indices,
    stops: Indices,
    places: Indices,
    ends: Indices,
) -> tuple[Indices, list[Frame]] | None:
    """Where each frame begins and the last one ends, and the long ones. `ends` of chains index `shorts`."""
    ends = np.append(ends, len(shorts) - 1)
    parts: list[Indices | list[int]] = []
    longs: list[Frame] = []
    position, count = start, 0
    while len(longs) <= (FEWEST_FRAMES + count) // 4:
        if data.startswith(MAGIC, position):
            frame = read_at(data, position)
            if not isinstance(frame, Frame) or frame.number != first_number + count:
                break
            parts.append([position])
            longs.append(frame)
            position, count = position + len(frame.data), count + 1
            continue
        first = int(shorts.searchsorted(position))
        if first == len(shorts) or (shorts[first], places[first]) != (position, count):
            break
        last = int(ends[ends.searchsorted(first)])
        last -= int(stops[last] > len(data))
        if last < first or stops[first] - position > SHORT_OVERHEAD + MOST_FILLING_BYTES:
            break
        parts.append(shorts[first : last + 1])
        position, count = int(stops[last]), count + last + 1 - first
    return (np.concatenate([*parts, [position]]), longs) if count >= FEWEST_FRAMES else None


def _numbers_at(data: bytes, starts: Indices, dtype: str) -> NDArray[np.integer]:
    at_every_byte = np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=1)
    numbers: NDArray[np.integer] = at_every_byte[starts]
    return numbers


def _alike(whole: Bytes, data: bytes, run: FrameRun, expander: Expander) -> Iterator[Alike]:
    """Frames that are in no group are left to be checked and decoded one by one."""
    rest = np.flatnonzero(whole[run.starts] == SHORT_MARKER)
    ids, sizes = _numbers_at(data, run.starts[rest] + _TEMPLATE_AT, "<u4"), run.stops - run.starts
    for _ in range(_MOST_TEMPLATES):
        if len(rest) < FEWEST_ALIKE:
            return
        is_own = ids == (id := int(ids[len(ids) // 2]))
        is_other = ~is_own
        # `compress` is several times quicker than a mask as an index, where the flags alternate.
        which, rest, ids = rest.compress(is_own), rest.compress(is_other), ids.compress(is_other)
        known = expander.known.get(id)
        if len(which) < FEWEST_ALIKE or known is None or not isinstance(template := known.meaning, Template):
            continue
        size = int(sizes[which[0]])
        if (sizes[which] != size).any() or not are_sound(rows := rows_at(whole, run.starts[which], size)):
            raise FormatError("A frame is damaged")
        fillings = rows[:, SHORT_FIELDS.size : -CRC_BYTES]
        if template not in _layouts:
            layout = Layout(template.filled(fillings[0].tobytes()))
            _layouts[template] = layout, layout.holes_of(template)
        layout, holes = _layouts[template]
        if holes is not None:
            yield Alike(layout, which, fillings, holes)
