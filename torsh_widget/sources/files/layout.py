"""Which columns say where a row belongs."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ... import metric_names as names
from .. import spellings
from .batch_loss import BatchLoss
from .empty_loss import EmptyLossWatch
from .labels import LabelSeparator
from .reader import ParseReport, RowGroup, StartOver, by_owner

_MANY_REPEATS = 3  # of an epoch; fewer may yet turn out to be resumes


class Layout(NamedTuple):
    """The names of the columns that give a row its step, rank and attempt."""

    step: str | None  # with none, rows are counted
    rank: str | None
    loss: str | None  # its step going backwards is a restart
    restarts_each_epoch: bool  # the step column does


class ColumnDetector:
    """Infers a log's layout from the rows so far. It is kept when a new layout makes reading start over."""

    def __init__(self) -> None:
        self._labels, self._batch_loss = LabelSeparator(), BatchLoss()
        self._forget_columns()
        self.begin()

    def _forget_columns(self) -> None:
        self.columns: dict[str, None] = {}
        self._first_values: dict[str, float] = {}
        self._varying: set[str] = set()
        self._unfit: set[str] = set()  # as a step or a rank
        self._restarting: set[str] = set()
        self._has_resumed_epoch = False

    def begin(self) -> None:
        self._has_rows = False
        self._previous: dict[tuple[str, float], tuple[float, float]] = {}
        self._counts: dict[tuple[str, float, bytes], tuple[float, float]] = {}
        self._rises: Counter[str] = Counter()
        self._falls: Counter[str] = Counter()
        self._epoch_repeats: Counter[Hashable] = Counter()  # by rank and kind of row, as is the next
        self._epoch_moves: Counter[Hashable] = Counter()
        self._watches: dict[Hashable, list[EmptyLossWatch]] = {}  # by fold
        self._labels.begin()
        self._batch_loss.begin()

    def separate_labels(self, group: RowGroup, report: ParseReport) -> None:
        """Gives each fold its own metrics, once it has checked that the losses have not turned empty."""
        if group.is_exact:
            return
        if self._labels.learn(group, report) and self._has_rows:
            self._forget_columns()
            raise StartOver
        self._has_rows = True
        for fold, rows in self._labels.folds(group).items():
            if fold not in self._watches:
                roles = (names.LOSS, 2), (names.VALIDATION_LOSS, 3)
                self._watches[fold] = [EmptyLossWatch(role, fewest, fold) for role, fewest in roles]
            for watch in self._watches[fold]:
                watch.check(rows, report)
        self._labels.separate(group)

    def layout(self, group: RowGroup) -> Layout:
        late = [name for name in group.numbers if self.columns and name not in self.columns]
        self.columns |= dict.fromkeys(group.numbers)
        loss = names.find_role(names.LOSS, self.columns)
        if group.is_exact:
            loss = self._batch_loss.instead_of(loss, group)
            return Layout("step", "rank" if "rank" in self.columns else None, loss, False)
        self._unfit.update(spellings.other_counters(late))
        others = spellings.other_counters(self.columns)
        for name, (_, values) in group.numbers.items():
            spelling = spellings.plain(name)
            if spelling in spellings.COUNTERS + spellings.EPOCHS + spellings.RANKS or name in others:
                if (values != self._first_values.setdefault(name, values[0])).any():
                    self._varying.add(name)
                if (values != np.floor(values)).any():
                    self._unfit.add(name)
        fit = [name for name in self.columns if name not in self._unfit]
        rank, epoch = spellings.find(spellings.RANKS, fit), spellings.find(spellings.EPOCHS, self.columns)
        step = spellings.find(spellings.STEPS, fit) or self._counter(group, rank, epoch, loss, others)
        if step and epoch and loss and step != epoch and {step, epoch, loss} <= group.numbers.keys():
            self._compare(group, step, epoch, rank, loss)
        return Layout(step, rank, loss, step in self._restarting)

    def _counter(
        self, group: RowGroup, rank: str | None, epoch: str | None, loss: str | None, others: list[str]
    ) -> str | None:
        """The column that counts steps in a log that has none named so."""
        usual = [spellings.find([spelling], self.columns) for spelling in spellings.COUNTERS]
        for name in filter(None, [*usual, epoch, *others]):
            # In reinforcement learning, `steps` is often an episode's length.
            is_doubtful = name not in usual or spellings.plain(name) == "steps"
            if name not in self._unfit and is_doubtful:
                self._judge(group, name, rank, epoch, loss)
            if name not in self._unfit and (
                self._has_a_row_an_epoch(name) if name == epoch else name in self._varying
            ):
                return name
        return None

    def _has_a_row_an_epoch(self, epoch: str) -> bool:
        """An epoch that comes twice now and then was done again by a resumed job."""
        repeats = self._epoch_repeats
        most = max((n for kind, n in repeats.items() if 2 * n > self._epoch_moves[kind]), default=0)
        if most >= _MANY_REPEATS:
            self._unfit.add(epoch)
            return False
        self._has_resumed_epoch |= bool(repeats) and not most
        return not most or self._has_resumed_epoch

    def _judge(
        self, group: RowGroup, name: str, rank: str | None, epoch: str | None, loss: str | None
    ) -> None:
        """Marks a counter unfit if rows would share a step by it, or if it goes up and down."""
        is_usual = spellings.plain(name) in spellings.COUNTERS
        counts, epochs = group.spread(name), group.whole_parts(None if name == epoch else epoch)
        filled = np.zeros((len(counts), len(self.columns)), bool)
        for place, column in enumerate(self.columns):
            if column in group.numbers:
                filled[group.numbers[column].rows, place] = True
        has_numbers = filled.any(axis=1)
        needed = has_numbers if loss is None else filled[:, list(self.columns).index(loss)].copy()
        if not is_usual and name != epoch:
            first = np.flatnonzero(has_numbers)[: 0 if self._rises[name] else 1]
            if np.isnan(counts[first]).any() or np.isnan(counts[needed]).any():
                self._unfit.add(name)
                return
        # A row is compared with the last of its kind: one with the loss, or else one with the same columns.
        if loss is not None:
            filled[needed] = False
        packed, ranks = np.packbits(filled, axis=1), group.whole_parts(rank).tolist()
        for row in np.flatnonzero(~np.isnan(counts)).tolist():
            key, now = (name, ranks[row], packed[row].tobytes().rstrip(b"\0")), (counts[row], epochs[row])
            last, self._counts[key] = self._counts.get(key), now
            if last is None or now[1] != last[1]:
                continue
            if name == epoch:
                (self._epoch_repeats if now[0] == last[0] else self._epoch_moves)[key] += 1
            elif now[0] == last[0] and not is_usual:
                self._unfit.add(name)
                return
            (self._falls if now[0] < last[0] else self._rises)[name] += 1
        if name != epoch and self._falls[name] > 1 and 3 * self._falls[name] > self._rises[name]:
            self._unfit.add(name)

    def _compare(self, group: RowGroup, step: str, epoch: str, rank: str | None, loss: str) -> None:
        """Compares each training row with the one before, to see whether steps restart with each epoch."""
        rows = group.numbers[loss].rows
        all_steps, all_epochs = group.spread(step)[rows], group.spread(epoch)[rows]
        ranks = np.zeros(len(rows)) if rank is None else np.nan_to_num(group.spread(rank)[rows])
        for own in by_owner(ranks):
            key, steps, epochs = (step, float(ranks[own][0])), all_steps[own], all_epochs[own]
            last_step, last_epoch = self._previous.get(key, (np.nan, np.nan))
            self._previous[key] = steps[-1], epochs[-1]
            starts_again = (epochs[1:] > epochs[:-1]) & (steps[1:] < steps[:-1])
            if (epochs[0] > last_epoch and steps[0] < last_step) or starts_again.any():
                self._restarting.add(step)
