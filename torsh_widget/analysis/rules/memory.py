"""Does memory keep growing?

A leak is a staircase: the floor of memory climbs again and again, at any speed, without slowing down
as a cache does when it fills.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from typing_extensions import Self

from ... import metric_names as names, wording
from ...history.points import FIRST, LAST, resolve
from ...history.restarts import RankAttempt
from ...history.spans import attempt_span
from ...history.store import History, raw_points
from ...history.stream import Stream
from ..engine import phrases
from ..engine.checks import Check, check
from ..engine.episodes import Evidence
from ..engine.page import Page
from ..engine.rule import Attempt, Job, StepRule, WorkerRule
from ..engine.windows import WINDOW, Windows
from ..finding import Finding, Severity, is_same_problem
from ..thresholds import Thresholds

_STAIRS = 6
_LEAST_READINGS = _STAIRS + 2  # a window apart
_PATIENCE = 4  # times the usual distance between stairs
_SUSPECT_STAIRS = 3  # from so many on, it is too early for an all-clear
_LEVEL = 0.25  # of a growth: memory that is this near its top has stayed level
_LONG_LEVEL = 1.5  # times the steps for which it grew
_WHAT = {
    names.STEP_MEMORY: "memory",
    names.MEMORY: "process memory",
    names.GPU_MEMORY: "GPU memory",
    names.LOADER_MEMORY: "the DataLoader workers' memory",
}
STEP_ADVICE = "look for something that is kept from every step, such as losses that are not detached"
LOADER_ADVICE = (
    "look for something that the Dataset keeps from every sample, or for large lists of Python objects, "
    "which forked workers copy as they read them"
)


class _Stair(NamedTuple):
    step: int
    megabytes: float


class _Ended(NamedTuple):
    foot: _Stair
    top: _Stair
    level: Literal["", "briefly", "long"] = ""  # for how long memory then stayed at the top

    def after(self, step: int, megabytes: float) -> "_Ended":
        foot, top = self.foot, self.top
        if self.level == "long" or abs(megabytes - top.megabytes) > _LEVEL * (top.megabytes - foot.megabytes):
            return self
        share = (step - top.step) / (top.step - foot.step)
        return self._replace(level="long" if share > _LONG_LEVEL else "briefly" if share > _LEVEL else "")


class Climb(NamedTuple):
    """Follows one rank's memory as stairs, each a rise to a new height, to tell when it leaks."""

    stairs: tuple[_Stair, ...] = ()  # the latest ones
    foot: _Stair | None = None  # where the leak began, once the stairs amount to one
    ended: tuple[_Ended, ...] = ()  # before the last one
    last: _Ended | None = None  # that of this attempt, until another begins

    @property
    def is_suspect(self) -> bool:
        return self.foot is None and len(self.stairs) > _SUSPECT_STAIRS

    def after(self, readings: Iterable[tuple[int, float]], limits: Thresholds) -> "Climb":
        """`readings` are steps with megabytes."""
        climb, height = self, None
        for step, megabytes in readings:
            if not 0 <= megabytes < np.inf:
                continue
            if not climb.stairs:
                climb = climb._replace(stairs=(_Stair(step, megabytes),))
                continue
            if climb.last and (last := climb.last.after(step, megabytes)) != climb.last:
                climb = climb._replace(last=last)
            bottom, top = climb.stairs[0], climb.stairs[-1]
            if height is None:
                height = (
                    max(limits.memory_mb, limits.memory_share * (climb.foot or bottom).megabytes) / _STAIRS
                )
            stairs = len(climb.stairs) - 1
            stopped = stairs > 1 and step - top.step > _PATIENCE * max(
                (top.step - bottom.step) / stairs, WINDOW
            )
            if stopped or megabytes <= top.megabytes - height:
                climb, height = climb._stopped(_Stair(step, megabytes)), None
            elif megabytes >= top.megabytes + height and step >= top.step + WINDOW:
                climb, height = climb._up(_Stair(step, megabytes)), None
        return climb

    def _up(self, stair: _Stair) -> "Climb":
        # The first reading is no stair: memory may have been flat for long after it.
        stairs = (*self.stairs, stair)[-_STAIRS - 2 :]
        foot = self.foot
        if foot is None and len(stairs) > _STAIRS + 1:
            middle = stairs[1 + _STAIRS // 2]
            foot = stairs[1] if _slope(middle, stair) >= 0.7 * _slope(stairs[1], middle) else None
        if foot and self.last:  # a cache that was full would not grow again
            return Climb(stairs, foot, (*self.ended, self.last._replace(level="")))
        return Climb(stairs, foot, self.ended, self.last)

    def _stopped(self, stair: _Stair) -> "Climb":
        return Climb(
            (stair,), None, self.ended, _Ended(self.foot, self.stairs[-1]) if self.foot else self.last
        )

    def broken_off(self) -> "Climb":
        last = _Ended(self.foot, self.stairs[-1]) if self.foot else self.last
        return Climb(ended=(*self.ended, last) if last else self.ended)


def _slope(low: _Stair, high: _Stair) -> float:
    return (high.megabytes - low.megabytes) / (high.step - low.step)


@dataclass(frozen=True)
class StepMemoryGrowth(StepRule):
    """Finds leaks in the memory that is measured at each step."""

    climbs: Mapping[int, Climb] = field(default_factory=dict)
    readings: int = 0  # windows of the attempt

    def advanced(self, page: Page) -> Self:
        climbs = {rank: c.broken_off() if page.begins_attempt else c for rank, c in self.climbs.items()}
        grid = page.grid(names.STEP_MEMORY)
        starts = Windows(grid.steps).starts
        if len(starts):
            steps, floors = grid.steps[starts].tolist(), np.fmin.reduceat(grid.finite, starts)
            for rank, floor in zip(page.ranks, floors.T.tolist(), strict=True):
                climbs[rank] = climbs.get(rank, Climb()).after(zip(steps, floor, strict=True), page.limits)
        return replace(self, climbs=climbs, readings=page.counted(self.readings, len(starts)))

    def checks(self, job: Job) -> list[Check]:
        return [
            _check(names.STEP_MEMORY in job.history.metrics, self.readings, self.climbs.values(), job.limits)
        ]

    def findings(self, job: Job) -> list[Finding]:
        return _leaks(
            names.STEP_MEMORY, [(rank, climb, job.is_running) for rank, climb in self.climbs.items()]
        )


class SupersededMemoryGrowth(WorkerRule):
    """Finds leaks in the steps that a restart replaced: a leak is often why the job had to restart."""

    def findings(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Finding]:
        climbs = [
            (own.rank, _whole_climb(own, attempt.limits), False)
            for stream in (workers if attempt.live is None else ())
            for own in attempt.history.attempts(stream.rank)
            if own.stream is stream and attempt_span(own, names.STEP_MEMORY, own.superseded_from)
        ]
        return _untold(_leaks(names.STEP_MEMORY, climbs), attempt)


# An earlier attempt seldom changes, and its climb takes a reading of all its steps.
_whole_climbs: WeakKeyDictionary[Stream, tuple[tuple[int, Thresholds], Climb]] = WeakKeyDictionary()


def _whole_climb(attempt: RankAttempt, limits: Thresholds) -> Climb:
    basis = len(attempt.stream.received), limits
    if (known := _whole_climbs.get(attempt.stream)) is None or known[0] != basis:
        points = resolve(raw_points(attempt, names.STEP_MEMORY, FIRST, LAST))
        starts = Windows(points.steps).starts
        floors = np.fmin.reduceat(np.where(np.isfinite(points.values), points.values, np.nan), starts)
        readings = zip(points.steps[starts].tolist(), floors.tolist(), strict=True)
        known = _whole_climbs[attempt.stream] = basis, Climb().after(readings, limits)
    return known[1]


@dataclass(frozen=True)
class HeartbeatMemoryGrowth(WorkerRule):
    """Finds leaks in one figure of the heartbeats."""

    figure: str
    climb: Climb = field(default_factory=Climb)
    read_at: tuple[int, ...] = ()  # the first few steps with a reading, each a window after the last

    def advanced(self, history: History, limits: Thresholds, stream: Stream, start: int) -> Self:
        new, figure = stream.heartbeats[start:], self.figure
        readings = [(h.step, h.system[figure]) for h in new if figure in h.system and h.step is not None]
        climb, read_at = self.climb.after(readings, limits), self.read_at
        for step, _ in readings:
            if len(read_at) < _LEAST_READINGS and (not read_at or step >= read_at[-1] + WINDOW):
                read_at = (*read_at, step)
        is_same = climb is self.climb and read_at is self.read_at
        return self if is_same else replace(self, climb=climb, read_at=read_at)

    def checks(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Check]:
        has_data = any(
            rule.read_at or (stream.heartbeat and self.figure in stream.heartbeat.system)
            for stream, rule in workers.items()
        )
        readings = max(len(rule.read_at) for rule in workers.values())
        return [_check(has_data, readings, (rule.climb for rule in workers.values()), attempt.limits)]

    def findings(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Finding]:
        alive = {worker.stream for worker in attempt.live.workers if worker.is_alive} if attempt.live else ()
        climbs = ((stream.rank, rule.climb, stream in alive) for stream, rule in workers.items())
        leaks = _leaks(self.figure, climbs)
        # No other figure shows the loader's workers.
        return leaks if self.figure == names.LOADER_MEMORY else _untold(leaks, attempt)


def _check(has_data: bool, readings: int, climbs: Iterable[Climb], limits: Thresholds) -> Check:
    return check(
        "leaks",
        "memory_growth",
        has_data=has_data,
        has_enough=readings >= _LEAST_READINGS,
        is_in_doubt=any(climb.is_suspect for climb in climbs),
        limits=(limits.memory_mb, limits.memory_share),
    )


def _untold(leaks: list[Finding], attempt: Attempt) -> list[Finding]:
    """Memory by step and by heartbeat often show the same leak."""
    return [leak for leak in leaks if not any(is_same_problem(leak, other) for other in attempt.found)]


class _Leak(NamedTuple):
    foot: _Stair
    top: _Stair
    rank: int
    active: bool
    level: str = ""


def _leaks(metric: str, climbs: Iterable[tuple[int, Climb, bool]]) -> list[Finding]:
    """Each climb has its rank and whether that still runs. Ranks that leak together are one finding.

    So are all the climbs of a loader's workers, which start anew in each epoch.
    """
    leaks = []
    for rank, climb, is_running in climbs:
        ended = (*climb.ended, climb.last) if climb.last else climb.ended
        leaks += [_Leak(foot, top, rank, False, level) for foot, top, level in ended]
        leaks += [_Leak(climb.foot, climb.stairs[-1], rank, is_running)] if climb.foot else []
    groups: list[list[_Leak]] = []
    until = 0
    for leak in sorted(leaks):
        if not groups or (leak.foot.step > until and metric != names.LOADER_MEMORY):
            groups.append([])
            until = leak.top.step
        groups[-1].append(leak)
        until = max(until, leak.top.step)
    return [_describe(metric, group) for group in groups]


def _describe(metric: str, leaks: list[_Leak]) -> Finding:
    worst = max(leaks, key=lambda leak: leak.top.megabytes - leak.foot.megabytes)
    ranks, active = [leak.rank for leak in leaks], any(leak.active for leak in leaks)
    evidence = Evidence(leaks[0].foot.step, max(leak.top.step for leak in leaks), {}, active=active)
    low, high = (wording.number(stair.megabytes) for stair in (worst.foot, worst.top))
    advice = LOADER_ADVICE if metric == names.LOADER_MEMORY else STEP_ADVICE
    levels = {leak.level for leak in leaks}
    if levels == {"long"}:
        ending = ", and then stayed level for longer than that, as a cache does once it is full"
    elif all(levels):
        ending = f", and then levelled off: unless that was a cache that filled, {advice}"
    elif metric == names.LOADER_MEMORY and len(ranks) > len(set(ranks)):
        ending = f", and again after it was given back: {advice}"
    else:
        ending = f": {advice}"
    text = (
        f"{_WHAT[metric]} {'keeps' if evidence.active else 'kept'} growing on {phrases.ranks(ranks)} "
        f"{phrases.when(evidence)} (from {low} to {high} MB, "
        f"{wording.number(_slope(worst.foot, worst.top))} MB a step){ending}"
    )
    severity: Severity = "info" if levels == {"long"} else "warning"
    return phrases.finding("memory_growth", evidence, text, severity=severity, ranks=ranks)


def leaked_metric(finding: Finding) -> str | None:
    """Which memory a finding is about. A `Finding` has no field for it, so its message tells."""
    told = finding.message.lower() if finding.kind == "memory_growth" else ""
    return next((metric for metric, what in _WHAT.items() if told.startswith(what.lower())), None)
