"""The runs that some targets stand for."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import Any

from ...protocol import folders
from ...protocol.folders import PathLike
from ..catalogue import runs_in
from ..opening import attach, load
from ..run import Run, state_of
from .row import RunRow, row_of


def is_several(target: Any, root: PathLike) -> bool:
    return isinstance(target, str) and "*" in target


class RunSet:
    """Lists runs without keeping them open. It starts no thread, and any thread may use it."""

    def __init__(self, targets: Sequence[Any], dir: PathLike | None = None, key: str | None = None) -> None:
        self._targets, self._root, self._secret = list(targets), folders.checked_root(dir), key
        self._rows: dict[str, RunRow] = {}

    def poll(self, skip: Collection[str] = ()) -> bool:
        """Look for runs that have begun, changed or gone. True if the rows are now different."""
        before, self._rows = self._rows, dict(self._rows)
        for listed in filter(None, reversed(list(runs_in(self._root).values()))):
            key = str(listed.target)
            is_wanted = any(fnmatchcase(listed.name, str(target)) for target in self._targets)
            if is_wanted and (key not in before or (before[key].is_live and key not in skip)):
                self._rows[key] = row_of(state_of(load(key)), key, listed.name)
        return self._rows != before

    def rows(self) -> list[RunRow]:
        """As of the last poll, in the order of the targets. A pattern's are the oldest first."""
        return list(self._rows.values())

    def open(self, key: str, attempt: int | None = None) -> Run:
        """A run that has ended holds no thread or socket. The caller closes it."""
        return attach(key, key=self._secret) if self._rows[key].is_live else load(key)

    def close(self) -> None:
        self._rows = {}
