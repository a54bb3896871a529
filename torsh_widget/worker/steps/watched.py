"""Steps that end with the optimizer's, or with a round of several optimizers."""

import weakref
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from ...protocol.time_use import VALIDATION
from ..outbox import MEASURED, Outbox, clock
from ..values.notes import Note
from .activity import Activity
from .between_steps import BetweenSteps
from .laps import Laps, add, known_seconds
from .measurements import StepMeasurements
from .pass_start import PassStarts
from .report import StepFigures, StepReport
from .rounds import Round
from .schedule import LoaderPass, Schedule
from .work_clock import BUILT_IN, WorkClock


class _BeforeTurn(NamedTuple):
    """The step as it was when a round went on, in case the new turn proves to be the next step's."""

    laps: Laps
    figures: StepFigures | None
    ended_at: float
    input_samples: int | None


class WatchedSteps(WorkClock):
    """Marks steps and times phases for a watch, which tells it when work begins and ends."""

    def __init__(
        self,
        activity: Activity,
        between: BetweenSteps,
        next_step: Callable[[], StepMeasurements],
        outbox: Outbox,
        schedule: Schedule,
        remove_hooks: Callable[[], None],
    ) -> None:
        super().__init__(activity, between)
        self.pass_starts = PassStarts(between.stalls)
        between.is_watched = True
        self.alone = True
        self.sees_waits = False
        self.remove_hooks = weakref.WeakMethod(remove_hooks)
        self.at_pause: weakref.WeakMethod[Callable[[], None]] | None = None
        self._next_step = next_step
        self._outbox = outbox
        self._schedule = schedule
        # The step under way, or else the one just done.
        self._measures = StepMeasurements(0)
        self._ended_at = 0.0
        self._sent = self._fetched_by_hand = False
        self._steps = self._batches = 0
        self.is_ahead = False  # a validation opened the step, so values still belong to the one before
        self.has_merged_losses = False  # several were logged within the step
        self.loader_ran_out = False  # since the last work
        self._last_source: LoaderPass | None = None
        self.is_fed = self._was_fed = False  # the step's work began with a fetch
        self.has_updated = False  # an optimizer has, within the step
        self._passes = self._backwards = 0  # the step's forwards that follow a backward, and its backwards
        self._was_fetched_ahead = False
        self._splits_batches = False  # a batch has fed several steps, so its count is no one step's
        self._round: Round | None = None
        self._before_turn: _BeforeTurn | None = None
        self._turn_inputs: list[int | None] = []  # the samples of the turn's passes before its first update
        # These wait for the step's number, which the user may yet state.
        self._notes: list[Note] = []
        self.add_note = self._notes.append
        self.layers_note: Note | None = None

    def count_rounds(self, optimizers: int, *, is_led: bool = False) -> None:
        """If the step has had updates, its round goes on with the optimizers that are new."""
        done = self._round.updates if self._round else [0] * self.has_updated
        self._round = Round(optimizers, self._outbox.warner, is_led=is_led)
        self._round.updates = done

    @property
    def is_gone(self) -> bool:
        """The watch lives only as long as the model or the optimizer, which hold its hooks."""
        return self.remove_hooks() is None

    @property
    def is_in_first_step(self) -> bool:
        return self.begun == 1 and self._is_open and not self._interlude

    @property
    def is_new_iteration(self) -> bool:
        """Whether there was work since the last update, and on another batch as far as a loader shows."""
        return self._is_open and self._passes + self._backwards > 0 and (self.is_fed or not self._was_fed)

    def note_stage(self, stage: int) -> None:
        """The rank's place in a pipeline, unless the user has stated one."""
        if self._schedule.stage is None:
            self._schedule.stage = stage

    def pause(self) -> None:
        """An interlude, even within a forward that an interrupt cut short. The watch ends that one later."""
        depth, self._work_depth = self._work_depth, 0
        self.interlude()
        self.between.pause()
        self._work_depth, self._held_since = depth, 0.0
        if self.at_pause is not None and (check := self.at_pause()) is not None:
            check()

    def before_log(self, logged: Collection[str], step: int | None) -> None:
        """Once the training loader has yielded a batch, values belong to that batch's step."""
        if step is None:
            for source, unused in self._unused.items():
                if unused.fresh and source.resembles_training:
                    self._open()
        if self._round is None:
            return
        if self._round.is_on_trial:  # a loop that logs before it updates has begun its next iteration
            self._round.expect_no_repeats()
            self._split()
        if (name := self._round.repeated_name(logged)) is None:
            return
        if self.alone:
            self._split()
        elif step is None:  # ranks that do not log would not follow a split
            self._round.warn_of_merging(name)

    def steps_to_log(self, is_evaluation: bool) -> int:
        """By how many steps a logged number would move the count, for media, which must leave it as it is."""
        if any(unused.fresh and source.resembles_training for source, unused in self._unused.items()):
            is_in_round = self._round is not None and not self._round.is_complete and not self._is_marked
            return int(self.is_ahead or not (self._is_open or is_in_round))
        return -int(is_evaluation and self._may_be_validation())

    def if_batch_is_trained(self, tell: Callable[[int], None]) -> None:
        """After an evaluation, only later work shows that the batch in hand was no validation's."""
        for source, unused in self._unused.items():
            if source.resembles_training and not unused.fresh:
                unused.when_trained.append(tell)

    def _may_be_validation(self) -> bool:
        """Whether the open step has only forwards, and no batch of the training's."""
        source = self._measures.source
        is_beside_loader = self._was_fed and (
            source.has_ended if source else self.loader_ran_out or not self.is_fed
        )
        return (
            self._is_open
            and is_beside_loader
            and self._passes > 0
            and not (self._backwards or self.has_updated)
        )

    def end_validation(self, *, is_held_out: bool) -> None:
        """An evaluation is logged, so forwards that led to it and to no backward were no training."""
        source = self._measures.source
        if self._may_be_validation():
            if source is not None and source is not self._last_source:
                source.discount()
            self._batches -= self._measures.batches
            self._measures.forget_batches()
            self.between.add(VALIDATION, known_seconds(self._laps + self._held, only=BUILT_IN))
            self.interlude()
            self.between.gap.may_be_work = True
            self._laps.clear()
            self._passes, self.is_fed, self.is_ahead = 0, False, True
        elif is_held_out and self._interlude:
            self.between.note_validation()

    def begin_by_hand(self) -> StepMeasurements:
        self._mark(self._before_batch())
        self._interlude, self._fetched_by_hand, self._is_marked = False, True, True
        self._open()
        return self._measures

    def end_by_hand(self) -> None:
        self._mark()
        if self._figures is not None and not self._interlude:
            self._extend_last_step()
            self.send()

    def _open(self) -> None:
        self.is_ahead = False
        if self._is_open:
            # A forward after the round, as for a GAN's pictures, must not draw the next batch into it.
            if self._is_marked and self._round and self._round.turn_began == len(self._round.updates):
                self._split()
            return
        source = self._measures.source
        is_same_batch = not source.has_ended if source else self.is_fed and not self.has_fetched
        # Only the logs can show where such a loop's iterations end, and peers may not log.
        follows_logs = self.alone and not (source or self.is_fed or self.has_fetched)
        if (
            self._round
            and self.begun
            and not self._is_marked
            and self._round.goes_on(is_same_batch=is_same_batch, follows_logs=follows_logs)
        ):
            if self._round.begin_turn(is_same_batch=is_same_batch):
                laps, samples = self._laps_so_far(), self._measures.input_samples
                self._before_turn, self._laps = _BeforeTurn(laps, self._figures, self._ended_at, samples), []
                self._turn_inputs = []
            self._is_open = True
            return
        if self._round:
            self._round.begin(is_marked=self._is_marked)
        self._begin_step()

    def _begin_step(self) -> None:
        self.send()
        self._last_source = self._measures.source
        self._measures, self._laps, self._aside, self._figures = self._next_step(), [], [], None
        self._is_open, self._sent, self._before_turn = True, False, None
        self._was_fed = self.is_fed
        self.is_fed = self.has_updated = self._was_fetched_ahead = self.has_merged_losses = False
        self._passes = self._backwards = 0
        self.begun += 1

    def _laps_so_far(self) -> Laps:
        return self._laps.copy() if self._before_turn is None else self._before_turn.laps + self._laps

    def _split(self) -> None:
        """The turn under way belongs to a new step."""
        if (before := self._before_turn) is None or self._round is None:
            return
        measures, was_open, was_fed = self._measures, self._is_open, self.is_fed
        laps, figures, ended_at = self._laps, self._figures, self._ended_at
        samples, earlier = measures.input_samples, before.input_samples
        self._laps, self._figures, self._ended_at, self._unsent = [], before.figures, before.ended_at, True
        measures.input_samples = earlier
        self._begin_step()
        self._round.begin_from_turn()
        if samples and earlier and samples > earlier:
            self._measures.add_input(samples - earlier)
        else:  # several passes may be on one batch or on several
            self._measures.add_input(self._turn_inputs[0] if len(self._turn_inputs) == 1 else None)
        self._laps, self.is_fed = laps, was_fed
        if not was_open:
            self._figures, self._ended_at = figures, ended_at
            self._is_open, self._unsent, self.has_updated = False, True, True

    def begin_work(self, phase: str, is_new_pass: bool = False) -> None:
        """`is_new_pass` says that this is the first forward since a backward, an update or a fetch."""
        self._mark(self._before_batch() if is_new_pass else None)
        self._open()
        if self.between.is_open:
            self.between.resume(known_seconds(self._held, only=BUILT_IN))
        self.between.fetch_began = 0.0
        self.is_fed |= self._fetched or self._fetched_by_hand or bool(self._unused)
        if self._unused:
            self._take_batches()
        if is_new_pass:
            self._passes += 1
        elif phase == "backward":
            self._backwards += 1
        self._interlude = self._fetched = self._fetched_by_hand = self.loader_ran_out = False
        self._work_depth += 1
        self._phases.append(phase)
        if self._held_samples:
            self._held_samples.clear()

    def begin_rest_of_update(self) -> bool:
        """Go on with the update just done, unless there has been work or a fetch since."""
        if self._is_open or self._figures is None or self.has_fetched:
            return False
        self._mark()
        self._work_depth += 1
        self._phases.append("optimizer")
        return True

    def before_update(self, optimizer: int) -> None:
        if self._round is not None:
            if self._round.is_begun_again_by(optimizer) or (
                self.alone and self._round.repeats_after_log(optimizer)
            ):
                self._split()
            self._round.add(optimizer)

    @property
    def has_input(self) -> bool:
        return self._measures.has_input

    def wants_input(self) -> bool:
        """Whether the model's inputs have to be counted. If not, they can no longer stand for the step."""
        self._measures.counts_inputs |= self._splits_batches
        if self._measures.counted_samples is None or self._was_fetched_ahead or self._splits_batches:
            return True
        self._measures.add_input(None)
        return False

    def add_input(self, samples: int | None) -> None:
        self._measures.add_input(samples)

    def note_turn_input(self, samples: int | None) -> None:
        """Samples that count only if the turn under way proves to be a step of its own."""
        if self._round is not None and self._round.turn_began == len(self._round.updates):
            self._turn_inputs.append(samples)

    def count_only_inputs(self) -> None:
        self._measures.counts_inputs = True

    def _take_batches(self) -> None:
        fresh = [(source, one) for source, one in self._unused.items() if one.fresh or one.awaits_partner]
        if len(fresh) > 1:
            fresh.sort(key=lambda fetched: fetched[0].may_cycle)
        for source, unused in fresh or list(self._unused.items())[:1]:
            for tell in unused.when_trained:
                tell(self._measures.step)
            was_counted = source.counted
            self._measures.add_batches(source, unused.batches, unused.samples)
            self._was_fetched_ahead |= unused.batches > 1
            if source.counted and not was_counted and self._steps:
                self._schedule.steps_a_batch = self._steps / self._batches
            add(self._laps, unused.laps)
            if self._measures.source is source:
                self._batches += unused.batches
        self._unused.clear()

    def end_step(self, values: dict[str, Any], *, loss_scaled: bool) -> None:
        """End the step with these floats or tensors. It is sent later, since the loop may yet add to it."""
        figures = StepFigures.of(values, self._outbox.warner, loss_scaled)
        if self.sees_waits:
            self._laps.append(("wait", 0.0))
        if self._was_fetched_ahead:
            self._leave_out_skipped_batches()
        if self._measures.input_samples and not (self._measures.batches or self._round):
            self._splits_batches |= self._last_source is not None and not self._last_source.has_ended
        if self._measures.batches and not self.has_updated:
            self._steps += 1
            self._measures.default_epoch(
                self._schedule.epoch_of_batches(self._measures.step, self._measures.batches)
            )
        self._figures, self._ended_at = figures, self.activity.last_progress
        self._is_open, self._unsent, self._is_marked, self.has_updated = False, True, False, True

    def _leave_out_skipped_batches(self) -> None:
        """A loop that passes over batches, as on a resume, has trained on fewer than it fetched."""
        measures, trained = self._measures, max(self._passes, self._backwards, 1)
        if measures.batches > trained:
            measures.counts_inputs = True
            if not self._steps:  # or an epoch would seem to take very few steps
                self._batches -= (skipped := measures.batches - trained)
                self._schedule.skipped_batches = skipped if skipped > 1 else 0  # one is a look ahead
                measures.batches = trained

    def may_renumber(self, ahead: int) -> bool:
        """Whether the step can take the user's number. With peers, one ahead would put it out of line."""
        return (self._is_open or self._unsent) and not self._sent and (self.alone or ahead > 1)

    def restate(self) -> None:
        """The user has stated the step's samples or epoch."""
        if self._sent:
            self._unsent = True
            self.send()

    def send(self) -> None:
        if not self._unsent or self._figures is None:
            return
        # Of two reports of a step the later one counts, so a repeat must not have the same time.
        at = clock() if self._sent else self._ended_at
        self._unsent, self._sent = False, True
        measures, waits_hidden = self._measures, not (self.sees_waits or self.alone)
        self._schedule.reach(measures.step, trains=True)
        if measures.epoch is not None:
            self._schedule.note_epoch(measures.step, measures.epoch)
        report = StepReport(measures, self._laps_so_far(), self._aside.copy(), self._figures, waits_hidden)
        self._outbox.put_deferred(measures.step, at, report, MEASURED)
        if self._notes or self.layers_note:
            self.send_notes()

    def send_notes(self) -> None:
        notes, self.layers_note = [*self._notes, *filter(None, [self.layers_note])], None
        self._notes.clear()
        self._outbox.notes.put(
            notes, self._measures.step, self.activity.last_progress + self._outbox.unix_offset
        )
