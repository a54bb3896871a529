"""Rare stalls of a known cause, summed up by step."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from ... import metric_names as names
from ...protocol.time_use import TimeUse
from ..outbox import clock
from .activity import Activity
from .measurements import StepMeasurements

_SHORTEST = 0.005  # seconds of one cause in one step
_MOST_QUEUED = 4096
_MOST_PLACES = 64
_TOLD_WITHIN = 4  # steps

Stall = tuple[int, float, float]  # its step, its time and its seconds


class Stalls:
    """Any thread adds, and the sender's takes. A cause is named by its metric.

    A cause's stalls are held until they add up to `enough` seconds, so that a healthy job gains no metric.
    """

    def __init__(self, activity: Activity, current: Callable[[], StepMeasurements | None]) -> None:
        self.enough = 1.0
        self.line: Callable[[], str | None] = lambda: None  # where the calling thread is in the user's code
        self.trainer_line: str | None = None  # it starts a trainer, so all stalls would seem to be there
        self.paused_at = 0.0
        self.loader_starts = [0.0, 0.0]  # seconds: of those that start no workers, and of those that do
        self._activity, self.current = activity, current
        self._queued: deque[tuple[str, StepMeasurements | None, float, float, str | None]]
        self._queued = deque(maxlen=_MOST_QUEUED)
        # A step's number may yet change while it is the current one.
        self._open: dict[tuple[str, StepMeasurements], tuple[float, float]] = {}
        self._held: dict[str, list[Stall]] = defaultdict(list)
        self._released: set[str] = set()
        self._unsettled: deque[tuple[str, float, bool]] = deque(maxlen=_MOST_QUEUED)
        self._within_steps: tuple[dict[str, float], ...] = {}, {}  # in their work, and in their data time
        self._between_steps: dict[str, float] = {}
        self._places: dict[str, Counter[str | None]] = defaultdict(Counter)

    def add(
        self, cause: str, seconds: float, where: str | None, step: StepMeasurements | None = None
    ) -> None:
        """What comes before the first step is start-up, and what comes between cells holds up no step."""
        if (step := step or self.current()) is not None and self._activity.last_progress > self.paused_at:
            self._queued.append((cause, step, clock(), seconds, where))

    def add_within_steps(self, cause: str, seconds: float, *, is_data: bool, is_sure: bool) -> None:
        """Its time is in a step's too. If that is not sure yet, `settle` says."""
        self._unsettled.append((cause, seconds, is_data))
        if is_sure:
            self.settle(is_in_step=True)

    def add_between_steps(self, cause: str, seconds: float) -> None:
        if self._activity.last_progress > self.paused_at:
            self._between_steps[cause] = self._between_steps.get(cause, 0.0) + seconds

    def settle(self, *, is_in_step: bool) -> None:
        with suppress(IndexError):  # another thread may be at it too
            while self._unsettled:
                cause, seconds, is_data = self._unsettled.popleft()
                totals = self._within_steps[is_data] if is_in_step else self._between_steps
                totals[cause] = totals.get(cause, 0.0) + seconds

    def told_in(self, use: TimeUse) -> TimeUse:
        if not self._places:
            return use
        work, data, between = (
            {cause: seconds for cause, seconds in totals.copy().items() if cause in self._released}
            for totals in (*self._within_steps, self._between_steps)
        )
        # A wrapper around a loader with workers has its start timed twice, once as each kind.
        by_workers = (
            names.LOADER_PAUSE in self._released and 2 * self.loader_starts[1] > self.loader_starts[0]
        )
        use = replace(use, stalled_data=data, stalled_work=work, stalled_between=between)
        return replace(use, places=self._main_places(), restarts_workers=by_workers)

    def add_place(self, cause: str, seconds: float) -> None:
        """For a stall here whose time is in a phase's metric."""
        if seconds >= _SHORTEST:
            self._queued.append((cause, None, 0.0, seconds, self.line()))

    def _main_places(self) -> dict[str, str]:
        """By cause, the line that most of its time went to."""
        found = {}
        for cause, by_line in self._places.items():
            line = by_line.most_common(1)[0][0]
            if line and (cause in self._released or cause == names.CHECKPOINT_PAUSE):
                found[cause] = line
        return found

    def take(self, *, is_last: bool) -> dict[str, list[Stall]]:
        """By cause, the stalls of the steps that are over."""
        if not (self._queued or self._open):
            return {}
        current = self.current()
        for _ in range(len(self._queued)):
            self._sum_up(*self._queued.popleft())
        for cause, step in list(self._open):
            if is_last or (step is not current and not self._may_be_repeated(cause, step, current)):
                at, seconds = self._open.pop((cause, step))
                is_done = step is not current or step.seconds is not None
                if seconds >= _SHORTEST and is_done and current is not None:
                    self._held[cause].append((min(step.step, current.step), at, seconds))
        for cause, held in self._held.items():
            # Most jobs have one long collection, soon after their set-up.
            is_usual = cause == names.GC_PAUSE and len(held) == 1
            if not is_usual and sum(seconds for _, _, seconds in held) >= self.enough:
                self._released.add(cause)
        return {cause: self._held.pop(cause) for cause in sorted(self._released & self._held.keys())}

    @staticmethod
    def _may_be_repeated(cause: str, step: StepMeasurements, current: StepMeasurements | None) -> bool:
        """A loader's start is told a few steps late, and by each that timed it."""
        return (
            cause == names.LOADER_PAUSE and current is not None and current.step - step.step <= _TOLD_WITHIN
        )

    def _sum_up(
        self, cause: str, step: StepMeasurements | None, at: float, seconds: float, where: str | None
    ) -> None:
        where = None if where == self.trainer_line else where
        if where in (by_line := self._places[cause]) or len(by_line) < _MOST_PLACES:
            by_line[where] += round(seconds * 1000)
        if step is not None:
            _, earlier = self._open.get((cause, step), (at, 0.0))
            # Both a watch and `pub.batches` may have timed one loader's start.
            is_repeat = cause == names.LOADER_PAUSE
            self._open[cause, step] = at, max(earlier, seconds) if is_repeat else earlier + seconds
