"""Step times from the moments at which steps were logged, which may be many at once."""

from typing import NamedTuple

from ... import metric_names as names
from ..outbox import MEASURED, Outbox

INSTANT = 2e-4  # seconds between two calls, in which no step is trained
_LEAST_PAUSE, _FIRST_PAUSE, _MOST_PAUSE = 0.05, 0.25, 1.0  # a burst may be held up for less than its pause
_LONGEST_HOLD = 0.5
_SHARE_OF_WORK = 0.8


class _Mark(NamedTuple):
    step: int
    at: float


class Bursts:
    """Steps that are logged with no work between them share the time since the steps before them.

    So the first of all have none. A step is held until it is plain whether more follow at once.
    """

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._timed: _Mark | None = None  # the last step before those that are held
        self._held: list[_Mark] = []
        self._doubtful: _Mark | None = None  # after a short gap, which was its work or held up a burst
        self._gaps = 0.0  # the sum of such gaps within the held steps
        self._called_at, self._has_worked = 0.0, False

    def note_call(self, now: float) -> None:
        self._has_worked |= now - self._called_at > INSTANT
        self._called_at = now

    def add(self, step: int, now: float) -> None:
        if (last := self._last()) is not None and step <= last.step:
            return
        has_worked, self._has_worked = self._has_worked, False
        self.settle(now)
        if (doubtful := self._doubtful) is not None:
            self._doubtful = None
            if has_worked or self._is_many_rounds(doubtful.at):
                self._send()
            else:
                self._gaps += doubtful.at - self._held[-1].at
            self._held.append(doubtful)
        if has_worked and self._held:
            self._doubtful = _Mark(step, now)
        else:
            self._held.append(_Mark(step, now))
        if self._timed is None:
            del self._held[1:-1]  # they get no time
        elif now - self._held[0].at > max(self._held[0].at - self._timed.at, _MOST_PAUSE):
            self.release()  # the loop really is that fast

    def _last(self) -> _Mark | None:
        return self._doubtful or (self._held[-1] if self._held else self._timed)

    def _is_many_rounds(self, now: float) -> bool:
        """Of short work, each with a few steps logged after it."""
        return self._gaps > max(_LONGEST_HOLD, _SHARE_OF_WORK * (now - self._held[0].at))

    def _pause(self) -> float:
        if len(self._held) == 1:
            return _LEAST_PAUSE
        if self._timed is None:
            return _FIRST_PAUSE
        return min(max((self._held[0].at - self._timed.at) / 10, _LEAST_PAUSE), _MOST_PAUSE)

    def settle(self, now: float) -> None:
        """No step but those added was logged before this moment."""
        if self._held and now - (self._doubtful or self._held[-1]).at > self._pause():
            self.release()

    def release(self) -> None:
        if (doubtful := self._doubtful) is not None:
            if len(self._held) == 1:
                self._send()
            self._held.append(doubtful)
            self._doubtful = None
        self._send()

    def begin_again(self) -> None:
        """The time until the next step is no step's."""
        self.release()
        self._timed = None

    def _send(self) -> None:
        held, self._held, self._gaps = self._held, [], 0.0
        if not held:
            return
        before, self._timed = self._timed, held[-1]
        if before is not None:
            milliseconds = 1000 * (held[-1].at - before.at) / (held[-1].step - before.step)
            for step, at in held:
                self._outbox.put(step, at, {names.STEP_TIME: milliseconds}, MEASURED)
