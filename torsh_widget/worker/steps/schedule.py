"""Where an attempt begins, its epochs, and how many steps the job will take."""

import math
from collections import Counter

from ...protocol.content import Plan
from ...protocol.limits import MAX_STEP
from ...records.numbering import RowKind
from .resume import EarlierAttempts

_STEPS_OF_A_CURVE = 3
_STEPS_OF_A_PEEK = 2  # a pass as short as this only tried the loader out


class Schedule:
    """Keeps the attempt's `Plan` up to date, from the loader's length or from the epochs that are logged."""

    def __init__(self, start_step: int, total_steps: int | None, total_epochs: int | None) -> None:
        self.start_step = start_step
        self.total_steps = total_steps
        self.total_epochs = total_epochs
        self.earlier = EarlierAttempts()
        self.first_step: int | None = None
        self.has_trained = False  # until then, `first_step` may be that of a constant or a baseline
        self.purges = False  # the script has said where the earlier attempts end
        self._opening_steps: dict[str, set[int]] = {}  # by name, until then
        self.nodes: dict[int, str] = {}
        self.stage: int | None = None
        self.may_be_alone = self.is_stand_in = False
        self.why_no_total: str | None = None
        self.by_epoch: list[str] = []  # these two are replaced, never changed, as the sender reads them
        self.from_one: list[str] = []
        self.loader_length: int | None = None
        self.zipped_pass: LoaderPass | None = None  # if it is shorter, it ends the epoch
        self.zips_end_passes = True  # unless the loop's source shows otherwise
        self.batches_a_pass: int | None = None  # as that source shows
        self.epochs_before = 0  # of an earlier job, whose steps are not counted
        self._counted_from: tuple[int, int] | None = None  # epochs and steps that were done before a stage
        self.passes = 0
        self.passes_are_epochs = True  # unless the loop's source shows otherwise
        self.skipped_batches = 0  # at the start of the first pass
        self.steps_a_batch: float | None = None  # as seen over whole passes
        self._epoch_steps: float | None = None
        self._seen_epoch_steps: float | None = None  # where the loop does not take what its loader has
        self._last_epoch_steps: float | None = None  # as the loader gave them at the step before
        self._last_step = 0  # that had an epoch
        self._epoch_start: tuple[int, int] | None = None  # so many epochs were done at this step
        self._resumed: _Resumed | None = None
        self._epoch_began: tuple[int, float] | None = None
        self._began_mid_epoch = False
        self._first_epoch: float | None = None
        self._in_pass = False
        self._pass_seen = 0
        self._steps_by_batches: Counter[int] = Counter()
        self._usual_batches = 0

    def is_resumed(self) -> bool:
        return self.start_step > 0 and self.earlier.attempt is not None

    def plan(self) -> Plan:
        total, length = self.total_steps, self._seen_epoch_steps or self._epoch_steps
        if total is None and self.total_epochs and length:
            steps = length * self.total_epochs
            if (before := self._counted_from) is not None:
                steps = before[1] + (self.total_epochs - before[0]) * length
            elif (resumed := self._resumed) is not None and resumed.epochs_done is not None:
                later = max(self.total_epochs - math.floor(resumed.epochs_done) - 1, 0)
                steps = resumed.step - (self.earlier.first_step == 1) + resumed.first_pass + later * length
            total = round(min(steps, MAX_STEP)) if self._last_step <= steps + length else None
        plan = Plan(self.first_step, total, self.total_epochs, dict(self.nodes))
        plan.epoch_steps, plan.epoch_start, plan.stage = length, self._epoch_start, self.stage
        plan.may_be_alone, plan.why_no_total = self.may_be_alone, self.why_no_total
        plan.is_stand_in = self.is_stand_in
        plan.by_epoch, plan.from_one = self.by_epoch, self.from_one
        plan.epochs_before = self.epochs_before
        if not self.passes_are_epochs:
            plan.total_epochs = plan.epoch_steps = plan.epoch_start = None
        return plan

    def reach(self, step: int, *, trains: bool = False) -> None:
        """Note a step with data. One before `start_step` is a late point, so it supersedes nothing."""
        if step >= self.start_step and (self.first_step is None or (trains and not self.has_trained)):
            self.first_step, self.has_trained = step, trains

    def note_row(self, kind: RowKind, step: int, *, is_stated: bool) -> None:
        """Until a loss or a curve shows where training began, the newest name's first step stands in."""
        if self.start_step or kind.is_training or (is_stated and not kind.lead):
            self.reach(step, trains=True)
        elif kind.is_evaluation or not kind.lead:
            self.reach(step)
        elif step >= 0:
            steps = self._opening_steps.setdefault(kind.lead, set())
            steps.add(step)
            self.first_step, self.has_trained = min(steps), len(steps) >= _STEPS_OF_A_CURVE

    def shift(self, steps: int) -> None:
        """The steps so far were counted too low by this many."""
        if self.has_trained and self.first_step is not None:
            self.first_step += steps
        if self._epoch_began is not None:
            self._epoch_began = (self._epoch_began[0] + steps, self._epoch_began[1])
        if steps > 1 and self.earlier.epoch_steps and self.passes == 1:
            self._first_epoch, self._pass_seen = None, 0

    def begin_pass(self) -> None:
        self.passes, self._in_pass = self.passes + 1, True

    def end_pass(self) -> None:
        self._in_pass = False

    def state_epoch(self, epoch: float) -> None:
        """The user's own number for the pass under way, or for the first one, replaces the count."""
        if self._in_pass or not self.passes:
            self._first_epoch = math.floor(epoch) - max(self.passes - 1, 0)

    def begin_after_epochs(self, epochs: int) -> None:
        self.epochs_before = epochs
        self.state_epoch(epochs)
        self.count_from(epochs, self.start_step)

    def count_from(self, epochs: int, step: int) -> None:
        """The epochs from here on may have another length than those before."""
        self._counted_from, self._seen_epoch_steps, self._last_epoch_steps = (epochs, step), None, None
        self._steps_by_batches.clear()

    def loader_epoch(self) -> int | None:
        """The number of the pass under way, if the loader has made one."""
        if not self.passes:
            return None
        if self._first_epoch is None and self.start_step and self.earlier.epoch_steps:
            return math.floor(self._epochs_done(self.start_step, self.earlier.epoch_steps)) + self.passes - 1
        return int(self._first_epoch or 0) + self.passes - 1

    def epoch_of_batches(self, step: int, batches_in_step: int) -> float | None:
        """The epoch of a step that took so many batches from the wrapped loader."""
        length = self._pass_steps(batches_in_step)
        if self._pass_seen != self.passes:
            self._note_pass(step, length)
        if (resumed := self._resumed) is not None and self.passes == 1:
            resumed.first_pass = (length or 0) - self.skipped_batches / self._usual_batches
            if not length and resumed.epochs_done is not None and (length := self.earlier.epoch_steps):
                resumed.first_pass = length * (1 - resumed.epochs_done % 1)
            if length and (resumed.epochs_done is None or resumed.epochs_done % 1):
                length = self.earlier.epoch_steps or (None if resumed.epochs_done is None else length)
        self._epoch_steps = length or self._epoch_steps
        if self._first_epoch is None or not self.passes_are_epochs:
            return None
        return self._first_epoch + self.passes - 1

    def _pass_steps(self, batches_in_step: int) -> float | None:
        # A pass's last step can be short, and the one after a skipped step is long.
        seen = self._steps_by_batches
        seen[batches_in_step] += 1
        if seen[batches_in_step] > seen[self._usual_batches]:
            self._usual_batches = batches_in_step
        if not (batches := self.batches_a_pass or self.loader_length):
            return None
        if self.zips_end_passes and (zipped := self.zipped_pass) and zipped.length and not zipped.has_ended:
            batches = min(batches, zipped.length)
        if not self.steps_a_batch:
            return math.ceil(batches / self._usual_batches)
        runs_across_passes = len(seen) == 1
        return batches * (1 / batches_in_step if runs_across_passes else self.steps_a_batch)

    def _note_pass(self, step: int, length: float | None) -> None:
        """At a pass's first step: how many epochs came before this attempt?"""
        if not self._pass_seen and self._is_resumed(step):
            self._resumed = _Resumed(self.first_step if self.has_trained and self.first_step else step)
        self._pass_seen, done = self.passes, 0.0
        if (resumed := self._resumed) is not None:
            if self.passes == 2:
                resumed.first_pass = step - resumed.step
            # With no earlier attempt to ask, a first pass may be the rest of an epoch. The second is whole.
            was_short = self.passes == 2 and length is not None and length > resumed.first_pass
            known = self.earlier.epoch_steps or (length if self.passes == 1 or was_short else None)
            if known and (self.passes == 1 or not self.earlier.epoch_steps):
                if resumed.epochs_done is not None and self._first_epoch == math.floor(resumed.epochs_done):
                    self._first_epoch = None
                epochs = self._epochs_done(resumed.step, known)
                resumed.epochs_done = epochs if epochs < (self.total_epochs or math.inf) else None
            if resumed.epochs_done is None:
                return
            done = resumed.epochs_done
        if self._first_epoch is None:
            self._first_epoch = math.floor(done)
        is_at_start = self.passes > 1 or not done % 1
        self._epoch_start = (
            (self.epochs_before + math.floor(done) + self.passes - 1, step)
            if is_at_start
            else self.earlier.epoch_start
        )

    def batches_done(self, length: int | None) -> int | None:
        """How many batches of a pass of this length lie before `start_step`, if that can be told."""
        if not (self.start_step and length):
            return None
        return round(self._epochs_done(self.start_step, self.earlier.epoch_steps or length) % 1 * length)

    def _epochs_done(self, step: int, epoch_steps: float) -> float:
        epochs, at = self.earlier.epoch_start
        return max(epochs + (step - at) / epoch_steps, 0.0)

    def _is_resumed(self, step: int) -> bool:
        first = self.earlier.first_step
        return self.start_step > 1 or (first is not None and step > max(first, 1))

    def note_epoch(self, step: int, epoch: float) -> None:
        """Learn an epoch's length from where the number changes, unless a loader tells it rightly."""
        expected, self._last_epoch_steps, self._last_step = self._last_epoch_steps, self._epoch_steps, step
        if self._epoch_began is None:
            self._epoch_began, self._began_mid_epoch = (step, epoch), self._is_resumed(step)
            if self._began_mid_epoch and not self.loader_length:
                self._epoch_steps = self.earlier.epoch_steps
        elif step > self._epoch_began[0] and epoch > self._epoch_began[1]:
            length = (step - self._epoch_began[0]) / (epoch - self._epoch_began[1])
            # The first epoch after a resume is whole only if its length fits the steps before it.
            fits = epoch % 1 or round(step / length, 1) in (epoch, epoch - 1)
            if not self.loader_length and (fits or not self._began_mid_epoch):
                self._epoch_steps = length
            elif expected and not (self._began_mid_epoch or epoch % 1 or self._epoch_began[1] % 1):
                is_other = abs(length - expected) > 1 and length > _STEPS_OF_A_PEEK
                self._seen_epoch_steps = length if is_other else None
            self._epoch_began, self._began_mid_epoch = (step, epoch), False
        elif self._seen_epoch_steps and step - self._epoch_began[0] > self._seen_epoch_steps:
            self._seen_epoch_steps = None


