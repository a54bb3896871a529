"""What `Publisher.step` and `Publisher.phase` return. Generators would cost several times as much.

Each keeps its `owner`, since a Publisher that nothing refers to is closed. No pass is steady inside one, so
only its start has to bring the timer up to date.
"""

from contextlib import ContextDecorator

from ..outbox import clock
from .assigner import StepAssigner
from .timer import BY_HAND


class StepScope(ContextDecorator):
    def __init__(self, assigner: StepAssigner, owner: object, samples: float | None) -> None:
        self._timer = assigner.stop_queueing()
        self._assigner, self._owner, self._samples = assigner, owner, samples

    def __enter__(self) -> None:
        self._assigner.stop_queueing().begin(BY_HAND, clock(), self._samples)
        self._timer.steps_open_by_hand += 1

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self._timer.steps_open_by_hand -= 1
        if not self._timer.steps_open_by_hand:
            self._timer.end(BY_HAND, clock())


class PhaseScope(ContextDecorator):
    def __init__(self, assigner: StepAssigner, owner: object, phase: str) -> None:
        self._timer = assigner.stop_queueing()
        self._assigner, self._owner, self._phase = assigner, owner, phase

    def __enter__(self) -> None:
        self._assigner.stop_queueing().enter_phase(self._phase, clock())

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self._timer.leave_phase(clock())
