"""Mending the step times of a job that keeps its values, and logs many steps at once."""

import math
from typing import NamedTuple

from ... import metric_names as names
from ..outbox import MEASURED, Outbox
from .bursts import INSTANT
from .measurements import StepMeasurements

_LONGEST_HOLD_UP = 0.05  # of a burst, as by another thread
_SHARE_OF_WORK = 0.2  # the most that a burst takes
_LEAST_WORK = 0.1  # before all the bursts together, so that a fast loop that is held up is not taken for one
_MOST_STEPS, _MOST_DOUBTFUL = 10_000, 32


class _Step(NamedTuple):
    measures: StepMeasurements
    at: float
    gap: float  # since the step before; infinite for the first
    steps: int  # that the gap covers


class RepeatedBursts:
    """Once bursts of a like size follow each other, their steps share the time since the burst before.

    Until then it may be a fast loop, so each step goes out with its own time, which is replaced later.
    """

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._open: list[_Step] = []
        self._doubtful: list[list[_Step]] = []
        self._is_known = False  # the job logs in bursts, so the open steps are held

    def add(self, measures: StepMeasurements, now: float, gap: float, steps: int) -> None:
        """Takes a step that only logs have timed, before it is sent."""
        if held := self._open:
            first, limit = held[0], INSTANT if held[0].gap == math.inf else held[0].gap / 10
            is_near = gap < min(limit, _LONGEST_HOLD_UP) and now - first.at < _SHARE_OF_WORK * first.gap
            if not is_near or len(held) >= _MOST_STEPS:
                self._close()
        if self._open or gap > INSTANT:
            self._open.append(_Step(measures, now, gap, steps))
            if self._is_known:
                measures.seconds = None
        else:
            self._doubtful, self._is_known = [], False

    def settle(self, now: float) -> None:
        """No step but those added was logged before this moment."""
        if (held := self._open) and now - held[-1].at > _LONGEST_HOLD_UP:
            self._close()

    def release(self) -> None:
        if self._open:
            self._close()

    def _close(self) -> None:
        held, self._open = self._open, []
        if len(held) < 2 or 2 * sum(step.gap < INSTANT for step in held) < len(held) - 1:
            if self._is_known:
                for step in held:
                    self._send(step, step.gap / step.steps if step.gap < math.inf else None)
            self._doubtful, self._is_known = [], False
            return
        self._is_known |= self._repeats(held)
        self._doubtful = [*self._doubtful[-_MOST_DOUBTFUL:], held]
        while self._is_known and self._doubtful:
            burst = self._doubtful.pop(0)
            seconds = sum(step.gap for step in burst) / sum(step.steps for step in burst)
            is_timed = seconds < math.inf  # nothing says when the work of the first burst began
            for step in burst:
                if is_timed or step.measures.seconds is not None:
                    self._send(step, seconds if is_timed else math.nan)

    def _repeats(self, burst: list[_Step]) -> bool:
        """Whether it is like the one before. That may have been held up, so its pieces are joined first."""
        earlier = self._doubtful
        while len(earlier) > 1 and earlier[-1][0].gap < min(burst[0].gap / 10, _LONGEST_HOLD_UP):
            rest = earlier.pop()
            earlier[-1] += rest
        work = sum(one[0].gap for one in (*earlier, burst) if one[0].gap < math.inf)
        return bool(earlier) and 0.5 <= len(burst) / len(earlier[-1]) <= 2 and work > _LEAST_WORK

    def _send(self, step: _Step, seconds: float | None) -> None:
        step.measures.seconds = seconds
        measured = step.measures.metrics()
        if speed := {
            name: measured[name] for name in (names.STEP_TIME, names.THROUGHPUT) if name in measured
        }:
            # Of two reports of a step the later one counts.
            self._outbox.put(step.measures.step, step.at + INSTANT, speed, MEASURED)
