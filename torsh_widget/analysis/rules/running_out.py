"""Will memory or the disk be full before the job ends?

It is a forecast from an attempt's latest heartbeats, so it is withdrawn when the growth stops.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from ... import metric_names as names, wording
from ...history.stream import Stream
from ..engine import phrases
from ..engine.checks import Check, check
from ..engine.episodes import Evidence
from ..engine.extent import planned_steps
from ..engine.rule import Attempt, WorkerRule
from ..finding import Finding, Severity
from ..forecasts import LEAST_MB, LEAST_SECONDS, LEAST_STEPS, Growth, Resource, growths
from .memory import LOADER_ADVICE, STEP_ADVICE, leaked_metric

# What is not known to be the job's may be a neighbour's, which comes and goes.
_UNKNOWN_SECONDS, _UNKNOWN_REACH = 600.0, 3.0
_AGE_SHARE, _LONG_SECONDS = 0.05, 120.0  # in an older job, a growth must last longer to count
_REACH_A_SECOND = 0.5  # start-up and a young cache look even for a few seconds
_WRITTEN_SHARE = 0.6
_FIRST_EPOCHS = 1.25  # a cache of the data fills until about then
_MINOR_SHARE = 0.2  # of the largest rank's growth: a rank with less is not named
_NEARLY_FULL, _LAST_SECONDS = 0.25, 5.0  # of the growth, and at its pace
_LEAST_READINGS = 8

_NO_MEMORY = r"MemoryError|out of memory|can(not|'t) allocate|unable to (allocate|mmap)|bad_alloc"
_ERRORS: dict[Resource, re.Pattern[str]] = {
    "memory": re.compile(rf"^(?!.*CUDA).*({_NO_MEMORY}|signal: Killed|exited unexpectedly)", re.I | re.S),
    "address space": re.compile(rf"^(?!.*CUDA).*({_NO_MEMORY})", re.I | re.S),
    "GPU memory": re.compile(r"CUDA.*out of memory|OutOfMemoryError|ALLOC_FAILED", re.I | re.S),
    "disk": re.compile(r"No space left|quota exceeded|file write failed|unexpected pos", re.I),
}
_NAMES: dict[Resource, str] = {
    "memory": "host memory",
    "address space": "the address space that ulimit -v allows",
    "GPU memory": "GPU memory",
    "disk": "the working disk",
}
_OF_THE_HOST = names.STEP_MEMORY, names.MEMORY, names.LOADER_MEMORY
_LEAKS: dict[Resource | None, tuple[str, ...]] = {
    "memory": _OF_THE_HOST,
    "address space": _OF_THE_HOST,
    "GPU memory": (names.STEP_MEMORY, names.GPU_MEMORY),
}
_UNKNOWN: dict[Resource, tuple[str, str]] = {
    "memory": ("the training processes or their loaders", "look at other processes, and at /dev/shm"),
    "GPU memory": ("this job's tensors", "see with nvidia-smi what else uses the GPU"),
    "disk": ("this job's writes", "see what else writes to that disk, or free some space"),
}


class _Forecast(NamedTuple):
    """For one host's memory, one GPU, one process's address space or one disk."""

    lead: Growth  # the one that takes most
    takers: list[Growth]  # those of the job's that are worth naming
    slope: float  # of all together
    size: float

    @property
    def steps_left(self) -> float:
        return self.lead.left_at_peaks / self.slope

    @property
    def seconds_left(self) -> float:
        return self.steps_left * self.lead.seconds_a_step


@dataclass(frozen=True)
class RunningOut(WorkerRule):
    def checks(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Check]:
        """Only where the room is measured, which it is not in another tool's log or an older run."""
        measured = [s for s in workers if s.heartbeat and names.MEMORY_LEFT in s.heartbeat.system]
        if not measured:
            return []
        known = measured[0].system
        memory = "memory" if names.GPU_MEMORY_LEFT in known else "host memory"
        return [
            check(
                f"running out of {memory}" + (" or disk" if names.DISK_LEFT in known else ""),
                "running_out",
                has_data=True,
                has_enough=any(map(_has_enough, measured)),
                limits=(attempt.limits.running_out_hours,),
            )
        ]

    def findings(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Finding]:
        if attempt.limits.running_out_hours == math.inf:
            return []
        alive = (
            {worker.stream for worker in attempt.live.workers if not worker.has_ended} if attempt.live else ()
        )
        pools: dict[tuple[Resource, object], list[Growth]] = defaultdict(list)
        for stream in workers:
            for growth in growths(stream, stream not in alive):
                pools[growth.gauge.resource, _sharers(growth)].append(growth)
        due: dict[Resource, list[_Forecast]] = defaultdict(list)
        for (resource, _), pool in pools.items():
            forecasts = _of_disk(pool) if resource == "disk" else _of_memory(pool)
            due[resource] += [one for one in forecasts if _is_due(one, attempt)][:1]
        # Both limits may be near for one leak, and only the nearer matters.
        kinds = [due["GPU memory"], due["disk"], min(due["memory"], due["address space"], key=_soonest)]
        return [_describe(forecasts, attempt, list(workers), bool(alive)) for forecasts in kinds if forecasts]


