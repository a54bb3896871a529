"""What ended the script. Python tells an exit handler no exit code, so calls of `sys.exit` are noted."""

import builtins
import opcode
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from functools import cache, wraps
from types import FrameType, TracebackType
from typing import Any


class _Exit:
    """A failing exit. Only its exception's traceback keeps it, so one that is caught holds no tensors."""

    def __init__(self, code: Any, caller: FrameType, context: BaseException | None) -> None:
        self.error = SystemExit(code).with_traceback(traceback_to(caller))
        self.error.__context__ = context
        self.is_latest = True

    def __del__(self) -> None:
        # Python lets go of the exception that ends the script before it calls the exit handlers.
        if self.is_latest and sys._getframe().f_back is None:
            _released[:] = [self.error]


_latest: "weakref.WeakSet[_Exit]" = weakref.WeakSet()
_released: list[SystemExit] = []


@cache
def follow_exits() -> None:
    sys.exit = _noting_exit(sys.exit)
    if (quitter := getattr(builtins, "exit", None)) is not None and type(quitter).__name__ == "Quitter":
        type(quitter).__call__ = _noting_exit(type(quitter).__call__)


def _noting_exit(leave: Callable[..., Any]) -> Any:
    @wraps(leave)
    def noted(*args: Any, **kwargs: Any) -> None:
        try:
            leave(*args, **kwargs)
        except SystemExit as request:
            if threading.current_thread() is threading.main_thread():
                while _latest:
                    _latest.pop().is_latest = False
                if is_failure(request) and (caller := sys._getframe().f_back) is not None:
                    note = _Exit(request.code, caller, request.__context__)  # lives as long as this frame
                    _latest.add(note)
            raise

    return noted


def traceback_to(innermost: FrameType) -> TracebackType | None:
    trace = None
    for frame, line in traceback.walk_stack(innermost):
        trace = TracebackType(trace, frame, frame.f_lasti, line or 0)
    return trace


def is_failure(error: BaseException | None) -> bool:
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return not (error is None or isinstance(error, GeneratorExit))


def uncaught_error() -> BaseException | None:
    """The exception that is ending the process. One at a prompt ends nothing, and may hold tensors."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)


def failing_exit() -> SystemExit | None:
    """For an exit handler: the call of `sys.exit` with a failing code that the script did not catch."""
    return next(filter(_has_left_the_script, [*(note.error for note in _latest), *_released]), None)


def fatal_error() -> BaseException | None:
    """For an exit handler: what has ended the main thread, unless it ended well."""
    return failing_exit() if (uncaught := uncaught_error()) is None else uncaught


def _has_left_the_script(request: SystemExit) -> bool:
    if request.__traceback__ is None or hasattr(sys, "ps1"):
        return False
    top = request.__traceback__.tb_frame
    # A script that caught it has returned, or is still running, as in a child of `multiprocessing`.
    has_returned = opcode.opname[top.f_code.co_code[top.f_lasti]].startswith("RETURN")
    is_running = any(frame is top for frame, _ in traceback.walk_stack(sys._getframe()))
    return top.f_globals.get("__name__") in ("__main__", "runpy") and not (has_returned or is_running)
