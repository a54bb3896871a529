"""Frames as a journal of format 2 holds them: short ones, and long ones that may carry definitions."""

import re
import struct
from zlib import crc32

from msgspec import Struct

from .content import Body
from .frames import CRC_RESIDUE, NO_STEPS, Frame, read_at
from .limits import Rank, Step

SHORT_MARKER = 0x8A
SHORT_FIELDS = struct.Struct("<BHII")  # the marker, the filling's length, the frame's number, the template
CHECKSUM = struct.Struct("<I")
SHORT_OVERHEAD = SHORT_FIELDS.size + CHECKSUM.size
MOST_FILLING_BYTES = (1 << 12) - 1
MOST_SHORT_NUMBER = (1 << 32) - 1
SHORT = -1  # in place of the version, which a short frame does not have

# What may begin a frame. The limit on a short one's length rules out most bytes that only equal its marker.
FRAME_START = re.compile(rb"\x89TWF|\x8a.[\x00-\x0f]", re.DOTALL)


class Rows(Struct, array_like=True, gc=False):
    """A block that has a definition's id in place of its names."""

    names: int
    steps: Step | bytes
    times: bytes
    values: bytes
    measured: bool = False
    rank: Rank | None = None


class LongBody(Body, omit_defaults=True):
    definitions: list[bytes] = []  # noqa: RUF012 (msgspec copies it)
    rows: list[Rows] = []  # noqa: RUF012
    filled: tuple[int, bytes] | None = None  # a template and its filling, which then are the whole body


def encode_short(number: int, template: int, filling: bytes) -> bytes:
    data = SHORT_FIELDS.pack(SHORT_MARKER, len(filling), number, template) + filling
    return data + CHECKSUM.pack(crc32(data))


def stored_at(data: bytes, start: int) -> Frame | int | None:
    """As `read_at`, for short frames too. Those name no stream and no steps."""
    if start >= len(data) or data[start] != SHORT_MARKER:
        return read_at(data, start)
    if len(data) - start < SHORT_OVERHEAD:
        return SHORT_OVERHEAD
    _, length, number, _ = SHORT_FIELDS.unpack_from(data, start)
    if length > MOST_FILLING_BYTES:
        return None
    size: int = SHORT_OVERHEAD + length
    if len(whole := data[start : start + size]) < size:
        return size
    return Frame(SHORT, 0, number, *NO_STEPS, whole) if crc32(whole) == CRC_RESIDUE else None
