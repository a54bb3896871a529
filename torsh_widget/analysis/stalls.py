"""When a worker that makes no progress counts as stalled, and what it is doing there."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .. import metric_names as names
from ..history.points import resolve
from ..history.spans import attempt_span
from ..history.store import History, raw_points
from ..history.stream import Stream
from ..protocol.content import Heartbeat
from .thresholds import Thresholds

STACK_SECONDS = 2.0  # from then on, an idle worker sends its stack

STEP_WORK = "data", "forward", "backward", "optimizer"

_RECENT_STEPS = 100
_RESTING_PERCENT = 10  # of a core, below which a process's own computing is no sign of work
_LATELY = 10.0  # seconds: a process's children are looked at only now and then
_BUSY_PERCENT = 50  # a run that was stored without `busy_until` has only its CPU to go by


class Stall(NamedTuple):
    stream: Stream
    heartbeat: Heartbeat  # its latest

    @property
    def step(self) -> int:
        return self.heartbeat.step or 0

    @property
    def is_waiting(self) -> bool:
        return is_waiting(self.heartbeat)


def is_waiting(heartbeat: Heartbeat) -> bool:
    """For other ranks."""
    return heartbeat.phase == "wait" or bool(heartbeat.collective)


def quiet_seconds(heartbeat: Heartbeat) -> float:
    """For how long the process has shown no sign of work."""
    if heartbeat.collective is None and heartbeat.system.get(names.CPU_PERCENT, 0) > _BUSY_PERCENT:
        return 0.0
    return heartbeat.idle - heartbeat.busy_until


def awaits_work(heartbeat: Heartbeat) -> bool:
    """Whether it rests between steps while its child processes work, or its reads and writes go on.

    A core of its own that is busy tells nothing, as a wait for a GPU that hangs keeps one busy.
    """
    if is_waiting(heartbeat) or heartbeat.awaits_workers or heartbeat.phase in STEP_WORK:
        return False
    is_resting = heartbeat.system.get(names.CPU_PERCENT, math.inf) < _RESTING_PERCENT
    return is_resting and quiet_seconds(heartbeat) < min(heartbeat.idle / 2, _LATELY)


def least_stall(limits: Thresholds) -> float:
    """No shorter standstill is a stall."""
    return math.inf if limits.hang_seconds == math.inf else min(limits.hang_seconds, limits.start_seconds)


def usual_step_seconds(history: History, stream: Stream, step: int | None) -> float | None:
    """The median of the steps before this one. None in start-up, when none has been timed."""
    if step is None or (first := stream.plan.first_step) is None:
        return None
    attempt = next(attempt for attempt in history.attempts(stream.rank) if attempt.stream is stream)
    _, last = attempt_span(attempt, names.STEP_TIME, last=step - 1) or (0, first)
    since = last - max(_RECENT_STEPS, (last - first) // _RECENT_STEPS)
    recent = resolve(raw_points(attempt, names.STEP_TIME, since, min(last, step - 1))).values
    recent = recent[np.isfinite(recent)]
    return float(np.median(recent)) / 1000 if len(recent) else None


def at_step(history: History, streams: Iterable[Stream], step: int, time: float = math.inf) -> str:
    """Such as "at step 30", or "after step 29" if the workers had ended that step by this time."""
    for stream in streams:
        attempt = next(attempt for attempt in history.attempts(stream.rank) if attempt.stream is stream)
        if not (resolve(raw_points(attempt, names.STEP_TIME, step, step)).times <= time).any():
            return f"at step {step:,}"
    return f"after step {step:,}"


def is_stalled(history: History, stream: Stream, index: int, limits: Thresholds) -> bool:
    """Whether, at this heartbeat, the worker has stood still for much longer than a step or a start."""
    heartbeat, log = stream.heartbeats[index], stream.heartbeat_log
    if heartbeat.is_paused or is_after_training(stream, heartbeat):
        return False
    if not log.has_stood_still(index, least_stall(limits)):
        return False
    if (usual := usual_step_seconds(history, stream, heartbeat.step)) is not None:
        for_work = limits.start_seconds if awaits_work(heartbeat) else 0.0
        return log.has_stood_still(index, max(limits.hang_seconds, limits.hang_steps * usual, for_work))
    # A wait for a GPU or for NCCL keeps a core busy.
    is_quiet = is_waiting(heartbeat) or quiet_seconds(heartbeat) > limits.start_seconds
    return (
        is_quiet
        and bool(heartbeat.stack or heartbeat.phase or heartbeat.collective)
        and log.has_stood_still(index, limits.start_seconds)
    )


def is_after_training(stream: Stream, heartbeat: Heartbeat) -> bool:
    """Whether the last step is done, and the script does something else by itself."""
    total, step = stream.plan.total_steps, heartbeat.step
    return bool(
        total and step is not None and step >= total - 1 and not (heartbeat.phase or heartbeat.collective)
    )


def is_still(earlier: Heartbeat, later: Heartbeat) -> bool:
    """No progress and no change of place between two heartbeats. A stack is only sent once idle."""
    return later.step == earlier.step and later.idle > earlier.idle and earlier.stack in ([], later.stack)


def last_heartbeat_step(stream: Stream) -> int:
    return (stream.heartbeat.step or 0) if stream.heartbeat else 0


def has_trained(stream: Stream) -> bool:
    """False for a rank that logs nothing, which shows neither progress nor the lack of it."""
    return stream.plan.first_step is not None
