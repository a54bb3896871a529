"""What a watch learns of the model at a step. The sender works it out, once a device has done its part."""

from collections import deque
from collections.abc import Iterable
from typing import Protocol

from ...protocol.training import LayerSample, TrainingChecks
from ..warn_once import WarnOnce

_MOST_WAITING = 20_000


class Note(Protocol):
    def ready(self) -> bool: ...

    def result(self, step: int, time: float) -> LayerSample | TrainingChecks | None: ...


class NoteQueue:
    """From the training thread to the sender's, in order."""

    def __init__(self, warner: WarnOnce) -> None:
        self._warner = warner
        self.waiting: deque[tuple[Note, int, float]] = deque()

    def put(self, notes: Iterable[Note], step: int, time: float) -> None:
        if len(self.waiting) < _MOST_WAITING:
            self.waiting.extend((note, step, time) for note in notes)

    def take(self) -> tuple[list[LayerSample], TrainingChecks | None]:
        """The samples that are ready, and the checks if there is news of them."""
        samples, checks = [], None
        for _ in range(len(self.waiting)):
            note, step, time = self.waiting[0]
            try:
                if not note.ready():
                    break
                result = note.result(step, time)
            except Exception as error:  # a device in a failed state raises on every call
                self._warner.unexpected("reading a value from its device", error)
                result = None
            self.waiting.popleft()
            if isinstance(result, LayerSample):
                samples.append(result)
            checks = result if isinstance(result, TrainingChecks) else checks
        return samples, checks
