"""Will memory or the disk be full before the job ends?

It is a forecast from an attempt's latest heartbeats, so it is withdrawn when the growth stops.
"""

import math
import re
from collections import defaultdict
from dataclasses import dataclass

from typing_extensions import Self

from ... import metric_names as names, wording
from ...history.stream import Stream
from ..engine import phrases
from ..engine.checks import Check, check
from ..engine.episodes import Evidence
from ..engine.rule import Attempt, WorkerRule
from ..finding import Finding, Severity
from ..forecasts import LEAST_SECONDS, LEAST_STEPS, Growth, Resource
from ..shortages import (
    Forecast,
    fills_too_soon,
    forecasts_by_room,
    is_in_doubt,
    is_trusted,
    planned_end,
    still_running,
)
from ..stalls import last_heartbeat_step
from .memory import LOADER_ADVICE, STEP_ADVICE, leaked_metric

_NEARLY_FULL, _LAST_SECONDS = 0.25, 5.0  # of the growth, and at its pace
_LEAST_READINGS = 8
_AT_HAND_SECONDS = 1.5  # a nearer step may have passed by the next heartbeat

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
                is_in_doubt=any(
                    is_in_doubt(one, attempt) for pool in forecasts_by_room(attempt, workers) for one in pool
                ),
                limits=(attempt.limits.running_out_hours,),
            )
        ]

    def findings(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Finding]:
        if attempt.limits.running_out_hours == math.inf:
            return []
        due: dict[Resource, list[Forecast]] = defaultdict(list)
        for pool in forecasts_by_room(attempt, workers):
            for first in [one for one in pool if is_trusted(one) and fills_too_soon(one, attempt)][:1]:
                due[first.lead.gauge.resource].append(first)
        active = bool(still_running(attempt))
        if not active:
            due |= {key: fatal for key, fatal in _fatal(attempt, list(workers)).items() if key not in due}
        # Both limits may be near for one leak, and only the nearer matters.
        kinds = [due["GPU memory"], due["disk"], min(due["memory"], due["address space"], key=_soonest)]
        return [_describe(forecasts, attempt, list(workers), active) for forecasts in kinds if forecasts]


def _fatal(attempt: Attempt, streams: list[Stream]) -> dict[Resource, list[Forecast]]:
    """The job's own growths that it died of, even if they were too brief to be trusted as forecasts."""
    fatal: dict[Resource, list[Forecast]] = defaultdict(list)
    if any(one.kind in ("crash", "lost") for one in attempt.found):
        for pool in forecasts_by_room(attempt, streams, in_hindsight=True):
            for one in pool:
                if one.takers and _has_run_out(one, streams, attempt.found):
                    fatal[one.lead.gauge.resource].append(one)
    return fatal


def _has_enough(stream: Stream) -> bool:
    """Whether it has trained long enough for any growth to count, and a cache to show as one."""
    recent = stream.heartbeats[-_LEAST_READINGS:]
    first, step = stream.plan.first_step, recent[-1].step
    if len(recent) < _LEAST_READINGS or first is None or step is None or step - first < 2 * LEAST_STEPS:
        return False
    began = next(heartbeat for heartbeat in stream.heartbeats if heartbeat.step is not None)
    return recent[-1].time - began.time >= 2 * LEAST_SECONDS


def _soonest(forecasts: list[Forecast]) -> float:
    return min((forecast.seconds_left for forecast in forecasts), default=math.inf)


def _has_run_out(forecast: Forecast, streams: list[Stream], found: list[Finding]) -> bool:
    """Whether the job went down with an error that says so, or with none when next to nothing was left."""
    lead = forecast.lead
    errors = [stream.goodbye.error or "" for stream in streams if stream.goodbye]
    if any(_ERRORS[lead.gauge.resource].search(error[:1000]) for error in errors):
        return lead.left_at_peaks <= 2 * forecast.size
    is_near = lead.left_at_peaks <= _NEARLY_FULL * forecast.size or forecast.seconds_left <= _LAST_SECONDS
    # Only memory kills. A full disk takes the journal with it, and so the goodbye.
    is_silent = lead.gauge.resource in ("memory", "disk") and any(one.kind == "lost" for one in found)
    return is_near and is_silent


def _describe(forecasts: list[Forecast], attempt: Attempt, streams: list[Stream], active: bool) -> Finding:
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
    end = planned_end(attempt, lead)
    when = f"in about {wording.duration(_roughly(forecast.seconds_left))}"
    when += f", near step {lead.step + round(_roughly(forecast.steps_left)):,}"
    when += f" of {end:,.0f}" if end else ""
    # A reading may be some seconds old, and an allocator can go on for a while in the room that it has.
    last_step = last_heartbeat_step(lead.stream)
    is_at_hand = forecast.seconds_left - (last_step - lead.step) * lead.seconds_a_step < _AT_HAND_SECONDS
    if active and not lead.left:
        head = f"{what} has had next to no room left since step {lead.step:,}"
    elif active:
        head = f"{what} may be full at any moment" if is_at_hand else f"{what} will be full {when}"
    elif _has_run_out(forecast, streams, attempt.found):
        head, severity = f"{what} ran out near step {last_step:,}, and the job went down", "error"
    else:
        state = "was nearly full" if is_at_hand else f"would have been full {when}"
        head = f"when the job ended, {what} {state}"
        if end is None and all(stream.has_finished for stream in streams):
            severity = "info"
    cause, advice = _cause(forecast, takers, active)
    evidence = Evidence(min(one.first_step for one in [lead, *takers]), lead.step, {}, active=active)
    text = f"{head}. {cause[0].upper()}{cause[1:]} {phrases.when(evidence)}"
    text += "" if severity == "error" or not lead.left else f", with {_size(lead.left)} left"
    ranks = [growth.stream.rank for growth in takers]
    return phrases.finding("running_out", evidence, f"{text}: {advice}", severity=severity, ranks=ranks)


def _cause(forecast: Forecast, takers: list[Growth], active: bool) -> tuple[str, str]:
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
