"""What ended the script.

Python tells an exit handler no exit code. But to get that code, it reads `code` of the `SystemExit` that has
left the script, and that is the only read with no Python frame below it. So that attribute is followed.
"""

import atexit
import gc
import os
import sys
import traceback
from collections.abc import Iterable
from functools import cache
from types import FrameType, TracebackType
from typing import Any

from .. import exit_calls

_failing_exit: list[SystemExit] = []
_CODE = vars(SystemExit)["code"]


@cache
def follow_exits() -> None:
    _put_in_place_of_code(property(_read_code, _CODE.__set__, _CODE.__delete__, _CODE.__doc__))
    # These are older than the handlers that ask, so they run after them.
    atexit.register(_put_in_place_of_code, _CODE)
    atexit.register(_failing_exit.clear)


def _read_code(request: SystemExit) -> Any:
    """It must outlive its property, since Python's specialised code keeps an uncounted reference to it."""
    code = _CODE.__get__(request)
    if sys._getframe().f_back is None and _is_failing_code(code):
        _failing_exit[:] = [request]
    return code


def _put_in_place_of_code(attribute: object) -> None:
    if type(attributes := next(iter(gc.get_referents(vars(SystemExit))), None)) is dict:
        attributes["code"] = attribute
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


def traceback_to(innermost: FrameType) -> TracebackType | None:
    return _traceback_of(traceback.walk_stack(innermost))


def _traceback_of(innermost_first: Iterable[tuple[FrameType, int | None]]) -> TracebackType | None:
    trace = None
    for frame, line in innermost_first:
        trace = TracebackType(trace, frame, frame.f_lasti, line or 0)
    return trace


def _is_failing_code(code: object) -> bool:
    """Anything but a whole number is printed, and the process exits with 1."""
    if not isinstance(code, int):
        return code is not None
    return (code % 256 if os.name == "posix" else code) != 0


def is_failure(error: BaseException | None) -> bool:
    if isinstance(error, SystemExit):
        return _is_failing_code(error.code)
    return not (error is None or isinstance(error, GeneratorExit))


def uncaught_error() -> BaseException | None:
    """The exception that is ending the process. One at a prompt ends nothing, and may hold tensors."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)


def failing_exit() -> SystemExit | None:
    """The exit with a failing code that is ending the process, with as much of its traceback as is known."""
    if not _failing_exit or hasattr(sys, "ps1"):
        return None
    request = _failing_exit[0]
    # Before Python 3.12, an exception has its traceback only as far as it was last caught.
    calls = [*traceback.walk_tb(request.__traceback__)][::-1]
    if calls and (caller := calls[-1][0].f_back) is not None:
        calls += traceback.walk_stack(caller)
    error = SystemExit(request.code)
    error.__context__ = request.__context__
    return error.with_traceback(
        _traceback_of(one for one in calls if one[0].f_globals is not vars(exit_calls))
    )


def fatal_error() -> BaseException | None:
    """For an exit handler: what has ended the main thread, unless it ended well."""
    return failing_exit() if (uncaught := uncaught_error()) is None else uncaught
