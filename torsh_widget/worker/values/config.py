"""A job's settings as plain data that is safe to store and to show."""

import math
import os
import time
from collections.abc import Callable, Collection, Mapping, MutableSequence, Sequence, Set
from contextlib import suppress
from enum import Enum
from functools import partial
from numbers import Number
from typing import Any, NamedTuple

from ..warn_once import WarnOnce
from .flatten import as_text
from .media import BELONGS_IN_LOG, Media
from .redaction import is_secret, is_secret_argument, without_named_secret, without_secrets
from .settings_objects import (
    Members,
    declared_members,
    is_named_as_settings,
    is_plain_holder,
    public_attributes,
    unwrapped,
)

_DEEPEST = 16
_MOST_ITEMS = 4096  # of one collection
_MOST_IN_DATA = 20_000  # values at any depth of a list, or of an object that may not be settings
_MOST_VALUES = 200_000
_LONGEST_READ = 5.0  # seconds, since a mapping can load its values from a disk
_LONGEST_DESCRIPTION = 2000
_MOST_NAMED = 5
_LEFT_OUT = "…"


class PlainConfig(NamedTuple):
    settings: dict[str, Any]
    warning: str | None  # names the settings that could not be read


def read_config(config: object) -> PlainConfig:
    """A copy of any settings object, without secrets. Raises only for what has no names, such as text."""
    is_list = isinstance(config, Sequence | Set) and not hasattr(type(config), "_fields")
    if is_list or isinstance(config, Number | os.PathLike):
        raise TypeError(f"config must be a dict or an object with settings, not {type(config).__name__}")
    reader = _ConfigReader()
    return PlainConfig({} if config is None else reader.read(config), reader.warning())


def plain_config(config: object) -> dict[str, Any]:
    """As `read_config`, and gives its warning at once."""
    settings, warning = read_config(config)
    if warning is not None:
        WarnOnce().warn("unreadable settings", warning)
    return settings


class _TooLarge(BaseException):
    """Unwinds to the list or object that holds too much, past the handlers of single settings."""