class _Resumed:
    """Where a resumed attempt with a loader took over."""

    def __init__(self, step: int) -> None:
        self.step = step
        self.epochs_done: float | None = None  # a fraction in mid-epoch
        self.first_pass = 0.0  # in steps


class LoaderPass:
    """One iteration over a wrapped loader. It is an epoch once it is counted."""

    def __init__(self, schedule: Schedule, length: int | None) -> None:
        self.counted = self.has_ended = False
        self.is_zipped = False  # it began beside another loader, whose epoch it shares
        self.has_partner = False  # perhaps unseen by now, as `itertools.cycle` replays its batches
        self.may_cycle = False  # so a loader beside it counts the epochs
        self.length = length
        self.step: object = None  # the one that its last batch went to
        self._schedule = schedule
        self._length_before: int | None = None

    @property
    def resembles_training(self) -> bool:
        schedule = self._schedule
        return self.counted or self.is_zipped or not schedule.passes or self.length == schedule.loader_length

    def count(self) -> None:
        if not self.counted:
            self.counted, self._length_before = True, self._schedule.loader_length
            self._schedule.passes -= self.is_zipped
            self._schedule.begin_pass()
        self._schedule.loader_length = self.length

    def discount(self) -> None:
        """The pass has proved to be a validation."""
        self.counted = False
        self._schedule.passes -= 1
        self._schedule.loader_length = self._length_before

    def zip(self) -> None:
        self.is_zipped, self._schedule.zipped_pass = True, self

    def end(self) -> None:
        self.has_ended = True
        if self.counted:
            self._schedule.end_pass()
