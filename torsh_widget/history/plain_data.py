"""Summaries as data: numbers, text, arrays, containers, and this package's own records of those."""

import dataclasses
import importlib
from typing import Any

import numpy as np
from msgspec import Raw, msgpack

_PACKAGE = __name__.partition(".")[0]
_MODULES_OF_RECORDS = f"{_PACKAGE}.analysis.", f"{_PACKAGE}.history."
_PLAIN = (type(None), bool, int, float, str)
_NUMERIC = "biuf"  # NumPy's kinds


def encode(value: object) -> Raw | None:
    """None if it holds anything else."""
    try:
        return Raw(msgpack.encode(_tagged(value)))
    except (TypeError, OverflowError, UnicodeError):
        return None


def decode(data: Raw) -> Any:
    return _untagged(msgpack.decode(data))


def _tagged(value: Any) -> object:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in _NUMERIC:
        shape = value.shape if isinstance(value, np.ndarray) else None
        return "array", value.dtype.str, shape, value.tobytes()
    if kind in (list, tuple):
        return kind.__name__, *map(_tagged, value)
    if kind is dict:
        return "dict", *(_tagged(item) for item in value.items())
    if not _is_record(kind):
        raise TypeError(f"A {kind.__name__} is not plain data")
    fields = value if isinstance(value, tuple) else [getattr(value, f.name) for f in dataclasses.fields(kind)]
    return "record", kind.__module__, kind.__name__, *map(_tagged, fields)


def _untagged(value: Any) -> Any:
    match value:
        case ["array", dtype, shape, data]:
            array = np.frombuffer(data, dtype)
            return array[0] if shape is None else array.reshape(shape).copy()
        case ["list", *items]:
            return list(map(_untagged, items))
        case ["tuple", *items]:
            return tuple(map(_untagged, items))
        case ["dict", *items]:
            return dict(map(_untagged, items))
        case ["record", module, name, *fields]:
            is_own = module.startswith(_MODULES_OF_RECORDS)
            if not is_own or not _is_record(kind := getattr(importlib.import_module(module), name)):
                raise TypeError(f"A {name} is not plain data")
            return kind(*map(_untagged, fields))
    return value


def _is_record(kind: type) -> bool:
    is_own = kind.__module__.startswith(_MODULES_OF_RECORDS)
    return is_own and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))
