"""Timing Python's garbage collector. The line sampler knows this file's frames, and blames no line."""

import dis
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, FrameType

from ..outbox import clock

_SHORTEST = 0.001  # seconds
_COMPILER = "torch._C._dynamo.eval_frame"

# It gets the seconds, and whether the code asked for the collection. Any thread may call it, anywhere.
Listener = Callable[[float, bool], None]

_listeners: list[Listener] = []
_installed: list[Callable[..., object]] = []
_began: float | None = None


def follow(listener: Listener) -> None:
    _listeners.append(listener)
    if not _installed:
        # The collector calls this with "start" or "stop", which resumes that generator through C calls alone.
        phases = {"start": _timing(is_start=True), "stop": _timing(is_start=False)}
        for turns in phases.values():
            next(turns)
        properties = {name: property(partial(next, turns)) for name, turns in phases.items()}
        _installed.append(partial(getattr, type("CollectorTimer", (), properties)()))
        gc.callbacks.extend(_installed)


def stop_following(listener: Listener) -> None:
    global _began
    if listener in _listeners:
        _listeners.remove(listener)
    if _installed and not _listeners:
        _began = None
        with suppress(ValueError):  # the user may have cleared the callbacks
            gc.callbacks.remove(_installed.pop())


def _timing(*, is_start: bool) -> Iterator[None]:
    """Reads the clock each time that it is resumed. It is a generator for two reasons.

    Ctrl-C during a collection is raised in the first Python code that runs, which is this, and the collector
    ignores what its callbacks raise. A function could not catch it, since it comes before the first line.

    And a collection can come within `torch.compile`'s code, which would try to compile any function that is
    called. It leaves a running generator alone, so this one turns it off before it calls any.
    """
    global _began
    while True:
        try:
            while True:
                yield
                began, _began = _began, clock() if is_start else None
                if is_start or began is None or (seconds := clock() - began) < _SHORTEST:
                    continue
                set_compiler = getattr(sys.modules.get(_COMPILER), "set_eval_frame", bool)
                compiler = set_compiler(None)
                try:
                    _tell(seconds, sys._getframe().f_back)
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
    return {
        one.positions.lineno
        for one in dis.get_instructions(code)
        if one.opcode in dis.hasname and one.argval == "collect" and one.positions
    }
