"""The thread that keeps a Monitor's sweeps current, also while a cell is running."""

import threading
import time
from collections.abc import Callable

from .kernel import CellWatch
from .shown import ShownRuns

_INTERVAL, _LONGEST_INTERVAL = 0.5, 5.0
_MOMENT = 0.25
_SHARE = 0.02  # of a core, since the kernel may be training


class SweepWatch:
    def __init__(
        self, shown: ShownRuns, cells: CellWatch, tell: Callable[[], None], tell_bridge: Callable[..., None]
    ) -> None:
        """`tell` is called after each change."""
        self._shown, self._cells, self._tell, self._tell_bridge = shown, cells, tell, tell_bridge
        self._cells_ended = self._cells_seen = 0
        self._wake = threading.Event()
        self._has_looked = threading.Event()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._is_closed = False

    @property
    def is_here(self) -> bool:
        return threading.current_thread() is self._thread

    def look(self) -> None:
        """Soon, in the background. A Monitor of single runs has no thread for this."""
        with self._lock:
            self._wake.set()
            if self._thread is None and not self._is_closed and self._shown.may_change:
                self._thread = threading.Thread(target=self._run, name="torsh_widget sweep", daemon=True)
                self._thread.start()

    def after_cell(self) -> None:
        """The pauses that spared the cell's training are over, for this thread and for the drawing."""
        self._cells_ended += 1
        if self._shown.may_change:
            self._tell_bridge(type="hurry")
            self.look()

    def catch_up(self) -> None:
        """Now, for a caller that needs every run."""
        if not self._is_closed and self._shown.may_change:
            ended = self._cells_ended
            afresh, in_cell = ended != self._cells_seen, self._cells.is_running and self._has_looked.is_set()
            self._shown.refresh(self._tell, lambda: self._is_closed, in_cell=in_cell, afresh=afresh)
            self._cells_seen = ended
            self._has_looked.set()
            if afresh:
                self._tell_bridge(type="hurry")

    def glance(self) -> None:
        """The same for a cell that someone waits for. The first look, which can take long, gets a moment."""
        if self._has_looked.is_set():
            self.catch_up()
        elif self._thread is not None:
            self._has_looked.wait(_MOMENT)

    def close(self) -> None:
        with self._lock:
            self._is_closed, thread = True, self._thread
        self._wake.set()
        if thread is not None and thread is not threading.current_thread():
            thread.join()

    def _run(self) -> None:
        while self._goes_on():
            self._wake.clear()
            began = time.thread_time()
            try:
                self.catch_up()
            except Exception as error:  # no thread dies unseen
                self._tell_bridge(type="error", error=error)
            self._wake.wait(min(max((time.thread_time() - began) / _SHARE, _INTERVAL), _LONGEST_INTERVAL))

    def _goes_on(self) -> bool:
        with self._lock:
            if self._is_closed or not self._shown.may_change:
                self._thread = None
            return self._thread is not None
