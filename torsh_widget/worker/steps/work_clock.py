"""The time of a watched loop's work, and the time between its works.

Work is a training forward, a backward or an optimizer step. Time outside work is held until the next work
shows that it was part of training. If an interlude (validation, a checkpoint, the end of a pass over a
loader) comes first, it was not, and belongs to no step.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Any

from ... import metric_names as names
from ...protocol.profile import BETWEEN_STEPS
from ..outbox import clock
from .activity import Activity
from .between_steps import BetweenSteps
from .cuda_laps import CudaStopwatch
from .laps import Laps, Stopwatch, add
from .measurements import add_samples
from .report import StepFigures
from .sample import Sample
from .schedule import LoaderPass

BUILT_IN = frozenset({None, *names.STANDARD_PHASES})
_MOST_HELD = 256


class _Fetched:
    """What a loader has yielded since the last work, and the time that led up to it."""

    def __init__(self) -> None:
        self.laps: Laps = []
        self.batches = 0
        self.samples: int | None = 0
        self.fresh = True  # no interlude has used it
        self.awaits_partner = False  # a loader beside it ran out, and may begin again
        self.when_trained: list[Callable[[int], None]] = []  # each is told the step that took the batch


class WorkClock(ABC):
    """Charges each stretch of time to a phase of a step, or to none. Its subclass says where steps end."""

    def __init__(self, activity: Activity, between: BetweenSteps) -> None:
        self.activity, self.between = activity, between
        activity.stopwatch = Stopwatch()
        self._phases = activity.phases
        self.begun = 0  # steps
        self.has_device = False
        # The step under way, or else the one just done.
        self._laps: Laps = []
        self._aside: Laps = []
        self._figures: StepFigures | None = None  # once it is done
        self._is_open = self._unsent = False
        # What has happened since the last work.
        self._held: Laps = []
        self._held_since = 0.0
        self._held_samples: deque[Sample] = deque(maxlen=_MOST_HELD)
        self._unused: dict[LoaderPass, _Fetched] = {}
        self._interlude = True  # the job's set-up is one
        self._fetched = self._loader_timed = False
        self._work_depth = 0
        self._is_marked = False  # the loop has begun an iteration since the last update

    @abstractmethod
    def send(self) -> None:
        """Report the step just done, if there is news of it."""

    @property
    def is_between_steps(self) -> bool:
        return self._interlude

    @property
    def has_fetched(self) -> bool:
        """Whether a loader was read since the last work."""
        return self._fetched or bool(self._unused)

    @property
    def has_training_batch(self) -> bool:
        return any(source.resembles_training for source in self._unused) if self._unused else self._fetched

    @property
    def has_only_training_batch(self) -> bool:
        """Whether all that is in hand comes from a pass that has fed a step."""
        return bool(self._unused) and all(source.counted for source in self._unused)

    def time_on_gpu(self, device: Any) -> None:
        self.activity.stopwatch = CudaStopwatch(device)

    def _mark(self, otherwise: str | None = None) -> None:
        before, now = self.activity.last_progress, clock()
        self.activity.last_progress = now
        phase = self._phases[-1] if self._phases else otherwise
        lap = phase, self.activity.stopwatch.lap(phase, now)
        if self._interlude:
            if phase == "wait":
                self.between.note_wait(before, now)
            self.between.gap.ended = now
            self._set_aside([lap])
        elif len(self._held) < _MOST_HELD:
            self._held.append(lap)
        else:
            add(self._held, [lap])

    def leave_out(self, action: Callable[[], None]) -> None:
        """The time that this takes is ours, and no step's."""
        self._mark()
        action()
        self.activity.last_progress = now = clock()
        self.activity.stopwatch.lap(None, now)

    def add_earlier_fetch(self, seconds: float) -> None:
        """The batch in hand was fetched before the timing began."""
        self._held.append(("data", seconds))
        self._fetched, self._interlude = True, False

    def place_sample(self, sample: Sample) -> None:
        """From the sampler's thread. As with a lap, what comes next shows whether it is part of a step."""
        if not self._work_depth:
            self.between.gap.note_sample(sample, has_device=self.has_device)
            if self._interlude:
                sample.kind = BETWEEN_STEPS
            else:
                self._held_samples.append(sample)

    def note_stall(self, cause: str, seconds: float, phase: str | None) -> None:
        """Likewise for a stall in this phase. A wait and a phase of the user's keep their time."""
        if not self.begun or phase not in BUILT_IN or phase == "wait":
            return
        if not (self._work_depth or BUILT_IN.issuperset(self._phases[:])):
            return
        self.between.note_stall(seconds)
        if self._work_depth or not self._interlude:
            is_data = phase == "data" or not (phase or self._is_open or self._loader_timed or self._fetched)
            self.between.stalls.add_within_steps(
                cause, seconds, is_data=is_data, is_sure=self._work_depth > 0
            )
        else:
            self.between.stalls.add_between_steps(cause, seconds)

    def _set_aside(self, laps: Laps) -> None:
        add(self._aside, [lap for lap in laps if lap[0] not in BUILT_IN])

    def enter_phase(self, phase: str) -> None:
        self._mark()
        self._phases.append(phase)
        if phase == "data" and not self._work_depth:
            self._fetched, self._interlude = True, False
            self.between.last_fetch_began = now = self.activity.last_progress
            self.between.fetch_began = self.between.fetch_began or now
            self.send()
        elif phase not in BUILT_IN and not self._work_depth:
            self.between.begin(phase, is_phase=True)

    def leave_phase(self) -> None:
        self._mark()
        phase = self._phases.pop() if self._phases else None
        if phase == "data":
            self.between.last_fetch_ended = self.activity.last_progress
        elif phase not in BUILT_IN:
            self.between.end_phase(str(phase), counts=self._interlude)
        if self._figures is None:
            return
        if not self._interlude:
            self._extend_last_step()
        elif phase not in BUILT_IN:
            self._unsent = True
            self.send()

    def _extend_last_step(self) -> None:
        """What follows the optimizer, such as averaging the loss, is part of the step just done."""
        if not self._fetched:
            add(self._laps, self._held)
            self._unsent, self._held_since = True, self.activity.last_progress

    def add_batch(self, source: LoaderPass, samples: int | None) -> None:
        unused = self._unused.get(source)
        if unused is None or not unused.fresh:
            unused = self._unused[source] = _Fetched()
        add(unused.laps, self._held)
        self._held_since = self.activity.last_progress
        unused.batches += 1
        unused.samples = add_samples(unused.samples, samples)
        self._is_marked |= source.resembles_training

    def end_pass(self, source: LoaderPass) -> None:
        self._unused.pop(source, None)
        for unused in self._unused.values():
            unused.awaits_partner |= source.is_zipped
        if self.interlude():
            self.between.end_pass()

    def interlude(self) -> bool:
        """False within work, where there can be none."""
        if self._work_depth:
            return False
        self._mark()
        if not self._interlude:
            self.between.gap.begin(self._held_since, self.activity.last_progress)
            self.between.is_open = True
            self._set_aside(self._held)
            while self._held_samples:
                self._held_samples.pop().kind = BETWEEN_STEPS
            self.between.stalls.settle(is_in_step=False)
            self._held.clear()
            self._interlude, self._fetched = True, False
            self.send()
        for unused in self._unused.values():
            unused.fresh = False
        return True

    def _before_batch(self) -> str | None:
        """Where nothing times the loader, it is what runs between one batch's work and the next."""
        self._loader_timed |= self._fetched
        return None if self._loader_timed else "data"

    def end_work(self, *, keep: bool = True) -> None:
        self._mark()
        del self._phases[-1:]
        self._work_depth -= 1
        self._held_since = self.activity.last_progress
        if not keep:
            self._held.clear()
        elif not self._work_depth:
            add(self._laps, self._held)

    def abandon_work(self) -> None:
        while self._work_depth and self._phases:
            self._work_depth -= self._phases.pop() in names.COMPUTE_PHASES
