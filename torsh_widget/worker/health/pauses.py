"""The pauses of a Publisher that is open and not in use, as between a notebook's cells."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ...protocol.content import Goodbye
from ..outbox import clock
from ..steps.activity import Activity
from .frames import thread_ids
from .stacks import current_shell, user_stack

_BETWEEN_STEPS = 2.0  # seconds that training outside any cell may show no code of the user's


class Pause(NamedTuple):
    began: float
    outcome: Goodbye | None  # how the cell ended


class Pauses:
    """Tells a Publisher that waits to be used again from one that hangs.

    A pause lasts from the end of a cell that used the Publisher to the start of the next one that does.
    A thread that has gone on to another run's Publisher, in a cell or a script, has also paused this one.
    """

    def __init__(self, activity: Activity, other_runs: Callable[[], list[Activity]]) -> None:
        self._other_runs = other_runs
        self.after_step: int | None = None  # of the last pause
        self._activity = activity
        self._pause: Pause | None = None
        self._earlier_seconds = 0.0
        self._cell_began: float | None = activity.last_progress  # None between cells
        self._trains_outside_cells = False
        self._unregister: list[Callable[[], None]] = []

    def follow(self, after_cell: Callable[[BaseException | None], None]) -> None:
        """`after_cell` gets the error that stopped the cell, if one did."""

        def ended(result: Any) -> None:
            after_cell(getattr(result, "error_in_exec", None))
            self._cell_began = None

        if events := getattr(current_shell(), "events", None):
            for event, callback in (("pre_run_cell", self._cell_begins), ("post_run_cell", ended)):
                events.register(event, callback)
                self._unregister.append(partial(events.unregister, event, callback))

    def stop(self) -> None:
        while self._unregister:
            with suppress(ValueError):  # the user may have cleared the shell's callbacks
                self._unregister.pop()()

    def _cell_begins(self, info: object) -> None:
        self._trains_outside_cells |= self._has_resumed()
        self._cell_began = clock()

    def _has_resumed(self) -> bool:
        return self._pause is not None and self._activity.last_progress > self._pause.began

    @property
    def was_used_by_cell(self) -> bool:
        return self._cell_began is not None and self._activity.last_progress >= self._cell_began

    @property
    def is_trained_elsewhere(self) -> bool:
        """Whether a thread, a task or a button's callback is at work, which no cell's end stops."""
        main = threading.main_thread().ident
        self._trains_outside_cells |= self._activity.thread != main
        self._trains_outside_cells |= self._cell_began is None and self._has_resumed()
        if not self._trains_outside_cells:
            return False
        threads = [one for one in thread_ids() if one != main or self._cell_began is None]
        return any(map(user_stack, threads))

    @property
    def is_cell_running(self) -> bool:
        return self._cell_began is not None

    def _lead_of_others(self) -> float:
        """For how long the thread has been using other runs' Publishers since it last used this one."""
        mine = self._activity
        others = (other.last_progress for other in self._other_runs() if other.thread == mine.thread)
        return max(others, default=mine.last_progress) - mine.last_progress

    def _set_aside(self) -> Pause | None:
        if self._lead_of_others() <= _BETWEEN_STEPS:
            return None
        # A Publisher that only logs does not know its thread, which may be one that hangs.
        if any(user_stack(thread) for thread in thread_ids() if thread != self._activity.thread):
            return None
        return Pause(self._activity.last_progress, None)

    def begin(self, step: int | None, outcome: Goodbye) -> None:
        self._earlier_seconds, self.after_step = self.seconds(), step
        self._pause = Pause(clock(), outcome if self._lead_of_others() <= 0 else None)

    def current(self) -> Pause | None:
        if not self._unregister:
            return self._set_aside()
        if self.is_trained_elsewhere:
            return None
        if self._pause is not None and not self._has_resumed():
            return self._pause
        last = self._activity.last_progress
        has_stopped = self._trains_outside_cells and clock() - last > _BETWEEN_STEPS
        return Pause(last, None) if has_stopped and not self.was_used_by_cell else self._set_aside()

    def seconds(self) -> float:
        """How long all pauses so far have lasted."""
        seconds = self._earlier_seconds
        if self._pause is not None and not self._trains_outside_cells:
            if not self._has_resumed():
                return seconds + clock() - self._pause.began
            seconds += max((self._cell_began or 0.0) - self._pause.began, 0.0)
        return seconds + (clock() - aside.began if (aside := self._set_aside()) else 0.0)
