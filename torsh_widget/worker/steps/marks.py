"""Where steps begin and end, and how long each step and phase took."""

from collections.abc import Callable
from threading import get_ident

from ... import metric_names as names
from ...protocol.time_use import TimeUse
from ..outbox import MEASURED, Outbox, clock
from .activity import Activity
from .between_steps import BetweenSteps
from .early import EarlySteps
from .laps import Stopwatch
from .measurements import StepMeasurements
from .repeated_bursts import RepeatedBursts
from .schedule import LoaderPass, Schedule
from .stalls import Stalls
from .tracker_steps import TrackerSteps
from .watched import WatchedSteps

# What marks the steps. Once a higher one is used, the lower ones mark nothing. An enum would be slower.
LOGS, BATCHES, BY_HAND, _WATCH = range(4)

_OF_STEPS = None, "data", *names.COMPUTE_PHASES


class StepMarks:
    """Times the steps and their phases, and hands that over to a watch. It is the base of `StepTimer`."""

    def __init__(self, outbox: Outbox, schedule: Schedule, *, alone: bool) -> None:
        self.activity = Activity()
        self.stalls = Stalls(self.activity, lambda: self._measures if self._begun else None)
        self.between = BetweenSteps(self.activity, self.stalls)
        self.between.gap.has_peers = not alone
        self.watched: WatchedSteps | None = None
        self.tracker: TrackerSteps | None = None  # under a stand-in, while logs mark the steps
        self.bursts = RepeatedBursts(outbox)  # with no stand-in
        self.marking_pass: LoaderPass | None = None  # the latest, while a loader marks the steps
        self.before_next_step: Callable[[], None] | None = None
        self._phases, self._alone = self.activity.phases, alone
        self.steps_open_by_hand = 0  # they nest, and the outermost counts
        self._outbox = outbox
        self._early: EarlySteps | None = EarlySteps(outbox)  # until the first `log`
        self._schedule = schedule
        self._delimiter = LOGS
        # The step under way, or else the one just done.
        self._measures = StepMeasurements(schedule.start_step)
        self._coming = StepMeasurements(0)  # what was timed since, and belongs to the next one
        # Batches of another loader, which no step has followed yet.
        self._unused: dict[LoaderPass, StepMeasurements] = {}
        self._begun = self._delimited = False
        self._opened: float | None = None
        self._logged_at: float | None = None
        self._names: set[str] = set()
        self._epoch_spans: dict[int, list[int]] = {}  # the first and last step that stated each epoch
        self._previous = self._measures, self._names, False, False  # to go back to, if a batch is no step
        self._phase_since = 0.0

    @property
    def step(self) -> int | None:
        is_ahead = self.watched is not None and self.watched.is_ahead
        return self._measures.step - is_ahead if self._begun else None

    def time_use(self) -> TimeUse:
        watched = self.watched
        use = self.between.so_far(is_in_step=watched is not None and not watched.is_between_steps)
        return self.stalls.told_in(use)

    def note_stall(self, cause: str, seconds: float, where: str | None) -> None:
        """One that can come anywhere has just ended. Safe from any thread."""
        self.stalls.add(cause, seconds, where)
        phase = next(iter(self._phases[-1:]), None)
        if self.watched is not None:
            self.watched.note_stall(cause, seconds, phase)
        elif phase in _OF_STEPS and (self._opened or self._logged_at or (phase == "data" and self._begun)):
            self.stalls.add_within_steps(cause, seconds, is_data=phase == "data", is_sure=True)
        elif phase is None and self._begun and self.activity.last_progress > self.stalls.paused_at:
            self.between.note_stall(seconds)
            self.stalls.add_between_steps(cause, seconds)

    def begin(self, delimiter: int, now: float, samples: float | None = None) -> None:
        self.activity.last_progress = now
        if self.watched is not None and delimiter == BY_HAND:
            measures = self.watched.begin_by_hand()
            if samples is not None:
                measures.state_samples(samples, another_micro_batch=True)
        if delimiter < self._delimiter:
            return
        if delimiter > self._delimiter == BATCHES and self._opened is not None and self._previous[3]:
            self._warn_of_batches_as_steps()
        if self._opened is None:
            if self._unused:
                self._use_batches()
            measures = self.next_step()
            measures.seconds = sum(measures.phases.values()) if measures.phases else 0.0
            self._charge_phase(now, measures, extends=True)
            self._opened = now
        self._delimiter = delimiter
        self.marking_pass = self._measures.source if delimiter == BATCHES else None
        if samples is not None:
            self._measures.state_samples(samples)

    def _warn_of_batches_as_steps(self) -> None:
        self._outbox.warner.warn(
            "batches as steps",
            "the batches before the first pub.step() were each counted as a step. Put all of a step's "
            "batches inside pub.step(), and wrap no loader that runs before training",
            in_run=True,
        )

    def _use_batches(self) -> None:
        for source, fetched in self._unused.items():
            self._coming.add_batches(source, fetched.batches, fetched.counted_samples)
            self._coming.add_phase("data", fetched.phases["data"])
        self._unused.clear()

    def next_step(self) -> StepMeasurements:
        if self.before_next_step is not None:
            self.before_next_step()
        self._previous = self._measures, self._names, self._begun, self._delimited
        # What was logged before the first step, such as a baseline, shares its number.
        only_baseline = not self._delimited and self._measures.step == self._schedule.start_step
        measures, self._coming = self._coming, StepMeasurements(0)
        measures.step = self._measures.step + (not only_baseline)
        self._measures, self._names, self.activity.thread = measures, set(), get_ident()
        self._begun = self._delimited = True
        return measures

    def end(self, delimiter: int, now: float) -> None:
        self.activity.last_progress = now
        if self.watched is not None and delimiter == BY_HAND:
            self.watched.end_by_hand()
        if delimiter != self._delimiter or self._opened is None:
            return
        measures = self._measures
        self._charge_phase(now, measures, extends=False)
        measures.seconds = (measures.seconds or 0.0) + now - self._opened
        self._opened = None
        if measures.batches:
            measures.default_epoch(self._schedule.epoch_of_batches(measures.step, measures.batches))
        self._schedule.reach(measures.step, trains=True)
        self._send(now)

    def watch(self, remove_hooks: Callable[[], None]) -> WatchedSteps:
        """From here on the result marks the steps and times the phases."""
        self._remove_watch()
        self.end(self._delimiter, clock())
        self._keep_phases_of_no_step()
        self.watched = WatchedSteps(
            self.activity, self.between, self.next_step, self._outbox, self._schedule, remove_hooks
        )
        self._delimiter, self.marking_pass = _WATCH, None
        return self.watched

    def _keep_phases_of_no_step(self) -> None:
        timed, self._coming = self._coming, StepMeasurements(0)
        for phase in timed.phases.keys() - names.STANDARD_PHASES:
            self.between.add(phase, timed.phases[phase], is_phase=True)

    def _remove_watch(self) -> None:
        if self.watched is not None and (remove_hooks := self.watched.remove_hooks()) is not None:
            remove_hooks()
        self.unwatch()

    def _go_on_without_watch(self) -> None:
        self.unwatch()
        self._outbox.warner.warn(
            "watch gone",
            "the watched model and optimizer no longer exist, so steps are now counted by the loader or the "
            "logs. Call watch() again for a new model",
            in_run=True,
        )

    def unwatch(self) -> None:
        if self.watched is None:
            return
        self.watched.abandon_work()
        self.between.pause()
        self.watched.send()
        self.watched.send_notes()
        self.watched, self._delimiter, self._logged_at, self._phase_since = None, LOGS, None, clock()
        self.activity.stopwatch = Stopwatch()

    def send_last_step(self) -> None:
        if self.before_next_step is not None:
            self.before_next_step()
        if (early := self._early) is not None:
            early.release()
        if self.watched is not None:
            self.watched.send()

    def enter_phase(self, phase: str, now: float) -> None:
        if self.watched is not None:
            self.watched.enter_phase(phase)
            return
        self._switch_phase(now)
        self._phases.append(phase)

    def leave_phase(self, now: float, *, keep: bool = True) -> None:
        if self.watched is not None:
            self.watched.leave_phase()
            return
        if keep:
            self._switch_phase(now)
        else:
            self._phase_since = now
        del self._phases[-1:]

    def _switch_phase(self, now: float) -> None:
        """Charge the innermost phase, so that nested phases never count the same time twice."""
        self.activity.last_progress = now
        if not (innermost := self._phases[-1:]):
            self._phase_since = now
        elif self._opened is not None:
            self._charge_phase(now, self._measures, extends=False)
        elif self._delimiter == LOGS or innermost[0] == "data":
            self._charge_phase(now, self._coming, extends=False)
        else:
            self._charge_phase(now, self._measures, extends=True)
            self._send(now)

    def _charge_phase(self, now: float, measures: StepMeasurements, *, extends: bool) -> None:
        """Add the time since the last charge to `measures`; `extends` if it lay outside the step."""
        seconds, self._phase_since = now - self._phase_since, now
        if not self._phases:
            return
        measures.add_phase(self._phases[-1], seconds)
        if extends:
            measures.seconds = (measures.seconds or 0.0) + seconds

    def pause(self) -> None:
        """Nothing trains until a later cell does, and the time until then is no step's."""
        last_progress = self.activity.last_progress
        if self.watched is not None:
            self.watched.pause()
        elif self._opened is not None:
            self.end(self._delimiter, clock())
        self._logged_at = None
        self.bursts.release()
        if self.tracker is not None:
            self.tracker.bursts.begin_again()
        self.send_last_step()
        self.activity.last_progress, self.stalls.paused_at = last_progress, clock()

    def finish(self) -> None:
        """Send the step that is still under way."""
        self._remove_watch()
        self.end(self._delimiter, clock())
        self.send_last_step()
        self.bursts.release()
        if self.tracker is not None:
            self.tracker.bursts.release()
        self._keep_phases_of_no_step()

    def _send(self, now: float) -> None:
        if self.watched is not None:
            self.watched.restate()
            return
        measures = self._measures
        if measures.epoch is not None:
            self._schedule.note_epoch(measures.step, measures.epoch)
        if measured := measures.metrics():
            if self._early is None:
                self._outbox.put(measures.step, now, measured, MEASURED)
            else:
                self._early.put(measures.step, now, measured)
