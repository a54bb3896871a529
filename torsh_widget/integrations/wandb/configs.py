"""`wandb.config`. Scripts train on what they read from it, so it holds what wandb's would."""

import dataclasses
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from enum import Enum
from typing import Any

import yaml

from ...worker.interface import plain_config
from .plain import plain, text_of

_DEFAULTS_FILE = "config-defaults.yaml"


def settings_in(source: Any) -> dict[str, Any]:
    """Of a mapping, a namespace, any other object that holds settings, or a YAML file of wandb's."""
    if source is None:
        return {}
    if isinstance(source, str | os.PathLike):
        return _in_file(source)
    if isinstance(source, list):
        source = dict(source)
    if hasattr(source, "flag_values_dict"):  # Abseil's flags
        source = source.flag_values_dict()
    if hasattr(type(source), "items"):
        items = dict(source.items())
    elif dataclasses.is_dataclass(source):
        items = {field.name: getattr(source, field.name) for field in dataclasses.fields(source)}
    else:
        names = [*plain_config(source), *(name for name in getattr(source, "__dict__", ()) if name[0] != "_")]
        items = {name: getattr(source, name) for name in names if hasattr(source, name)}
    return {str(name).strip("-"): value for name, value in items.items()}


def _in_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    with open(path, encoding="utf-8") as file:
        entries = yaml.safe_load(file) or {}
    entries.pop("wandb_version", None)
    return {
        name: entry["value"] if isinstance(entry, dict) and "value" in entry else entry
        for name, entry in entries.items()
    }


def settings_of_run(
    given: Any, include: Collection[str] | None, exclude: Collection[str] | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that the run begins with, and those that a sweep's agent has fixed."""
    settings = _in_file(_DEFAULTS_FILE) if os.path.isfile(_DEFAULTS_FILE) else {}
    for path in filter(None, os.environ.get("WANDB_CONFIG_PATHS", "").split(",")):
        settings |= _in_file(path)
    for name, value in settings_in(given).items():
        if (not include or name in include) and name not in (exclude or ()):
            settings[name] = value
    return settings, settings_in(os.environ.get("WANDB_SWEEP_PARAM_PATH") or None)


class Config(Mapping[str, Any]):
    """The settings, as items and as attributes."""

    _items: dict[str, Any]
    _fixed: dict[str, Any]
    _objects: dict[str, Any]  # by the text that stands for each
    _tell: Callable[[dict[str, Any]], None] | None

    def __init__(self, settings: dict[str, Any] | None = None, fixed: dict[str, Any] | None = None) -> None:
        vars(self).update(_items={}, _fixed=fixed or {}, _objects={}, _tell=None)
        self._take((settings or {}) | self._fixed)

    def _take(self, settings: dict[str, Any]) -> None:
        self._items.update({name: plain(value, self._text_for) for name, value in settings.items()})

    def _text_for(self, value: object) -> Any:
        text = text_of(value)
        if isinstance(text, str) and not isinstance(value, Enum | bytes):
            self._objects[text] = value
        return text

    def _to_record(self, value: Any, depth: int = 64) -> Any:
        """The run gets an object in place of its text, to store its settings one by one and no secret."""
        if type(value) is dict and depth:
            return {key: self._to_record(item, depth - 1) for key, item in value.items()}
        if type(value) is list and depth:
            return [self._to_record(item, depth - 1) for item in value]
        return self._objects.get(value, value) if type(value) is str else value

    def update(self, d: Any = None, allow_val_change: bool | None = None, **more: Any) -> None:
        given = settings_in(d) | more
        changed = {name: value for name, value in given.items() if name not in self._fixed}
        self._take(changed)
        if self._tell is not None:
            self._tell({name: self._to_record(self._items[name]) for name in changed})

    def setdefaults(self, d: Any) -> None:
        self.update({name: value for name, value in settings_in(d).items() if name not in self._items})

    def persist(self) -> None:
        """Record changes that were made inside a list or a dict."""
        if self._tell is not None:
            self._tell(self._to_record(self._items))

    def as_dict(self) -> dict[str, Any]:
        return dict(self._items)

    _as_dict = as_dict

    def __getitem__(self, name: str) -> Any:
        return self._items[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    __setattr__ = __setitem__

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["_items"][name]
        except KeyError:
            raise AttributeError(f"wandb.config has no setting {name!r}") from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as in a checkpoint, belongs to no run."""
        return Config, (self._items,)
