"""Noticing that a training loop with no hook for errors has been left, though its process lives on."""

import atexit
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from types import FrameType

from ..worker.interface import is_running

__all__: list[str] = []

_POLL_SECONDS = 0.25
_LONGEST_WAIT = 5.0

_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


@atexit.register
def _await_threads() -> None:
    """One that ends frees its loop's tensors, and PyTorch aborts a process that is exiting meanwhile."""
    for thread in list(_threads):
        thread.join(_LONGEST_WAIT)


def calling_frame(is_wanted: Callable[[FrameType], bool]) -> FrameType | None:
    """The innermost frame of this thread that `is_wanted`."""
    return next((frame for frame, _ in traceback.walk_stack(sys._getframe(1)) if is_wanted(frame)), None)


class LoopExitWatch:
    """Calls `fail` once `loop`, a frame of the calling thread, is off its stack. Costs the loop nothing."""

    def __init__(self, loop: FrameType, fail: Callable[[BaseException], None]) -> None:
        self._loop = loop
        self._fail = fail
        self._process, self._trainer = os.getpid(), threading.get_ident()
        self._error: BaseException | None = None
        self._dismissed = threading.Event()
        self._failing = threading.RLock()
        atexit.register(self.give_up)  # runs before the Publisher's own, which would say "finished"
        thread = threading.Thread(target=self._poll, name="torsh_widget loop exit", daemon=True)
        thread.start()
        _threads.add(thread)

    def dismiss(self) -> None:
        atexit.unregister(self.give_up)
        self._dismissed.set()

    def give_up(self) -> None:
        """Fail now, or wait until the other thread has."""
        if os.getpid() != self._process:
            return
        with self._failing:
            if not self._dismissed.is_set():
                where = getattr(self._loop.f_code, "co_qualname", self._loop.f_code.co_name)  # from 3.11
                unseen = RuntimeError(f"{where} was ended by an exception that the program caught")
                self._fail(self._find_error() or unseen)

    def _poll(self) -> None:
        while not self._dismissed.wait(_POLL_SECONDS):
            if not is_running(self._loop, self._trainer):
                if self._find_error() is None:  # it may be on its way up to the prompt
                    self._dismissed.wait(_POLL_SECONDS)
                self.give_up()
                return

    def _find_error(self) -> BaseException | None:
        """The exception that left the loop, if it is being handled or has reached the prompt."""
        handled: object = sys._current_exceptions().get(self._trainer)
        handled = handled[1] if isinstance(handled, tuple) else handled  # a tuple before Python 3.12
        for error in (handled, getattr(sys, "last_value", None)):
            if isinstance(error, BaseException) and self._passed_through(error):
                self._error = error
        return self._error

    def _passed_through(self, error: BaseException) -> bool:
        return any(frame is self._loop for frame, _ in traceback.walk_tb(error.__traceback__))
