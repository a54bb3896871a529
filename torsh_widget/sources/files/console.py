"""A job's console output, such as SLURM's `slurm-123.out`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ... import metric_names as names
from ...protocol.limits import MAX_STEP
from .console_context import LineContext
from .console_errors import LastTraceback
from .console_forms import SAMPLE_POSITION
from .console_lines import ConsoleLine, Form
from .console_pairs import UNITS, Value
from .console_steps import PrintedSteps
from .reader import Cells, ParseReport, RowGroup
from .tail import Lines, is_whole

_STEPS_KEPT = 2000
_LINES_A_PAUSE = 500  # a whole batch can take over a second
_UNLABELLED = (
    "the step goes back again with no other text before it. Each time counts as a restart, which hides "
    "earlier lines. If several ranks print here, label their lines, as `srun --label` does."
)


class _Row(NamedTuple):
    line: int
    cells: Cells
    time: float | None


class _RankCopies:
    """Tells a restart from the late line of a rank, where several print the same steps with no label."""

    def __init__(self) -> None:
        self._seen: dict[tuple[int, int], tuple[int, float]] = {}  # each step's count of lines, and its loss
        self._newest = (-1, -1)
        self._copies = 1
        self.sudden_restarts = 0  # with no other text before them

    def earlier_loss(self, position: tuple[int, int], loss: float, *, follows_metrics: bool) -> float | None:
        """The loss that another rank gave, if this line comes after later steps and is no restart."""
        count, first = self._seen.get(position, (0, loss))
        is_behind = position < self._newest
        is_copy = count > 0 and (count < self._copies or (follows_metrics and loss == first))
        if is_behind and not is_copy:
            self._seen, self._copies, count, first = {}, 1, 0, loss
            if follows_metrics:
                self.sudden_restarts += 1
        self._seen[position] = count + 1, first
        self._copies = max(self._copies, count + 1)
        if len(self._seen) > _STEPS_KEPT:
            del self._seen[next(iter(self._seen))]
        if is_behind and is_copy:
            return first
        self._newest = position
        return None


class ConsoleReader:
    """Turns each line that has a step and named numbers into a row, and passes over all other text."""

    def __init__(self, path: Path, report: ParseReport) -> None:
        self._lines = Lines(path, report)
        self._report = report
        self._context = LineContext()
        self._steps = PrintedSteps()
        self._traceback = LastTraceback()
        self._copies: dict[tuple[int | None, str], _RankCopies] = {}
        self._units: dict[str, str] = {}  # the first that each name had
        self._step_names: set[str] = set()
        self._endings: dict[tuple[str, ...], int] = {}  # the fewest last digits of the lines with these names
        self._follows_metrics = False
        self._rows: list[_Row] = []  # not yet given out
        self._loss_step = -math.inf

    def row_groups(self, is_final: bool) -> Iterator[RowGroup]:
        for batch in self._lines.batches(is_final):
            progress = self._report.progress
            end = progress.done
            for place, text in enumerate(batch.lines()):
                if place and not place % _LINES_A_PAUSE:
                    progress.done = end - len(batch.data) * (batch.height - place) // batch.height
                    yield RowGroup([])
                self._read(batch.first + place, text)
            progress.done, self._report.last_error = end, self._traceback.sentence()
            yield self._take_rows(self._count_settled())
        if is_final:
            yield self._take_rows(len(self._rows))

    def _read(self, number: int, text: str) -> None:
        line = self._context.read(text)
        if line is None:
            self._traceback.read(number, text)
        else:
            self._traceback.clear()
        if self._context.left_out_a_loss and is_whole(text):
            self._report.skip(number, "with a loss in a form that is not read", sample=text.strip())
        if line is not None and self._is_whole(line, number, text) and self._is_new(line, number):
            self._rows.append(_Row(number, self._cells(line), line.time))
            if line.form is Form.BATCH and SAMPLE_POSITION.search(text):
                self._report.note = "The steps are the positions in brackets, which may count samples."
        if text.strip():
            self._follows_metrics = line is not None

    def _count_settled(self) -> int:
        """Last rows at an old step wait for the next loss, as a resumed job may evaluate before it trains."""
        loss, settled = names.find_role(names.LOSS, self._step_names), 0
        for count, row in enumerate(self._rows, 1):
            step = float(row.cells.get("step", math.inf))
            if loss in row.cells and step < math.inf:
                self._loss_step = step
            if step >= self._loss_step:
                settled = count
        return settled

    def _take_rows(self, count: int) -> RowGroup:
        rows, self._rows = self._rows[:count], self._rows[count:]
        group = RowGroup.of_rows([(row.line, row.cells) for row in rows], is_exact=False)
        group.times = np.array([row.time for row in rows], np.float64)
        return group

    def _is_whole(self, line: ConsoleLine, number: int, text: str) -> bool:
        """A last line with no line break counts if it ends as earlier lines with its names did."""
        logged, last = tuple(line.values), next(reversed(line.values.values()))
        ending = len(last.text.rpartition(".")[2]) + len(last.unit)
        if is_whole(text):
            self._endings[logged] = min(ending, self._endings.get(logged, ending))
            return True
        is_beginning = any(known[: len(logged)] == logged for known in self._endings)
        if ending >= self._endings.get(logged, math.inf if is_beginning else 0):
            return True
        self._report.skip(number, "left half-written at the end")
        return False

    def _is_new(self, line: ConsoleLine, number: int) -> bool:
        loss = next(filter(names.is_training_loss, line.values), None)
        if loss is None or line.step is None:
            return True
        copies, value = self._copies.setdefault((line.rank, loss), _RankCopies()), line.values[loss].number
        position = line.epoch or 0, line.step
        earlier = copies.earlier_loss(position, value, follows_metrics=self._follows_metrics)
        if copies.sudden_restarts > 1:
            self._report.remark("unlabelled", number, _UNLABELLED)
        if earlier is not None and earlier != value and not math.isnan(earlier):
            self._report.skip(number, "that a rank with no label printed after later steps")
        return earlier is None

    def _cells(self, line: ConsoleLine) -> Cells:
        cells: Cells = {}
        is_summary = line.step is None or line.form is Form.SUMMARY
        for name, value in line.values.items():
            if not is_summary:
                self._step_names.add(name)
            # An epoch's summary is not one more value of its last step.
            label = f"epoch_{name}" if is_summary and name in self._step_names else name
            cells[label] = self._in_first_unit(name, value)
        position = {"step": self._steps.step_of(line), "epoch": line.epoch, "rank": line.rank}
        cells |= {
            name: float(value) for name, value in position.items() if value is not None and value <= MAX_STEP
        }
        report = self._report
        total = self._steps.total
        report.total_steps = total if total and total <= MAX_STEP else None
        if line.total_epochs and line.total_epochs <= MAX_STEP:
            report.total_epochs = line.total_epochs
        return cells

    def _in_first_unit(self, name: str, value: Value) -> float:
        first = self._units.setdefault(name, value.unit)
        if first == value.unit:
            return value.number
        if first in UNITS and value.unit in UNITS and UNITS[first][0] == UNITS[value.unit][0]:
            return value.number * UNITS[value.unit][1] / UNITS[first][1]
        is_inverse = first.split("/") == value.unit.split("/")[::-1]  # as tqdm turns it/s into s/it
        return 1 / value.number if is_inverse and value.number else value.number
