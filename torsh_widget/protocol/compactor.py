"""Turning a stream's frames into what its journal holds, which says names and unchanging fields rarely."""

from dataclasses import dataclass

import msgspec
from msgspec import Raw

from ..errors import FormatError
from . import definitions
from .definitions import Template
from .fields import fields_of, is_step, is_time
from .frames import HEADER_BYTES, JOURNAL_VERSION, Frame, encode_payload
from .stored_frames import MOST_FILLING_BYTES, MOST_SHORT_NUMBER, encode_short

# A definition goes with the first two frames that use it, and again at the end of each segment that did.
# So a reader finds it close by wherever it begins, and no damaged frame takes others with it.
_FIRST_COPIES = 2
_SEGMENT_FRAMES = 1024
_SEGMENT_BYTES = 256 << 10
_SEGMENT_OVER_DEFINITIONS = 64  # at least, where a segment is ended by its bytes

_MOST_DEFINED_BYTES = 8 << 20  # with a frame of the next size, they still fit one body
_LARGEST_COMPACTED = 4 << 20
_LARGEST_TEMPLATE = 16 << 10
_MOST_TEMPLATE_ROWS = 4  # of a block. With more, frames are seldom equally long
_MOST_ALIKE = 32  # templates of one length
_REPEATING_KEYS = {"rank", "world", "attempt", "blocks", "plan", "pulse"}

_ITEM = 8
_STEP_BYTES, _TIME_BYTES = 3, 5  # the others change once in 16 million steps, and once in three days
_FLOAT_BYTES = (3, 4, 5, 8)  # the highest so many are kept if the others are zero, as in a float32

_encode = msgspec.msgpack.Encoder().encode
_decode_keys = msgspec.msgpack.Decoder(dict[str, Raw]).decode
_decode_blocks = msgspec.msgpack.Decoder(list[list[Raw]]).decode


@dataclass(slots=True)
class _Defined:
    id: int
    packed: bytes
    size: int  # unpacked
    copies: int = 0
    is_used: bool = True  # in this segment


