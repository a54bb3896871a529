"""Timing Python's garbage collector. The line sampler knows this file's frames, and blames no line."""

import dis
import gc
import sys
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FrameType

from ..outbox import clock

_SHORTEST = 0.001  # seconds

# It gets the seconds, and whether the code asked for the collection. Any thread may call it, anywhere.
Listener = Callable[[float, bool], None]

_listeners: list[Listener] = []
_began: float | None = None


def follow(listener: Listener) -> None:
    _listeners.append(listener)
    if _on_collection not in gc.callbacks:
        gc.callbacks.append(_on_collection)


def stop_following(listener: Listener) -> None:
    global _began
    if listener in _listeners:
        _listeners.remove(listener)
    if not _listeners and _on_collection in gc.callbacks:
        gc.callbacks.remove(_on_collection)
        _began = None


def _on_collection(phase: str, _: object) -> None:
    global _began
    if phase == "start":
        _began = clock()
    elif _began is not None and (seconds := clock() - _began) >= _SHORTEST:
        is_asked_for = _is_collecting(sys._getframe().f_back)
        for listener in _listeners[:]:
            listener(seconds, is_asked_for)


def _is_collecting(frame: FrameType | None) -> bool:
    """The collector does not say why it runs. Any line that allocates can set it off, and is not to blame."""
    if frame is None or "collect" not in frame.f_code.co_names:
        return False
    return frame.f_lineno in _lines_that_collect(frame.f_code)


@lru_cache(maxsize=16)
def _lines_that_collect(code: CodeType) -> set[int | None]:
    return {
        one.positions.lineno
        for one in dis.get_instructions(code)
        if one.opcode in dis.hasname and one.argval == "collect" and one.positions
    }
