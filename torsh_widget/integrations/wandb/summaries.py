"""`wandb.summary`: each name's last value, what `define_metric` asks for, and what the script sets."""

import copy
import datetime
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from ...worker.interface import Deferred, Flattened, Publisher, holds_media, library_of
from ..trackers.unserved import Unserved, warn_unserved, warner
from ..trackers.wandb_metrics import Metric
from ..trackers.wandb_rows import LONGEST_PLAIN_ARRAY, WandbType
from .plain import is_array, plain, text_of


@dataclass
class Totals:
    """Of one name's values so far. NaN counts only as a first or a last one."""

    first: float
    last: float
    min: float = math.nan
    max: float = math.nan
    sum: float = 0.0
    count: int = 0

    def add(self, value: float) -> None:
        self.last = value
        if value == value:
            self.min = self.min if self.min <= value else value
            self.max = self.max if self.max >= value else value
            self.sum, self.count = self.sum + value, self.count + 1

    def figures(self, wanted: tuple[str, ...]) -> dict[str, float]:
        mean = self.sum / self.count if self.count else math.nan
        known = {"first": self.first, "last": self.last, "min": self.min, "max": self.max, "mean": mean}
        return {kind: known[kind] for kind in wanted if kind in known}


class Definitions:
    """A metric's own name comes before any pattern, and a later pattern before an earlier one."""

    def __init__(self) -> None:
        self.all: list[Metric] = []
        self._found: dict[str, Metric | None] = {}

    def add(self, metric: Metric) -> None:
        if (earlier := next((one for one in self.all if one.name == metric.name), None)) is not None:
            self.all.remove(earlier)
            metric = metric._replace(
                step_metric=metric.step_metric or earlier.step_metric,
                summary=tuple(dict.fromkeys(earlier.summary + metric.summary)),
            )
        self.all.append(metric)
        self._found.clear()

    def of(self, name: str) -> Metric | None:
        if self.all and name not in self._found:
            matching = [one for one in reversed(self.all) if one.matches(name)]
            self._found[name] = min(matching, key=lambda one: one.name.endswith("*"), default=None)
        return self._found.get(name)


