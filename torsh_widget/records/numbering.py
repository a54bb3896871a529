"""The step of a logged row. A Publisher, a JSON socket and a file all number their rows with this."""

import copy
import math
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from .. import metric_names as names
from .steps import GlobalSteps

_LONG_AGO = 10  # values


class RowKind(NamedTuple):
    """What a row's names say about it."""

    lead: str  # the name whose steps stand for the row's: its loss, if it has one
    is_training: bool
    is_evaluation: bool
    has_position: bool  # one of the names gives the row's step or its epoch
    is_media: bool = False  # it has no number


@lru_cache(maxsize=1024)
def kind_of(logged: tuple[str, ...]) -> RowKind:
    has_position = any(names.position_keys(logged))
    logged = tuple(map(str, logged))  # a dict's keys can be anything
    loss = names.find_role(names.LOSS, filter(names.is_training_loss, logged))
    is_evaluation = loss is None and any(map(names.is_evaluation, logged))
    return RowKind(loss or next(iter(logged), ""), loss is not None, is_evaluation, has_position)


class _Curve:
    """The steps that one name has been given so far."""

    def __init__(self, step: int) -> None:
        self.first = self.highest = self.latest = step
        self.returns = 0
        self.stride = 0  # between its steps, or -1 once that has varied
        self.stated = self.first_in_epoch = step
        self.epoch: int | None = None
        self.counts_within_epochs = False
        self.late_rows = 0  # evaluations that were put before the step under way

    def starts_again(self, stated: int, epoch: int) -> bool:
        if self.epoch is None or epoch <= self.epoch:
            return False
        return stated < self.stated or stated == self.stated == self.first_in_epoch

    def has_had(self, step: int, is_training: bool) -> bool:
        """Whether an earlier step probably has a value. A late evaluation may fill one that has none."""
        if not self.first <= step < self.highest:
            return False
        return step == self.first or (
            is_training if self.stride < 0 else (step - self.first) % self.stride == 0
        )


