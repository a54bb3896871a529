"""Telling of values that share a step, and so are averaged, where that is no gradient accumulation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...protocol.limits import MAX_RANKS
from .reader import Floats, Integers, ParseReport, RowGroup, by_owner
from .row_assigner import SKIPPED, Assignments

_STEPS_A_LONE_REPEAT = 3  # at least; repeats that come more often are accumulation
_FEWEST_WITHOUT_STEPS = 3  # values; Lightning itself writes `hp_metric` twice


@dataclass
class _Curve:
    """Counts the steps and the repeats of one metric, from one writer."""

    last: tuple[float, float, float] = (np.nan, np.nan, np.nan)  # its attempt, step and value
    rises: int = 0
    repeats: int = 0
    has_left_zero: bool = False
    first_clash: tuple[int, int] | None = None  # the line and the step of a repeat with another value

    def add(self, rows: Integers, values: Floats, at: Assignments, group: RowGroup) -> None:
        attempts, steps = at.attempts[rows], at.steps[rows]
        same_attempt = _equals_previous(attempts, self.last[0])
        repeats = np.flatnonzero(same_attempt & _equals_previous(steps, self.last[1]))
        self.rises += int(np.count_nonzero(same_attempt)) - len(repeats)
        self.repeats += len(repeats)
        self.has_left_zero = self.has_left_zero or bool(steps.any())
        clashes = repeats[~_equals_previous(values, self.last[2])[repeats] & ~np.isnan(values[repeats])]
        if self.first_clash is None and len(clashes):
            self.first_clash = group.lines[rows[clashes[0]]], int(steps[clashes[0]])
        self.last = attempts[-1], steps[-1], values[-1]


def _equals_previous(values: Integers | Floats, before_first: float) -> NDArray[np.bool_]:
    return np.concatenate([values[:1] == before_first, values[1:] == values[:-1]])


class RepeatWatch:
    """Warns of a lone repeated step, and of events that were written with no step."""

    def __init__(self, subfolder: str, report: ParseReport) -> None:
        self._subfolder = subfolder
        self._report = report
        self._curves: dict[tuple[str, int], _Curve] = {}  # by metric, and by rank and writer

    def check(
        self, group: RowGroup, metrics: list[str], loss: str | None, by_epoch: bool, at: Assignments
    ) -> None:
        """Unless steps are epochs, only the loss can have a lone repeat: episodes end at any step."""
        owners = at.ranks if group.writers is None else np.array(group.writers, np.int64) * MAX_RANKS
        for name in metrics if by_epoch or group.writers is not None else [n for n in metrics if n == loss]:
            rows, values = group.numbers[name].take(at.attempts[group.numbers[name].rows] != SKIPPED)
            for own in by_owner(owners[rows]):
                curve = self._curves.setdefault((name, int(owners[rows[own][0]])), _Curve())
                curve.add(rows[own], values[own], at, group)
        self._tell(loss, by_epoch, is_events=group.writers is not None)

    def _tell(self, loss: str | None, by_epoch: bool, is_events: bool) -> None:
        topic = f"repeats {self._subfolder}"
        self._report.withdraw(topic)
        for (name, _), curve in self._curves.items():
            if curve.first_clash is None:
                continue
            (line, step), shown = curve.first_clash, self._subfolder + name
            if is_events and not curve.has_left_zero and curve.repeats + 1 >= _FEWEST_WITHOUT_STEPS:
                cause = f"all {curve.repeats + 1:,} values of {shown!r} are at step 0, so they are averaged."
                self._report.remark(topic, line, f"{cause} Give add_scalar a step as its third argument.")
            elif by_epoch or (name == loss and _STEPS_A_LONE_REPEAT * curve.repeats <= curve.rises):
                cause = (
                    f"{shown!r} has a second value at step {step:,}, though most steps have one. They are "
                    "averaged. If a resumed job did the step again, delete the earlier row. If not, give "
                    "the second value a name of its own."
                )
                self._report.remark(topic, line, cause)
