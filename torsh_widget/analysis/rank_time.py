"""What one rank's time went to in one attempt: its steps from their rows, and the rest as it has told."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .. import metric_names as names
from ..history.points import FIRST
from ..history.restarts import RankAttempt
from ..history.spans import attempt_span
from ..history.store import History
from ..history.stream import Stream
from ..protocol import time_use
from ..protocol.content import Heartbeat
from ..protocol.limits import LATEST_TIME
from .engine.checks import is_watched
from .step_sums import StepSums, Sums, row_before, rows_at
from .timing import plausible


class Part(NamedTuple):
    name: str
    is_phase: bool = False  # it is one of the user's own


Seconds = dict[Part, float]

START_UP, TRAINING = Part("start-up"), Part("training")
DATA, RANKS = Part("waiting for data"), Part("waiting for ranks")
VALIDATION, CHECKPOINTS = Part("validation"), Part("checkpoints")
INFERENCE, AFTER_INFERENCE = Part("inference"), Part("after inference")
COLLECTION, RECOMPILATION = Part("garbage collection"), Part("recompilation")
PAUSED, DOWNTIME, REDONE, OTHER = Part("paused"), Part("downtime"), Part("steps done twice"), Part("other")

_ACTIVITIES = {
    time_use.VALIDATION: VALIDATION,
    time_use.CHECKPOINTS: CHECKPOINTS,
    time_use.INFERENCE: INFERENCE,
    time_use.AFTER_INFERENCE: AFTER_INFERENCE,
}
STALLS = {names.GC_PAUSE: COLLECTION, names.COMPILE_PAUSE: RECOMPILATION}
_WAITS = {"data": DATA, "wait": RANKS}


def holds_up_others(part: Part) -> bool:
    return part.is_phase or part in (VALIDATION, CHECKPOINTS, INFERENCE, COLLECTION, RECOMPILATION)


def of_rank(history: History, attempt: RankAttempt, sums: StepSums, length: float) -> tuple[Seconds, Seconds]:
    """Parts that add up to the attempt's `length`, and how much of each lay between two steps."""
    stream, told = attempt.stream, attempt.stream.time_use
    kept, redone = sums.of(history, attempt)
    in_steps, beside = _of_steps(kept, redone), _beside_steps(attempt, kept.plus(redone))

    first = attempt_span(attempt, names.STEP_TIME) or attempt_span(attempt, None)
    start_up = 0.0
    early = {Part(phase, True): seconds for phase, seconds in told.early_phases.items()}
    if first is not None and stream.started is not None and not attempt.only_adds:
        before_timing = sums.read(attempt, FIRST, first[0] - 1).beside_steps.values()
        known = told.early_activities + sum(early.values()) + sum(before_timing) / 1000
        known += _untimed_steps(attempt, first[0])
        start_up = max(0.0, _began(attempt, first[0]) - stream.started - known - _paused_at_start(stream))
        holder = TRAINING if first[0] < attempt.superseded_from else REDONE
        compiling = min(told.compiling, in_steps[holder])
        in_steps[holder] -= compiling
        start_up += compiling

    _take_out_stalls(in_steps, told)

    # Times that a job states may be of other work than this, or overlap.
    outside = _within({**beside, START_UP: start_up}, length)
    seconds = defaultdict(float, outside)
    for part, amount in _within(in_steps, length - sum(outside.values())).items():
        seconds[part] += amount
    rest = max(length - sum(seconds.values()), 0.0)
    is_starting = first is None and is_watched(stream) and not attempt.only_adds
    seconds[START_UP if is_starting else OTHER] += rest
    seconds[OTHER] += 0.0
    if names.WAIT_TIME not in attempt.by_metric and not seconds[RANKS]:
        del seconds[RANKS]
    between = {part: outside[part] - early.get(part, 0.0) for part in outside if holds_up_others(part)}
    between |= {AFTER_INFERENCE: seconds[AFTER_INFERENCE], OTHER: seconds[OTHER]}
    return dict(seconds), {} if first is None else between


def _of_steps(kept: Sums, redone: Sums) -> Seconds:
    training = max(kept.step - kept.data - kept.wait - sum(kept.in_steps.values()), 0.0)
    parts = {TRAINING: training, DATA: kept.data, RANKS: kept.wait, REDONE: redone.step}
    parts |= {Part(phase, True): spent for phase, spent in kept.in_steps.items()}
    return {part: milliseconds / 1000 for part, milliseconds in parts.items()}


