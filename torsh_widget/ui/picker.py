"""The runs that a Monitor shows, and the stored ones that the user can switch to or add."""

from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from .. import discovery
from ..api import attach
from ..errors import KeyRefusedError, TorshWidgetError
from ..run import Run
from ..state import RunState
from .theme import SERIES

MOST_RUNS = len(SERIES)
_MOST_OFFERED = 1000


class ShownRuns:
    """Closes the runs that it opened, and leaves alone those that it was given."""

    def __init__(self, targets: tuple[Any, ...]) -> None:
        if len(targets) > MOST_RUNS:
            raise TorshWidgetError(f"A Monitor shows up to {MOST_RUNS} runs, not {len(targets)}.")
        self.runs: list[Run] = []
        self._opened: list[Run] = []
        paths = [target for target in targets if isinstance(target, Path) and target.is_dir()]
        self._root = paths[0].absolute().parent if paths else discovery.runs_root(None)
        try:
            for target in targets or (None,):
                self.runs.append(target if isinstance(target, Run) else self._open(target))
        except BaseException:
            self.close()
            raise

    @property
    def states(self) -> list[RunState]:
        return [run._state for run in self.runs]

    def stored(self) -> list[tuple[str, str]]:
        """The folder and name of each run on offer, the newest first."""
        with suppress(OSError):
            return [
                (folder.name, unquote(folder.name))
                for folder in discovery.run_folders(self._root)[:_MOST_OFFERED]
            ]
        return []

    def pick(self, action: str, which: str | int) -> None:
        """Do what the page asks: "remove" a run by its place, or "add" or "switch" to a stored one."""
        if action == "remove":
            kept = [run for index, run in enumerate(self.runs) if index != which] or self.runs
        elif which in dict(self.stored()) and (action == "switch" or len(self.runs) < MOST_RUNS):
            kept = [*(self.runs if action == "add" else []), self._open(self._root / str(which))]
        else:
            return
        self.runs = kept
        for run in [run for run in self._opened if run not in kept]:
            self._opened.remove(run)
            run.close()

    def _open(self, target: Any) -> Run:
        try:
            run = attach(target)
        except KeyRefusedError as error:  # shown in the widget, and raised by `wait`
            run = Run(RunState(str(target)), None)
            run._state.error = error
        self._opened.append(run)
        return run

    def close(self) -> None:
        while self._opened:
            self._opened.pop().close()