def _has_enough(stream: Stream) -> bool:
    """Whether it has trained long enough for any growth to count, and a cache to show as one."""
    recent = stream.heartbeats[-_LEAST_READINGS:]
    first, step = stream.plan.first_step, recent[-1].step
    if len(recent) < _LEAST_READINGS or first is None or step is None or step - first < 2 * LEAST_STEPS:
        return False
    began = next(heartbeat for heartbeat in stream.heartbeats if heartbeat.step is not None)
    return recent[-1].time - began.time >= 2 * LEAST_SECONDS


def _sharers(growth: Growth) -> object:
    """Stands for those who draw on the same room."""
    stream = growth.stream
    if growth.gauge.resource == "memory":
        return stream.hello.host if stream.hello else "", growth.limit
    return None if growth.gauge.resource == "disk" else (stream.id, growth.gauge.left)


def _of_memory(pool: list[Growth]) -> Iterator[_Forecast]:
    own = [growth for growth in pool if growth.gauge.taker != "unknown"]
    unknown = [growth for growth in pool if growth.gauge.taker == "unknown"]
    if own:
        lead = max(own, key=lambda growth: growth.slope)
        named = [growth for growth in own if growth.slope >= _MINOR_SHARE * lead.slope]
        slope = sum(growth.slope for growth in own)
        # Ranks may each have a cgroup of their own, or hold the same shared memory.
        seen = next((one for one in unknown if one.stream.id == lead.stream.id), None)
        if seen:
            slope = max(min(slope, seen.slope), lead.slope)
        yield _Forecast(lead, named, slope, sum(growth.size for growth in own))
    for growth in unknown:
        # Where the job's own growth explains it, that has been judged.
        if sum(one.slope for one in own) < growth.slope / 2:
            yield _Forecast(growth, [], growth.slope, growth.size)


def _of_disk(pool: list[Growth]) -> Iterator[_Forecast]:
    """Ranks on any hosts may share a disk, and each then sees all of its growth."""
    for growth in sorted(pool, key=lambda growth: growth.left / growth.slope)[:1]:
        alike = [one for one in pool if abs(one.left - growth.left) <= max(growth.size, one.size) / 2]
        most = max(one.written for one in alike)
        is_own = sum(one.written for one in alike) >= _WRITTEN_SHARE
        writers = [one for one in alike if is_own and one.written >= _MINOR_SHARE * most]
        yield _Forecast(growth, writers, growth.slope, growth.size)


def _is_due(forecast: _Forecast, attempt: Attempt) -> bool:
    lead, plan = forecast.lead, forecast.lead.stream.plan
    reach = min(lead.reach, _REACH_A_SECOND * lead.seconds)
    least_seconds = max(LEAST_SECONDS, min(_AGE_SHARE * lead.age, _LONG_SECONDS))
    if not forecast.takers:
        reach, least_seconds = min(reach, _UNKNOWN_REACH), _UNKNOWN_SECONDS
    if forecast.size < max(LEAST_MB, lead.left / reach) or lead.seconds < least_seconds:
        return False
    full_at = lead.step + forecast.steps_left
    filled_at = (plan.first_step or 0) + _FIRST_EPOCHS * (plan.epoch_steps or 0)
    if lead.step < filled_at < full_at:
        return False
    if (end := _last_step(attempt, lead)) is not None:
        return full_at < end
    return forecast.seconds_left < 3600 * attempt.limits.running_out_hours


def _last_step(attempt: Attempt, growth: Growth) -> float | None:
    """None for a job that has gone past its plan, too."""
    end: float | None = growth.stream.plan.total_steps
    if end is None and attempt.live is not None:
        end = planned_steps(attempt.history, growth.step)
    return end if end and end >= growth.step else None


def _soonest(forecasts: list[_Forecast]) -> float:
    return min((forecast.seconds_left for forecast in forecasts), default=math.inf)


