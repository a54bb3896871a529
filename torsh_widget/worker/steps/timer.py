"""Which step a logged value or a loader's batch belongs to."""

import math
from collections.abc import Collection

from ... import metric_names as names
from ...protocol.time_use import VALIDATION
from ...records.numbering import RowKind, kind_of
from ..outbox import MEASURED
from .early import EarlySteps
from .marks import BATCHES, BY_HAND, LOGS, StepMarks
from .measurements import StepMeasurements
from .schedule import LoaderPass
from .unused_batches import is_left_by_break, is_skipped

_LATER = 1e-6  # of two reports of a step the later one counts


# One `log` call without its values: its names, their kind, its time, and the stated step, epoch and samples.
# A plain tuple is the cheapest to make.
Row = tuple[tuple[str, ...], RowKind, float, int | None, float | None, float | None]


def row_of(logged: Collection[str], at: float, step: int | None, epoch: float | None) -> Row:
    return tuple(logged), kind_of(tuple(logged)), at, step, epoch, None


class StepTimer(StepMarks):
    """Numbers and times the steps, for one thread at a time. Of two reports of a step, the newer counts."""

    def start_at(self, step: int) -> None:
        """Number the steps from `step`, unless one has begun."""
        if not self._begun:
            self._schedule.start_step = self._measures.step = step

    def renumber_first_step(self, step: int) -> None:
        """For the step under way, of which nothing has been sent."""
        self._schedule.start_step = self._measures.step = step

    def leave_step_untimed(self) -> None:
        self._measures.is_timed_in_part = True

    @property
    def updates_weights(self) -> bool:
        """Whether a watch has counted an update, or the last step timed a part of one."""
        has_counted = self.watched is not None and self._measures.step > self._schedule.start_step
        return has_counted or not self._measures.phases.keys().isdisjoint(("backward", "optimizer"))

    @property
    def counts_by_logs(self) -> bool:
        return self._delimiter == LOGS

    @property
    def has_loss(self) -> bool:
        """Whether the step under way has one. Safe from any thread."""
        return kind_of(tuple(self._names)).is_training

    def repeats(self, logged: Collection[str]) -> bool:
        return not self._names.isdisjoint(logged)

    def count_by_logs(self) -> None:
        """The loader no longer shows where steps begin."""
        self._delimiter, self._logged_at, self.marking_pass = LOGS, None, None

    def place(self, row: Row) -> int:
        """The step of a `log` call."""
        logged, kind, now, step, epoch, samples = row
        is_stated = step is not None
        if kind.is_evaluation and self.watched is None and names.has_held_out(logged):
            self._note_validation(now)
        self.activity.last_progress = now
        if self.watched is not None and self.watched.is_gone and kind.is_training and self.repeats(logged):
            self._go_on_without_watch()
        if self.watched is not None:
            if kind.is_evaluation:
                self.watched.end_validation(is_held_out=names.has_held_out(logged))
            self.watched.before_log(logged, step)
            if step is None and self.watched.is_ahead:
                step = self._measures.step - 1
        if self._early is not None and not self._may_be_constant(kind, step):
            self._adopt_numbering(self._early, step)
        measures = self._measures
        repeated = not self._names.isdisjoint(logged)
        if repeated and kind.is_training and self.watched is not None:
            self.watched.has_merged_losses = True
        is_new = False
        if self._delimiter == LOGS:
            if step is None:
                is_new = repeated or not self._begun
                step = measures.step + repeated
            else:
                is_new = step > measures.step or (step == measures.step and not self._begun)
            if self.tracker is not None:
                is_new = self.tracker.begins_step(
                    logged, kind, step, now, is_stated=is_stated, is_ahead=is_new
                )
            if is_new:
                measures = self._step_ended_by_log(
                    step, now, follows_constant=not (repeated or self._schedule.has_trained)
                )
        elif step is None:
            step = measures.step
        elif step > measures.step and not self._names and self._may_renumber(step - measures.step):
            measures.step = step  # the user's own numbering holds for the measurements too

        if not self._schedule.has_trained:
            self._schedule.note_row(kind, step, is_stated=is_stated)
        if step != measures.step:
            self._place_elsewhere(step, now, epoch, samples)
            return step
        if repeated or is_new:
            self._names = set(logged)
        else:
            self._names.update(logged)
        if samples is not None:
            measures.state_samples(samples, another_micro_batch=repeated)
        if epoch is not None and not self._announces(kind, epoch):
            measures.epoch = epoch
            self._epoch_spans.setdefault(int(epoch), [step, step])[1] = step
            self._schedule.state_epoch(epoch)
        if is_new or (self._opened is None and (samples is not None or epoch is not None)):
            self._send(now)
        return step

    def _note_validation(self, now: float) -> None:
        """Between two passes, the time that leads up to a validation's result is that validation's."""
        since, source = self.activity.last_progress, self.marking_pass
        if source is not None and source.has_ended and not self._phases and since > self.stalls.paused_at:
            self.between.claim(VALIDATION, since, now)

    def _announces(self, kind: RowKind, epoch: float) -> bool:
        """A row such as the learning rate, between two passes, may give the epoch that is about to begin."""
        is_between = self.marking_pass is not None and self.marking_pass.has_ended
        return (
            is_between and self._measures.epoch == epoch - 1 and not (kind.is_training or kind.is_evaluation)
        )

    def _may_be_constant(self, kind: RowKind, step: int | None) -> bool:
        """An opening row, such as the number of parameters, says nothing of how steps are numbered."""
        is_at_start = self._measures.step == self._schedule.start_step
        return is_at_start and not kind.is_training and (step is None or not self._delimited)

    def _adopt_numbering(self, early: EarlySteps, step: int | None) -> None:
        """A first `log` with a later step, as after a resume, tells where the steps so far really were."""
        ahead = step - self._measures.step if step is not None and self._delimited else 0
        # Counting from 1 is no reason to move a step that is done: ranks that do not log would not follow.
        moves = ahead > 1 or (ahead == 1 and (self._may_renumber(1) or (self._alone and not self.watched)))
        shift = ahead * moves
        self._measures.step += shift
        self._schedule.shift(shift)
        if not early.end(shift) and shift > 1:
            self._outbox.warner.warn(
                "late numbering",
                f"the first step= came {shift:,} steps ahead of the count, so the timings before it are at "
                "the wrong steps. Pass start_step= to the Publisher",
                in_run=True,
            )
        self._early = None

    def state_step_time(self, step: int, milliseconds: float, now: float) -> None:
        """The user has logged the step's time, so its throughput follows from that."""
        if step == self._measures.step:
            self._measures.state_seconds(milliseconds / 1000)
            if self._opened is None:
                self._send(now + _LATER)

    def _may_renumber(self, ahead: int) -> bool:
        return self._opened is not None if self.watched is None else self.watched.may_renumber(ahead)

    def _step_ended_by_log(self, step: int, now: float, *, follows_constant: bool) -> StepMeasurements:
        """With nothing else to go by, a step lasts from the last step's first log to its own."""
        measures, self._coming = self._coming, StepMeasurements(0)
        measures.step = step
        steps = step - self._measures.step
        gap = math.inf
        if self._logged_at is not None and self.tracker is None and not (follows_constant and steps > 1):
            measures.seconds = gap = now - self._logged_at
            if steps > 1:
                measures.seconds /= steps
                measures.phases = {phase: seconds / steps for phase, seconds in measures.phases.items()}
        if self.tracker is None and not measures.phases:
            self.bursts.add(measures, now, gap, max(steps, 1))
        else:
            self.bursts.release()
        self._measures, self._logged_at, self._begun = measures, now, True
        return measures

    def _place_elsewhere(self, step: int, now: float, epoch: float | None, samples: float | None) -> None:
        if epoch is not None and self._has_other_epoch(step, epoch):
            epoch = None
        stated = {names.EPOCH: epoch, names.SAMPLES: samples}
        if known := {name: value for name, value in stated.items() if value is not None}:
            self._outbox.put(step, now, known, MEASURED)

    def _has_other_epoch(self, step: int, epoch: float) -> bool:
        """A late row tells the epoch in which it was logged, which need not be its step's."""
        if self._delimiter != LOGS and self._measures.epoch is not None:
            return self._schedule.start_step <= step < self._measures.step
        spans = self._epoch_spans.items()
        return any(first <= step <= last and number != epoch for number, (first, last) in spans)

    def begin_batch(self, source: LoaderPass, now: float, samples: int | None) -> None:
        """A wrapped loader has yielded. It begins a step, or joins the one that another loader began."""
        if self.watched is not None and self.watched.is_gone and source.resembles_training:
            self._go_on_without_watch()
        if self.watched is not None:
            self.watched.add_batch(source, samples)
        elif self._delimiter == BY_HAND and self._opened is None and not source.resembles_training:
            fetched = self._unused.setdefault(source, StepMeasurements(0))
            fetched.count_batches(1, samples)
            fetched.add_phase("data", self._coming.phases.pop("data", 0.0))
        else:
            (self._coming if self._opened is None else self._measures).add_batches(source, 1, samples)
        self.begin(BATCHES, now)
        source.step = self._measures

    def end_batch(self, source: LoaderPass, now: float, *, is_closed: bool) -> None:
        """The loop asks this loader for its next batch, or has left it."""
        measures = self._measures
        if source.step is not measures or (is_closed and measures.source is not source):
            return  # the step under way is another loader's
        if self._delimiter == BATCHES and not self._names and self._was_unused(source, now, is_closed):
            (self._measures, self._names, self._begun, self._delimited), self._opened = self._previous, None
        else:
            self.end(BATCHES, now)

    def _was_unused(self, source: LoaderPass, now: float, is_closed: bool) -> bool:
        if self._opened is None:
            return False
        seconds, (previous, logged, _, was_delimited) = now - self._opened, self._previous
        if is_closed:
            # `zip` fetches a batch before it finds another loader empty, and the loop never gets it.
            return self._measures.lacks_partner or is_left_by_break(
                seconds, previous, previous_logged=bool(logged)
            )
        if was_delimited or not is_skipped(self._schedule, source, seconds):
            return False
        self._schedule.skipped_batches += 1
        return True

    def is_marked_only_by(self, source: LoaderPass) -> bool:
        """Whether the steps' numbering is settled, and nothing but this pass marks or times them."""
        is_in_block = self._phases or self.steps_open_by_hand
        is_settled = self._early is None and self.before_next_step is None
        return self.marking_pass is source and is_settled and not is_in_block

    def end_pass(self, source: LoaderPass) -> None:
        source.end()
        if source.is_zipped and source.step is self._previous[0] and self._opened is not None:
            self._measures.lacks_partner = True
        self._unused.pop(source, None)  # a pass with no step in it, such as validation
        if self.watched is not None:
            self.watched.end_pass(source)
