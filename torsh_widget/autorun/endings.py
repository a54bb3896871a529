"""How the process ends: with which error, and with a traceback that shows the script's frames alone."""

import builtins
import os
import sys
from collections.abc import Callable
from functools import cache, wraps
from types import TracebackType
from typing import Any

from .wrapping import harmless

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

_exits: list[SystemExit] = []  # the latest


@cache
def follow_exits() -> None:
    """Python tells an exit handler no exit code, and Hydra, Click and others turn a crash into one."""
    sys.exit = _noting_exit(sys.exit)
    if (quitter := getattr(builtins, "exit", None)) is not None and type(quitter).__name__ == "Quitter":
        type(quitter).__call__ = _noting_exit(type(quitter).__call__)


def _noting_exit(leave: Callable[..., Any]) -> Any:
    @wraps(leave)
    def noted(*args: Any, **kwargs: Any) -> None:
        try:
            leave(*args, **kwargs)
        except SystemExit as request:
            _exits[:] = [request] if request.code not in (None, 0) else []
            raise

    return noted


def fatal_error() -> BaseException | None:
    """For an exit handler: what has ended the main thread, unless it ended well."""
    uncaught: BaseException | None = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    if uncaught is not None:
        return uncaught
    return next(filter(_has_left_the_script, _exits), None)


def _has_left_the_script(request: SystemExit) -> bool:
    import opcode

    if request.__traceback__ is None:
        return False
    frame = request.__traceback__.tb_frame
    while frame.f_back is not None:
        frame = frame.f_back
    # The script's own top level may have caught it, and then it has returned.
    has_returned = opcode.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")
    return frame.f_globals.get("__name__") in ("__main__", "runpy") and not has_returned


@cache
def hide_own_frames() -> None:
    """Call it late, since some libraries set their hook only if they find Python's."""
    show = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        _drop_own_frames(error, set())
        show(kind, error, error.__traceback__)

    sys.excepthook = hook


@harmless
def _drop_own_frames(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    kept = trace = error.__traceback__
    while kept is not None and trace is not None:
        trace = trace.tb_next
        if trace is None or not trace.tb_frame.f_code.co_filename.startswith(_PACKAGE):
            kept.tb_next = trace
            kept = trace
    _drop_own_frames(error.__cause__, seen)
    _drop_own_frames(error.__context__, seen)
