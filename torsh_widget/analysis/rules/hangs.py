"""Have steps stopped while heartbeats go on, and whom do the others wait for?

Stalls of different ranks are matched by step, never by clock. A standstill that is stopped too soon to be
called a hang is told here too, as the `crash` or `lost` that ended it.
"""

from dataclasses import dataclass, replace
from typing import Literal

from typing_extensions import Self

from ... import metric_names as names, wording
from ...history.store import History
from ...history.stream import Stream
from ..endings import was_interrupted
from ..engine import phrases
from ..engine.checks import Check, check, is_watched
from ..engine.rule import Attempt, WorkerRule
from ..finding import Finding, Kind, Severity
from ..hang_cause import hang_cause
from ..last_hang import LastHang, last_hang
from ..stalls import (
    STACK_SECONDS,
    Stall,
    at_step,
    has_trained,
    is_stalled,
    is_still,
    last_heartbeat_step,
    least_stall,
    usual_step_seconds,
)
from ..thresholds import Thresholds

_SAME_STEP = 2  # how far apart the ranks of a synchronous job can stop

_Course = Literal["goes on", "stopped", "recovered"]


@dataclass(frozen=True)
class Hangs(WorkerRule):
    stalls: tuple[Stall, ...] = ()
    start: Stall | None = None  # the latest before a step was timed

    def advanced(self, history: History, limits: Thresholds, stream: Stream, start: int) -> Self:
        stalls, at_start, heartbeats, least = self.stalls, self.start, stream.heartbeats, least_stall(limits)
        for index, heartbeat in enumerate(heartbeats[start:], start):
            earlier = heartbeats[index - 1]
            if stalls and stalls[-1].heartbeat is earlier and is_still(earlier, heartbeat):
                stalls = (*stalls[:-1], Stall(stream, heartbeat))
            elif heartbeat.idle > least and is_stalled(history, stream, index, limits):
                if usual_step_seconds(history, stream, heartbeat.step) is None:
                    at_start = Stall(stream, heartbeat)
                else:
                    stalls = (*stalls, Stall(stream, heartbeat))
        return (
            self
            if stalls is self.stalls and at_start is self.start
            else replace(self, stalls=stalls, start=at_start)
        )

    def checks(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Check]:
        """A hang is judged against the time that steps take."""
        has_data = any(map(is_watched, workers)) and names.STEP_TIME in attempt.history.metrics
        limits = attempt.limits.hang_seconds, attempt.limits.hang_steps
        return [check("hangs", "hang", has_data=has_data, limits=limits)]

    def findings(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Finding]:
        """A hang takes every rank of the attempt: while one makes progress, the others merely wait."""
        stalls = sorted((s for rule in workers.values() for s in rule.stalls), key=lambda stall: stall.step)
        starts = [rule.start for rule in workers.values() if rule.start]
        streams, found = list(workers), []
        # The workers of these stalls have not moved since.
        last = [s for s in (*stalls, *starts) if not s.stream.has_ended and s.heartbeat is s.stream.heartbeat]
        if any(map(has_trained, streams)):
            last = [stall for stall in last if has_trained(stall.stream) or stall.heartbeat.step is not None]
        if fatal := last_hang(attempt, streams):
            last = fatal.stalls
            found.append(_describe(attempt, last, streams, "stopped", fatal))
        elif last and _have_the_others_finished(last, streams, None):
            last += _bystanders(last, streams)
            goes_on = attempt.live is not None and attempt.live.status == "stalled"
            found.append(_describe(attempt, last, streams, "goes on" if goes_on else "stopped"))
        if found:
            step = min((stall.step for stall in last if stall.heartbeat.step is not None), default=0)
            stalls = [stall for stall in stalls if stall.step < step]
        if len(starts) == len(streams) and not (found and _is_start_up(attempt.history, last)):
            found.append(_describe(attempt, starts, streams, "recovered"))
        while stalls:
            until = stalls[0].step + _SAME_STEP
            together = [
                *{stall.stream.id: stall for stall in reversed(stalls) if stall.step <= until}.values()
            ]
            stalls = [stall for stall in stalls if stall.step > until]
            if _have_the_others_finished(together, streams, until):
                recovered = all(last_heartbeat_step(stall.stream) > stall.step for stall in together)
                found.append(_describe(attempt, together, streams, "recovered" if recovered else "stopped"))
        return found


