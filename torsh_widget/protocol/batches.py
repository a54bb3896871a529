"""Frames that follow each other in a journal, decoded together: a small frame costs mostly its handling."""

from typing import NamedTuple

from ..errors import FormatError
from .content import Block, Body
from .expander import Expander, UndefinedError
from .frames import Frame
from .stored_frames import stored_at

_MOST_BYTES = 1 << 16


class FrameBatch(NamedTuple):
    """What frames of one stream, with consecutive numbers, add to a run."""

    stream: int
    numbers: range
    bodies: list[tuple[int, Body]]  # by number
    size: int = 0  # in their journal
    # If set, these are the rows of all the frames, and `bodies` has only the first and those with other news.
    blocks: list[Block] | None = None


class Unreadable(NamedTuple):
    """A frame that passes its checksum, but is malformed or of a newer format."""

    error: FormatError
    size: int


def single(stream: int, number: int, body: Body, size: int = 0) -> FrameBatch:
    return FrameBatch(stream, range(number, number + 1), [(number, body)], size)


def extended(batch: FrameBatch, data: bytes, start: int, expander: Expander) -> FrameBatch:
    """The batch of one frame at `start`, with the readable frames that follow it."""
    stream, bodies, expand = batch.stream, batch.bodies, expander.expand
    position, limit, number = start + batch.size, start + _MOST_BYTES, batch.numbers.stop
    while position < limit and isinstance(frame := stored_at(data, position), Frame):
        if frame.number != number:
            break
        try:
            own_stream, body = expand(frame)
        except (FormatError, UndefinedError):
            break
        if own_stream != stream:
            break
        bodies.append((number, body))
        position, number = position + len(frame.data), number + 1
    return FrameBatch(stream, range(batch.numbers.start, number), bodies, position - start)
