"""Which loss shows the restarts of event files, where the main one is logged by epoch."""

from dataclasses import dataclass, field

import numpy as np

from ... import metric_names as names
from .reader import Floats, RowGroup, by_owner

_FINER = 2  # times as many values, and as many steps


@dataclass
class _Course:
    rows: int = 0
    lowest: float = np.inf
    highest: float = -np.inf
    last_steps: dict[int, float] = field(default_factory=dict)  # by file


class BatchLoss:
    """A restart at an epoch's number would supersede nearly all of a loss that is logged by step."""

    def __init__(self) -> None:
        self._chosen: dict[str, str] = {}  # by the main loss. These two last when reading starts over
        self._going_back: set[str] = set()  # within a file, as a batch's index does
        self.begin()

    def begin(self) -> None:
        self._courses: dict[str, _Course] = {}

    def instead_of(self, loss: str | None, group: RowGroup) -> str | None:
        if loss is None or not group.writers:
            return loss
        steps, writers = group.spread("step"), np.asarray(group.writers)
        for name, (rows, _) in group.numbers.items():
            if names.is_loss_not_held_out(name):
                self._note(name, steps[rows], writers[rows])
        if loss not in self._chosen and (main := self._courses.get(loss)) is not None:
            name, most = max(self._courses.items(), key=lambda pair: pair[1].rows)
            is_by_epoch = main.highest - main.lowest < 2 * main.rows
            if is_by_epoch and most.rows >= _FINER * main.rows and most.highest > _FINER * main.highest + 1:
                self._chosen[loss] = name
        chosen = self._chosen.get(loss, loss)
        return loss if chosen in self._going_back else chosen

    def _note(self, name: str, steps: Floats, writers: np.ndarray) -> None:
        course = self._courses.setdefault(name, _Course())
        course.rows += len(steps)
        course.lowest, course.highest = min(course.lowest, steps.min()), max(course.highest, steps.max())
        for own in by_owner(writers):
            writer = int(writers[own][0])
            if (np.diff(steps[own], prepend=course.last_steps.get(writer, -np.inf)) < 0).any():
                self._going_back.add(name)
            course.last_steps[writer] = steps[own][-1]
