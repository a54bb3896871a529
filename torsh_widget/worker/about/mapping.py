"""What `pub.summary` and `pub.config` are to the job."""

from collections.abc import Iterator, MutableMapping
from typing import Any

from typing_extensions import Self

from ..values.flatten import as_text
from .stores import Store


class RecordedMapping(MutableMapping[str, Any]):
    """A mapping whose changes go to the run. Only reading a name that is not there raises."""

    def __init__(self, store: Store, owner: object) -> None:
        self._store = store
        self._owner = owner  # a Publisher that nothing refers to is closed

    def __getitem__(self, name: str) -> Any:
        return self._store.lend(as_text(name))

    def __setitem__(self, name: str, value: Any) -> None:
        self._store.update({name: value})

    def __delitem__(self, name: str) -> None:
        """A name that is not here is no error: an earlier attempt may have it."""
        self._store.remove(as_text(name))

    def update(self, values: Any = None, /, **more: Any) -> None:
        self._store.update(values)
        self._store.update(more or None)

    def setdefault(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self[name] = default
        return self.get(name, default)

    def __ior__(self, values: Any) -> Self:
        self.update(values)
        return self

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

    def __contains__(self, name: object) -> bool:
        return as_text(name) in self._store.items

    def __iter__(self) -> Iterator[str]:
        return iter(self._store.items)

    def __len__(self) -> int:
        return len(self._store.items)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[type[dict[str, Any]], tuple[dict[str, Any]]]:
        """A copy, as in a checkpoint, is a plain dict."""
        return dict, (dict(self),)


def assign(store: Store, values: Any) -> None:
    """For `pub.summary = values`. `|=` assigns the mapping to itself."""
    if not (isinstance(values, RecordedMapping) and values._store is store):
        for name in list(store.items):
            store.remove(name)
        store.update(values)
