"""Turning a value of the summary into plain data, without waiting for a device."""

import math
import os
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

from ..values.arrays import Pending, held_by, one_element
from ..values.cuda import CudaValues
from ..values.flatten import as_number, as_text
from ..values.media import BELONGS_IN_LOG, Media

MOST_VALUES = 10_000  # under one name, at any depth
_DEEPEST = 16
_LONGEST_TEXT = 10_000


class Result:
    """A value as it was when it was set. A device may still be computing parts of it."""

    def __init__(self, value: Any) -> None:
        """Raises for what is not made of numbers, text, lists and dicts."""
        self._pending: list[Pending] = []
        self._count = 0
        self._copy = self._copied(value, 0)

    def _copied(self, value: Any, depth: int) -> Any:
        self._count += 1
        if self._count > MOST_VALUES or depth > _DEEPEST:
            raise ValueError(f"it has over {MOST_VALUES:,} values, or is nested over {_DEEPEST} deep")
        if isinstance(value, str | os.PathLike):
            text = as_text(os.fspath(value))
            if len(text) > _LONGEST_TEXT:
                raise ValueError(f"its text has over {_LONGEST_TEXT:,} characters")
            return text
        if isinstance(value, Media):
            raise TypeError(BELONGS_IN_LOG)
        if isinstance(value, Mapping):
            return {as_text(key): self._copied(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._copied(item, depth + 1) for item in value]
        if (shape := getattr(value, "shape", None)) is None:
            return _scalar(value)
        if (size := math.prod(shape)) == 1:
            return self._element(held_by(value))
        if size > MOST_VALUES or str(getattr(value, "device", "cpu")) != "cpu":
            raise ValueError(f"its shape is {tuple(shape)}, and it is on a device or is too large")
        return self._copied(value.tolist(), depth)

    def _element(self, array: Any) -> Any:
        if getattr(array, "is_cuda", False) and not array.is_complex():
            copy = CudaValues({"": array})
            element = Pending(copy.ready, lambda: copy.elements()[""])
        else:
            element = one_element(array)
        if type(element) is not Pending:
            return _scalar(element)
        self._pending.append(element)
        return element

    def ready(self) -> bool:
        return all(one.ready() for one in self._pending)

    def value(self) -> Any:
        """A new copy. It waits for the device, unless it is ready."""
        for one in self._pending:
            one.wait()
        return _read(self._copy)


def _read(copy: Any) -> Any:
    if type(copy) is dict:
        return {name: _read(item) for name, item in copy.items()}
    if type(copy) is list:
        return [_read(item) for item in copy]
    return _scalar(copy.read()) if type(copy) is Pending else copy


def _scalar(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Integral) and abs(whole := int(value)) < 1 << 63:
        return whole
    return as_number(value)


def flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Nested dicts get the names that `log` gives them."""
    if type(value) is dict:
        for key, item in value.items():
            yield from flat(f"{name}/{key}", item)
    else:
        yield name, value