class _ConfigReader:
    """Copies one config within a budget, and notes the settings that raise."""

    def __init__(self) -> None:
        self._unreadable: list[str] = []
        self._path: list[str] = []
        self._within: list[int] = []
        self._count = 0
        self._data_limit: int | None = None  # the count at which the data being read is too large
        self._deadline = time.monotonic() + _LONGEST_READ

    def read(self, config: object) -> dict[str, Any]:
        self._within.append(id(config))
        try:
            members = declared_members(config := unwrapped(config))
            return self._dict(public_attributes(config, with_properties=True) if members is None else members)
        except Exception as error:  # a config can be any object
            self._unreadable.append(f"all of them ({_cause(error)})")
            return {}

    def warning(self) -> str | None:
        if not self._unreadable:
            return None
        more = len(self._unreadable) - _MOST_NAMED
        named = ", ".join(self._unreadable[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
        return f"settings that cannot be read are left out of the config: {named}"

    def _dict(self, members: Members) -> dict[str, Any]:
        plain: dict[str, Any] = {}

        def add(key: object, get: Callable[[], Any]) -> None:
            self._path[-1] = name = as_text(key)
            within = self._path[:-1]
            if not is_secret(name, None, within) and not _is_wrapped_secret(item := get()):
                copy = self._plain(item)
                if not is_secret(name, item, within):
                    plain[name] = copy

        for key, get in members:
            self._guarded("?", partial(add, key, get))
        return without_named_secret(plain)

    def _list(self, items: Sequence[Any]) -> list[Any]:
        plain: list[Any] = [_LEFT_OUT] * len(items)
        before = None

        def add(index: int) -> None:
            nonlocal before
            previous, before = before, items[index]
            if not is_secret_argument(previous, before) and not _is_wrapped_secret(before):
                plain[index] = self._plain(before)

        for index in range(len(plain)):
            self._guarded(str(index), partial(add, index))
        return plain

    def _guarded(self, name: str, read: Callable[[], None]) -> None:
        self._path.append(name)
        try:
            # Past the deadline, the outermost settings are still worth their time.
            if len(self._path) > 1 and time.monotonic() > self._deadline:
                raise TimeoutError
            read()
        except (Exception, SystemExit) as error:  # a setting can run any code
            self._unreadable.append(f"{'.'.join(self._path)!r:.100} ({_cause(error)})")
        finally:
            self._path.pop()

    def _plain(self, value: Any) -> Any:
        self._count += 1
        if self._data_limit is not None and self._count > self._data_limit:
            raise _TooLarge
        if value is None or type(value) in (bool, float) or (type(value) is int and abs(value) < 1 << 63):
            return value
        if type(value) is str:
            return without_secrets(as_text(value))
        if isinstance(value, Media):
            raise TypeError(BELONGS_IN_LOG)
        if len(self._within) > _DEEPEST or id(value) in self._within:
            return _LEFT_OUT
        self._within.append(id(value))
        try:
            return self._object(unwrapped(value))
        finally:
            self._within.pop()

    def _object(self, value: Any) -> Any:
        if isinstance(value, Enum):  # other values, such as those of `auto()`, say less than the name
            is_telling = isinstance(value.value, str) or isinstance(value, int | float)
            return self._plain(value.value if is_telling else value.name)
        if isinstance(value, float) or (isinstance(value, int) and abs(value) < 1 << 63):
            return float(value) if isinstance(value, float) else int(value)
        if isinstance(value, str | os.PathLike):
            return without_secrets(as_text(value if isinstance(value, str) else os.fspath(value)))
        if _items_in(value) > _MOST_ITEMS or self._count > _MOST_VALUES:
            return _size_of(value)
        # A class among the settings is most often a choice, as in `model=ResNet`.
        if not isinstance(value, type) and (members := declared_members(value)) is not None:
            return self._dict(members)
        if isinstance(value, tuple | MutableSequence | Set):
            items = list(value) if isinstance(value, Set) else value
            return self._data(value, partial(self._list, items))
        if isinstance(value, Sequence) and not isinstance(value, bytes | range):
            return _size_of(value)  # a data set, whose items may be loaded and augmented as they are read
        if not isinstance(value, type) and hasattr(type(value), "tolist") and not _holds_times(value):
            with suppress(TypeError, RuntimeError):  # as for a tensor that has no data
                return self._plain(value.tolist())
        is_named = is_named_as_settings(value)
        if (is_named or is_plain_holder(value)) and (
            members := public_attributes(value, with_properties=is_named)
        ):
            return self._data(value, partial(self._dict, members))
        text = without_secrets(as_text(value))
        return text if len(text) <= _LONGEST_DESCRIPTION else text[:_LONGEST_DESCRIPTION] + _LEFT_OUT

    def _data(self, value: object, read: Callable[[], Any]) -> Any:
        """The copy of what may be data and not settings, or only its size if it holds too much."""
        if self._data_limit is not None:
            return read()
        self._data_limit = self._count + _MOST_IN_DATA
        try:
            return read()
        except _TooLarge:
            return _size_of(value)
        finally:
            self._data_limit = None


def _cause(error: BaseException) -> str:
    with suppress(Exception):  # the error is the user's too
        if message := without_secrets(as_text(error).partition("\n")[0]):
            return f"{type(error).__name__}: {message:.100}"
    return type(error).__name__


def _is_wrapped_secret(value: object) -> bool:
    return hasattr(type(value), "get_secret_value")


def _holds_times(array: Any) -> bool:
    """NumPy lists these as counts of nanoseconds."""
    return getattr(getattr(array, "dtype", None), "kind", None) in ("m", "M")


def _size_of(value: object) -> str:
    count = _items_in(value)
    return f"<{type(value).__name__} of {count:,} items>" if count else f"<{type(value).__name__}>"


def _items_in(value: Any) -> int:
    """Saved hyperparameters can hold a data set or an embedding table, which would take minutes to copy."""
    with suppress(Exception):  # a setting can be any object
        is_array = hasattr(type(value), "shape") and not isinstance(value, Mapping | tuple)
        if is_array and hasattr(type(value), "__len__") and isinstance(shape := value.shape, tuple):
            return int(math.prod(shape))
        if isinstance(value, Collection) and not isinstance(value, str | range):
            return len(value)
    return 0
