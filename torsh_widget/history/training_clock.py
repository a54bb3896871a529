"""Which step of the training was under way when something was logged."""

import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from .. import metric_names as names
from .points import FIRST, LAST, Floats, Steps, concatenate
from .restarts import RankAttempt
from .spans import Span, attempt_span
from .store import History, raw_points

FAR_BEHIND, _FAR_AHEAD = 2, 4  # times; a late evaluation or a loss that is seldom logged stays within them
_ROWS_A_READ = 1 << 14


class TrainingClock(NamedTuple):
    """One attempt's times of its loss, or with no loss of all its rows. No other process's clock is asked."""

    attempt: RankAttempt
    metric: str | None
    span: Span
    is_finer_than_loss: bool = False  # the loss is logged by epoch, and this metric by step

    @property
    def began(self) -> float:
        return self.reached(self.span[0])

    def reached(self, step: int) -> float:
        """When it logged this step or the next that it has. Infinite if it never did."""
        if (later := attempt_span(self.attempt, self.metric, step)) is None:
            return math.inf
        parts = raw_points(self.attempt, self.metric, later[0], later[0])
        return min(float(part.points.times.min()) for part in parts)

    def step_at(self, time: float) -> int | None:
        """The last that it had logged by then."""
        steps = range(self.span[0], self.span[1] + 1)
        done = bisect_right(steps, time, key=self.reached)
        return steps[done - 1] if done else None

    def steps_at(self, times: Floats) -> Steps:
        """As `step_at` for many times, with `FIRST` for None. It reads only the rows around them."""
        steps = np.full(len(times), FIRST, np.int64)
        stride = max((self.span[1] - self.span[0]) // rows_of(self.attempt, self.metric), 1)
        parts = [(*self.span, np.flatnonzero(times >= self.began))]
        while parts:
            first, last, places = parts.pop()
            if not len(places):
                continue
            if last - first > stride * _ROWS_A_READ:
                middle = (first + last) // 2
                is_later = times[places] >= self.reached(middle)
                parts += [(first, middle - 1, places[~is_later]), (middle, last, places[is_later])]
                continue
            rows = concatenate([part.points for part in raw_points(self.attempt, self.metric, first, last)])
            order = rows.times.argsort(kind="stable")
            highest = np.append(first, np.maximum.accumulate(rows.steps[order]))
            steps[places] = highest[rows.times[order].searchsorted(times[places], "right")]
        return steps

    def is_apart(self, step: int, time: float) -> bool:
        """Whether a step that was stated at this time plainly counts something else, as epochs or tokens."""
        if not time > self.began:
            return False
        if self.reached(FAR_BEHIND * max(step, 0) + 1) <= time:
            return True
        first, last = self.span
        lagging = attempt_span(self.attempt, self.metric, last=step // _FAR_AHEAD - 1)
        return (
            lagging is not None
            and lagging[1] > first
            and (lagging[1] == last or self.reached(lagging[1]) > time)
        )


def clock_of(history: History, attempt: RankAttempt) -> TrainingClock | None:
    """None if the attempt did not train, or its log has no times."""
    if attempt.only_adds or attempt.stream.plan.first_step is None:
        return None
    known: dict[tuple[int, int, int], tuple[str | None, list[str]]] = history.summary("clocks", dict)
    if (key := (attempt.stream.id, attempt.rank, len(attempt.by_metric))) not in known:
        of_training = [name for name in sorted(attempt.by_metric) if tells_of_training(name)]
        known[key] = names.find_role(names.LOSS, attempt.by_metric), of_training
    loss, of_training = known[key]
    if (span := attempt_span(attempt, loss)) is None:
        return None
    clock = TrainingClock(attempt, loss, span)
    clock = _finer_clock(clock, of_training) or clock
    return clock if math.isfinite(clock.began) else None


def rows_of(attempt: RankAttempt, metric: str | None) -> int:
    return sum(table.rows for table in attempt.tables_of(metric))


def tells_of_training(name: str) -> bool:
    return not names.is_evaluation(name) and (names.is_loss(name) or names.is_learning_rate(name))


def _finer_clock(of_loss: TrainingClock, others: list[str]) -> TrainingClock | None:
    """Where the loss is logged by epoch, that of a batch's loss or the rate, if one is logged by step."""
    attempt, loss, (first, last), _ = of_loss
    rows = rows_of(attempt, loss)
    if loss is None or not others or last - first >= 2 * rows:
        return None
    metric = max(others, key=lambda name: rows_of(attempt, name))
    if rows_of(attempt, metric) < FAR_BEHIND * rows or (span := attempt_span(attempt, metric)) is None:
        return None
    clock = TrainingClock(attempt, metric, span, is_finer_than_loss=True)
    return clock if clock.reached(FAR_BEHIND * max(last, 0) + 1) < of_loss.reached(last) else None


class Abandoned(NamedTuple):
    """Values that count epochs or the like, and that an attempt logged in steps which a restart took over."""

    attempt: RankAttempt
    steps: Span


def abandoned_values(history: History) -> dict[str, list[Abandoned]]:
    """By metric, of the lowest rank. Their own steps lie before the restart's, so they are not superseded."""
    earlier = [
        one for rank in history.ranks[:1] for one in history.attempts(rank) if one.superseded_from <= LAST
    ]
    if not earlier:
        return {}
    known: dict[int, dict[str, list[Abandoned]]] = history.summary("abandoned values", dict)
    if (frames := sum(len(one.stream.received) for one in earlier)) not in known:
        found: dict[str, list[Abandoned]] = {}
        for clock in filter(None, (clock_of(history, one) for one in earlier)):
            for metric, steps in _abandoned_by(clock).items():
                found.setdefault(metric, []).append(Abandoned(clock.attempt, steps))
        known.clear()
        known[frames] = found
    return known[frames]


def _abandoned_by(clock: TrainingClock) -> dict[str, Span]:
    attempt, found = clock.attempt, {}
    if attempt.superseded_from > clock.span[1]:
        return {}
    rolled_back = clock.reached(attempt.superseded_from)
    for metric in attempt.by_metric.keys() - {names.EPOCH}:
        span = attempt_span(attempt, metric)
        if span is None or not 0 < FAR_BEHIND * span[1] < clock.span[1]:
            continue
        steps, _, times = concatenate([part.points for part in raw_points(attempt, metric, FIRST, LAST)])
        late = steps[(times >= rolled_back) & (steps < attempt.superseded_from)]
        if len(late) and clock.is_apart(span[1], float(times[steps == span[1]].max())):
            found[metric] = int(late.min()), int(late.max())
    return found


def outdated_end(history: History, metric: str) -> tuple[Span, list[RankAttempt]] | None:
    """The last steps of a curve, if they are abandoned ones that no later attempt has reached yet."""
    if not (abandoned := abandoned_values(history).get(metric)):
        return None
    starts = {id(one.attempt): one.steps[0] for one in abandoned}
    valid = (
        attempt_span(one, metric, last=starts.get(id(one), one.superseded_from) - 1)
        for one in history.attempts(history.ranks[0])
    )
    reached = max((span[1] for span in valid if span), default=FIRST)
    if not (beyond := [one for one in abandoned if one.steps[1] > reached]):
        return None
    first, last = min(one.steps[0] for one in beyond), max(one.steps[1] for one in beyond)
    return (max(first, reached + 1), last), [one.attempt for one in beyond]


def current_span(history: History, metric: str | None, until: int) -> Span | None:
    """As `History.span`, but it ends at the newest value that no restart abandoned."""
    outdated = None if metric is None else outdated_end(history, metric)
    return history.span(metric, until=until if outdated is None else min(until, outdated[0][0] - 1))
