"""The thread that samples the training thread."""

from ..outbox import Outbox
from ..steps.timer import StepTimer


class LineProfiler:
    def __init__(self, timer: StepTimer, outbox: Outbox, world: int) -> None:
        self._timer, self._outbox, self._world = timer, outbox, world

    def stop(self) -> None:
        """Queue the last window. Safe to repeat, and from any thread."""
