"""Giving each `log` call its step, on the sender's thread whenever that is possible."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from functools import partial
from math import inf
from typing import Any

from ...metric_names import STEP_TIME, is_evaluation, position_keys
from ...records.numbering import StepNumbering, kind_of
from ...records.steps import GlobalSteps
from ..options import STEP_LIMIT
from ..outbox import LOGGED, Outbox, clock
from ..values.flatten import Deferred
from .between_passes import BetweenPasses
from .displaced import DisplacedLossWarning
from .final_value import FinalValueWarning
from .media_steps import LoggedItem, MediaSteps
from .rerun import RerunWarning
from .schedule import LoaderPass, Schedule
from .stepless import SteplessWarning
from .timer import Row, StepTimer

MOST_QUEUED = 256
_MOST_QUIET_NAMES = 4096

# Every name, those of refused values included; the values still on a device; the stated epoch and samples;
# and the media, if the call had any.
Rest = tuple[Collection[str], Deferred | None, float | None, float | None, Sequence[LoggedItem] | None]
# The numbers, the time, the stated step, and the rest unless the call holds only plain floats.
Call = tuple[dict[str, float], float, int | None, Rest | None]
# What a steady pass has to tell the timer: a function and its arguments.
Turn = tuple[Callable[..., None], tuple[Any, ...]]


class StepAssigner:
    """Queues `log` calls, and has the timer number them.

    While a job only logs, a call's step follows from earlier calls, so the sender's thread can do this.
    It is most of what `log` would cost: after a step's work, little of it is in the CPU's caches.

    The same holds in a steady pass, where one loader marks the steps and nothing can cause a warning, which
    has to name the user's line. Its turns join the queue. Whatever else needs the timer ends that first.
    """

    def __init__(self, run_name: str, timer: StepTimer, schedule: Schedule, outbox: Outbox) -> None:
        self._timer, self._schedule, self._outbox = timer, schedule, outbox
        self.numbering = StepNumbering(GlobalSteps(schedule.start_step))
        self.rerun = RerunWarning(run_name, schedule, outbox.warner)
        self._between_passes = BetweenPasses(timer, outbox.warner)
        self._displaced = DisplacedLossWarning(outbox.warner)
        self._final_value = FinalValueWarning(outbox.warner)
        self._stepless = SteplessWarning(schedule, outbox.warner)
        self.media = MediaSteps(timer, schedule, self.numbering, outbox.warner)
        self._epoch = 0  # the last that came with a loss
        self.queued: deque[Call | Turn] = deque()
        self.may_queue = MOST_QUEUED
        self.steady_pass: LoaderPass | None = None
        self.quiet: set[str] = set()  # names that are known not to end a steady pass
        self._has_sender = True
        # Never held over input or output. Re-entrant, since a finalizer or a signal handler can run anywhere.
        self._lock = threading.RLock()

    def add(self, call: Call) -> None:
        if self.steady_pass is not None and not self._is_quiet(call):
            self.stop_queueing()
        self.queued.append(call)
        if len(self.queued) > self.may_queue:
            self.assign_queued()

    def in_turn(self, action: Callable[..., None], *arguments: Any) -> None:
        """Call it once the timer has come to this moment. It takes no lock, so it is safe anywhere."""
        if self.may_queue:
            self.queued.append((action, arguments))
        else:
            action(*arguments)

    def _is_quiet(self, call: Call) -> bool:
        """In a steady pass, only a stated position or an evaluation can cause a warning."""
        numbers, _, step, rest = call
        names, _, epoch, _, _ = rest or (numbers, None, None, None, None)
        if step is not None or epoch is not None:
            return False
        if self.quiet.issuperset(names):
            return True
        kind = kind_of(tuple(names))
        if kind.has_position or kind.is_evaluation:
            return False
        if len(self.quiet) < _MOST_QUIET_NAMES:
            self.quiet.update(name for name in names if type(name) is str and not is_evaluation(name))
        return True

    def assign_queued(self) -> None:
        with self._lock:
            while self.queued:
                entry = self.queued.popleft()
                if len(entry) == 2:
                    entry[0](*entry[1])
                else:
                    self._assign(*entry)

    def _assign(self, numbers: dict[str, float], at: float, step: int | None, rest: Rest | None) -> None:
        names, on_device, epoch, samples, items = rest or (numbers, None, None, None, None)
        logged = tuple(names)
        timer, kind = self._timer, kind_of(logged)
        if kind.has_position:
            logged, step, epoch = _take_position(numbers, logged, step, epoch)
            kind = kind_of(logged)
        if items is not None and not logged and samples is None:
            self.media.place(items, step, epoch, at)
            return
        if step is not None or epoch is not None:
            step = self.numbering.global_step(kind, step, epoch, timer.step, self._schedule.loader_epoch())
            if self.numbering.revisit:
                self._outbox.warner.warn("steps used again", self.numbering.revisit, in_run=True)
            if epoch is not None and kind.is_training and (step is None or step > (timer.step or 0)):
                self._check_epoch(int(epoch))
        row = logged, kind, at, step, epoch, samples
        source = timer.marking_pass
        if source is not None and self._between_passes.must_hold(kind, source, step, timer.repeats(logged)):
            self._between_passes.hold(partial(self._place, row, numbers, on_device, items))
        else:
            self._place(row, numbers, on_device, items)

    def _check_epoch(self, epoch: int) -> None:
        if epoch < self._epoch:
            self._outbox.warner.warn(
                "epochs used again",
                f"the epoch went back from {self._epoch} to {epoch} while the steps went on, so the epoch "
                "count and axis are wrong from here. Go on counting, or use a new Publisher",
                in_run=True,
            )
        self._epoch = epoch

    def _place(
        self,
        row: Row,
        numbers: dict[str, float],
        on_device: Deferred | None,
        items: Sequence[LoggedItem] | None,
    ) -> None:
        logged, kind, at, stated, _, _ = row
        before = self._timer.step if kind.is_evaluation else None
        step = self._timer.place(row)
        if items:
            for item in items:
                item.step = step
            if stated is None:
                self.media.note_stepless(items, step)
        if stated is None and kind.is_training:
            self._displaced.note_loss(step)
        elif stated is None and before is not None and step > before:
            self._displaced.note_evaluation(kind, step)
        if kind.is_evaluation:
            self._final_value.note_evaluation(logged, numbers, step)
        if numbers:
            self._outbox.put(step, at, numbers, LOGGED)
            if STEP_TIME in numbers:
                self._timer.state_step_time(step, numbers[STEP_TIME], at)
        if on_device is not None:
            self._outbox.put_deferred(step, at, on_device, LOGGED)
        if self.rerun.is_due:
            self.rerun.check(logged)
            self._stepless.note(logged, step, is_stated=stated is not None)
            self.media.numbers_state_steps |= stated is not None

    def check_at_end(self) -> None:
        with self._lock:
            self.media.settle()
        self._final_value.check_at_end()
        if self.rerun.is_due and not self._timer.updates_weights:
            self._stepless.check_at_end()
            self.media.check_reopened()

    def assign_from_sender(self) -> None:
        """Does nothing while another thread is at it, so that a hot loop cannot starve the sender."""
        if self.may_queue and self._lock.acquire(blocking=False):
            try:
                now = clock()
                self.assign_queued()
                self._timer.bursts.settle(now)
                if (tracker := self._timer.tracker) is not None:
                    tracker.bursts.settle(now)
            finally:
                self._lock.release()

    def moved_media(self) -> list[LoggedItem]:
        """For the sender: the items whose step has changed since the last call."""
        if self._lock.acquire(blocking=False):
            try:
                self.media.settle()
            finally:
                self._lock.release()
        return [self.media.moved.popleft() for _ in range(len(self.media.moved))]

    def queue_if_steady(self, source: LoaderPass) -> None:
        """Leave the timer to the sender's thread, if this pass is steady."""
        if self._timer.is_marked_only_by(source) and not (self.rerun.is_due or self._displaced.is_due):
            with self._lock:
                if self._has_sender:
                    self.steady_pass, self.may_queue = source, MOST_QUEUED

    def stop_queueing(self) -> StepTimer:
        """Bring the timer up to date, and leave it to the calling thread."""
        if self.may_queue or self.queued:  # a turn may have been added just as another thread stopped this
            with self._lock:
                self.steady_pass, self.may_queue = None, 0
                self.assign_queued()
        return self._timer

    def never_queue(self) -> None:
        """For a worker whose sender has no thread, or has ended."""
        with self._lock:
            self._has_sender = False
            self.stop_queueing()

    def forget_parent(self) -> None:
        """In a forked child, where the thread that may hold the lock does not exist."""
        self._lock, self.steady_pass, self.may_queue = threading.RLock(), None, 0
        self.queued.clear()


def _take_position(
    numbers: dict[str, float], logged: tuple[str, ...], step: int | None, epoch: float | None
) -> tuple[tuple[str, ...], int | None, float | None]:
    """Take the step and the epoch out of a call's values. One that cannot be either stays a metric."""
    step_key, epoch_key = position_keys(logged)
    taken = []
    if (
        step_key
        and step is None
        and abs(stated := numbers.get(step_key, inf)) < STEP_LIMIT
        and not stated % 1
    ):
        step = int(numbers.pop(step_key))
        taken.append(step_key)
    if epoch_key and epoch is None and 0 <= numbers.get(epoch_key, inf) < inf:
        epoch = numbers.pop(epoch_key)
        taken.append(epoch_key)
    return tuple(name for name in logged if name not in taken), step, epoch
