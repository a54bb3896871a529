"""Keeps a run's totals true to its loops, as updates are skipped and as one stage follows another."""

import math
from collections.abc import Callable

from ...worker.bystander import Bystander
from ..wrapping import say_once
from .loaders import Epochs
from .optimizers import Origin
from .totals import Totals

_MOST_READINGS = 50  # a loop that makes an optimizer in each round must not pay for one each time


class Planner:
    def __init__(self, worker: Bystander, epochs: Epochs) -> None:
        self._worker, self._schedule, self._epochs = worker, worker.schedule, epochs
        self._readings = self._skips = self._steps_done = 0
        self._origin: Origin | None = None
        # Where the loops that were read end. It is shown only if nothing may follow them.
        self._end_step: int | None = None
        self._last_pass: int | None = None
        self._pass_length: int | None = None
        self._is_shown = self._has_ended = False

    def begin(self, totals: Totals, origin: Origin) -> None:
        """Call it within the first update."""
        self._readings, self._origin = 1, origin
        self._schedule.passes_are_epochs = totals.passes_are_epochs
        done, start, loader = self._schedule.start_step, totals.start, self._epochs.training_pass
        unclear = Totals(doubt="it is unclear how much of the loop a resume has left")
        if not totals.length or not done:
            self._adopt(totals, done, self._epochs_before(totals, origin), skips=self._skips)
        elif not totals.is_in_epochs:
            fits = start is not None and start - done in (0, 1)
            self._adopt(totals if fits else unclear, done, 0, skips=self._skips)
        elif loader is not None:
            a_step = max(loader.batches // (self._skips + 1), 1)
            an_epoch = math.ceil((totals.batches or loader.length or 0) / a_step)
            fits = bool(an_epoch) and start is not None and done / an_epoch in (start, start - 1)
            self._adopt(totals if fits else unclear, done, done // (an_epoch or 1))

    def _epochs_before(self, totals: Totals, origin: Origin) -> int:
        """The script's own `range` shows a resume that the steps do not."""
        if not totals.is_in_epochs or totals.counts_from is None or totals.start is None:
            return 0
        # A start of 1 is more often a count from 1.
        before = max(totals.start - totals.counts_from, 0) if totals.start > 1 or origin.is_loaded else 0
        if before:
            self._schedule.begin_after_epochs(before)
        return before

    def _adopt(self, totals: Totals, step: int, epochs_done: int, *, skips: int = 0, passes: int = 0) -> None:
        schedule = self._schedule
        self._end_step = self._last_pass = schedule.total_steps = schedule.total_epochs = None
        self._is_shown, self._has_ended = bool(totals.length) and totals.doubt is None, False
        schedule.batches_a_pass, schedule.why_no_total = totals.batches, totals.doubt
        self._pass_length = None
        schedule.zips_end_passes = not totals.is_in_epochs
        if totals.is_in_epochs:
            self._last_pass = passes + totals.length
            schedule.total_epochs = epochs_done + totals.length if self._is_shown else None
        elif totals.length:
            self._end_step = step + max(totals.length - skips, 1)
            schedule.total_steps = self._end_step if self._is_shown else None
        if totals.doubt and self._worker.place[0] == 0:
            say_once(
                f"the run has no ETA, since {totals.doubt}. A Publisher with total_steps= would give it one."
            )

    def note_skip(self) -> None:
        """A GradScaler has let a round go by with no update."""
        self._skips += 1
        if self._end_step is not None and self._end_step > self._steps_done:
            self._end_step -= 1
            self._schedule.total_steps = self._end_step if self._is_shown else None

    def is_outrun(self, step: int, origin: Origin) -> bool:
        """Whether this update belongs to other loops than those that were read."""
        if not self._readings:
            return False
        if self._last_pass is not None:
            return self._schedule.passes > self._last_pass or (self._has_ended and step >= self._steps_done)
        if self._end_step is not None:
            return step >= self._end_step
        return origin is not self._origin and self._readings < _MOST_READINGS

    def go_on(self, read: Callable[[], Totals], step: int, origin: Origin) -> None:
        schedule, self._origin = self._schedule, origin
        self._readings += 1
        totals = read() if self._readings <= _MOST_READINGS else Totals()
        if totals.length and totals.is_at_start:
            epochs_done = schedule.loader_epoch() or 0
            self._adopt(totals, step, epochs_done, passes=schedule.passes - 1)
            if totals.is_in_epochs:
                schedule.count_from(epochs_done, step)
        elif self._has_ended and schedule.passes == self._last_pass:
            # One more update after the last batch applies what is left of an accumulation.
            self._last_pass, self._end_step, self._has_ended = None, step + 1, False
            schedule.total_steps = step + 1 if self._is_shown else None
        elif self._is_shown or self._last_pass or self._end_step:
            past = "the training has gone on past the loop whose length was read"
            self._adopt(Totals(doubt=totals.doubt or schedule.why_no_total or past), step, 0)

    def note_update(self, step: int) -> None:
        self._steps_done = step + 1
        if self._last_pass is not None and self._has_other_length():
            self._adopt(Totals(doubt="the loader's length has changed from one pass to the next"), step, 0)
        self.note_pass_end()

    def _has_other_length(self) -> bool:
        schedule = self._schedule
        # The first pass of a resume may be the rest of an epoch.
        if schedule.batches_a_pass or schedule.passes <= bool(schedule.start_step):
            return False
        self._pass_length = self._pass_length or schedule.loader_length
        return self._pass_length != schedule.loader_length

    def note_pass_end(self) -> None:
        """Epochs give the steps only roughly, since any may be skipped. The last one's end settles that."""
        schedule = self._schedule
        if schedule.passes == self._last_pass and self._epochs.is_through(schedule.batches_a_pass):
            self._has_ended = True
            schedule.total_steps = self._steps_done if self._is_shown else None
