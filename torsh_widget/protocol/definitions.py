"""What a journal says once and then refers to by a number: a block's names, or a template of a body."""

import struct
import zlib
from itertools import groupby

import msgspec

from ..errors import FormatError
from .limits import MAX_BODY_BYTES

Names = tuple[str, ...]


class _Definition(msgspec.Struct, omit_defaults=True):
    names: msgspec.Raw = msgspec.Raw()
    body: bytes = b""
    varies: bytes = b""


_decode = msgspec.msgpack.Decoder(_Definition).decode
_decode_names = msgspec.msgpack.Decoder(Names).decode
_MOST_TEMPLATE_BYTES = 1 << 16


class Template:
    """An encoded body with holes, where bodies that are alike have their numbers."""

    def __init__(self, body: bytes, varies: bytes) -> None:
        """`varies` has a byte for each of the body's: 0xFF in a hole, and otherwise 0."""
        self.varies = varies
        self._mask = ~int.from_bytes(varies, "big")
        self._fixed = int.from_bytes(body, "big") & self._mask
        self.body = self._fixed.to_bytes(len(body), "big")
        text, take, give, start = [], [], [], 0
        for is_hole, run in groupby(varies):
            size = len(list(run))
            text.append(b"%b" if is_hole else body[start : start + size].replace(b"%", b"%%"))
            take.append(f"{size}s" if is_hole else f"{size}x")
            give.append(f"{size}s" if is_hole else "")
            start += size
        self._text = b"".join(text)
        self._take, self._give = struct.Struct("".join(take)), struct.Struct("".join(give))

    def fits(self, body: int) -> bool:
        """Whether a body of the same length, given as one number, differs only in the holes."""
        return body & self._mask == self._fixed

    def filling_of(self, body: bytes) -> bytes:
        return b"".join(self._take.unpack(body))

    def filled(self, filling: bytes) -> bytes:
        if len(filling) != self._give.size:
            raise FormatError("it does not fit its template")
        return self._text % self._give.unpack(filling)


def pack_names(encoded: bytes) -> bytes:
    return _packed(_Definition(names=msgspec.Raw(encoded)))


def pack_template(template: Template) -> bytes:
    return _packed(_Definition(body=template.body, varies=template.varies))


def _packed(definition: _Definition) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(definition))


def id_of(packed: bytes) -> int:
    """It follows from the content, so a writer that takes over a journal needs nothing of the earlier one."""
    return zlib.crc32(packed)


def unpack(packed: bytes, room: int = MAX_BODY_BYTES) -> tuple[Names | Template, int]:
    """What is defined, and the bytes that it takes. Raises `FormatError` if those are over `room`."""
    try:
        inflater = zlib.decompressobj()
        data = inflater.decompress(packed, max(room, 1))
        if not inflater.eof:
            raise ValueError("it is cut short, or over the limit")
        definition = _decode(data)
        if len(definition.names):
            return _decode_names(definition.names), len(data)
        body, varies = definition.body, definition.varies
        if not len(body) == len(varies) <= _MOST_TEMPLATE_BYTES or varies.translate(None, b"\0\xff"):
            raise ValueError("its holes do not match its body")
        return Template(body, varies), len(data)
    except (zlib.error, msgspec.DecodeError, ValueError, RecursionError) as error:
        raise FormatError(f"a definition cannot be read: {error}") from None