class StepNumbering:
    """Numbers the rows of one attempt of one rank.

    A stated step wins, and one that starts again in each epoch is made global. With none, a new step
    begins when a name comes again.
    """

    def __init__(self, epochs: GlobalSteps | None = None, *, within_epochs: bool = False) -> None:
        """`within_epochs` says that every stated step is known to count from its epoch's start."""
        self.revisit: str | None = None  # a warning, once a name has come back to a step that it had passed
        self.step: int | None = None  # the newest that `place` gave
        self.epochs = epochs or GlobalSteps(0)
        self._within_epochs = within_epochs
        self._names: set[str] = set()
        self._curves: dict[str, _Curve] = {}
        self._own_batches: set[str] = set()
        self._epoch: int | None = None
        self._longest_epoch: int | None = None  # in steps, once some are known to count within epochs
        self._is_global = False  # the loss's step has gone on from one epoch into the next

    def for_restart(self, epochs: GlobalSteps | None = None) -> "StepNumbering":
        epochs = epochs or (GlobalSteps(0) if self._is_global else self.epochs.for_restart())
        following = StepNumbering(epochs, within_epochs=self._within_epochs)
        following.step, following._names, following._epoch = self.step, self._names, self._epoch
        return following

    def beside(self, own: "StepNumbering") -> "StepNumbering":
        """For one row that must leave this numbering as it is. `own` keeps what is known of such rows."""
        if not self._curves:
            own._epoch = own._epoch if self._epoch is None else self._epoch
            return own
        aside = copy.copy(self)
        aside.epochs, aside._curves, aside._own_batches = self.epochs.copy(), own._curves, own._own_batches
        return aside

    def epoch_offsets(self) -> dict[int, int]:
        """What the next attempt needs to go on with steps that count within epochs. Safe from any thread."""
        return {} if self._is_global else self.epochs.epoch_offsets()

    def goes_back(self, kind: RowKind, stated: int, epoch: float | None) -> bool:
        """Whether the row lies before the last one of its kind. For a loss in a stream, that is a restart."""
        if (curve := self._curves.get(kind.lead)) is None:
            return False
        now = self._epoch if epoch is None else math.floor(epoch)
        is_local = self._within_epochs or curve.counts_within_epochs
        if now is not None and curve.epoch is not None and (is_local or now > curve.epoch):
            return (now, stated) < (curve.epoch, curve.stated)
        return stated < curve.stated

    def place(self, logged: tuple[str, ...], stated: int | None, epoch: float | None = None) -> int:
        """The step of the next row, whose metrics are `logged`."""
        kind = kind_of(logged)
        step = self.global_step(kind, stated, epoch, self.step if self._curves else None)
        if step is None:
            return self.count(logged, 0)
        self.mark(step, logged, may_go_back=kind.is_training)
        return step

    def count(self, logged: Collection[str], first_step: int) -> int:
        """The step of the next row, which states none."""
        step = first_step if self.step is None else self.step + (not self._names.isdisjoint(logged))
        self.mark(step, logged)
        return step

    def pass_over(self, logged: tuple[str, ...], steps: int) -> None:
        """Go on by this many steps, as more training rows like the last one would, at its stride."""
        if (curve := self._curves.get(kind_of(logged).lead)) is not None:
            curve.latest += steps
            curve.highest = max(curve.highest, curve.latest)
        self.step = (self.step or 0) + steps

    def pass_over_turns(self, last_round: list[tuple[tuple[str, ...], int]], steps: int) -> bool:
        """Go on by this many steps, as more rounds of rows with these names and stated steps would.

        False, with nothing changed, unless such rows are sure to keep the steps that they state.
        """
        stated = {kind_of(logged).lead: step for logged, step in last_round}
        curves = {lead: self._curves[lead] for lead in stated if lead in self._curves}
        may_be_local = self._within_epochs or (self._longest_epoch is not None and not self._is_global)
        if may_be_local or len(curves) < len(last_round):
            return False
        for lead, curve in curves.items():
            if curve.counts_within_epochs or not stated[lead] == curve.latest == curve.highest:
                return False
        for curve in curves.values():
            curve.stated = curve.latest = curve.highest = curve.highest + steps
        self.step = (self.step or 0) + steps
        return True

    def mark(self, step: int, logged: Collection[str], *, may_go_back: bool = False) -> None:
        """Note a row's step. A late point leaves the step under way as it is."""
        if self.step is None or step > self.step or (may_go_back and step < self.step):
            self.step, self._names = step, set()
        if step == self.step:
            self._names.update(logged)

    def global_step(
        self,
        kind: RowKind,
        stated: int | None,
        epoch: float | None,
        current: int | None,
        loader_epoch: int | None = None,
    ) -> int | None:
        """The step that a stated one means. `loader_epoch` is set where a loader counts epochs and steps."""
        if epoch is not None:
            self._epoch = math.floor(epoch)
        if stated is None or not kind.lead:
            return stated
        now = loader_epoch if self._epoch is None else self._epoch
        curve = self._curves.get(kind.lead)
        if now is None and curve is not None and curve.highest + curve.stride == stated > curve.highest:
            curve.highest = curve.latest = curve.stated = stated  # the usual case, which every step pays for
            return stated
        step = stated
        if now is not None and self._counts_within_epochs(kind, curve, stated, now, current):
            step = self._within_epoch(kind, stated, now, current, None if loader_epoch is None else current)
        elif now is not None and not kind.is_evaluation:
            if kind.is_training and curve is not None and curve.epoch is not None and now > curve.epoch:
                self._is_global = True
            self.epochs.note_global(now, stated)
        if curve is None:
            curve = self._curves[kind.lead] = _Curve(step)
        self._follow(kind, curve, step)
        if kind.is_evaluation and current is not None and step < current:
            curve.late_rows += 1
        curve.counts_within_epochs |= step != stated
        if now != curve.epoch:
            curve.epoch, curve.first_in_epoch = now, stated
        curve.stated = stated
        return step

    def _counts_within_epochs(
        self, kind: RowKind, curve: _Curve | None, stated: int, epoch: int, current: int | None
    ) -> bool:
        if self._within_epochs or (curve is not None and curve.counts_within_epochs):
            return True
        if curve is not None and curve.starts_again(stated, epoch):
            self._longest_epoch = max(self._longest_epoch or 0, curve.stated + 1)
            if curve.late_rows > 1:
                self.revisit = self.revisit or (
                    f"{kind.lead!r} numbers batches of its own, so its values of the first epoch are at "
                    f"steps {curve.first:,} to {curve.highest:,}. Log it without a step"
                )
            # Under a loader's count alone, steps that ran on through earlier passes now begin another fold.
            return self._epoch is not None or not self._is_global
        if self._is_global or epoch <= 0:
            return False
        if self._longest_epoch is not None:
            may_be_batch = stated <= self._longest_epoch or not kind.is_evaluation
            return may_be_batch and stated < self.epochs.offset(epoch)
        is_first = not self.epochs.has_steps and not kind.is_evaluation
        return is_first and self._is_batch_after_resume(kind, stated, epoch, current)

    def _is_batch_after_resume(self, kind: RowKind, stated: int, epoch: int, current: int | None) -> bool:
        """A loss's step below the attempt's start is a batch. Another name's may count epochs or nothing."""
        start = self.epochs.offset(epoch)
        if stated >= start or kind.is_training:
            return stated < start
        done = 0 if current is None else current - start
        counts_epochs = stated - epoch in (0, 1) and (kind.is_media or done > 0)
        return stated >= done and not counts_epochs

    def _within_epoch(
        self, kind: RowKind, stated: int, epoch: int, current: int | None, counted: int | None
    ) -> int:
        self._longest_epoch = max(self._longest_epoch or 0, stated + 1)
        if kind.is_training or current is None or self.epochs.is_over(epoch):
            return self.epochs.step(epoch, stated, counted)
        # An evaluation numbers batches of its own, and belongs to the step just done.
        is_behind = self.epochs.has_epoch(epoch) and self.epochs.offset(epoch) + stated < current
        if kind.is_evaluation or self._is_global or is_behind or kind.lead in self._own_batches:
            self._own_batches.add(kind.lead)
            return current
        return self.epochs.step(epoch, stated, counted)

    def _follow(self, kind: RowKind, curve: _Curve, step: int) -> None:
        if step > curve.highest:
            gap = step - curve.highest
            curve.highest, curve.stride = step, gap if curve.stride in (0, gap) else -1
        elif step != curve.latest and curve.has_had(step, kind.is_training):
            # One recent value may be a late micro-batch. Several, or a distant one, are another round.
            curve.returns += 1
            if curve.returns > 1 or curve.highest - step >= _LONG_AGO * abs(curve.stride):
                self.revisit = self.revisit or (
                    f"{kind.lead!r} came back to step {step:,} after step {curve.highest:,}, so its old "
                    "and new values are averaged. Give each fold or trial a run or a metric name of its own"
                )
        curve.latest = step
