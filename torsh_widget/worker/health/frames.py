"""Reading another thread's stack without endangering it.

Python 3.11 may collect garbage while it makes frame objects. A finalizer can then deadlock on a lock that
the interpreter holds, or let the thread run on and free the frame that is being read. So the collector is
off meanwhile. It is all one chain of C calls, within which no other thread runs: none sees the collector
off, and the stack is that of one instant.
"""

import gc
import sys
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, chain, repeat, takewhile
from operator import attrgetter, is_not, methodcaller
from types import CodeType, FrameType
from typing import Any

Call = tuple[CodeType, int | None]  # a function, and the line that it is at

_call = methodcaller("__call__")
_code_and_line = attrgetter("f_code", "f_lineno")
_is_not_false = partial(is_not, False)


def calls_of(thread: int) -> list[Call]:
    """The innermost first. Empty if there is no such thread."""
    calls: list[Call] = _uncollected(partial(list, map(_code_and_line, _frames_of(thread))))
    return calls


def is_running(frame: FrameType, thread: int) -> bool:
    """Whether `frame` is on that thread's stack."""
    return id(frame) in _uncollected(partial(list, map(id, _frames_of(thread))))


def _frames_of(thread: int) -> Iterator[FrameType]:
    innermost = map(methodcaller("get", thread), map(_call, [sys._current_frames]))
    return takewhile(bool, accumulate(chain(innermost, repeat("f_back")), getattr))


def thread_ids() -> list[int]:
    return list(_uncollected(sys._current_frames))


def _uncollected(read: Any) -> Any:
    done: list[Any] = []
    try:
        done.extend(takewhile(_is_not_false, map(_call, (gc.isenabled, gc.disable, read, gc.enable))))
    except BaseException:
        if done:
            gc.enable()
        raise
    return done[2] if done else read()
