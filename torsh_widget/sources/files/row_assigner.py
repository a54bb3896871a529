"""Each row's step, rank and attempt."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from ...protocol.limits import MAX_RANKS, MAX_RESTARTS, MAX_STEP
from ...records.numbering import StepNumbering, kind_of
from ...records.steps import GlobalSteps
from .. import spellings
from .blank_steps import RestatedValues
from .layout import Layout
from .no_loss import RestartsWithoutLoss
from .reader import Floats, Integers, ParseReport, RowGroup, StartOver
from .row_names import RowNames
from .steady_rows import SteadyRows
from .turns import Turns, find_turns

SKIPPED = -1  # the attempt of a row that is left out
_LAST_REVISIT = "revisit in the last rows"
_FEW_RESTARTS = 3
_FEW_ROWS_AN_ATTEMPT = 4
_UNSORTED = "Sort the rows by step, or give each run or rank a file or a `rank` of its own."


class Assignments(NamedTuple):
    steps: Integers
    ranks: Integers
    attempts: Integers


class RowAssigner:
    def __init__(self, layout: Layout, report: ParseReport) -> None:
        self.first_steps: dict[tuple[int, int], int] = {}  # by rank and attempt
        self.layout = layout
        self._report = report
        self._epochs = [GlobalSteps(0)]  # by attempt, so that ranks with uneven epochs stay in line
        self._numberings: dict[int, StepNumbering] = {}  # by rank, as are the next two
        self._attempts: Counter[int] = Counter()
        self._losses: Counter[int] = Counter()
        self._loss_steps: dict[int, dict[int, int]] = {}  # by rank, then by file; of the current attempt
        self._losses_before: dict[int, int] = {}  # by file, how many the log had before its first row
        self._advanced: set[int] = set()  # the ranks whose current attempt is past its first step
        self._only_metric: str | None = None
        self._without_loss: defaultdict[int, RestartsWithoutLoss] = defaultdict(RestartsWithoutLoss)
        self._is_purged = False  # by an attempt that has no row yet
        self._last_line = 0
        self._has_revisit = False  # one that no restart can explain any more
        self._restated = RestatedValues()
        self._trailing: dict[int, int] = {}  # by rank, the step of its last row so far, if that has no loss

    def adopt(self, layout: Layout, only_metric: str | None, *, is_events: bool) -> None:
        """Go on with what later rows have shown. Raises `StartOver` if that changes the earlier ones."""
        if (layout, only_metric) == (self.layout, self._only_metric):
            return
        if self._attempts.total() or (layout != self.layout and not is_events):
            raise StartOver
        self.layout, self._only_metric, self._loss_steps = layout, only_metric, {}
        self._without_loss.clear()

    def purge(self, step: int) -> int | None:
        """Begin an attempt of rank 0 at this step, and return its number. None if there is nothing before."""
        if not self.first_steps:
            return None
        if not self._is_purged:
            self._restart(0, None)
            self._loss_steps, self._is_purged = {}, True
            self._without_loss.clear()
        key = 0, self._attempts[0]
        self.first_steps[key] = min(step, self.first_steps.get(key, step))
        return self._attempts[0]

    def assign(self, group: RowGroup, times: Floats) -> Assignments:
        layout, size = self.layout, len(group.lines)

        def values(name: str | None, default: float) -> Floats:
            filled = group.spread(name, default)
            if name in group.texts:
                filled[group.text_rows(name)] = math.inf
            return filled

        epoch_column = spellings.find(spellings.EPOCHS, group.numbers)
        columns = values(layout.step, math.nan), values(layout.rank, 0.0), values(epoch_column, math.nan)
        # Memory views are quicker than arrays to read and write one by one.
        stated, ranks, epochs = (cast(Sequence[float], column.data) for column in columns)
        keys = {layout.step, layout.rank, epoch_column, spellings.find(spellings.WORLDS, group.numbers)}
        logged = RowNames(group, keys)
        assigned = Assignments(np.zeros(size, np.int64), np.zeros(size, np.int64), np.full(size, SKIPPED))
        steps, attempts = assigned.steps.data, assigned.attempts.data
        steady, turns = self._shortcuts(group, logged, *columns, has_epochs=layout.step != epoch_column)
        restated, trailing = self._restated.by_row(group, layout.step, layout.rank), dict(self._trailing)
        # Epochs are steps only where each has one row, so one that comes again was done again.
        again = 1 if layout.step is not None and layout.step == epoch_column else 0
        for row in self._rows_to_number(steady, turns, logged, *columns[:2], assigned):
            line = group.lines[row]
            if not logged.has_number[row]:
                if group.texts and any(row in texts for texts in group.texts.values()):
                    self._report.skip(line, "with no numbers")
                continue
            if not (0 <= ranks[row] < MAX_RANKS and ranks[row].is_integer()):
                self._report.skip(line, f"whose {layout.rank!r} is no rank")
                continue
            rank, names = int(ranks[row]), logged[row]
            has_loss = layout.loss in names
            numbering = self._numberings.get(rank) or self._begin(rank)
            if passed := steady.passed.get(row):
                self._losses[rank] += passed[0]
                numbering.pass_over(names, passed[1])
            step = int(stated[row]) if stated[row].is_integer() and abs(stated[row]) <= MAX_STEP else None
            # Numbers that come before any step or loss are settings.
            may_be_blank = math.isnan(stated[row]) and (has_loss or numbering.step is not None)
            if step is None and layout.step is not None and not may_be_blank:
                self._report.skip(line, f"with no whole number in {layout.step!r}")
                continue
            epoch = epochs[row] if 0 <= epochs[row] < math.inf and layout.step != epoch_column else None
            is_restart = False
            if has_loss:
                self._losses[rank] += 1
                if step is not None and group.writers:
                    is_restart = self._restarts(rank, step, group.writers[row])
                elif step is not None:
                    is_restart = numbering.goes_back(kind_of(names), step - again, epoch)
                if is_restart:
                    numbering = self._restart(rank, line)
                self._tell_of_revisit(numbering, line)
            elif layout.loss is None and step is not None and names:
                writer, without_loss = group.writers[row] if group.writers else None, self._without_loss[rank]
                if self._only_metric is not None:
                    self._losses[rank] += 1
                    goes_back = (
                        numbering.goes_back(kind_of(names), step - again, epoch)
                        if writer is None
                        else self._restarts(rank, step, writer)
                    )
                    is_restart = without_loss.of_only_metric(names[0], step, float(times[row]), goes_back)
                elif writer is not None:
                    is_restart = without_loss.of_new_file(names, step, writer)
                if is_restart:
                    numbering = self._restart(rank, line)
            if step is None and layout.step is not None:
                news = tuple(n for n in names if n == layout.loss or n not in restated.get(row, ()))
                step = self._place_blank(numbering, news, epoch, line)
            else:
                step = min(numbering.place(names, step, epoch), MAX_STEP)
            # A resumed job may log its learning rate before its first loss.
            for earlier in range(row - 1, -1, -1) if is_restart else ():
                is_lead = (layout.loss or self._only_metric) in logged[earlier]
                ends_epoch = again and steps[earlier] == step and kind_of(logged[earlier]).is_evaluation
                if ranks[earlier] != rank or is_lead or ends_epoch or steps[earlier] > step:
                    break
                if group.writers and self._is_left_behind(group.writers[earlier], group.writers[row]):
                    break
                attempts[earlier] += 0 if attempts[earlier] == SKIPPED else 1
            else:
                is_split = is_restart and trailing.get(rank, math.inf) <= step
                if is_split and self._report.is_followed and not group.writers:
                    raise StartOver  # the attempt's first rows were read at an earlier look
            if group.writers:
                self._losses_before.setdefault(group.writers[row], self._losses[rank] - has_loss)
            if has_loss or layout.loss is None:
                self._trailing.pop(rank, None)
            else:
                self._trailing[rank] = step
            steps[row], attempts[row] = step, self._attempts[rank]
            first_step = self.first_steps.setdefault((rank, attempts[row]), step)
            if has_loss and step < first_step and self._attempts[rank]:  # before the step of a purge
                self.first_steps[rank, attempts[row]] = step
            self._is_purged = False
        self._last_line = group.lines[-1]
        if layout.loss is None:
            self.tell_of_last_rows()
        steady.fill(assigned.steps, assigned.attempts)
        if layout.rank is not None:
            assigned.ranks[:] = np.where(assigned.attempts == SKIPPED, 0, columns[1])
        return assigned

    def tell_of_last_rows(self) -> None:
        """Rows that go back after the last loss may be a resumed job's first, until the log has ended."""
        for numbering in self._numberings.values():
            self._tell_of_revisit(numbering, self._last_line, _LAST_REVISIT)

    def _place_blank(
        self, numbering: StepNumbering, logged: tuple[str, ...], epoch: float | None, line: int
    ) -> int:
        """As in a Publisher, a row with no step joins the step before, unless it repeats one of its names."""
        before = numbering.step
        step = min(numbering.place(logged, None, epoch), MAX_STEP)
        if before is not None and step != before:
            cause = (
                f"a row with no {self.layout.step!r} repeats a name that step {before:,} has, so it counts "
                f"as step {step:,}, and is averaged with any row of that step. Give every row its step."
            )
            self._report.remark("blank step", line, cause)
        return step

    def _shortcuts(
        self,
        group: RowGroup,
        logged: RowNames,
        stated: Floats,
        ranks: Floats,
        epochs: Floats,
        has_epochs: bool,
    ) -> tuple[SteadyRows, list[Turns]]:
        """The rows that may need no numbering of their own."""
        layout = self.layout
        is_loss = [layout.loss in names and kind_of(names).is_training for names in logged.by_kind]
        has_loss, order = np.array(is_loss)[logged.kinds], None
        keys: list[Integers | Floats] = [logged.kinds]
        if has_epochs:
            keys.append(np.floor(np.fmax(epochs, -1)))
        is_plain = np.full(len(ranks), not group.writers)
        if has_ranks := bool((ranks != 0).any()):
            is_plain &= (ranks >= 0) & (ranks < MAX_RANKS) & (ranks == np.floor(ranks))
            keys.append(ranks)
            order = np.argsort(ranks, kind="stable")
        if layout.step is None:  # each rank counts its own rows
            steps = np.arange(len(ranks)) if order is None else np.argsort(order)
        else:
            is_plain &= (np.abs(stated) < MAX_STEP // 2) & (stated == np.floor(stated))
            steps = np.where(is_plain, stated, 0).astype(np.int64)
        # Where steps start again in each epoch, ranks share their epochs' offsets, so their order matters.
        steady = SteadyRows(is_plain & has_loss, steps, keys, None if layout.restarts_each_epoch else order)
        if layout.step is None or (has_ranks and (ranks != ranks[0]).any()):
            return steady, []
        return steady, find_turns(is_plain, has_loss, steps, keys)

    def _rows_to_number(
        self,
        steady: SteadyRows,
        turns: list[Turns],
        logged: RowNames,
        stated: Floats,
        ranks: Floats,
        assigned: Assignments,
    ) -> Iterator[int]:
        """Whether turns can be passed over shows only once the rows before them have been numbered."""
        done, is_left = 0, ~steady.is_inner
        for start, stop, period in turns:
            yield from (np.flatnonzero(is_left[done:start]) + done).tolist()
            done, rank = start, int(ranks[start])
            last_round = [(logged[row], int(stated[row])) for row in range(start - period, start)]
            training = [names for names, _ in last_round if kind_of(names).is_training]
            has_one_loss = len(training) == 1 and self.layout.loss in training[0]
            distance = int(stated[stop]) - int(stated[start])
            if has_one_loss and self._numberings[rank].pass_over_turns(last_round, distance):
                assigned.steps[start:stop] = stated[start:stop]
                assigned.attempts[start:stop] = self._attempts[rank]
                self._losses[rank] += (stop - start) // period
                done = stop
        yield from (np.flatnonzero(is_left[done:]) + done).tolist()

    def _begin(self, rank: int) -> StepNumbering:
        is_local = self.layout.restarts_each_epoch
        self._numberings[rank] = StepNumbering(self._epochs[0] if is_local else None, within_epochs=is_local)
        return self._numberings[rank]

    def _tell_of_revisit(self, numbering: StepNumbering, line: int, topic: str = "revisit") -> None:
        # Files that are written side by side, as by several ranks, each go through the same steps.
        if numbering.revisit and all(len(by_writer) == 1 for by_writer in self._loss_steps.values()):
            if topic != _LAST_REVISIT:
                self._has_revisit = True
                self._report.withdraw(_LAST_REVISIT)
            if topic != _LAST_REVISIT or not self._has_revisit:
                self._report.remark(topic, line, f"{numbering.revisit}.")

    def _is_left_behind(self, writer: int, restarting: int) -> bool:
        """Whether a file was written to before the old attempt's last loss, and so is that attempt's."""
        return writer != restarting and self._losses_before.get(writer, math.inf) < self._losses[0] - 1

    def _restarts(self, rank: int, step: int, writer: int) -> bool:
        """Whether the step went back. Files interleave, so only a file's first is compared with all."""
        by_writer = self._loss_steps.setdefault(rank, {})
        last = by_writer[writer] if writer in by_writer else max(by_writer.values(), default=step)
        # A new file that begins where another ended is a resume, unless that one had only just begun too.
        takes_over = bool(by_writer) and writer not in by_writer and step == last and rank in self._advanced
        if is_restart := step < last or takes_over:
            by_writer.update(dict.fromkeys(by_writer, step))
        elif step > last:
            self._advanced.add(rank)
        by_writer[writer] = step
        return is_restart

    def _restart(self, rank: int, line: int | None) -> StepNumbering:
        """With no `line`, the log itself states the restart, so it is no sign of unsorted rows."""
        count = self._attempts[rank] = self._attempts[rank] + 1
        self._advanced.discard(rank)
        if self.layout.loss is not None:
            self._report.withdraw(_LAST_REVISIT)
        if count > MAX_RESTARTS:
            cause = f"the step has gone back over {MAX_RESTARTS:,} times."
            raise self._report.refusal(line or 1, f"{cause} {_UNSORTED}")
        if line and count >= _FEW_RESTARTS and 0 < self._losses[rank] < _FEW_ROWS_AN_ATTEMPT * count:
            cause = "the step keeps going back. Each time counts as a restart, which hides earlier rows."
            self._report.remark("unsorted", line, f"{cause} {_UNSORTED}")
        if count == len(self._epochs):
            self._epochs.append(self._epochs[-1].for_restart())
        epochs = self._epochs[count] if self.layout.restarts_each_epoch else None
        self._numberings[rank] = self._numberings[rank].for_restart(epochs)
        return self._numberings[rank]
