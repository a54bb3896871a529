"""All that an integration may ask of the worker. Integrations import no other module of it."""

from collections.abc import Callable

from ..protocol.time_use import VALIDATION
from .about.info import driver_info
from .exits import fatal_error, is_failure, traceback_to
from .health.frames import is_running
from .launcher import is_disabled, is_set
from .naming import coming_attempt, generated_name, unused_name
from .options import publisher_options
from .outbox import clock
from .profiling.loader_workers import SampledStart
from .profiling.profiler import may_sample
from .publisher import Publisher, session_of
from .steps.tracker_steps import TrackerSteps
from .steps.watched import WatchedSteps
from .values.arrays import waiter
from .values.config import plain_config
from .values.cuda import has_happened
from .values.flatten import Deferred, Flattened, as_text
from .values.loader_samples import LoaderSamples
from .values.media import holds_media, library_of
from .values.samples import samples_in, samples_in_call
from .warn_once import WarnOnce

__all__ = [
    "Deferred",
    "Flattened",
    "LoaderSamples",
    "Publisher",
    "SampledStart",
    "WarnOnce",
    "WatchedSteps",
    "WorkerHandle",
    "as_text",
    "clock",
    "coming_attempt",
    "driver_info",
    "fatal_error",
    "generated_name",
    "has_happened",
    "holds_media",
    "is_disabled",
    "is_failure",
    "is_running",
    "is_set",
    "library_of",
    "may_sample",
    "plain_config",
    "publisher_options",
    "samples_in",
    "samples_in_call",
    "traceback_to",
    "unused_name",
    "waiter",
]


class WorkerHandle:
    """What a framework knows or needs beyond a Publisher's public calls. Use it on the training thread."""

    def __init__(self, pub: Publisher) -> None:
        self._pub = pub  # a Publisher that nothing refers to is closed
        self._session = session = session_of(pub)
        self.warner, self.world_size = session.warner, session.options.world
        self.rank = session.options.rank

    @property
    def is_recording(self) -> bool:
        return self._session.is_recording

    @property
    def is_watched(self) -> bool:
        return self._session.timer.watched is not None

    def has_successor(self) -> bool:
        return self._session.has_successor()

    def current_step(self) -> int | None:
        """The step under way or just done. None before the first."""
        self._session.assigner.assign_queued()
        return self._session.timer.step

    def steps_done(self) -> int:
        return self._session.schedule.start_step if (step := self.current_step()) is None else step + 1

    def start_at(self, step: int) -> None:
        """Number the steps from `step`, unless one has begun."""
        self._session.begin_timing().start_at(step)

    def expect_no_other_ranks(self) -> None:
        """Viewers then neither wait for them nor call them absent."""
        self._session.schedule.may_be_alone = self.world_size > 1

    def supersede_from(self, step: int) -> None:
        """Earlier attempts end before `step`, though the first value may come later."""
        self._session.schedule.reach(step, trains=True)
        self._session.schedule.purges = True

    def go_on_after(self, step: int) -> None:
        """What was logged so far supersedes nothing, and no later value does up to this step."""
        self._session.assigner.assign_queued()
        if not (schedule := self._session.schedule).purges:
            schedule.start_step, schedule.first_step, schedule.has_trained = step + 1, None, False

    def tracker_steps(self) -> TrackerSteps:
        """For a stand-in, whose calls need not come once a step, nor with one count of steps."""
        timer, self._session.schedule.is_stand_in = self._session.timer, True
        timer.tracker = timer.tracker or TrackerSteps(self._session.outbox, self._session.schedule)
        return timer.tracker

    def advise_on_rerun(self, advice: str) -> None:
        """What to tell a job that replaces the run's steps, if it has no `start_step` to pass."""
        self._session.assigner.rerun.advice = advice

    def expect(self, total_steps: int | None) -> None:
        self._session.schedule.total_steps = total_steps

    def watch(self, remove_hooks: Callable[[], None]) -> WatchedSteps:
        """From now on the caller marks steps and phases on the result, until it calls `unwatch`."""
        if self.is_watched:
            self.warner.warn("watch twice", "a Publisher has one watch, so the earlier one was removed")
        return self._session.begin_timing().watch(remove_hooks)

    def sample_lines(self) -> Callable[[], float | None]:
        """Start sampling this thread's lines. The result tells for how long it has, or None if it is not."""
        profiler = self._session.profiler
        if self.is_recording:
            profiler.start()
        return lambda: profiler.age

    def unwatch(self) -> None:
        self._session.profiler.stop()
        self._session.timer.unwatch()

    def interlude(self) -> None:
        """Under a watch, the time from the last work to the next batch belongs to no step."""
        if (watched := self._session.timer.watched) is not None:
            watched.interlude()

    def add_validation(self, seconds: float) -> None:
        """One that lay between two steps. A watch sees those by itself."""
        if not self.is_watched:
            self._session.timer.between.add(VALIDATION, seconds)

    def error_under_way(self) -> BaseException | None:
        return self._session.error_under_way()

    def close_for_user(self, error: BaseException | None) -> None:
        """As `Publisher.close`: the outcome holds, however the last cell of a notebook ended."""
        self._session.is_closed_by_user = True
        self.close(error)

    def close(self, error: BaseException | None) -> None:
        self._session.close(error)
