"""Logging from the user's own code into the fit that a callback is recording."""

from collections.abc import Mapping
from threading import get_ident
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from ..worker.interface import WarnOnce, is_disabled

__all__: list[str] = []


class Listener(Protocol):
    def log_for_user(self, values: Any, more: dict[str, Any], step: int | None) -> None: ...


# Oldest first, each with the thread that trains. A Publisher that nothing else refers to must still close.
_threads: "WeakKeyDictionary[Listener, int]" = WeakKeyDictionary()
_warner = WarnOnce()


def enter(fit: Listener) -> None:
    _threads[fit] = get_ident()


def leave(fit: Listener) -> None:
    _threads.pop(fit, None)


def log(values: Mapping[str, Any] | None = None, /, *, step: int | None = None, **more: Any) -> None:
    """As `Publisher.log`, for the fit that a callback is recording in this process, at its current step."""
    try:
        fits = [(fit, _threads.get(fit)) for key in _threads.keyrefs() if (fit := key()) is not None]
        own = [fit for fit, thread in fits if thread == get_ident()]
        if own or len(fits) == 1:
            (own[-1] if own else fits[0][0]).log_for_user(values, more, step)
        elif fits:
            _warner.warn(
                "several fits",
                "integrations.log() recorded nothing: several fits are under way, and none on this thread. "
                "Call it from the thread that trains",
            )
        elif not is_disabled():
            _warner.warn(
                "no fit",
                "integrations.log() recorded nothing: no callback is recording a fit in this process. Call "
                "it between the first epoch's start and the last one's end. After the fit, log to a "
                "tw.Publisher of the run's name, with step=",
            )
    except Exception as error:
        _warner.unexpected("integrations.log()", error)
