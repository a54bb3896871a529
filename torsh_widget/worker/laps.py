"""Stretches of time by phase, on a clock that may run behind the training thread."""

from typing import Protocol

from .outbox import clock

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

    def phase_under_way(self, launched: str | None) -> str | None:
        """The phase that is being worked on while the thread is in `launched`. Safe from any thread."""
        return launched


class Laps:
    """Time by phase, where None is time in no phase."""

    def __init__(self) -> None:
        self._seconds: dict[str | None, float] = {}
        self._pending: list[tuple[str | None, DeviceLap]] = []

    def add(self, phase: str | None, lap: float | DeviceLap) -> None:
        if isinstance(lap, float):
            self._seconds[phase] = self._seconds.get(phase, 0.0) + lap
            return
        self._pending.append((phase, lap))
        if len(self._pending) % _FOLD_EVERY == 0:  # a step that never ends must not grow
            pending, self._pending = self._pending, []
            for earlier_phase, earlier in pending:
                if earlier.ready():
                    self.add(earlier_phase, earlier.seconds())
                else:
                    self._pending.append((earlier_phase, earlier))

    def items(self) -> list[tuple[str | None, float | DeviceLap]]:
        return [*self._seconds.items(), *self._pending]

    def absorb(self, other: "Laps") -> None:
        """Move all of `other`'s time here."""
        for phase, lap in other.items():
            self.add(phase, lap)
        other.clear()

    def clear(self) -> None:
        self._seconds.clear()
        self._pending.clear()

    def copy(self) -> "Laps":
        laps = Laps()
        laps._seconds, laps._pending = self._seconds.copy(), self._pending.copy()
        return laps

    @property
    def on_device(self) -> bool:
        return bool(self._pending)

    def ready(self) -> bool:
        return all(lap.ready() for _, lap in reversed(self._pending))

    def totals(self) -> dict[str | None, float]:
        totals = self._seconds.copy()
        for phase, lap in self._pending:
            totals[phase] = totals.get(phase, 0.0) + lap.seconds()
        return totals
