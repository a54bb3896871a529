"""The runs that a pattern, a list, a folder or a relay stands for, and those of them that are open."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from .. import wording
from ..errors import TorshWidgetError
from ..run.opening import refused
from ..run.run import Run, is_complete, state_of
from ..run.sweep.row import RunRow
from ..run.sweep.run_set import RunSet


class Sweep:
    """One thread changes it at a time. `rows` and `runs` are replaced whole, so any thread may read them."""

    def __init__(self, targets: Sequence[Any], root: Path, key: str | None) -> None:
        self.targets = list(targets)
        self.rows: dict[str, RunRow] = {}
        self.runs: dict[str, Run] = {}
        self.problem = ""
        self.was_polled = False
        self._set = RunSet(targets, root, key)
        self._followed: set[str] = set()  # the open runs that have a thread
        self._read_at: dict[str, object] = {}  # how the others' rows stood when they were last compared

    @property
    def title(self) -> str:
        return ", ".join(map(_title, self.targets))

    def poll(self, known: Collection[str]) -> None:
        """`known` are open elsewhere, so they need no reading."""
        for key in [key for key in self._followed if is_complete(self.runs[key])]:
            self._followed.remove(key)
            self.runs[key].close()
        try:
            self._set.poll(skip={*known, *self._followed})
            self.problem = ""
        except TorshWidgetError as error:
            self.problem = str(error)
        self.rows, self.was_polled = {row.key: row for row in self._set.rows()}, True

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
            return (state.liveness().status, state.progress().steps_done, attempts) != _extent(row)

    def open(self, key: str) -> None:
        row = self.rows[key]
        try:
            run = self._set.open(key)
        except TorshWidgetError as error:
            run = refused(row.name, error)
        self._read_at[key] = _extent(row)
        if is_complete(run):
            run.close()
        else:
            self._followed.add(key)
        self.runs = self.runs | {key: run}

    def open_attempt(self, key: str, attempt: int) -> Run:
        return self._set.open(key, attempt=attempt)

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
        self._set.close()


def _extent(row: RunRow) -> object:
    return row.status, row.steps, row.attempts


def _title(target: Any) -> str:
    if isinstance(target, pd.DataFrame | list | tuple):
        return "chosen runs" if len(target) != 1 else wording.count(1, "chosen run")
    return str(target)
