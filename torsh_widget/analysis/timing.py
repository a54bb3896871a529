"""Where do steps spend their time, and how evenly is the work shared?"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from .. import metric_names as names
from ..history.grid import Grid, union
from ..history.points import FIRST, LAST, NO_POINTS, Floats, Points, Steps, concatenate
from ..history.store import History
from ..history.summaries.totals import rank_totals
from .reductions import known_count, largest, quantile, smallest
from .stages import Stages, all_stages, by_attempt

_LONGEST_MS = 1e10
_ROUNDING_MS = 0.01
# Own times that differ by less than either of these count as equal.
_NOISE_SHARE, _NOISE_MS = 0.05, 1.0


class Durations(NamedTuple):
    """The parts of steps, as steps by ranks in milliseconds. What is not known is NaN."""

    step: Floats
    wait: Floats
    data: Floats
    own: Floats


def sees_waits(history: History) -> bool:
    return names.WAIT_TIME in history.metrics


def plausible(times: Floats) -> Floats:
    return np.where((times >= 0) & (times < _LONGEST_MS), times, np.nan)


def timed_steps(grid: Callable[[str], Grid]) -> Steps:
    return union([grid(names.STEP_TIME).steps, grid(names.COMPUTE_TIME).steps])


def durations(grid: Callable[[str], Grid], steps: Steps) -> Durations:
    """A rank's own time is its step less its wait for others. Where the wait is unknown, so is that."""
    metrics = names.STEP_TIME, names.COMPUTE_TIME, names.WAIT_TIME, names.DATA_TIME
    step, work, wait, data = (plausible(grid(metric).at(steps)) for metric in metrics)
    # Parts that were logged by hand may come with no step time, or exceed the one that was measured.
    step = np.fmax(step, work + wait + np.nan_to_num(data))
    return Durations(step, wait, data, own=np.maximum(step - wait, 0.0))


def own_times(history: History, first: int, last: int) -> Grid:
    grid = cache(lambda metric: history.grid(metric, first, last))
    steps = timed_steps(grid)
    own = durations(grid, steps).own
    known = ~np.isnan(own)
    return Grid(steps, own, known).on(steps[known.any(axis=1)])


def balance(history: History, first: int = FIRST, last: int = LAST) -> Points:
    """Mean own time over the largest, in the least even stage that has it for at least two ranks."""
    if names.BALANCE in history.metrics:
        return history.across_ranks(names.BALANCE, first, last).mean
    if not sees_waits(history) or len(history.ranks) < 2:
        return NO_POINTS
    parts = []
    for piece in history.pieces(first, last):
        own = own_times(history, *piece)
        values = by_attempt(history, own.steps, own.values, _balance)
        parts.append(own.combined().mean._replace(values=values).take(~np.isnan(values)))
    return concatenate(parts)


@np.errstate(all="ignore")
def _balance(stages: Stages, own: Floats) -> Floats:
    def of_peers(times: Floats) -> Floats:
        # Rank by rank, so that a sum does not depend on the table's shape.
        count, total = known_count(times), np.nan_to_num(times).cumsum(axis=-1)[..., -1]
        return np.where(count > 1, total / count / largest(times), np.nan)

    return smallest(stages.each(of_peers, own))


def work_phases(history: History) -> dict[str, str]:
    """The metric of each timed phase of a rank's own work, with the standard ones first and in order."""
    standard = [names.phase_metric(phase) for phase in names.STANDARD_PHASES]
    own = sorted(history.measured.difference(standard))
    found = {
        names.metric_phase(metric): metric for metric in (*standard[:-1], *own) if metric in history.metrics
    }
    if found.keys().isdisjoint(names.COMPUTE_PHASES):
        found["computation"] = names.COMPUTE_TIME
    return {phase: metric for phase, metric in found.items() if phase and metric in history.metrics}


def own_phases(history: History) -> dict[str, str]:
    """The user's own, with their metrics."""
    return {
        phase: metric
        for phase, metric in work_phases(history).items()
        if phase not in names.STANDARD_PHASES and metric != names.COMPUTE_TIME
    }


def within_steps(at_steps: Callable[[str], Floats], metrics: Iterable[str]) -> list[Floats]:
    """How much of each phase of the user's lay within the steps.

    A watch records a phase around validation with the step before, and outside that step's time.
    """

    def known(metric: str) -> Floats:
        return np.nan_to_num(plausible(at_steps(metric)))

    stated = plausible(at_steps(names.COMPUTE_TIME))
    parts = sum(known(names.phase_metric(phase)) for phase in names.COMPUTE_PHASES)
    rest = known(names.STEP_TIME) - known(names.DATA_TIME) - known(names.WAIT_TIME)
    room = np.maximum(rest - np.where(np.isnan(stated), parts, stated), 0.0)
    spent, within = [known(metric) for metric in metrics], []
    for times in spent:
        within.append(np.where(times <= room + _ROUNDING_MS, np.minimum(times, room), 0.0))
        room = room - within[-1]
    for times, part in zip(spent, within, strict=True):  # one phase may run both in a step and after it
        more = np.where(np.isnan(stated) | (room <= _ROUNDING_MS), 0.0, np.minimum(times - part, room))
        part += more
        room = room - more
    return within


