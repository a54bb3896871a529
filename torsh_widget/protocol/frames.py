"""The checksummed header before a body. Sockets carry frames so, and journals may hold them so."""

import struct
from typing import NamedTuple
from zlib import crc32

import msgspec

from ..errors import FormatError
from .content import Body
from .limits import MAX_BODY_BYTES, MAX_FRAME_NUMBER

VERSION = 1  # of frames and messages on sockets
JOURNAL_VERSION = 2  # of frames that only a journal holds
MAGIC = b"\x89TWF"
NO_STEPS = (0, -1)

# Every journal begins with this header, so that any release can tell a newer one from a damaged one.
FIELDS = struct.Struct("<4sIIQQqqI")
_CHECKSUM = struct.Struct("<I")
HEADER_BYTES = FIELDS.size + _CHECKSUM.size
MAX_FRAME_BYTES = HEADER_BYTES + MAX_BODY_BYTES
CRC_RESIDUE = 0x2144DF1C  # the CRC-32 of any bytes that end in their own CRC-32

_encode = msgspec.msgpack.Encoder().encode
_LONG_MAP, _SHORT_MAP = b"\xde\0", 0x80
decode_body = msgspec.msgpack.Decoder(Body).decode
MALFORMED = (msgspec.DecodeError, ValueError, TypeError, RecursionError)


class NewerFormatError(FormatError):
    def __init__(self, version: int, newest: int = JOURNAL_VERSION) -> None:
        super().__init__(
            f"This run uses format version {version}, and this release of torsh_widget reads up to "
            f"version {newest}. Upgrade torsh_widget to open it."
        )


class Frame(NamedTuple):
    """One numbered batch of one stream, which is one attempt of one rank."""

    version: int
    stream: int
    number: int
    min_step: int
    max_step: int
    data: bytes  # the whole frame, header included

    def body(self) -> Body:
        if self.version > VERSION:
            raise NewerFormatError(self.version, min(self.version - 1, JOURNAL_VERSION))
        try:
            return decode_body(memoryview(self.data)[HEADER_BYTES:])
        except MALFORMED as error:
            raise FormatError(f"Frame {self.number} is malformed: {error}") from None


def encode_body(body: Body) -> bytes:
    """In MessagePack's shortest form, on which the compactor and the bulk reader count."""
    payload = _encode(body)
    # msgspec gives a struct of over 15 fields the long header, however few of them it writes.
    if payload.startswith(_LONG_MAP) and payload[2] < 16:
        return bytes([_SHORT_MAP | payload[2]]) + payload[3:]
    return payload


def encode(stream: int, number: int, body: Body, steps: tuple[int, int] = NO_STEPS) -> bytes:
    """A frame's bytes. `steps` bounds the steps in the body, so that readers can skip it unread."""
    return encode_payload(stream, number, encode_body(body), steps, VERSION)


def framed(stream: int, number: int, body: Body, steps: tuple[int, int] = NO_STEPS) -> Frame:
    return Frame(VERSION, stream, number, *steps, encode(stream, number, body, steps))


def encode_payload(stream: int, number: int, payload: bytes, steps: tuple[int, int], version: int) -> bytes:
    if len(payload) > MAX_BODY_BYTES:
        raise FormatError(f"A frame of {len(payload):,} bytes is over the limit of {MAX_BODY_BYTES:,}")
    fields = FIELDS.pack(MAGIC, version, len(payload), stream, number, *steps, crc32(payload))
    return fields + _CHECKSUM.pack(crc32(fields)) + payload


def read_at(data: bytes, start: int = 0) -> Frame | int | None:
    """The frame at `start`; or its size, if `data` ends before it does; or None if it is damaged."""
    if len(data) - start < HEADER_BYTES:
        return HEADER_BYTES if MAGIC.startswith(data[start : start + len(MAGIC)]) else None
    magic, version, length, stream, number, min_step, max_step, body_crc = FIELDS.unpack_from(data, start)
    (header_crc,) = _CHECKSUM.unpack_from(data, start + FIELDS.size)
    if magic != MAGIC or crc32(data[start : start + FIELDS.size]) != header_crc:
        return None
    if length > MAX_BODY_BYTES or number >= MAX_FRAME_NUMBER:
        return None
    size: int = HEADER_BYTES + length
    if start + size > len(data):
        return size
    whole = data[start : start + size]
    if crc32(memoryview(whole)[HEADER_BYTES:]) != body_crc:
        return None
    return Frame(version, stream, number, min_step, max_step, whole)


def decode(message: bytes) -> Frame:
    """The frame that a socket's message holds."""
    frame = read_at(message)
    if not isinstance(frame, Frame) or len(frame.data) != len(message):
        raise FormatError("A message is not a whole torsh_widget frame")
    return frame
