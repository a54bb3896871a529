"""`pub.summary` and `pub.config`: mappings whose changes the sender's thread takes away."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from ...protocol.about import MAX_SUMMARY_NAMES, Changes
from ...protocol.limits import MAX_NAME_CHARS
from ..values.config import read_config
from ..values.flatten import as_text
from ..values.redaction import is_secret, without_secrets
from ..warn_once import WarnOnce
from .results import Result, flat

_REMOVED: Any = object()


class RecordedMapping(MutableMapping[str, Any]):
    """It takes no lock: the sender only ever pops from `_changed`."""

    def __init__(self, warner: WarnOnce, may_record: Callable[[], bool]) -> None:
        self._warner, self._may_record = warner, may_record
        self._items: dict[str, Any] = {}
        self._changed: dict[str, Any] = {}
        self._lent: dict[str, tuple[Any, str]] = {}  # lists and dicts that were read, and their repr then

    @abstractmethod
    def _set_all(self, values: Any) -> None: ...

    @abstractmethod
    def _read(self, name: str) -> Any: ...

    def __getitem__(self, key: str) -> Any:
        if (name := as_text(key)) in self._lent:
            return self._lent[name][0]
        value = self._read(name)
        if type(value) in (dict, list):
            self._lent[name] = value, repr(value)
        return value

    def _note_inner_changes(self) -> None:
        for name, (value, before) in list(self._lent.items()):
            if (now := repr(value)) != before:
                self[name] = value
                self._lent[name] = value, now

    def setdefault(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self[name] = default
        return self.get(name, default)

    def __setattr__(self, name: str, value: Any) -> None:
        """Other trackers take `config.lr = 0.1`, which must not be lost in silence here."""
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            self[name] = value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self:
            raise AttributeError(name)
        return self[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def update(self, values: Any = None, /, **more: Any) -> None:
        for given in (values, more):
            try:
                if given is not None:
                    self._set_all(given)
            except Exception as error:  # any object's own code may run here
                self._warner.unexpected(f"updating the {type(self).__name__.lower()}", error)

    def __ior__(self, values: Any) -> Self:
        self.update(values)
        return self

    def __delitem__(self, name: str) -> None:
        """A name that is not here is no error: an earlier attempt may have it."""
        self._items.pop(as_text(name), None)
        self._note(as_text(name), _REMOVED)

    def _note(self, name: str, value: Any) -> None:
        self._lent.pop(name, None)
        if self._may_record():
            self._changed[name] = value

    def _take_changed(self) -> dict[str, Any]:
        newest_first: dict[str, Any] = {}
        for _ in range(len(self._changed)):
            name, value = self._changed.popitem()
            newest_first[name] = value  # one that comes twice was set again meanwhile
        return dict(reversed(newest_first.items()))

    def __contains__(self, name: object) -> bool:
        return as_text(name) in self._items

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[type[dict[str, Any]], tuple[dict[str, Any]]]:
        """A copy, as in a checkpoint, is a plain dict."""
        return dict, (dict(self),)


class Config(RecordedMapping):
    """The job's settings, without secrets."""

    def __init__(self, warner: WarnOnce, may_record: Callable[[], bool], settings: dict[str, Any]) -> None:
        super().__init__(warner, may_record)
        self._items = dict(settings)

    def _read(self, name: str) -> Any:
        return copy.deepcopy(self._items[name])

    def _set_all(self, values: Any) -> None:
        is_pairs = isinstance(values, list | Iterator) or type(values) is tuple
        settings, warning = read_config(dict(values) if is_pairs else values)
        if warning is not None:
            self._warner.warn(("unreadable settings", warning), warning)
        self._items |= settings
        for name, value in settings.items():
            self._note(name, value)

    def _take_changes(self) -> Changes:
        changed = self._take_changed()
        removed = [name for name, value in changed.items() if value is _REMOVED]
        return Changes({name: value for name, value in changed.items() if value is not _REMOVED}, removed)


class Summary(RecordedMapping):
    """Final figures that belong to no step."""

    def __init__(self, warner: WarnOnce, may_record: Callable[[], bool]) -> None:
        super().__init__(warner, may_record)
        # These are the sender's.
        self._waiting: dict[str, Any] = {}
        self._sent: dict[str, dict[str, Any]] = {}  # for each name as it was set, its flat names and values
        self._owners: dict[str, str] = {}  # for each flat name, the name that was set to it last

    def _read(self, name: str) -> Any:
        item = self._items[name]
        return item.value() if type(item) is Result else item

    def _set_all(self, values: Any) -> None:
        for key, value in (values if isinstance(values, Mapping) else dict(values)).items():
            name = as_text(key)
            try:
                self._items[name] = result = Result(value)
            except Exception as error:  # any object's __float__ may run here
                # The job may read it back, and the run must not go on showing the value before it.
                self._items[name], result = value, _REMOVED
                self._refuse(name, error)
            self._note(name, result)

    def _refuse(self, name: str, cause: object) -> None:
        first_line = as_text(cause).partition("\n")[0]
        self._warner.warn(("summary", name), f"{name!r:.80} is left out of the summary: {first_line:.200}")

    def _take_changes(self) -> Changes:
        self._waiting |= self._take_changed()
        changes: dict[str, Any] = {}
        for name, result in list(self._waiting.items()):
            values = {}
            try:
                if result is not _REMOVED:
                    if not result.ready():
                        continue
                    values = dict(flat(name, result.value()))
            except Exception as error:  # a device in a failed state raises on every call
                self._refuse(name, error)
            del self._waiting[name]
            changes |= self._replace(name, values)
        removed = [name for name, value in changes.items() if value is _REMOVED]
        return Changes({name: value for name, value in changes.items() if value is not _REMOVED}, removed)

    def _replace(self, name: str, values: dict[str, Any]) -> dict[str, Any]:
        """What changes for readers, who know only flat names."""
        before = self._sent.pop(name, {name: _REMOVED} if not values else {})
        changes = {
            old: _REMOVED for old in before if old not in values and self._owners.get(old, name) == name
        }
        for old in changes:
            self._owners.pop(old, None)
        for new, value in values.items():
            if len(new) > MAX_NAME_CHARS:
                self._refuse(name, f"a name has {MAX_NAME_CHARS:,} characters at most")
            elif new not in self._owners and len(self._owners) >= MAX_SUMMARY_NAMES:
                full = f"the summary is full at {MAX_SUMMARY_NAMES:,} names, so new ones are left out"
                self._warner.warn("full summary", full, in_run=True)
            elif self._owners.get(new) != name or repr(before.get(new)) != repr(value):
                self._owners[new], changes[new] = name, _without_secrets(new, value)
        if kept := {new: value for new, value in values.items() if new in self._owners}:
            self._sent[name] = kept
        return changes


def _without_secrets(name: str, value: Any) -> Any:
    if type(value) is str:
        return "…" if is_secret(name, value) else without_secrets(value)
    if type(value) is dict:
        return {key: _without_secrets(key, item) for key, item in value.items()}
    return [_without_secrets(name, item) for item in value] if type(value) is list else value


def take_changes(mapping: Config | Summary) -> Changes:
    """For the sender alone. As a method it would be public API."""
    return mapping._take_changes()


def note_inner_changes(mapping: RecordedMapping) -> None:
    """Those such as `config["model"]["depth"] = 3`. Call it on the job's thread."""
    mapping._note_inner_changes()


def still_on_device(summary: Summary) -> list[str]:
    return list(summary._waiting)