class Summary(MutableMapping[str, Any]):
    """The run stores only what was set or asked for: it has the last values in its curves already."""

    _totals: dict[str, Totals]
    _definitions: Definitions
    _values: dict[str, Any]
    _stored: set[str]
    _unread: set[str]  # their values may hold tensors, which are read only when asked for
    _on_device: deque[Deferred]
    _publisher: Callable[[], Publisher | None]

    def __init__(self, publisher: Callable[[], Publisher | None] = lambda: None) -> None:
        vars(self).update(_totals={}, _definitions=Definitions(), _values={}, _stored=set())
        vars(self).update(_on_device=deque(), _unread=set(), _publisher=publisher)

    def _go_on_from(self, totals: dict[str, Totals], stored: dict[str, Any]) -> None:
        self._totals.update(totals)
        self._values.update({name: one.last for name, one in totals.items()})
        asked_for: dict[str, dict[str, Any]] = {}
        for name, value in stored.items():
            metric, _, kind = name.rpartition("/")
            if metric in totals and totals[metric].figures((kind,)):
                asked_for.setdefault(metric, {})[kind] = value
            else:
                self._values[name] = value
                self._stored.add(name)
        self._values.update(asked_for)
        self._stored.update(asked_for)

    def _persist(self) -> None:
        """Record changes that were made inside a list or a dict."""
        for name in list(self._stored):
            if isinstance(value := self._values.get(name), dict | list):
                self._store(name, value)

    def _note_logged(self, values: dict[str, Any]) -> None:
        """It waits for no device."""
        arrays = {}
        self._catch_up(0)
        for name, value in values.items():
            if isinstance(value, int | float):
                self._note_number(name, value)
            elif hasattr(value, "shape") and math.prod(value.shape) == 1:
                arrays[name] = value
        if arrays:
            flat = Flattened(arrays, warner)
            for name, number in flat.numbers.items():
                self._note_number(name, int(number) if "int" in str(arrays[name].dtype) else number)
            if (deferred := flat.deferred()) is not None:
                self._on_device.append(deferred)

    def _note_others(self, data: Mapping[str, Any], prefix: str = "", depth: int = 32) -> None:
        """What was logged and is no number can be read back too."""
        for key, value in data.items():
            if isinstance(value, float | int) or value is None:
                continue
            if isinstance(value, Mapping) and depth:
                self._note_others(value, f"{prefix}{key}/", depth - 1)
            elif (
                isinstance(value, str | list | tuple | WandbType)
                or 1 < (math.prod(value.shape) if is_array(value) else 0) <= LONGEST_PLAIN_ARRAY
            ):
                self._keep(f"{prefix}{key}", value)

    def _keep(self, name: str, value: Any) -> None:
        self._values[name] = _copy_of_value(value)
        self._unread.add(name)

    def _catch_up(self, seconds: float = math.inf) -> None:
        """Take the values that a device has computed, or does within this time."""
        deadline = time.monotonic() + seconds
        while self._on_device:
            while not self._on_device[0].ready():
                if time.monotonic() >= deadline:
                    return
                time.sleep(1e-4)
            for name, number in self._on_device.popleft().result().items():
                self._note_number(name, number)

    def _note_number(self, name: str, number: float) -> None:
        if (totals := self._totals.get(name)) is None:
            totals = self._totals[name] = Totals(number, number)
        totals.add(number)
        metric = self._definitions.of(name)
        if metric is not None and "none" in metric.summary:
            self._values.pop(name, None)
        elif metric is not None and (figures := totals.figures(metric.summary)):
            self._store(name, figures)
        elif name in self._stored:  # as in wandb, a logged value replaces one that was set
            self._store(name, number)
        else:
            self._values[name] = number

    def _store(self, name: str, value: Any) -> None:
        self._values[name] = value
        if _is_media(value):
            warn_unserved("putting media in wandb.summary", "they are left out. Log them")
        elif (pub := self._publisher()) is not None:
            self._stored.add(name)
            pub.summary[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        self._catch_up(0)
        self._store(name, value)
        self._keep(name, value)

    __setattr__ = __setitem__

    def __getitem__(self, name: str) -> Any:
        self._catch_up()
        if name in self._values:
            if name in self._unread:
                self._unread.discard(name)
                self._values[name] = plain(self._values[name], _read_back)
            return self._values[name]
        start = f"{name}/"  # it may have been logged as a dict
        inner = dict.fromkeys(
            key[len(start) :].partition("/")[0] for key in self._values if key.startswith(start)
        )
        if not inner:
            raise KeyError(name)
        return {key: self[start + key] for key in inner}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_values" not in vars(self) or name not in self:
            raise AttributeError(f"wandb.summary has no {name!r}")
        return self[name]

    def __delitem__(self, name: str) -> None:
        self._values.pop(name, None)
        if name in self._stored and (pub := self._publisher()) is not None:
            self._stored.remove(name)
            del pub.summary[name]

    __delattr__ = __delitem__

    def __iter__(self) -> Iterator[str]:
        self._catch_up()
        return iter(list(self._values))

    def __len__(self) -> int:
        self._catch_up()
        return len(self._values)

    def _as_dict(self) -> dict[str, Any]:
        return dict(self)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as in a checkpoint, belongs to no run."""
        return _copy_of, (dict(self),)


def _is_media(value: object) -> bool:
    return isinstance(value, WandbType | Unserved) or holds_media(value) or "wandb" in library_of(value)


def _copy_of_value(value: Any, depth: int = 32) -> Any:
    """A later change to the script's own lists and tensors does not show here. It waits for no device."""
    if isinstance(value, WandbType):
        return {"_type": type(value).__name__.lower()}  # wandb keeps only a description too
    if isinstance(value, dict) and depth:
        return {key: _copy_of_value(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth:
        return [_copy_of_value(item, depth - 1) for item in value]
    if is_array(value):
        value = value.detach() if hasattr(value, "detach") else value
        if math.prod(value.shape) <= LONGEST_PLAIN_ARRAY:
            return value.clone() if hasattr(value, "clone") else copy.copy(value)
    return value


def _read_back(value: Any) -> Any:
    """An object that wandb would have refused stays as it is."""
    if isinstance(value, Enum | bytes | os.PathLike | datetime.date):
        return text_of(value)
    return value.tolist() if is_array(value) else value


def _copy_of(values: Mapping[str, Any]) -> Summary:
    summary = Summary()
    summary._values.update(values)
    return summary
