"""Timing Python's garbage collector. The line sampler knows this file's frames, and blames no line."""

import dis
import gc
import math
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import repeat, starmap
from operator import itemgetter, le, sub
from types import CodeType, FrameType

from ..outbox import clock
from .bytecode import instructions

_SHORTEST = 0.001  # seconds
_COMPILER = "torch._C._dynamo.eval_frame"

# It gets the seconds, and whether the code asked for the collection. Any thread may call it, anywhere.
Listener = Callable[[float, bool], None]

_listeners: list[Listener] = []
_installed: list[Callable[..., object]] = []
_began = deque([math.inf], maxlen=1)  # the latest collection's start
_latest = deque([(0.0, 0.0)], maxlen=1)  # the start and end of the latest long one


def was_collecting(at: float) -> bool:
    began, ended = _latest[0]
    return began <= at <= ended


def follow(listener: Listener) -> None:
    _listeners.append(listener)
    if not _installed:
        _began.append(math.inf)
        _installed.append(_callback())
        gc.callbacks[:0] = _installed  # the sampler may look as soon as another library's callback runs


def stop_following(listener: Listener) -> None:
    if listener in _listeners:
        _listeners.remove(listener)
    if _installed and not _listeners:
        with suppress(ValueError):  # the user may have cleared the callbacks
            gc.callbacks.remove(_installed.pop())


def _callback() -> Callable[..., object]:
    """It runs no Python code but after a long collection.

    Python code would let other threads run in the middle of whatever allocated. In Python 3.11 that can
    deadlock a library that reads the threads' stacks.
    """
    next(reports := _reports())
    now = starmap(clock, repeat(()))
    is_long = map(partial(le, _SHORTEST), map(sub, now, map(itemgetter(0), repeat(_began))))
    turns = {
        "start": map(_began.append, now),
        "stop": map(next, map((repeat(None), reports).__getitem__, is_long)),
    }
    # The collector passes "start" or "stop", and getting that attribute advances its iterator.
    properties = {phase: property(partial(next, turn)) for phase, turn in turns.items()}
    return partial(getattr, type("CollectorTimer", (), properties)())


def _reports() -> Iterator[None]:
    """Tells of a collection each time that it is resumed. It is a generator for two reasons.

    Ctrl-C during a collection is raised in the first Python code that runs, which is this, and the collector
    ignores what its callbacks raise. A function could not catch it, since it comes before the first line.

    And a collection can come within `torch.compile`'s code, which would try to compile any function that is
    called. It leaves a running generator alone, so this one turns it off before it calls any.
    """
    while True:
        try:
            while True:
                yield
                _latest.append((_began[0], clock()))
                set_compiler = getattr(sys.modules.get(_COMPILER), "set_eval_frame", bool)
                compiler = set_compiler(None)
                try:
                    _tell(clock() - _began[0], sys._getframe().f_back)
                finally:
                    set_compiler(compiler)
        except GeneratorExit:
            return
        except BaseException as interrupt:
            _raise_in(sys._getframe().f_back, interrupt)


def _tell(seconds: float, frame: FrameType | None) -> None:
    with suppress(Exception):  # the job comes first
        for listener in _listeners[:]:
            listener(seconds, _is_collecting(frame))


def _raise_in(frame: FrameType | None, interrupt: BaseException) -> None:
    """As soon as that frame goes on. Python ends tracing when a trace function raises."""

    def trace(*_: object) -> None:
        raise interrupt.with_traceback(None)

    if frame is not None:
        frame.f_trace, frame.f_trace_opcodes = trace, True
        sys.settrace(lambda *_: None)


def _is_collecting(frame: FrameType | None) -> bool:
    """The collector does not say why it runs. Any line that allocates can set it off, and is not to blame."""
    if frame is None or "collect" not in frame.f_code.co_names:
        return False
    return frame.f_lineno in _lines_that_collect(frame.f_code)


@lru_cache(maxsize=16)
def _lines_that_collect(code: CodeType) -> set[int | None]:
    return {line for one, line in instructions(code) if one.opcode in dis.hasname and one.argval == "collect"}
