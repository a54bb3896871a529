"""The time between two steps of a watch, and how much of it was a stall of no known cause."""

from collections import Counter, deque
from collections.abc import Callable

from ... import metric_names as names
from ...protocol.profile import COLLECTION
from .activity import Activity
from .measurements import StepMeasurements
from .sample import Sample
from .stalls import Stalls
from .stretches import Stretches, joined, length

_SHORTEST = 0.05  # seconds
_WORTH_A_LOOK = 0.005  # seconds without progress
_MOST_SAMPLES = 2048


class Gap:
    """Only what the line sampler saw can be called a stall: a model that is not watched may be at work."""

    def __init__(self, activity: Activity, stalls: Stalls) -> None:
        self.began = self.ended = self.model_seen_at = 0.0
        self.has_peers = False
        self.runs_model: Callable[[int], bool] = lambda thread: False
        self.may_be_work = False  # such as a rollout, or a validation whose start is not known
        self.excused = Stretches()  # they have no name, and are no stall either
        self._activity, self._stalls = activity, stalls
        self._step: StepMeasurements | None = None
        self._waited = 0.0
        self._last = 0, 0.0  # the previous gap's step, and what was unexplained of it
        self._lines_of_work: set[str] = set()  # of gaps in which a model ran. A few samples may miss it
        # Each with whether a model ran, and whether the thread may have been waiting.
        self._samples: deque[tuple[Sample, bool, bool]] = deque(maxlen=_MOST_SAMPLES)

    def begin(self, since: float, now: float) -> None:
        if not self.began:
            self.began, self._step = since, self._stalls.current()
            self._waited, self.may_be_work = 0.0, False
        self.ended = now

    def note_wait(self, start: float, end: float) -> None:
        self._waited += end - start
        self.excused.add(start, end)

    def note_sample(self, sample: Sample, *, has_device: bool) -> None:
        """From the sampler's thread, which fills in the line afterwards."""
        activity = self._activity
        if sample.at - activity.last_progress >= _WORTH_A_LOOK:
            runs_model = self.runs_model(activity.thread)
            may_wait = sample.phase is not None or (has_device and not activity.stopwatch.has_caught_up())
            if runs_model:
                self.model_seen_at = sample.at
            self._samples.append((sample, runs_model, may_wait))

    def end(self, taken: Stretches) -> None:
        """The next step begins. `taken` is the time that has a name."""
        if (step := self._step) is None:
            return
        if self.has_peers:
            self._stalls.add(names.BETWEEN_STEPS, self.ended - self.began - self._waited, None, step)
        if self.may_be_work or self.ended - self.began < _SHORTEST:
            return
        known = joined([*taken, *self.excused], self.began, self.ended)
        seconds = self.ended - self.began - length(known)
        (last_step, last_seconds), self._last = self._last, (step.step, seconds)
        # What follows every step, such as averaging the weights, is part of the loop.
        if seconds < _SHORTEST or (last_step == step.step - 1 and seconds < 3 * last_seconds):
            return
        seen = [
            one
            for one in self._samples.copy()
            if self.began < one[0].at < self.ended and not any(a <= one[0].at <= b for a, b in known)
        ]
        lines = Counter(one.where for one, _, may_wait in seen if one.where and not may_wait)
        if any(runs_model for _, runs_model, _ in seen):
            self._lines_of_work.update(lines)
        elif lines and self._lines_of_work.isdisjoint(lines):
            where, count = lines.most_common(1)[0]
            is_main = 2 * count > lines.total() and where != COLLECTION
            seconds *= lines.total() / len(seen)
            self._stalls.add(names.OTHER_PAUSE, seconds, where if is_main else None, step)

    def forget(self) -> None:
        self.began, self._step = 0.0, None
        self.excused.clear()
        self._samples.clear()
