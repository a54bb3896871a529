"""How a Monitor that was given no name keeps to the newest run."""

import threading
from collections.abc import Callable
from contextlib import closing

from ..errors import TorshWidgetError
from ..run.catalogue import ListedRun
from ..run.condition import condition
from ..run.run import state_of
from ..run.starts import FolderStarts, RelayStarts
from ..run.state import RunState
from .shown import ShownRuns

_INTERVAL = 0.5
_PATIENCE = 3.0  # a callback of the run that is being closed must not wait for ever for the move
_AT_FIRST = "Shows the newest run, and moves on when another starts."
_STAYS = "Stays on what you picked, and no longer moves on to newer runs."


class NewestRun:
    """Moves to each run that starts, once the shown one has stopped training, until the user picks one."""

    def __init__(self, shown: ShownRuns, folder: FolderStarts | None, tell: Callable[[], None]) -> None:
        """With no `folder`, the shown run came from an address. `tell` is called after each change."""
        self.sentence = ""  # for the page
        self._shown, self._folder, self._tell = shown, folder, tell
        self._newer: ListedRun | None = None
        self._last_move = _AT_FIRST
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="torsh_widget newest run", daemon=True)

    @property
    def news(self) -> str:
        return "" if self.sentence in (_AT_FIRST, _STAYS) else self.sentence

    @property
    def _newest(self) -> RunState:
        return state_of(self._shown.runs[0])

    def start(self) -> None:
        if self._folder is not None or self._newest.report.relay is not None:
            self._say(_AT_FIRST)
        self._thread.start()

    def catch_up(self) -> None:
        """Look now, for a caller that may just have made a run. A relay is not waited for."""
        if self._folder and not self._stopped.is_set() and self._shown.lock.acquire(timeout=_PATIENCE):
            try:
                self._consider(self._folder.poll())
            finally:
                self._shown.lock.release()

    def stay(self) -> None:
        self._stopped.set()
        if self.sentence:
            self._say(_STAYS)

    def close(self) -> None:
        self._stopped.set()
        if threading.current_thread() is not self._thread and self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        try:
            while not self._stopped.wait(_INTERVAL):
                report = self._newest.report
                if self._folder is not None:
                    self.catch_up()
                elif report.relay is not None:
                    self._watch_relay(*report.relay)
                elif report.route is not None:  # a worker has one run
                    return
        except Exception as error:  # no thread dies unseen
            self._say(f"No longer looks for newer runs, after an error: {error!r}")

    def _watch_relay(self, address: str, key: str | None) -> None:
        with self._shown.lock:
            if not self._stopped.is_set():
                self._shown.list_relay(address, key)
                self._tell()
        with closing(RelayStarts(address, key)) as starts:
            while not self._stopped.wait(_INTERVAL):
                started = starts.poll()
                with self._shown.lock:
                    self._consider(started)

    def _consider(self, started: list[ListedRun]) -> None:
        if self._stopped.is_set():
            return
        self._newer = started[-1] if started else self._newer
        state = self._newest
        live, report = state.liveness(), state.report
        if self._newer is not None and self._shown.find(self._newer):
            self._newer = None
        # A run that is still awaited finds the first one by itself.
        if self._newer is None or (live.status == "waiting" and not (report.root or report.error)):
            self._say(self._last_move)
        elif live.status in ("running", "stalled") and live.rest is None:
            self._say(f"A newer run, “{self._newer.name}”, has started. It is shown once this one stops.")
        else:
            newer, self._newer = self._newer, None
            self._move(state, newer)

    def _move(self, state: RunState, newer: ListedRun) -> None:
        left = f"“{state.name}” ({condition(state).word})"
        try:
            self._shown.move_to(newer)
            self._last_move = f"Moved on to this newer run from {left}."
        except TorshWidgetError as error:
            self._last_move = f"A newer run, “{newer.name}”, cannot be opened. {error}"
        self.sentence = self._last_move
        self._tell()

    def _say(self, sentence: str) -> None:
        if sentence != self.sentence:
            self.sentence = sentence
            self._tell()
