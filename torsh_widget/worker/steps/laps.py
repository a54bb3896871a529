"""Stretches of time by phase, on a clock that may run behind the training thread."""

from collections.abc import Container
from typing import Protocol

from ..outbox import clock

_FOLD_EVERY = 1024


class DeviceLap(Protocol):
    """A stretch of a device's work, whose length is known once the device gets to its end."""

    def ready(self) -> bool: ...

    def seconds(self) -> float: ...


class Stopwatch:
    """Times the training thread itself, which is right wherever work is done before a call returns."""

    def __init__(self) -> None:
        self._since = clock()

    def lap(self, phase: str | None, now: float) -> float | DeviceLap:
        """The time since the last lap, which was spent in `phase`."""
        seconds, self._since = now - self._since, now
        return seconds

    def follow_current_stream(self) -> None:
        """Time the stream that work is now launched on, if the device has streams."""

    def has_caught_up(self) -> bool:
        """Whether a device is known to have done all its work up to the last lap. Safe from any thread."""
        return False

    def phase_under_way(self, launched: str | None) -> str | None:
        """The phase that is being worked on while the thread is in `launched`. Safe from any thread."""
        return launched


# Time by phase, where None is time in no phase. A plain list is the cheapest thing to add to.
Laps = list[tuple[str | None, float | DeviceLap]]


def are_ready(laps: Laps) -> bool:
    for _, lap in reversed(laps):  # noqa: SIM110 (a generator costs as much again)
        if not (isinstance(lap, float) or lap.ready()):
            return False
    return True


def totals(laps: Laps) -> dict[str | None, float]:
    seconds: dict[str | None, float] = {}
    for phase, lap in laps:
        seconds[phase] = seconds.get(phase, 0.0) + (lap if isinstance(lap, float) else lap.seconds())
    return seconds


def known_seconds(laps: Laps, *, only: Container[str | None]) -> float:
    """In these phases, without the laps that a device has yet to get to."""
    done = [entry for entry in laps if entry[0] in only and are_ready([entry])]
    return sum(totals(done).values())


def add(laps: Laps, more: Laps) -> None:
    """Move `more` to the end of `laps`, and sum what can be summed, so that no step grows for ever."""
    before = len(laps)
    laps += more
    more.clear()
    if len(laps) >= _FOLD_EVERY and len(laps) // _FOLD_EVERY > before // _FOLD_EVERY:
        waiting = next((index for index, entry in enumerate(laps) if not are_ready([entry])), len(laps))
        laps[:waiting] = totals(laps[:waiting]).items()