def _take_out_stalls(in_steps: Seconds, told: time_use.TimeUse) -> None:
    """Those in steps that were done twice stay there, in proportion."""
    whole = sum(in_steps.values())
    kept = 1 - in_steps[REDONE] / whole if whole else 0.0
    for source, stalled in ((DATA, told.stalled_data), (TRAINING, told.stalled_work)):
        for cause, part in STALLS.items():
            if seconds := min(kept * stalled.get(cause, 0.0), in_steps[source]):
                in_steps[source] -= seconds
                in_steps[part] = in_steps.get(part, 0.0) + seconds


def _beside_steps(attempt: RankAttempt, rows: Sums) -> Seconds:
    told, heartbeat = attempt.stream.time_use, attempt.stream.heartbeat
    parts = defaultdict(float, {Part(phase, True): ms / 1000 for phase, ms in rows.beside_steps.items()})
    if heartbeat is not None:
        parts[PAUSED] = max(heartbeat.paused_seconds, 0.0)
        if phase := _phase_under_way(attempt, heartbeat):
            parts[_WAITS.get(phase) or Part(phase, True)] += max(heartbeat.idle, 0.0)
    for phase, seconds in told.phases.items():
        part = Part(phase, True)
        # A watch tells of phases that are also in rows, and each may be ahead of the other.
        in_rows = parts[part] + (told.early_phases.get(phase, 0.0) if attempt.tables else 0.0)
        parts[part] = max(in_rows, seconds) if told.is_watched else parts[part] + seconds
    parts.update(
        (_ACTIVITIES[name], seconds) for name, seconds in told.activities.items() if name in _ACTIVITIES
    )
    parts.update(
        (STALLS[cause], seconds) for cause, seconds in told.stalled_between.items() if cause in STALLS
    )
    return parts


def _phase_under_way(attempt: RankAttempt, heartbeat: Heartbeat) -> str | None:
    """The wait or the user's phase that the rank is in, or was killed in. No row has that time yet."""
    phase, is_starting = heartbeat.phase, not attempt.tables
    if attempt.stream.goodbye or phase in names.COMPUTE_PHASES or (is_starting and phase in _WAITS):
        return None
    return phase if last_row_time(attempt) < heartbeat.time - heartbeat.idle / 2 else None


def _within(parts: Seconds, room: float) -> Seconds:
    whole = sum(parts.values())
    return (
        parts
        if whole <= room or not whole
        else {part: max(room, 0.0) * one / whole for part, one in parts.items()}
    )


def _began(attempt: RankAttempt, step: int) -> float:
    """A step that was reported again, after a validation, has a later time than its end."""
    if len((timed := rows_at(attempt, names.STEP_TIME, step)).steps):
        starts = timed.times - np.nan_to_num(plausible(timed.values)) / 1000
        starts = np.append(starts, row_before(attempt, step).times)
    else:
        starts = rows_at(attempt, None, step).times
    return min(starts[np.isfinite(starts)].tolist(), default=0.0)


def _untimed_steps(attempt: RankAttempt, first_timed: int) -> float:
    """A job that only logs has trained before its first row, for about as long as before its second."""
    before, timed = row_before(attempt, first_timed), rows_at(attempt, names.STEP_TIME, first_timed)
    if not (len(before.steps) and len(timed.steps)):
        return 0.0
    step = int(before.steps[0])
    seconds = float(np.nan_to_num(plausible(timed.values))[-1]) / 1000
    return min(first_timed - step, max(step, 0) + 1) * seconds


def _paused_at_start(stream: Stream) -> float:
    """A notebook may make its Publisher in one cell and train in another."""
    seconds = 0.0
    for heartbeat in stream.heartbeats if stream.heartbeat and stream.heartbeat.paused_seconds else ():
        if heartbeat.paused_after is not None:
            break
        seconds = heartbeat.paused_seconds
    return seconds


def last_row_time(attempt: RankAttempt) -> float:
    """That of the last timed step. A job that is killed may have gone on after its last heartbeat."""
    if (span := attempt_span(attempt, names.STEP_TIME)) is None:
        return -math.inf
    times = rows_at(attempt, names.STEP_TIME, span[1]).times
    return float(times[times < LATEST_TIME].max(initial=-math.inf))
