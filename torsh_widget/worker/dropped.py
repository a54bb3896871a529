"""The ending of a Publisher that was never closed, and that nothing refers to any more.

It finishes its run at once. But `sys.exit(main())` drops the Publisher of `main` just before the job fails.
"""

import ast
import atexit
import linecache
import os
import re
import sys
import threading
import traceback
import weakref
from contextlib import suppress
from dataclasses import replace
from types import FrameType
from typing import NamedTuple

from .exits import failing_exit, fatal_error
from .session import Session

_EXIT = re.compile(r"\s*(raise SystemExit|sys\.exit|exit)\(")
_LOOPS = (ast.For, ast.AsyncFor, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class _Drop(NamedTuple):
    session: Session
    process: int
    lines: list[tuple[str, int]]  # of the calls that were under way


_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()
_last: list[_Drop] = []  # unless a Publisher has been open since


def end_when_dropped(owner: object, session: Session) -> None:
    _last.clear()
    _sessions.add(session)
    weakref.finalize(owner, _end, session).atexit = False


def _end(session: Session) -> None:
    if not session.is_recording:
        return
    calls = [*traceback.walk_stack(sys._getframe(1))][1:]  # without the finalizer's own
    if _is_about_to_exit(calls):
        return  # it is closed at exit, when the code is known
    session.stop(error := failing_exit())
    is_alone = not any(other.is_recording for other in list(_sessions))
    if error is None and is_alone and threading.current_thread() is threading.main_thread():
        _last[:] = [_Drop(session, os.getpid(), [(one.f_code.co_filename, line) for one, line in calls])]


def _is_about_to_exit(calls: list[tuple[FrameType, int]]) -> bool:
    """Whether a call has just returned to a line such as `sys.exit(main())`, at the top of the script."""
    modules = [frame.f_globals.get("__name__") for frame, _ in calls]
    if [name for name in modules if name != "runpy"] != ["__main__"] or hasattr(sys, "ps1"):
        return False
    frame, line = calls[0]
    return _EXIT.match(linecache.getline(frame.f_code.co_filename, line or 0)) is not None


@atexit.register
def _fail_with_the_job() -> None:
    """One that was dropped within a loop is a trial of a sweep, whose outcome is not the job's."""
    if not _last or (error := fatal_error()) is None:
        return
    ended, process, lines = _last.pop()
    if process != os.getpid() or ended.has_successor() or any(_is_in_loop(*line) for line in lines):
        return
    try:
        # Viewers and relays take nothing after a goodbye, so another attempt has to bring the failure.
        step = ended.schedule.start_step if ended.timer.step is None else ended.timer.step
        session = Session(replace(ended.options, start_step=step, total_steps=None, total_epochs=None))
        session.warner.silence("no thread")  # Python 3.12 starts none at exit
        session.only_follows_training = True
        session.start()
        session.close(error)
    except Exception as failure:
        ended.warner.unexpected("marking the run failed", failure)


def _is_in_loop(path: str, line: int | None) -> bool:
    with suppress(SyntaxError, ValueError):  # the file may have changed
        nodes = ast.walk(ast.parse("".join(linecache.getlines(path))))
        loops = (node for node in nodes if isinstance(node, _LOOPS))
        return any(loop.lineno <= (line or 0) <= (loop.end_lineno or 0) for loop in loops)
    return True