def _has_run_out(forecast: _Forecast, streams: list[Stream], found: list[Finding]) -> bool:
    """Whether the job went down with an error that says so, or with none when next to nothing was left."""
    lead = forecast.lead
    errors = [stream.goodbye.error or "" for stream in streams if stream.goodbye]
    if any(_ERRORS[lead.gauge.resource].search(error[:1000]) for error in errors):
        return lead.left_at_peaks <= 2 * forecast.size
    is_near = lead.left_at_peaks <= _NEARLY_FULL * forecast.size or forecast.seconds_left <= _LAST_SECONDS
    # Only memory kills. A full disk takes the journal with it, and so the goodbye.
    is_silent = lead.gauge.resource in ("memory", "disk") and any(one.kind == "lost" for one in found)
    return is_near and is_silent


def _describe(forecasts: list[_Forecast], attempt: Attempt, streams: list[Stream], active: bool) -> Finding:
    """The first to be full stands for all."""
    forecast = min(forecasts, key=lambda one: one.seconds_left)
    lead, resource = forecast.lead, forecast.lead.gauge.resource
    takers = [growth for one in forecasts for growth in one.takers] if forecast.takers else []
    what = _NAMES[resource]
    if resource == "memory" and lead.limit:
        what += f" (the cgroup's limit of {_size(lead.limit)})"
    if lead.stream.hello and len({stream.hello.host for stream in streams if stream.hello}) > 1:
        what += f" on {lead.stream.hello.host}"
    severity: Severity = "warning"
    end = _last_step(attempt, lead)
    when = f"in about {wording.duration(_roughly(max(forecast.seconds_left, 1)))}"
    when += f", near step {lead.step + round(_roughly(forecast.steps_left)):,}"
    when += f" of {end:,.0f}" if end else ""
    if active:
        head = (
            f"{what} will be full {when}" if lead.left else f"{what} has been full since step {lead.step:,}"
        )
    elif _has_run_out(forecast, streams, attempt.found):
        head, severity = f"{what} ran out after step {lead.step:,}, and the job went down", "error"
    else:
        head = f"when the job ended, {what} would have been full {when}"
        if end is None and all(stream.has_finished for stream in streams):
            severity = "info"
    cause, advice = _cause(forecast, takers, active)
    evidence = Evidence(min(one.first_step for one in [lead, *takers]), lead.step, {}, active=active)
    text = f"{head}. {cause[0].upper()}{cause[1:]} {phrases.when(evidence)}"
    text += "" if severity == "error" or not lead.left else f", with {_size(lead.left)} left"
    ranks = [growth.stream.rank for growth in takers]
    return phrases.finding("running_out", evidence, f"{text}: {advice}", severity=severity, ranks=ranks)


def _cause(forecast: _Forecast, takers: list[Growth], active: bool) -> tuple[str, str]:
    """Who takes the room and how fast, and what to do."""
    resource, pace = forecast.lead.gauge.resource, f"{wording.number(forecast.slope, 2)} MB a step"
    if not takers:
        whose, advice = _UNKNOWN[resource]
        return f"something other than {whose} {'has taken' if active else 'took'} {pace}", advice
    ranks = {growth.stream.rank for growth in takers}
    who, taker = phrases.ranks(ranks), forecast.lead.gauge.taker
    is_plural = len(ranks) > 1 or taker == "loader"
    if resource == "disk":
        advice = "keep fewer checkpoints, or write them elsewhere"
    elif taker == "loader":
        who, advice = f"the DataLoader workers of {who}", LOADER_ADVICE
    else:
        advice = STEP_ADVICE
    verb = f"{'have' if is_plural else 'has'} taken" if active else "took"
    return f"{who} {verb} {pace}", advice


def _roughly(value: float) -> float:
    return float(f"{value:.2g}")


def _size(megabytes: float) -> str:
    return f"{megabytes:,.0f} MB" if megabytes < 10 * 1024 else f"{wording.number(megabytes / 1024)} GB"


def short_resource(finding: Finding) -> Resource | None:
    """What a finding says is running out. A `Finding` has no field for it, so its message tells."""
    told = (
        finding.message.lower().removeprefix("when the job ended, ") if finding.kind == "running_out" else ""
    )
    return next((resource for resource, name in _NAMES.items() if told.startswith(name.lower())), None)


def tells_of(shortage: Finding, leak: Finding) -> bool:
    """Whether a `running_out` finding says all that a `memory_growth` finding does. Both stay in the list."""
    metric = leaked_metric(leak)
    if (
        metric is None
        or shortage.severity == "info"
        or metric not in _LEAKS.get(short_resource(shortage), ())
    ):
        return False
    is_same_place = (metric == names.LOADER_MEMORY) == (LOADER_ADVICE in shortage.message)
    is_then = (leak.last_step or 0) >= (shortage.first_step or 0)
    return is_same_place and is_then and set(leak.ranks) <= set(shortage.ranks)
