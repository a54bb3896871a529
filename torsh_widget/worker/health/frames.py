"""Reading another thread's stack without endangering it.

Python 3.11 may collect garbage while it makes frame objects. A finalizer can then deadlock on a lock that
the interpreter holds, or let the thread run on and free the frame that is being read. So the collector is
off meanwhile. It is all one chain of C calls, within which no other thread runs: none sees the collector
off, and the stack is that of one instant.
"""

import gc
import sys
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
    innermost = map(methodcaller("get", thread), map(_call, [sys._current_frames]))
    frames = takewhile(bool, accumulate(chain(innermost, repeat("f_back")), getattr))
    calls: list[Call] = _uncollected(partial(list, map(_code_and_line, frames)))
    return calls


def innermost_frame(thread: int) -> FrameType | None:
    frame: FrameType | None = _uncollected(sys._current_frames).get(thread)
    return frame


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
