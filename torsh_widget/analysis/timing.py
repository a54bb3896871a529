"""Where do steps spend their time, and how evenly is the work shared?"""

import math

import numpy as np

from .. import names
from ..history.points import FIRST, LAST, Floats, Points, combine
from ..history.store import History


def sees_waits(history: History) -> bool:
    return names.WAIT_TIME in history.metrics


def own_time(history: History, rank: int, first: int = FIRST, last: int = LAST) -> Points:
    """Step time less the wait for other ranks, in milliseconds. A step with no wait waited for nothing."""
    step = history.points(names.STEP_TIME, rank, first, last)
    wait = history.points(names.WAIT_TIME, rank, first, last).at(step.steps, missing=0.0)
    with np.errstate(invalid="ignore"):
        own = Points(step.steps, np.maximum(step.values - wait, 0.0), step.times)
        if names.COMPUTE_TIME not in history.metrics or names.COMPUTE_TIME in history.measured:
            return own
        # Parts that were logged by hand may come with no step time, or exceed the one that was measured.
        work = history.points(names.COMPUTE_TIME, rank, first, last)
        data = history.points(names.DATA_TIME, rank, first, last).at(work.steps, missing=0.0)
        both = combine([own, Points(work.steps, work.values + data, work.times)])
        return Points(both.steps, both.high, both.times)


def balance(history: History, first: int = FIRST, last: int = LAST) -> Points:
    """Mean own time over the largest, at each step that at least two ranks have timed.

    Without waits, synchronous ranks all look equal, so nothing is said.
    """
    if names.BALANCE in history.metrics:
        return history.across_ranks(names.BALANCE, first, last).mean
    ranks = history.ranks if sees_waits(history) else []
    own = combine(own_time(history, rank, first, last) for rank in ranks)
    known = (own.counts > 1) & (own.high > 0) & np.isfinite(own.high)
    return Points(own.steps[known], own.mean.values[known] / own.high[known], own.times[known])


def phases(history: History) -> dict[str, str]:
    """The metric of each phase that the run has timed: the standard ones in order, with waits last."""
    standard = [names.phase_metric(phase) for phase in names.STANDARD_PHASES]
    own = sorted(history.measured.difference(standard))
    ordered = [metric for metric in (*standard[:-1], *own, standard[-1]) if metric in history.metrics]
    return {phase: metric for metric in ordered if (phase := names.metric_phase(metric)) is not None}


def _finite_sum(few: Floats) -> float:
    return float(sum(filter(math.isfinite, few.tolist())))


def phase_means(history: History, rank: int, first: int, last: int) -> tuple[dict[str, float], float] | None:
    """A rank's mean milliseconds a step in each phase, and in none of them."""
    step = history.points(names.STEP_TIME, rank, first, last)
    step = step.take(np.isfinite(step.values))
    if not len(step.steps):
        return None

    def mean(metric: str) -> float:
        values = history.points(metric, rank, first, last).at(step.steps, missing=0.0)
        return _finite_sum(values) / len(values)

    means = {phase: mean(metric) for phase, metric in phases(history).items()}
    if means.keys().isdisjoint(names.COMPUTE_PHASES) and names.COMPUTE_TIME in history.metrics:
        means["computation"] = mean(names.COMPUTE_TIME)
    return means, max(_finite_sum(step.values) / len(step.values) - sum(means.values()), 0.0)
