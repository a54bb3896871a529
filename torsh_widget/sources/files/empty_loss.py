"""Noticing a loss that has turned into empty cells, which is how pandas writes NaN."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from ... import metric_names as names, wording
from .. import spellings
from .reader import ParseReport, RowGroup


class EmptyLossWatch:
    """Warns while the newest rows lack a loss, though they hold only what usually comes with one."""

    def __init__(self, role: str, fewest_values: int, fold: Hashable) -> None:
        self._role = role
        self._topic = f"empty loss {role} {fold}"
        self._fewest_values = fewest_values  # to know how often the loss is logged
        self._together: Counter[str] = Counter()  # how many of the loss's rows each column is in
        self._loss: str | None = None
        self._position = np.nan, np.nan  # the step and the epoch of the last loss
        self._longest_gap = self._gap = 0  # in rows that look like the loss's
        self._empty = self._first_empty_line = 0  # those of the open gap that are at a later step

    def check(self, group: RowGroup, report: ParseReport) -> None:
        loss = names.find_role(self._role, [*group.numbers, *filter(None, [self._loss])])
        if loss is None:
            return
        if loss != self._loss:
            self._loss, self._together, self._longest_gap, self._gap = loss, Counter(), 0, 0
        has_loss = np.zeros(len(group.lines), bool)
        if loss in group.numbers:
            has_loss[group.numbers[loss].rows] = True
        is_alike = self._rows_alike(group, loss, has_loss)
        step, epoch = spellings.position_columns(group.numbers)
        if loss in group.numbers and len(rows := group.numbers[loss].rows):
            # Rows of one gap have the same number of losses before them.
            gaps = np.bincount(np.searchsorted(rows, np.flatnonzero(is_alike[: rows[-1]])), minlength=1)
            self._longest_gap = max(self._longest_gap, self._gap + int(gaps[0]), int(gaps.max()))
            self._gap, self._empty = 0, 0
            self._position = group.spread(step)[rows[-1]], group.spread(epoch)[rows[-1]]
            is_alike[: rows[-1]] = False
            report.withdraw(self._topic)
        if not is_alike.any():
            return
        self._gap += int(is_alike.sum())
        if step is not None or epoch is not None:
            is_alike &= (group.spread(step) > self._position[0]) | (group.spread(epoch) > self._position[1])
        if is_alike.any():
            if not self._empty:
                self._first_empty_line = group.lines[int(is_alike.argmax())]
            self._empty += int(is_alike.sum())
            self._tell(group, loss, np.flatnonzero(is_alike)[-1], report)

    def _rows_alike(self, group: RowGroup, loss: str, has_loss: np.ndarray) -> np.ndarray:
        """The rows that have some number but no loss, and no column that the loss's rows usually lack."""
        columns = {name: group.text_rows(name) for name in group.texts}
        columns |= {name: column.rows for name, column in group.numbers.items()}
        size = len(group.lines)
        for name, rows in columns.items():
            self._together[name] += int(np.count_nonzero(has_loss[rows] if len(rows) < size else has_loss))
        is_alike: np.ndarray = ~has_loss
        for name, rows in columns.items():
            if 2 * self._together[name] <= self._together[loss]:
                is_alike[rows] = False
        if not is_alike.any():
            return is_alike
        # wandb exports runs side by side, as "run - metric". That one run goes on says nothing of another.
        run = "".join(loss.rpartition(" - ")[:2])
        has_others = bool(run) and any(" - " in name and not name.startswith(run) for name in columns)
        has_number = np.zeros(size, bool)
        for name, column in group.numbers.items():
            if not has_others or name.startswith(run):
                has_number[column.rows if len(column.rows) < size else slice(None)] = True
        is_alike &= has_number
        return is_alike

    def _tell(self, group: RowGroup, loss: str, last_row: int, report: ParseReport) -> None:
        # One more row may be a last evaluation, unless it has a learning rate.
        rate = names.find_role(names.LEARNING_RATE, group.numbers)
        has_rate = rate is not None and last_row in group.numbers[rate].rows
        allowed = 3 * self._longest_gap + (0 if has_rate and not self._longest_gap else 1)
        if self._together[loss] < self._fewest_values or self._empty <= allowed:
            return
        report.withdraw(self._topic)
        cause = (
            f"{loss!r} is empty from here on ({wording.count(self._empty, 'row')}). pandas writes NaN as an "
            "empty cell, so the loss may have become NaN. To keep NaN, save with `na_rep='nan'`."
        )
        report.remark(self._topic, self._first_empty_line, cause)
