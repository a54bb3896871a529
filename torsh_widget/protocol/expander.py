"""Getting a stream's bodies back from what its journal holds."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from ..errors import FormatError
from . import definitions
from .content import Block, Body
from .definitions import Names, Template
from .frames import HEADER_BYTES, JOURNAL_VERSION, MALFORMED, Frame, decode_body
from .limits import MAX_BODY_BYTES
from .stored_frames import CHECKSUM, SHORT, SHORT_FIELDS, LongBody

_MANY_DEFINITIONS = 4096  # beyond this, those of long ago are forgotten
_LONG_AGO = 4096  # frames. A writer repeats what it still uses four times as often
_MOST_WAITING_BYTES = 32 << 20
_WAITING_OVERHEAD = 200  # bytes of memory for each frame

_decode_long = msgspec.msgpack.Decoder(LongBody).decode


class UndefinedError(Exception):
    """The frame is sound, but what it refers to has not been read."""


class Known(NamedTuple):
    packed: bytes
    meaning: Names | Template
    stream: int
    number: int  # of the last frame that carried it


@dataclass
class Expander:
    """Knows one journal's definitions, and holds the frames that wait for one."""

    known: dict[int, Known] = field(default_factory=dict)
    waiting: list[Frame] = field(default_factory=list)
    has_news: bool = False  # a definition has come since the waiting frames were last tried
    _waiting_bytes: int = 0
    _crowded_at: int = _MANY_DEFINITIONS

    def expand(self, frame: Frame) -> tuple[int, Body]:
        """A stored frame's stream and body. Raises `FormatError` or `UndefinedError`."""
        if frame.version not in (SHORT, JOURNAL_VERSION):
            return frame.stream, frame.body()
        try:
            if frame.version == JOURNAL_VERSION:
                return frame.stream, self._long_body(frame)
            id = SHORT_FIELDS.unpack_from(frame.data)[-1]
            body = self._filled(id, frame.data[SHORT_FIELDS.size : -CHECKSUM.size])
            return self.known[id].stream, body
        except (FormatError, *MALFORMED) as error:
            raise FormatError(f"Frame {frame.number} is malformed: {error}") from None

    def _long_body(self, frame: Frame) -> Body:
        body = _decode_long(memoryview(frame.data)[HEADER_BYTES:])
        if body.definitions:
            self.learn(body.definitions, frame.stream, frame.number)
        if body.filled is not None:
            return self._filled(*body.filled)
        for rows in body.rows:
            if isinstance(names := self._meaning(rows.names), Template):
                raise FormatError("it takes a template for names")
            body.blocks.append(Block(names, rows.steps, rows.times, rows.values, rows.measured, rows.rank))
        # With more than 15 fields, a struct is encoded with a longer header, even if it omits most of them.
        return Body(*msgspec.structs.astuple(body)[: len(Body.__struct_fields__)])

    def _filled(self, id: int, filling: bytes) -> Body:
        if not isinstance(template := self._meaning(id), Template):
            raise FormatError("it takes names for a template")
        return decode_body(template.filled(filling))

    def _meaning(self, id: int) -> Names | Template:
        if (known := self.known.get(id)) is None:
            raise UndefinedError
        return known.meaning

    def learn(self, carried: list[bytes], stream: int, number: int) -> None:
        room = MAX_BODY_BYTES
        for packed in carried:
            id = definitions.id_of(packed)
            if (known := self.known.get(id)) is not None and known.packed == packed:
                meaning = known.meaning
            else:
                meaning, size = definitions.unpack(packed, room)
                room, self.has_news = room - size, True
            self.known[id] = Known(packed, meaning, stream, number)
        if len(self.known) > self._crowded_at:
            self.known = {id: one for id, one in self.known.items() if number - one.number < _LONG_AGO}
            self._crowded_at = max(2 * len(self.known), _MANY_DEFINITIONS)

    def learn_from_earlier(self, frame: Frame) -> None:
        """Take the definitions of a frame that comes before all that were read."""
        with suppress(FormatError, *MALFORMED):
            if frame.version == JOURNAL_VERSION:
                carried = _decode_long(memoryview(frame.data)[HEADER_BYTES:]).definitions
                new = [packed for packed in carried if definitions.id_of(packed) not in self.known]
                self.learn(new, frame.stream, frame.number)

    def hold(self, frame: Frame) -> None:
        """Keep a frame until its definition comes. One for which there is no room shows as missing."""
        if self._waiting_bytes < _MOST_WAITING_BYTES:
            self.waiting.append(frame)
            self._waiting_bytes += len(frame.data) + _WAITING_OVERHEAD

    def released(self) -> Iterator[tuple[int, int, Body]]:
        """The stream, number and body of each waiting frame that can now be read."""
        waiting, self.waiting, self._waiting_bytes, self.has_news = self.waiting, [], 0, False
        for frame in waiting:
            try:
                stream, body = self.expand(frame)
            except UndefinedError:
                self.hold(frame)
            except FormatError:  # it shows as missing
                continue
            else:
                yield stream, frame.number, body
