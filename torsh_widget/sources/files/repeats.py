"""Telling of values that share a step, and so are averaged, where that is no gradient accumulation."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ...protocol.limits import MAX_RANKS
from .event_attempts import EventRows
from .reader import Floats, Integers, ParseReport, RowGroup, by_owner
from .row_assigner import SKIPPED, Assignments

_STEPS_A_LONE_REPEAT = 3  # at least; repeats that come more often are accumulation
_FEWEST_WITHOUT_STEPS = 3  # values; Lightning itself writes `hp_metric` twice
_FILES_COMPARED = 16
_MOST_COMPARED = 256  # values of one metric in one file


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


@dataclass
class _Opening:
    """The first values of one metric in one event file."""

    began: float  # when the file did
    ended: float = -np.inf  # when it last logged the metric
    rows: Floats = field(default_factory=lambda: np.empty((0, 4)))  # of attempt, step, value and line

    def add(self, rows: Integers, values: Floats, at: Assignments, group: EventRows) -> bool:
        """Whether it took any."""
        self.ended, room = group.events[rows[-1]].time, _MOST_COMPARED - len(self.rows)
        if room:
            rows, lines = rows[:room], [group.lines[row] for row in rows[:room]]
            self.rows = np.vstack([self.rows, np.c_[at.attempts[rows], at.steps[rows], values[:room], lines]])
        return room > 0

    def clash_with(self, earlier: "_Opening") -> tuple[int, int] | None:
        """The line and the step of another value for a step that an earlier file has in the same attempt."""
        if earlier.ended >= self.began:  # ranks write side by side
            return None
        if self.rows[:, 1].min() > earlier.rows[:, 1].max():
            return None
        known = {(attempt, step): value for attempt, step, value, _ in earlier.rows.tolist()}
        for attempt, step, value, line in self.rows.tolist():
            if abs(known.get((attempt, step), value) - value) > 0:
                return int(line), int(step)
        return None


class RepeatWatch:
    """Warns of a lone repeated step, of events with no step, and of an evaluation that was run again."""

    def __init__(self, subfolder: str, report: ParseReport) -> None:
        self._subfolder = subfolder
        self._report = report
        self._curves: dict[tuple[str, int], _Curve] = {}  # by metric, and by rank and writer
        self._openings: dict[str, dict[int, _Opening]] = {}  # by metric, then by file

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
                if isinstance(group, EventRows) and name != loss:
                    self._compare_files(name, rows[own], values[own], at, group)
        self._tell(loss, by_epoch, is_events=group.writers is not None)

    def _compare_files(
        self, name: str, rows: Integers, values: Floats, at: Assignments, group: EventRows
    ) -> None:
        file, by_file = group.events[rows[0]].file, self._openings.setdefault(name, {})
        opening = by_file[file.index] = by_file.get(file.index) or _Opening(file.began)
        if not opening.add(rows, values, at, group):
            return
        others = [*by_file.values()][-_FILES_COMPARED:]
        # The files' names need not be in the order of their times.
        clashes = (opening.clash_with(other) or other.clash_with(opening) for other in others)
        if clash := next(filter(None, clashes), None):
            cause = (
                f"{self._subfolder + name!r} has a value at step {clash[1]:,} in an earlier file too, and "
                "they are averaged. If an evaluation was run again, delete its earlier file."
            )
            self._report.remark(f"repeated file {self._subfolder}", clash[0], cause)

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
