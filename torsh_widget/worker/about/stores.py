"""The summary and the settings, whose changes the sender's thread takes away."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ...protocol.about import MAX_SUMMARY_NAMES, Changes
from ...protocol.limits import MAX_NAME_CHARS
from ..values.config import read_config
from ..values.flatten import as_text
from ..values.redaction import is_secret, without_named_secret, without_secrets
from ..warn_once import WarnOnce
from .results import Result, flat

_REMOVED: Any = object()


class Store(ABC):
    """It takes no lock: the sender only ever pops from `_changed`."""

    subject: str

    def __init__(self, warner: WarnOnce, may_record: Callable[[], bool]) -> None:
        self.items: dict[str, Any] = {}
        self._warner, self._may_record = warner, may_record
        self._changed: dict[str, Any] = {}
        self._lent: dict[str, tuple[Any, str]] = {}  # lists and dicts that were read, and their repr then

    @abstractmethod
    def _set_all(self, values: Any) -> None: ...

    @abstractmethod
    def _read(self, name: str) -> Any: ...

    def lend(self, name: str) -> Any:
        """The job may change a list or a dict that it gets here."""
        if name in self._lent:
            return self._lent[name][0]
        value = self._read(name)
        if type(value) in (dict, list):
            self._lent[name] = value, repr(value)
        return value

    def note_inner_changes(self) -> None:
        """Those such as `config["model"]["depth"] = 3`."""
        for name, (value, before) in list(self._lent.items()):
            if (now := repr(value)) != before:
                self.update({name: value})
                self._lent[name] = value, now

    def update(self, values: Any) -> None:
        try:
            if values is not None:
                self._set_all(values)
        except Exception as error:  # any object's own code may run here
            self._warner.unexpected(f"updating the {self.subject}", error)

    def remove(self, name: str) -> None:
        self.items.pop(name, None)
        self._note(name, _REMOVED)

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


class ConfigStore(Store):
    """The job's settings, without secrets."""

    subject = "config"

    def __init__(self, warner: WarnOnce, may_record: Callable[[], bool], settings: dict[str, Any]) -> None:
        super().__init__(warner, may_record)
        self.items = dict(settings)

    def _read(self, name: str) -> Any:
        return copy.deepcopy(self.items[name])

    def _set_all(self, values: Any) -> None:
        is_pairs = isinstance(values, list | Iterator) or type(values) is tuple
        settings, warning = read_config(dict(values) if is_pairs else values)
        if warning is not None:
            self._warner.warn(("unreadable settings", warning), warning)
        self.items |= settings
        for name, value in settings.items():
            self._note(name, value)

    def take_changes(self) -> Changes:
        return _as_changes(self._take_changed())


class SummaryStore(Store):
    """Final figures that belong to no step."""

    subject = "summary"

    def __init__(self, warner: WarnOnce, may_record: Callable[[], bool]) -> None:
        super().__init__(warner, may_record)
        # These are the sender's.
        self.waiting: dict[str, Any] = {}  # for a device
        self._sent: dict[str, dict[str, Any]] = {}  # for each name as it was set, its flat names and values
        self._owners: dict[str, str] = {}  # for each flat name, the name that was set to it last

    def _read(self, name: str) -> Any:
        item = self.items[name]
        return item.value() if type(item) is Result else item

    def _set_all(self, values: Any) -> None:
        for key, value in (values if isinstance(values, Mapping) else dict(values)).items():
            name = as_text(key)
            try:
                self.items[name] = result = Result(value)
            except Exception as error:  # any object's __float__ may run here
                # The job may read it back, and the run must not go on showing the value before it.
                self.items[name], result = value, _REMOVED
                self._refuse(name, error)
            self._note(name, result)

    def _refuse(self, name: str, cause: object) -> None:
        first_line = as_text(cause).partition("\n")[0]
        self._warner.warn(("summary", name), f"{name!r:.80} is left out of the summary: {first_line:.200}")

    def take_changes(self) -> Changes:
        self.waiting |= self._take_changed()
        changes: dict[str, Any] = {}
        for name, result in list(self.waiting.items()):
            values = {}
            try:
                if result is not _REMOVED:
                    if not result.ready():
                        continue
                    values = dict(flat(name, result.value()))
            except Exception as error:  # a device in a failed state raises on every call
                self._refuse(name, error)
            del self.waiting[name]
            changes |= self._replace(name, values)
        return _as_changes(changes)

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
        *within, last = name.split("/")
        is_hidden = is_secret(name, value) or is_secret(last, value, within)
        return "…" if is_hidden else without_secrets(value)
    if type(value) is dict:
        return without_named_secret(
            {key: _without_secrets(f"{name}/{key}", item) for key, item in value.items()}
        )
    return [_without_secrets(name, item) for item in value] if type(value) is list else value


def _as_changes(changed: dict[str, Any]) -> Changes:
    removed = [name for name, value in changed.items() if value is _REMOVED]
    return Changes({name: value for name, value in changed.items() if value is not _REMOVED}, removed)
