"""What `Publisher.step` and `Publisher.phase` return. Generators would cost several times as much.

Each keeps its `owner`, since a Publisher that nothing refers to is closed. No pass is steady inside one, so
only its start has to bring the timer up to date.
"""

from contextlib import ContextDecorator

from ... import metric_names as names
from ..outbox import clock
from .assigner import StepAssigner
from .marks import BY_HAND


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
        self._began = clock()
        self._assigner.stop_queueing().enter_phase(self._phase, self._began)

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self._timer.leave_phase(now := clock())
        if self._phase not in names.STANDARD_PHASES and names.is_checkpoint(self._phase):
            self._timer.stalls.add_place(names.CHECKPOINT_PAUSE, now - self._began)
