"""Steps that end with the optimizer's, and the time between them.

Work is a training forward, a backward or an optimizer step. Time outside work is held until the next work
shows that it was part of training. If an interlude (validation, a checkpoint, the end of a pass over a
loader) comes first, it was not, and belongs to no step.
"""

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from .. import names
from .laps import Laps, Stopwatch
from .outbox import MEASURED, Outbox, clock
from .report import Figures, StepReport
from .schedule import Pass, Schedule
from .tally import Tally

if TYPE_CHECKING:
    from .steps import StepTimer

_BUILT_IN = frozenset({None, *names.STANDARD_PHASES})


class _InHand:
    """What a loader has yielded since the last work, and the time that led up to it."""

    def __init__(self) -> None:
        self.laps = Laps()
        self.samples: list[int | None] = []
        self.fresh = True  # no interlude has used it


class WatchedSteps:
    def __init__(
        self, timer: "StepTimer", outbox: Outbox, schedule: Schedule, remove: Callable[[], None]
    ) -> None:
        """`remove` is the method that takes the hooks away."""
        self.stopwatch = Stopwatch()
        self.alone = True
        self.sees_waits = False
        self._remove = weakref.WeakMethod(remove)
        self.is_open = False
        self._timer = timer
        self._outbox = outbox
        self._schedule = schedule
        self._phases = timer.phases
        self._report: StepReport | None = None
        self._ended_at = 0.0
        self._unsent = self._sent = False
        self._held = Laps()
        self._in_hand: dict[Pass, _InHand] = {}
        self._work_depth = 0
        self._interlude = True  # the job's set-up is one
        self._loader_timed = self._fetched = False
        self._steps = self._batches = 0

    def _mark(self, otherwise: str | None = None) -> None:
        now = self._timer.last_progress = clock()
        phase = self._phases[-1] if self._phases else otherwise
        lap = self.stopwatch.lap(phase, now)
        if not self._interlude:
            self._held.add(phase, lap)
        elif phase not in _BUILT_IN and self._report is not None:
            self._report.aside.add(phase, lap)

    def enter_phase(self, phase: str) -> None:
        self._mark()
        self._phases.append(phase)
        if phase == "data" and not self._work_depth:
            self._fetched, self._interlude = True, False
            self.send()

    def leave_phase(self) -> None:
        self._mark()
        phase = self._phases.pop() if self._phases else None
        if not self._interlude:
            self.extend_last_step()
        elif phase not in _BUILT_IN and self._report is not None and not self.is_open:
            self._unsent = True
            self.send()

    def extend_last_step(self) -> None:
        """What follows the optimizer, such as averaging the loss, is part of the step just done."""
        if not (self.is_open or self._fetched or self._work_depth) and self._report is not None:
            self._report.laps.absorb(self._held)
            self._unsent = True

    def add_batch(self, source: Pass, samples: int | None) -> None:
        in_hand = self._in_hand.get(source)
        if in_hand is None or not in_hand.fresh:
            in_hand = self._in_hand[source] = _InHand()
        in_hand.laps.absorb(self._held)
        in_hand.samples.append(samples)

    def end_pass(self, source: Pass) -> None:
        self._in_hand.pop(source, None)
        self.interlude()

    def interlude(self) -> None:
        if self._work_depth:
            return
        self._mark()
        if not self._interlude:
            for phase, lap in self._held.items():
                if phase not in _BUILT_IN and self._report is not None:
                    self._report.aside.add(phase, lap)
            self._held.clear()
            self._interlude, self._fetched = True, False
            self.send()
        for in_hand in self._in_hand.values():
            in_hand.fresh = False

    def before_log(self) -> None:
        """Once the training loader has yielded a batch, values belong to that batch's step."""
        if not self.is_open and any(
            in_hand.fresh and source.resembles_training for source, in_hand in self._in_hand.items()
        ):
            self._open()

    def _before_batch(self) -> str | None:
        """Where nothing times the loader, it is what runs between one batch's work and the next."""
        self._loader_timed |= self._fetched
        return None if self._loader_timed else "data"

    def begin_by_hand(self) -> Tally:
        self._mark(self._before_batch())
        self._interlude = False
        return self._open().tally

    def end_by_hand(self) -> None:
        self._mark()
        if not self._interlude:
            self.extend_last_step()
            self.send()

    def _open(self) -> StepReport:
        if self._report is None or not self.is_open:
            self.send()
            self._report = StepReport(self._timer.next_step())
            self.is_open, self._sent = True, False
        return self._report

    def begin_work(self, phase: str, *, new_batch: bool = False, samples: int | None = None) -> None:
        """`new_batch` if this is the first forward on a batch, which has so many `samples`."""
        self._mark(self._before_batch() if new_batch else None)
        report = self._open()
        if self._in_hand:
            self._take_batches(report)
        if samples is not None:
            report.tally.add_input(samples)
        self._interlude = self._fetched = False
        self._work_depth += 1
        self._phases.append(phase)

    def _take_batches(self, report: StepReport) -> None:
        fresh = [(source, in_hand) for source, in_hand in self._in_hand.items() if in_hand.fresh]
        for source, in_hand in fresh or list(self._in_hand.items())[:1]:
            if not source.counted:
                source.count()
                if self._steps and self._batches:
                    self._schedule.steps_a_batch = self._steps / self._batches
            report.laps.absorb(in_hand.laps)
            self._batches += len(in_hand.samples)
            for samples in in_hand.samples:
                report.tally.add_batch(samples)
        self._in_hand.clear()

    def end_work(self, *, keep: bool = True) -> None:
        self._mark()
        del self._phases[-1:]
        self._work_depth -= 1
        if not keep:
            self._held.clear()
        elif not self._work_depth and self._report is not None:
            self._report.laps.absorb(self._held)

    def finish(self) -> None:
        if (remove := self._remove()) is not None:
            remove()
        self._timer.unwatch()

    def abandon_work(self) -> None:
        while self._work_depth and self._phases:
            self._work_depth -= self._phases.pop() in names.COMPUTE_PHASES

    def end_step(self, figures: Figures) -> None:
        """The report waits for the next step's first sign, since the loop may yet add to it."""
        report = self._open()
        report.figures = figures
        if self.sees_waits:
            report.laps.add("wait", 0.0)
        report.waits_hidden = not (self.sees_waits or self.alone)
        if report.tally.batches:
            self._steps += 1
            report.tally.default_epoch(self._schedule.epoch_of_batches(report.tally.batches))
        self.is_open, self._unsent, self._ended_at = False, True, self._timer.last_progress

    def may_renumber(self, ahead: int) -> bool:
        """Counting from 1 is no reason to: ranks that do not log would fall out of line."""
        return self._report is not None and not self._sent and (self.alone or ahead > 1)

    def restate(self) -> None:
        """The user has stated the step's samples or epoch."""
        if self._sent:
            self._unsent = True
            self.send()

    def send(self) -> None:
        report = self._report
        if report is None or not self._unsent:
            return
        # Of two reports of a step the later one counts, so a repeat must not have the same time.
        at = clock() if self._sent else self._ended_at
        self._unsent, self._sent = False, True
        tally = report.tally
        self._schedule.reach(tally.step)
        if tally.epoch is not None:
            self._schedule.note_epoch(tally.step, tally.epoch)
        if report.on_device:
            self._outbox.put_deferred(tally.step, at, report.snapshot(), MEASURED)
        else:
            self._outbox.put(tally.step, at, report.result(), MEASURED)
