"""Turning what users log into floats, without waiting for a device."""

import math
from collections.abc import Mapping
from contextlib import suppress
from numbers import Complex, Real
from typing import Any, NamedTuple, Protocol

from ...metric_names import position_keys
from ..warn_once import WarnOnce
from .arrays import Pending, held_by, one_element
from .cuda import CudaValues
from .media import Media, holds_media, wrapper_for

_DEEPEST = 32
_MAY_HOLD_MEDIA = Media, list, tuple
_MISSING = ("NAType", "NaTType", "MaskedConstant")  # the types of pandas' and NumPy's missing values


class Deferred(Protocol):
    """Values that a device is still computing. The sender's thread asks for them."""

    def ready(self) -> bool: ...

    def result(self) -> dict[str, float]: ...


def as_text(value: object) -> str:
    """`str(value)`, with anything that UTF-8 cannot hold spelled out."""
    return str(value).encode(errors="backslashreplace").decode()


class Flattened:
    """One `log` call's values under flat names. What is no number and no item is left out with a warning."""

    def __init__(self, values: Mapping[Any, Any], warner: WarnOnce) -> None:
        self.names: list[str] = []  # without those of media, which mark no step
        self.media: list[tuple[str, Media]] = []
        self.numbers: dict[str, float] = {}
        self.on_device: dict[str, Any] = {}  # PyTorch's CUDA tensors
        self._pending: dict[str, Pending] = {}
        self._warner = warner
        self._add_all("", values, 0)

    def _add_all(self, prefix: str, values: Mapping[Any, Any], depth: int) -> None:
        for key, value in values.items():
            name = prefix + (key if type(key) is str and key.isascii() else as_text(key))
            self.names.append(name)
            if type(value) is float:
                self.numbers[name] = value
            elif isinstance(value, Mapping) and depth < _DEEPEST:
                self.names.pop()
                self._add_all(name + "/", value, depth + 1)
            elif isinstance(value, _MAY_HOLD_MEDIA) and holds_media(value):
                self.names.pop()
                self._add_media(name, [value] if isinstance(value, Media) else value)
            else:
                try:
                    self._add(name, value)
                except Exception as error:  # any object's __float__ may run here
                    _refuse(self._warner, name, f"a {type(value).__name__}", error, _remedy(value))

    def _add_media(self, name: str, values: Any) -> None:
        for value in values:
            if isinstance(value, Media):
                self.media.append((name, value))
            else:
                text = f"a {type(value).__name__} among the items of {name!r:.80} was not logged"
                self._warner.warn(("among media", name), text + _remedy(value), in_run=True)

    def _add(self, name: str, value: Any) -> None:
        shape = getattr(value, "shape", None)
        if shape is None and not hasattr(value, "__float__") and hasattr(value, "__array__"):
            value = value.__array__()
            shape = value.shape
        if shape is not None:
            if math.prod(shape) != 1:
                raise ValueError(f"its shape is {tuple(shape)}")
            value = held_by(value)
            if position_keys((name,)) != (None, None):  # as with `step=`, the number is needed now
                value = one_element(value)
                self.numbers[name] = as_number(value.read() if type(value) is Pending else value)
                return
            if getattr(value, "is_cuda", False) and not value.is_complex():
                self.on_device[name] = value
                return
            value = one_element(value)
            if type(value) is Pending:
                self._pending[name] = value
                return
        self.numbers[name] = as_number(value)

    def deferred(self) -> Deferred | None:
        """The values that `numbers` lacks because a device is still computing them."""
        tensors = CudaValues(self.on_device) if self.on_device else None
        return _OnDevices(self._pending, tensors, self._warner) if self._pending else tensors


class _OnDevices(NamedTuple):
    pending: dict[str, Pending]
    tensors: Deferred | None
    warner: WarnOnce

    def ready(self) -> bool:
        return all(one.ready() for one in self.pending.values()) and (
            not self.tensors or self.tensors.ready()
        )

    def result(self) -> dict[str, float]:
        numbers = self.tensors.result() if self.tensors else {}
        for name, one in self.pending.items():
            try:
                numbers[name] = as_number(one.read())
            except Exception as error:  # a complex number, or a computation that failed
                _refuse(self.warner, name, "the array", error)
        return numbers


def is_missing(value: object) -> bool:
    return type(value).__name__ in _MISSING


def as_number(value: Any) -> float:
    if type(value) is float or type(value) is int:
        return float(value)
    if is_missing(value):
        return math.nan
    if isinstance(value, Complex) and not isinstance(value, Real):  # NumPy would drop the imaginary part
        raise TypeError("it is complex")
    if isinstance(value, str | bytes | bytearray):
        raise TypeError("it is text")
    return float(value)


def _remedy(value: object) -> str:
    with suppress(Exception):  # it can be any object
        if wrapper := wrapper_for(value):
            return f". Wrap it in {wrapper}"
    return ""


def _refuse(warner: WarnOnce, name: str, what: str, error: Exception, remedy: str = "") -> None:
    cause = str(error).partition("\n")[0]
    warner.warn(("value", name), f"{name!r} was not logged: {what} is not one number ({cause}){remedy}")
