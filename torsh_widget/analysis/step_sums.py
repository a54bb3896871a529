"""The sums of one rank's step times in one attempt, kept so that new steps cost only themselves."""

from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from .. import metric_names as names
from ..history.points import FIRST, LAST, NO_POINTS, Floats, Points, concatenate, resolve
from ..history.restarts import RankAttempt
from ..history.spans import Span, attempt_span
from ..history.store import History, raw_points
from ..history.summary_store import Lasting
from .engine.windows import total
from .timing import plausible, within_steps

_STEPS_A_READ = 1 << 16
_MOST_READS = 64  # steps may count tokens
_MOST_KEPT = 32
_UNFINISHED = -1  # in place of a number of frames
_FITS_GAP = 1.5  # times the time between two rows

Key = TypeVar("Key")


class Sums(NamedTuple):
    """Milliseconds. The dicts are by the user's own phases."""

    step: float
    data: float
    wait: float
    in_steps: dict[str, float]
    beside_steps: dict[str, float]

    def plus(self, more: "Sums") -> "Sums":
        in_steps, beside = added(self.in_steps, more.in_steps), added(self.beside_steps, more.beside_steps)
        return Sums(self.step + more.step, self.data + more.data, self.wait + more.wait, in_steps, beside)


NOTHING = Sums(0.0, 0.0, 0.0, {}, {})


class StepSums(Lasting):
    lasting = ("_kept",)

    def __init__(self, phases: dict[str, str]) -> None:
        """`phases` has the metric of each of the user's own."""
        super().__init__()
        self._phases = phases
        # By stream, rank and first step: how many frames it had, and the sums up to some steps.
        self._kept: dict[tuple[int, int, int], tuple[int, list[tuple[int, Sums]]]] = {}

    def catch_up(self, history: History) -> None:
        """Drop what has changed. A stream that has had no new frame has not, whatever others have."""
        changed = history.summaries.peek(self.watermark)
        for key, (frames, kept) in self._kept.items():
            if (stream := history.streams.get(key[0])) is None or frames != len(stream.received):
                self._kept[key] = _UNFINISHED, kept[:1] + [one for one in kept[1:] if one[0] <= changed]
        history.changed_from(self.watermark)  # only now, so that an interrupted call forgets no change

    def of(self, history: History, attempt: RankAttempt, until: int = LAST) -> tuple[Sums, Sums]:
        """Of the steps that count, and of those that a restart superseded. Call `catch_up` first."""
        cut = attempt.superseded_from
        superseded = self._over(history, attempt, (cut, LAST), until) if cut <= until else NOTHING
        return self._over(history, attempt, (FIRST, cut - 1), until), superseded

    def _over(self, history: History, attempt: RankAttempt, steps: Span, until: int) -> Sums:
        key = attempt.stream.id, attempt.rank, steps[0]
        frames, kept = self._kept.setdefault(key, (_UNFINISHED, [(FIRST, NOTHING)]))
        first, last = max(steps[0], kept[-1][0]), min(steps[1], until)
        if frames == _UNFINISHED and first <= last and (span := attempt_span(attempt, None, first, last)):
            size = max(_STEPS_A_READ, (span[1] - span[0]) // _MOST_READS + 1)
            history.summaries.has_unsaved_work |= until < LAST or (
                len(kept) == 1 and span[1] - span[0] > size
            )
            # The last step is often reported again, so the sums are also kept without it.
            starts = [*range(span[0], span[1], size), span[1]]
            for start, stop in zip(starts, [*starts[1:], span[1] + 1], strict=True):
                kept.append((stop, kept[-1][1].plus(self.read(attempt, start, stop - 1))))
                if len(kept) > _MOST_KEPT:  # the further back, the fewer are kept
                    del kept[1 : _MOST_KEPT // 2 : 2]
        if until == LAST:
            self._kept[key] = len(attempt.stream.received), kept
        return kept[-1][1]

    @np.errstate(all="ignore")
    def read(self, attempt: RankAttempt, first: int, last: int) -> Sums:
        def points(metric: str) -> Points:
            return resolve(raw_points(attempt, metric, first, last))

        def at_steps(metric: str) -> Floats:
            return plausible(points(metric).at(timed.steps))

        timed = points(names.STEP_TIME)
        step = np.nan_to_num(plausible(timed.values))
        count = _steps_a_row(attempt, timed._replace(values=step))
        data = np.minimum(np.nan_to_num(at_steps(names.DATA_TIME)), step)
        wait = np.minimum(np.nan_to_num(at_steps(names.WAIT_TIME)), step - data)
        in_steps, beside = {}, {}
        if self._phases:
            rows = cache(points)
            parts = within_steps(lambda metric: rows(metric).at(timed.steps), self._phases.values())
            for (phase, metric), within in zip(self._phases.items(), parts, strict=True):
                in_steps[phase] = total(within * count)
                beside[phase] = total(plausible(rows(metric).values)) - total(within)
        return Sums(total(step * count), total(data * count), total(wait * count), in_steps, beside)


def added(some: dict[Key, float], more: dict[Key, float]) -> dict[Key, float]:
    return some | {key: some.get(key, 0.0) + amount for key, amount in more.items()}


def rows_at(attempt: RankAttempt, metric: str | None, step: int) -> Points:
    """Every report of one step. With no metric, only the times count."""
    return concatenate([part.points for part in raw_points(attempt, metric, step, step)])


def row_before(attempt: RankAttempt, step: int) -> Points:
    """Where the time of a step may have begun: a job that logs at every tenth has a row for ten steps."""
    if names.phase_metric("backward") in attempt.by_metric:  # each step has its own
        return NO_POINTS
    for metric in (names.STEP_TIME, None):
        if span := attempt_span(attempt, metric, last=step - 1):
            rows = rows_at(attempt, metric, span[1])
            return rows.take(np.argsort(rows.times)[-1:])
    return NO_POINTS


def _steps_a_row(attempt: RankAttempt, timed: Points) -> Floats:
    """How many steps each row stands for. It is one if they would not fit, as where steps count tokens."""
    if not len(timed.steps) or names.phase_metric("backward") in attempt.by_metric:
        return np.ones(len(timed.steps))
    before = concatenate([row_before(attempt, int(timed.steps[0])), timed.take(slice(1))])
    steps = np.diff(timed.steps, prepend=before.steps[0])
    room = 1000 * np.diff(timed.times, prepend=before.times[0]) / timed.values
    return np.where((steps > 1) & (steps <= _FITS_GAP * room), np.minimum(steps, room), 1.0)