def _have_the_others_finished(stalls: list[Stall], streams: list[Stream], by_step: int | None) -> bool:
    """Whether that is why they have no stall. Beside ranks that train, one that logs nothing needs none."""
    stalled, is_training = {stall.stream for stall in stalls}, any(map(has_trained, streams))
    others = (s for s in streams if s not in stalled and (has_trained(s) or not is_training))
    return all(s.has_finished and (by_step is None or last_heartbeat_step(s) <= by_step) for s in others)


def _bystanders(stalls: list[Stall], streams: list[Stream]) -> list[Stall]:
    """Ranks that log nothing show no progress at any time, but they do show where they stand."""
    stalled = {stall.stream for stall in stalls}
    return [
        Stall(stream, stream.heartbeat)
        for stream in streams
        if stream not in stalled
        and not stream.has_ended
        and stream.heartbeat
        and stream.heartbeat_log.has_stood_still(len(stream.heartbeats) - 1, STACK_SECONDS)
    ]


def _is_start_up(history: History, stalls: list[Stall]) -> bool:
    stall = next((stall for stall in stalls if has_trained(stall.stream)), stalls[0])
    return usual_step_seconds(history, stall.stream, stall.heartbeat.step) is None


def _severity(stalls: list[Stall], course: _Course, *, is_start_up: bool) -> Severity:
    """In start-up, a script may wait for anything before its first batch, and rank 0 for an unseen rank."""
    if not is_start_up:
        return "warning" if course == "recovered" else "error"
    if course == "recovered":
        return "info"
    beats = [stall.heartbeat for stall in stalls]
    if len(stalls) == 1 and stalls[0].is_waiting:
        is_sure = beats[0].collective == "init_process_group" or stalls[0].stream.rank > 0
    else:
        is_sure = any(b.phase or b.collective or b.awaits_workers or b.step is not None for b in beats)
    return "error" if is_sure else "warning"


def _when(history: History, stalls: list[Stall], step: int) -> str:
    stall = next(stall for stall in stalls if stall.heartbeat.step == step)
    return at_step(history, [stall.stream], step, stall.heartbeat.time)


def _describe(
    attempt: Attempt,
    stalls: list[Stall],
    streams: list[Stream],
    course: _Course,
    fatal: LastHang | None = None,
) -> Finding:
    stalled, is_now = {stall.stream for stall in stalls}, course == "goes on"
    step = min((stall.heartbeat.step for stall in stalls if stall.heartbeat.step is not None), default=None)
    finished = [
        stream.rank
        for stream in streams
        if stream not in stalled and stream.has_finished and (has_trained(stream) or course != "recovered")
    ]
    is_brief = fatal is not None and fatal.is_brief
    cause = hang_cause(
        stalls, finished, streams[0].world, is_now=is_now, is_brief=is_brief, is_over=bool(fatal)
    )
    steps = (stall.heartbeat.step for stall in cause.stalls)
    step = min((one for one in steps if one is not None), default=step)
    when = "before its first step" if step is None else _when(attempt.history, [*cause.stalls, *stalls], step)
    seconds = fatal.seconds if fatal else min(stall.heartbeat.idle for stall in stalls)
    kind: Kind = "hang"
    if fatal and is_brief:
        kind = "crash" if any(map(was_interrupted, streams)) else "lost"
        text = (
            f"{fatal.ending}. For its last {wording.duration(seconds)}, {when}, {cause.text}. "
            f"That is too short to tell a pause from a hang. If it was no pause, {cause.advice}"
        )
    elif fatal:
        lasted = f"After about {wording.duration(seconds)}, " if seconds > STACK_SECONDS else "Then "
        text = f"the job hung {when}, and {cause.text}: {cause.advice}. {lasted}{fatal.ending}"
    else:
        stopped = "has made no progress" if is_now else "stood still"
        text = f"the job {stopped} for {wording.duration(seconds)} {when}, and {cause.text}: {cause.advice}"
    phases = {stall.heartbeat.phase for stall in cause.stalls if not stall.is_waiting and cause.ranks}
    severity = _severity(stalls, course, is_start_up=_is_start_up(attempt.history, stalls))
    severity = "warning" if cause.is_at_work and severity == "error" else severity
    return Finding(
        kind,
        "error" if fatal else severity,
        tuple(sorted(cause.ranks)),
        phases.pop() if len(phases) == 1 else None,
        step,
        step,
        None,
        phrases.sentence(text),
        # Like a crash, a hang that brought the job down stays active until the job restarts.
        is_now or (fatal is not None and attempt.live is not None),
        cause.where,
    )
