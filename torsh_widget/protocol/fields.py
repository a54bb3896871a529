"""Where an encoded body has the numbers that differ from one frame to the next."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import DecodeError, EncodeError, msgpack

from ..errors import FormatError

Key = tuple[str | int, ...]  # the way to a value, through maps and arrays

# The numbers that MessagePack writes in bytes of their own, by the byte that comes before them.
_NUMBERS = {0xCB: ">f8", 0xCC: ">u1", 0xCD: ">u2", 0xCE: ">u4", 0xCF: ">u8"}
_SMALL_NUMBERS = 0x80  # those below are one byte, with none before it
STEPS, TIMES, VALUES = 1, 2, 3  # in a block's array
_ARRAYS = {STEPS: "<i8", TIMES: "<f8", VALUES: "<f8"}
SMALL = "u1"


class Field(NamedTuple):
    start: int
    stop: int
    dtype: str  # as NumPy spells it


def fields_of(payload: bytes) -> dict[Key, Field]:
    """Those of its heartbeat, plan and blocks. Raises `FormatError` if it is encoded unusually."""
    try:
        tree = msgpack.decode(payload)
        if isinstance(tree, dict) and msgpack.encode(tree) == payload:
            return dict(_fields(payload, tree, (), len(payload)))
    except (DecodeError, EncodeError, TypeError, ValueError, OverflowError, RecursionError):
        pass
    raise FormatError("A frame has an unusual encoding")


def _fields(payload: bytes, value: Any, key: Key, stop: int) -> Iterator[tuple[Key, Field]]:
    """Those in a value whose encoding ends at `stop`."""
    if isinstance(value, dict | list):
        for name, item in reversed(list(value.items() if isinstance(value, dict) else enumerate(value))):
            if _may_vary(inner := (*key, name)):
                yield from _fields(payload, item, inner, stop)
            stop -= len(msgpack.encode(item)) + (len(msgpack.encode(name)) if isinstance(value, dict) else 0)
    elif isinstance(value, bytes):
        if key[0] == "blocks" and len(key) == 3:
            yield key, Field(stop - len(value), stop, _ARRAYS[int(key[2])])
    elif dtype := _NUMBERS.get(marker := payload[start := stop - len(msgpack.encode(value))]):
        yield key, Field(start + 1, stop, dtype)
    elif marker < _SMALL_NUMBERS and is_step(key):
        yield key, Field(start, stop, SMALL)


def is_step(key: Key) -> bool:
    return key == ("pulse", "step") or (key[0] == "blocks" and key[2:] == (STEPS,))


def is_time(key: Key) -> bool:
    return key == ("pulse", "time") or (key[0] == "blocks" and key[2:] == (TIMES,))


def _may_vary(key: Key) -> bool:
    if key[0] == "blocks":
        return len(key) < 3 or key[2] in _ARRAYS
    return key[0] in ("pulse", "plan") and len(key) <= 3