class Compactor:
    """Takes one stream's valid frames in order. A new one can take over at any frame."""

    def __init__(self) -> None:
        self._defined: dict[int, _Defined] = {}
        self._names: dict[bytes, _Defined] = {}  # by their encoding
        self._templates: dict[int, list[tuple[Template, _Defined]]] = {}  # by length, the newest first
        self._defined_bytes = self._packed_bytes = 0
        self._segment_frames = self._segment_bytes = 0

    def compact(self, frame: Frame) -> bytes:
        """What it cannot make smaller stays as it is."""
        try:
            stored = frame.data if len(frame.data) > _LARGEST_COMPACTED else self._compact(frame)
        except (FormatError, msgspec.DecodeError):
            stored = frame.data
            if self._segment_frames >= 2 * _SEGMENT_FRAMES:  # no frame could end it, for want of room
                self._end_segment()
        self._segment_frames += 1
        self._segment_bytes += len(stored)
        return stored

    def _compact(self, frame: Frame) -> bytes:
        payload = frame.data[HEADER_BYTES:]
        found, is_last = self._known_template(payload), False
        keys: dict[str, object] = {}
        if found is None:
            raw = _decode_keys(payload)
            keys, is_last = dict(raw), "goodbye" in raw
            blocks = _decode_blocks(raw["blocks"]) if "blocks" in raw else []
            if raw.keys() <= _REPEATING_KEYS and _suits_a_template(payload, blocks):
                found = self._new_template(payload)
        if found is None:
            used = [self._names_of(bytes(block[0])) for block in blocks]
            if keys.pop("blocks", None) is not None:
                keys["rows"] = [[names.id, *block[1:]] for names, block in zip(used, blocks, strict=True)]
            carried = self._to_carry(used, ends_segment=is_last)
        else:
            filled = found[1].id, found[0].filling_of(payload)
            carried = self._to_carry([found[1]], ends_segment=False)
            if not carried and frame.number <= MOST_SHORT_NUMBER:
                return encode_short(frame.number, *filled)
            raw = _decode_keys(payload)
            keys = {"rank": raw["rank"], "world": raw["world"], "filled": filled}
        if carried:
            keys["definitions"] = carried
        steps = frame.min_step, frame.max_step
        return encode_payload(frame.stream, frame.number, _encode(keys), steps, JOURNAL_VERSION)

    def _known_template(self, payload: bytes) -> tuple[Template, _Defined] | None:
        if alike := self._templates.get(len(payload)):
            body = int.from_bytes(payload, "big")
            return next((found for found in alike if found[0].fits(body)), None)
        return None

    def _new_template(self, payload: bytes) -> tuple[Template, _Defined] | None:
        varies = _holes(payload)
        if len(varies) - varies.count(0) > MOST_FILLING_BYTES:
            return None
        template = Template(payload, varies)
        found = template, self._define(definitions.pack_template(template), 2 * len(payload))
        self._templates[len(payload)] = [found, *self._templates.get(len(payload), [])[: _MOST_ALIKE - 1]]
        return found

    def _names_of(self, encoded: bytes) -> _Defined:
        if (known := self._names.get(encoded)) is None:
            known = self._names[encoded] = self._define(definitions.pack_names(encoded), len(encoded))
        return known

    def _define(self, packed: bytes, size: int) -> _Defined:
        new = _Defined(definitions.id_of(packed), packed, size + 32)
        if (known := self._defined.get(new.id)) is not None and known.packed == packed:
            return known
        if known is not None or self._defined_bytes + new.size > _MOST_DEFINED_BYTES:
            raise FormatError("There is no room for another definition")
        self._defined[new.id] = new
        self._defined_bytes += new.size
        self._packed_bytes += len(packed)
        return new

    def _to_carry(self, used: list[_Defined], *, ends_segment: bool) -> list[bytes]:
        for defined in used:
            defined.is_used = True
        most_bytes = max(_SEGMENT_BYTES, _SEGMENT_OVER_DEFINITIONS * self._packed_bytes)
        if ends_segment or self._segment_frames >= _SEGMENT_FRAMES or self._segment_bytes >= most_bytes:
            carried = self._end_segment()
        else:
            carried = {defined.id: defined for defined in used if defined.copies < _FIRST_COPIES}
        for defined in carried.values():
            defined.copies += 1
        return [defined.packed for defined in carried.values()]

    def _end_segment(self) -> dict[int, _Defined]:
        """Forget what it did not use, and give the rest."""
        self._defined = kept = {id: defined for id, defined in self._defined.items() if defined.is_used}
        self._names = {encoded: defined for encoded, defined in self._names.items() if defined.is_used}
        alike = {size: [one for one in known if one[1].is_used] for size, known in self._templates.items()}
        self._templates = {size: known for size, known in alike.items() if known}
        for defined in kept.values():
            defined.is_used = False
        self._defined_bytes = sum(defined.size for defined in kept.values())
        self._packed_bytes = sum(len(defined.packed) for defined in kept.values())
        self._segment_frames = self._segment_bytes = 0
        return kept


def _suits_a_template(payload: bytes, blocks: list[list[Raw]]) -> bool:
    longest_times = _ITEM * _MOST_TEMPLATE_ROWS + 2  # with MessagePack's own bytes
    return len(payload) <= _LARGEST_TEMPLATE and all(len(block[2]) <= longest_times for block in blocks)


def _holes(payload: bytes) -> bytes:
    """The bytes in which the next bodies of this kind are likely to differ from this one."""
    varies = bytearray(len(payload))
    for key, (start, stop, dtype) in fields_of(payload).items():
        if key[0] == "plan" or not (is_step(key) or dtype.endswith("f8")):
            continue
        size = min(stop - start, _ITEM)
        order = slice(None, None, -1 if dtype.startswith(">") else 1)
        for item in range(start, stop, size):
            lowest_first = payload[item : item + size][order]
            zeros = size - len(lowest_first.lstrip(b"\0"))
            if is_step(key):
                low, high = 0, min(_STEP_BYTES, size)
            elif is_time(key):
                low, high = min(zeros, int(key[0] == "pulse")), _TIME_BYTES
            else:
                low, high = size - next(kept for kept in _FLOAT_BYTES if kept >= size - zeros), size
            varies[item : item + size] = (b"\0" * low + b"\xff" * (high - low)).ljust(size, b"\0")[order]
    return bytes(varies)
