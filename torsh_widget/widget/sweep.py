"""The runs that a pattern, a list, a folder or a relay stands for, and those of them that are open."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ..errors import TorshWidgetError
from ..run.opening import refused
from ..run.run import Run, is_complete, state_of
from ..run.sweep.row import RunRow
from ..run.sweep.run_set import RunSet
from ..transport.addresses import is_address

_SLICE = 0.5  # seconds of reading, after which what has been read is shown
_MOST_IN_TITLE = 3


class Sweep:
    """One thread changes it at a time. `rows` and `runs` are replaced whole, so any thread may read them."""

    def __init__(self, targets: Sequence[Any], root: Path, key: str | None) -> None:
        self.targets = list(targets)
        self.rows: dict[str, RunRow] = {}
        self.runs: dict[str, Run] = {}
        self._was_polled = False
        self.listed = RunSet(targets, root, key)
        self._followed: set[str] = set()  # the open runs that have a thread
        self._read_at: dict[str, object] = {}  # how the others' rows stood when they were last compared

    @property
    def title(self) -> str:
        are_named = all(isinstance(target, str | os.PathLike) for target in self.targets)
        is_short = are_named and len(self.targets) <= _MOST_IN_TITLE
        return ", ".join(map(str, self.targets)) if is_short else "chosen runs"

    @property
    def is_empty(self) -> bool:
        return self._was_polled and not (self.rows or self.listed.unread)

    @property
    def awaited(self) -> str:
        if not all(isinstance(target, str) for target in self.targets):
            return self.listed.missing() or "No runs were given."
        where = "" if any(map(is_address, self.targets)) else f" in {self.listed.home}"
        return f"Waiting for a run that matches {self.title!r}{where}."

    def poll(self, known: Collection[str]) -> None:
        """`known` are open elsewhere, so they need no reading."""
        for key in [key for key in self._followed if is_complete(self.runs[key])]:
            self._followed.remove(key)
            self.runs[key].close()
        self.listed.poll({*known, *self._followed}, _SLICE)
        self.rows, self._was_polled = {row.key: row for row in self.listed.rows()}, True

    def needs_opening(self, key: str) -> bool:
        """Also a run that had ended, and was started again."""
        if key not in self.runs:
            return True
        row, state = self.rows[key], state_of(self.runs[key])
        if key in self._followed or self._read_at.get(key) == _extent(row):
            return False
        self._read_at[key] = _extent(row)
        with state.held():
            attempts = tuple(state.history.attempt_index.numbers)
            labels = tuple(state.tags), state.note  # a relay's run that was closed hears of no change
            return (state.liveness().status, state.progress().steps_done, attempts, *labels) != _extent(row)

    def open(self, key: str) -> None:
        row = self.rows[key]
        try:
            run = self.listed.open(key)
        except TorshWidgetError as error:
            run = refused(row.name, error)
        self._read_at[key] = _extent(row)
        if is_complete(run):
            run.close()
        else:
            self._followed.add(key)
        self.runs = self.runs | {key: run}

    def open_attempt(self, key: str, attempt: int) -> Run:
        run = self.listed.open(key, attempt)
        if (error := state_of(run).report.error) is not None:
            raise error
        return run

    def handed_out(self, key: str) -> Run:
        """The user's own object, if the row was made of one."""
        if self.needs_opening(key):
            self.open(key)
        return self.listed.given(key) or self.runs[key]

    def keep_only(self, keys: Collection[str]) -> None:
        others = {key: run for key, run in self.runs.items() if key not in keys}
        self.runs = {key: run for key, run in self.runs.items() if key in keys}
        for key, run in others.items():
            self._followed.discard(key)
            self._read_at.pop(key, None)
            run.close()

    def close(self) -> None:
        for run in self.runs.values():
            run.close()
        self.listed.close()


def _extent(row: RunRow) -> object:
    return row.status, row.steps, row.attempts, row.tags, row.note
