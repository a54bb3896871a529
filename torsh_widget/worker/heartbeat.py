"""What a worker says of itself about once a second."""

from ..protocol.content import Pulse
from .outbox import Outbox, clock
from .steps import StepTimer
from .system import SystemSampler


class Heartbeat:
    def __init__(self, timer: StepTimer, outbox: Outbox) -> None:
        self._timer = timer
        self._outbox = outbox
        self._system = SystemSampler()

    def pulse(self) -> Pulse:
        last_progress = self._timer.last_progress
        now = clock()
        return Pulse(
            time=now + self._outbox.unix_offset,
            step=self._timer.step,
            idle=now - last_progress,
            phase=self._timer.phase,
            system=self._system.sample(),
            dropped=self._outbox.dropped,
        )