@dataclass(frozen=True)
class _StepParts:
    """The step's time, then these parts of it. A part that a timed step lacks took no time."""

    metrics: tuple[str, ...]
    own: tuple[str, ...]  # those of them that may lie outside the steps

    def read(self, history: History, first: int, last: int) -> tuple[Steps, Floats]:
        step = history.grid(names.STEP_TIME, first, last)
        at_steps = cache(lambda metric: history.grid(metric, first, last).at(step.steps))
        within = dict(zip(self.own, within_steps(at_steps, self.own), strict=True)) if self.own else {}
        is_timed = np.isfinite(step.values)
        parts = (within[metric] if metric in within else at_steps(metric) for metric in self.metrics)
        spent = [np.where(is_timed, np.where(np.isfinite(part), part, 0.0), np.nan) for part in parts]
        return step.steps, np.stack([step.values, *spent], axis=1)


@np.errstate(all="ignore")
def phase_means(history: History, first: int, last: int) -> tuple[dict[str, Floats], Floats]:
    """Each rank's mean milliseconds a step in each phase, and in none of them. NaN if it timed no step.

    A phase of the user's that ran only outside the steps is left out.
    """
    phases = work_phases(history) | ({"wait": names.WAIT_TIME} if sees_waits(history) else {})
    own = own_phases(history)
    figures = _StepParts(tuple(phases.values()), tuple(own.values()))
    means = np.divide(*rank_totals(history, figures, (first, last)))
    spent = {
        phase: ms for phase, ms in zip(phases, means[1:], strict=True) if phase not in own or any(ms > 0)
    }
    return spent, np.maximum(means[0] - means[1:].sum(axis=0), 0.0)


@np.errstate(all="ignore")
def between_means(history: History, first: int, last: int) -> Floats:
    """Each rank's mean milliseconds from a step to the next, less its waits."""
    means: Floats = np.divide(*rank_totals(history, _StepParts((names.BETWEEN_STEPS,), ()), (first, last)))[1]
    return means


def noise(milliseconds: Floats) -> Floats:
    """How far from this time another must be, to count as different."""
    return np.maximum(_NOISE_SHARE * milliseconds, _NOISE_MS)


def _held_up(stages: Stages, own: Floats) -> Floats:
    """The time that a rank was behind its peers, if it was clearly so and none was clearly further behind."""
    median = stages.among_peers(quantile, own)
    excess = np.where(stages.among_peers(known_count, own) > 1, own - median, np.nan)
    margin = noise(largest(median))[:, None]  # by the longest stage, which sets the pace
    clear = np.where(excess > margin, excess, 0.0)
    is_slowest = clear >= largest(clear)[:, None] - margin / 2
    return np.where(np.isnan(excess), np.nan, clear * is_slowest)


@dataclass(frozen=True)
class _OwnTimes:
    stages: tuple[Stages, ...]  # its sums change with these

    def read(self, history: History, first: int, last: int) -> tuple[Steps, Floats]:
        grid = cache(lambda metric: history.grid(metric, first, last))
        steps = union([timed_steps(grid), grid(names.WAIT_TIME).steps])
        times = durations(grid, steps)
        between = np.nan_to_num(plausible(grid(names.BETWEEN_STEPS).at(steps)))
        held_up = by_attempt(history, steps, times.own + between, _held_up)
        lost = np.where(np.isnan(held_up), np.nan, largest(held_up)[:, None])
        cost = np.where(held_up > 0, lost, held_up)  # ranks that tie each cost all of it
        return steps, np.stack(
            [times.own, times.wait, cost, lost, np.sign(lost), times.own + between], axis=1
        )


@np.errstate(all="ignore")
def own_means(history: History, first: int, last: int) -> Floats:
    """Three rows by ranks: the mean own time, the mean wait, and how much the rank was the slowest.

    For that, the steps that had a slowest rank are shared out by the time that each rank cost, so that a few
    long stalls outweigh a slight steady lag. It is never less than the share of the time that the rank cost.
    What a rank does right after a step, such as saving, counts with that step.
    """
    figures = _OwnTimes(all_stages(history))
    own, wait, cost, lost, held_steps, busy = np.divide(*rank_totals(history, figures, (first, last)))
    slowest = np.where(cost > 0, np.maximum(held_steps * (cost / lost), cost / (busy + wait)), cost)
    return np.stack([own, wait, np.minimum(slowest, 1.0)])
