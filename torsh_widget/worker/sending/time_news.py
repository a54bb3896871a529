"""When a worker tells where its time went, and its stalls as rows."""

from collections.abc import Iterator
from struct import pack

from ...protocol.content import Block
from ...protocol.time_use import TimeUse
from ..outbox import PackedRows, clock
from ..steps.timer import StepTimer

# A frame with totals is several times as large in a journal as a plain heartbeat. So they are sent once
# they have moved by these seconds, and by this share of the attempt.
_LEAST_CHANGE, _LEAST_SHARE = 0.02, 0.002


class TimeNews:
    def __init__(self, timer: StepTimer, unix_offset: float) -> None:
        self._timer, self._unix_offset = timer, unix_offset
        self._began = clock()
        self._sent = TimeUse()

    def stalls(self, *, is_last: bool = False) -> Iterator[PackedRows]:
        for metric, stalls in self._timer.stalls.take(is_last=is_last).items():
            steps, times, seconds = zip(*stalls, strict=True)
            floats = f"<{len(steps)}d"
            arrays = (
                pack(f"<{len(steps)}q", *steps),
                pack(floats, *(at + self._unix_offset for at in times)),
                pack(floats, *(1000 * each for each in seconds)),
            )
            yield [Block((metric,), *arrays, measured=True)], (min(steps), max(steps))

    def totals(self, *, is_exact: bool = False) -> TimeUse | None:
        """None unless they are worth sending."""
        now, sent = self._timer.time_use(), self._sent
        if now == sent:
            return None
        if not is_exact and _facts(now) == _facts(sent):
            moved = abs(now.compiling - sent.compiling) + _moved(now.activities, sent.activities)
            least = max(_LEAST_CHANGE, _LEAST_SHARE * (clock() - self._began))
            moved += _moved(now.stalled_data, sent.stalled_data) + _moved(now.stalled_work, sent.stalled_work)
            if (
                moved + _moved(now.phases, sent.phases) + _moved(now.stalled_between, sent.stalled_between)
                < least
            ):
                return None
        self._sent = now
        return now


def _facts(use: TimeUse) -> object:
    return use.is_watched, use.places, use.restarts_workers


def _moved(now: dict[str, float], before: dict[str, float]) -> float:
    return sum(abs(now.get(name, 0.0) - before.get(name, 0.0)) for name in now.keys() | before.keys())
