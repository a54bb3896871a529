"""How far a process has come in a folder. A script may close its writer after each epoch, or each value."""

from collections.abc import Iterable

from ...metric_names import is_training_loss
from ...worker.interface import Publisher, WorkerHandle


class Course:
    def __init__(self) -> None:
        self.awaits_loss = True  # in this attempt
        # Both since the last `add_hparams`.
        self.has_trained = False
        self.goes_on: bool | None = None  # steps have risen, and none went back
        self._steps: dict[str, int] = {}
        self._reached: int | None = None  # the run's step when it was last closed

    def note(self, pub: Publisher, tags: Iterable[str], step: int) -> None:
        for tag in tags:
            if (last := self._steps.get(tag)) is not None and step != last:
                self.goes_on = step > last and self.goes_on is not False
            if self.awaits_loss and is_training_loss(tag):
                self.awaits_loss = False
                if last is None or step <= last:
                    self._reached = None
                elif self._reached is not None and step <= self._reached:  # it counts epochs
                    WorkerHandle(pub).go_on_after(self._reached)
            self._steps[tag] = step

    def note_end(self, pub: Publisher) -> None:
        if not self.awaits_loss and (step := WorkerHandle(pub).current_step()) is not None:
            self._reached = max(step, self._reached or step)
