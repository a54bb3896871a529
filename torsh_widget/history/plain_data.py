"""Summaries as data: numbers, text, arrays, containers, and this package's own records of those."""

import dataclasses
from importlib import import_module
from typing import Any

import numpy as np
from msgspec import Struct, msgpack

_PACKAGE = __name__.partition(".")[0]
_MODULES_OF_RECORDS = f"{_PACKAGE}.analysis.", f"{_PACKAGE}.history."
_PLAIN = (type(None), bool, int, float, str)
_NUMERIC = "biuf"  # NumPy's kinds


class Encoded(Struct, array_like=True):
    tree: bytes
    arrays: memoryview  # apart, so that decoding copies none of them


def encode(value: object) -> Encoded | None:
    """None if it holds anything else."""
    arrays = bytearray()
    try:
        return Encoded(msgpack.encode(_tagged(value, arrays)), memoryview(arrays).toreadonly())
    except (TypeError, OverflowError, UnicodeError):
        return None


def decode(encoded: Encoded) -> Any:
    """Its arrays are read-only."""
    return _untagged(msgpack.decode(encoded.tree), encoded.arrays)


def _tagged(value: Any, arrays: bytearray) -> object:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in _NUMERIC:
        start = len(arrays)
        arrays += value.tobytes()
        return "array" if isinstance(value, np.ndarray) else "scalar", value.dtype.str, value.shape, start
    if kind in (list, tuple):
        head, items = [kind.__name__], value
    elif kind is dict:
        head, items = ["dict"], [part for item in value.items() for part in item]
    elif _is_record(kind):
        head = ["record", kind.__module__, kind.__name__]
        items = (
            value if isinstance(value, tuple) else [getattr(value, f.name) for f in dataclasses.fields(kind)]
        )
    else:
        raise TypeError(f"A {kind.__name__} is not plain data")
    return [*head, *(_tagged(item, arrays) for item in items)]


def _untagged(value: Any, arrays: memoryview) -> Any:
    if type(value) is not list:
        return value
    if (tag := value[0]) in ("array", "scalar"):
        if np.dtype(value[1]).kind not in _NUMERIC:
            raise TypeError(f"{value[1]} is not plain data")
        array = np.ndarray(value[2], value[1], arrays, value[3])
        return array if tag == "array" else array[()]
    items = [_untagged(item, arrays) for item in value[1:]]
    if tag == "dict":
        return dict(zip(items[::2], items[1::2], strict=True))
    if tag != "record":
        return items if tag == "list" else tuple(items)
    module, name, *fields = items
    if not module.startswith(_MODULES_OF_RECORDS) or not _is_record(
        kind := getattr(import_module(module), name)
    ):
        raise TypeError(f"A {name} is not plain data")
    return kind(*fields)


def _is_record(kind: type) -> bool:
    is_own = kind.__module__.startswith(_MODULES_OF_RECORDS)
    return is_own and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))
