"""Values as a script reads them back from wandb, which makes them fit for JSON."""

import dataclasses
import datetime
import math
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from enum import Enum
from typing import Any

from ..trackers.wandb_rows import LONGEST_PLAIN_ARRAY

_PLAIN = (type(None), bool, int, float, str)
_DEEPEST = 32
_MOST_ITEMS = 100_000  # more is data, which the training would wait for


def plain(value: Any, other: Callable[[Any], Any], within: tuple[int, ...] = ()) -> Any:
    """A copy of dicts, lists, numbers and text. `other` gives what stands for an object that is none."""
    if type(value) in _PLAIN:
        return value
    if len(within) < _DEEPEST and id(value) not in within:
        within = (*within, id(value))
        with suppress(Exception):  # any object's code may run here
            if dataclasses.is_dataclass(value) and not isinstance(value, type):
                value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            if isinstance(value, Mapping):
                return {_key(key): plain(item, other, within) for key, item in value.items()}
            if is_array(value) and math.prod(value.shape) <= LONGEST_PLAIN_ARRAY:
                return plain(value.item() if math.prod(value.shape) == 1 else value.tolist(), other, within)
            is_list = isinstance(value, Sequence | Set) and not isinstance(value, str | bytes)
            if is_list and (type(value) is list or len(value) <= _MOST_ITEMS):
                return [plain(item, other, within) for item in value]
    return other(value)


def _key(key: Any) -> Any:
    return key.item() if is_array(key) and key.shape == () else key


def is_array(value: object) -> bool:
    return hasattr(type(value), "tolist") and hasattr(type(value), "shape")


def text_of(value: Any) -> Any:
    """What wandb keeps of an object that JSON has no form for."""
    with suppress(Exception):
        if isinstance(value, Enum):
            return value.name
        if isinstance(value, bytes):
            return value.decode()
        if isinstance(value, datetime.date):
            return value.isoformat()
        if callable(value) and hasattr(value, "__qualname__"):
            return f"{value.__module__}.{value.__qualname__}"
        return str(value)
    return value
