"""When to take the next sample, so that each line is met in proportion to its time.

A sampler needs the GIL. Python takes it from a busy thread only after 5 ms, so a shorter stretch of Python
would be charged to the next call that lets go of the GIL, such as a tensor's. Once samples come late, the
interpreter's switch interval is therefore shortened for the few milliseconds before each.
"""

import os
import random
import sys
import threading

from ..outbox import clock

_SHORTEST, _LONGEST = 0.04, 0.2  # mean seconds between samples
_SAMPLES_AN_AGE = 100
_LATE = 0.0005
_PROMPT_SAMPLES = 20  # after a late one
_LEAD = 0.012
_BRIEF = 2e-5

_usual_interval: list[float] = []  # while the switch interval is brief


def _hurry() -> None:
    if (usual := sys.getswitchinterval()) > 2 * _BRIEF:
        _usual_interval[:] = [usual]
        sys.setswitchinterval(_BRIEF)


def _relax() -> None:
    if (usual := _usual_interval[:]) and sys.getswitchinterval() <= 2 * _BRIEF:
        sys.setswitchinterval(usual[0] + 5e-7)  # it is cut to whole microseconds


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_relax)


class Pacer:
    """Sleeps for random times, which grow with the job's age. Only `stop` is for other threads."""

    def __init__(self, age: float = 0.0) -> None:
        self.born = clock() - age
        self._random = random.Random()  # the job's own numbers must stay as they are
        self._running = threading.Lock()
        self._running.acquire()
        self._stopped_once = threading.Lock()
        self._prompt_samples = 0
        self.due = 0.0  # of the latest sample, which may have had to wait for the GIL

    def look_closer(self) -> None:
        self.born = max(self.born, clock() - 1.5 * _SHORTEST * _SAMPLES_AN_AGE)

    def stop(self) -> None:
        if self._stopped_once.acquire(blocking=False):
            self._running.release()

    def wait(self) -> bool:
        """False once it is stopped."""
        now = clock()
        interval = min(max((now - self.born) / _SAMPLES_AN_AGE, _SHORTEST), _LONGEST)
        due = self.due = now + interval * self._random.uniform(0.5, 1.5)
        self._prompt_samples -= 1
        if self._prompt_samples < 0:
            return self._sleep_until(due)
        if not self._sleep_until(due - _LEAD):
            return False
        _hurry()
        try:
            return clock() >= due or self._sleep_until(due)
        finally:
            _relax()

    def _sleep_until(self, due: float) -> bool:
        if self._running.acquire(timeout=max(due - clock(), 0.0)):
            return False
        if clock() - due > _LATE:
            self._prompt_samples = _PROMPT_SAMPLES
        return True
