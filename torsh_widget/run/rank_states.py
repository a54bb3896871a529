"""How each rank stands now, or stood at an earlier step."""

from bisect import bisect_right
from typing import NamedTuple

from ..analysis.endings import own_calls, was_interrupted
from ..analysis.engine.rule import Attempt
from ..analysis.figures import memory_in_use
from ..analysis.last_hang import last_hang
from ..analysis.liveness import Liveness, Status, Worker
from ..analysis.stalls import is_stalled
from ..analysis.thresholds import Thresholds
from ..history.restarts import RankAttempt
from ..history.spans import attempt_span
from ..history.store import History
from ..history.stream import Stream
from ..protocol.content import Heartbeat
from .covered_steps import Covered

_SILENT_SECONDS = 3.0  # heartbeats come once a second


class RankState(NamedTuple):
    rank: int
    stream: Stream  # another rank's, if that reports for this one
    status: Status
    words: str
    last_step: int | None = None
    idle: float | None = None  # seconds since its last progress
    is_silent: bool = False  # `idle` then grows with no news to say so
    memory: float | None = None
    stack: str = ""
    tone: str | None = None  # the condition whose colour it has, where that is not its status


def is_silent(worker: Worker) -> bool:
    """Whether its heartbeats are overdue, though it may not yet count as lost."""
    return worker.is_alive and worker.silence >= _SILENT_SECONDS


def rank_states(history: History, live: Liveness, steps: Covered, limits: Thresholds) -> list[RankState]:
    """By rank. A rank that got no further than these steps is shown as it ended, or as it is now."""
    workers = {worker.stream: worker for worker in live.workers}
    states, stuck_at = [], _where_stuck(history, live, limits)
    for rank in history.ranks:
        if steps.is_newest:
            if not (current := [one for one in history.attempts(rank) if one.stream in workers]):
                continue
            newest = max(reversed(current), key=lambda one: one.stream.rank == rank)
            stream, span = newest.stream, attempt_span(newest, None)
            state = _now(rank, workers[stream], live)
        else:
            if (attempt := _attempt_at(history, rank, steps)) is None:
                continue
            stream, whole = attempt.stream, attempt_span(attempt, None)
            last = min(steps.last, attempt.superseded_from - 1)
            if whole is not None and whole[1] > last:
                state = _then(rank, stream, last, history, limits)
            else:
                state = _now(rank, workers.get(stream) or _ended(stream), live)
            span = attempt_span(attempt, None, last=last)
        if stream in stuck_at and state.status == "failed":
            stack = f"{state.stack.rstrip()}\n\nBefore it failed, it was stuck at:\n{stuck_at[stream]}"
            state = state._replace(stack=stack.lstrip())
        memory = state.memory if stream.rank == rank else None
        states.append(state._replace(last_step=span[1] if span else None, memory=memory))
    return states


def _where_stuck(history: History, live: Liveness, limits: Thresholds) -> dict[Stream, str]:
    """The stacks of ranks that hung the job and then failed elsewhere, as on finding their peers gone."""
    hang = last_hang(Attempt(history, live, [], limits), [worker.stream for worker in live.workers])
    return {
        stall.stream: "\n".join(stack)
        for stall in (hang.stalls if hang else ())
        if (stack := stall.heartbeat.stack)
        and not stall.is_waiting
        and stack[-1] not in own_calls(stall.stream)
    }


def _attempt_at(history: History, rank: int, steps: Covered) -> RankAttempt | None:
    """The one whose values the plots show at the last of these steps, or else one that logged none."""
    kept = [one for one in history.attempts(rank) if not one.only_adds and one.superseded_from > steps.first]
    begun = [one for one in kept if (first := one.stream.plan.first_step) is not None and first <= steps.last]
    return next(reversed(begun or [one for one in kept if one.stream.plan.first_step is None]), None)


def _ended(stream: Stream) -> Worker:
    """A worker of an earlier attempt."""
    return Worker(stream, "finished" if stream.has_finished else "failed" if stream.has_ended else "lost", 0)


def _doing(heartbeat: Heartbeat) -> str | None:
    return heartbeat.collective or heartbeat.phase


def _now(rank: int, worker: Worker, live: Liveness) -> RankState:
    stream, heartbeat = worker.stream, worker.stream.heartbeat
    is_out_of_contact = worker.status == "lost" and stream.missed_by_relay
    words: str = "out of contact" if is_out_of_contact else worker.rest or worker.status
    tone: str | None = worker.rest
    if worker.status == "failed" and was_interrupted(stream):
        words = tone = "interrupted"
    if heartbeat is not None and (doing := _doing(heartbeat)) and not worker.rest:
        if worker.status in ("lost", "failed"):
            words += f", last seen in {doing}"
        elif worker.is_alive and heartbeat.stack:
            words += f" in {doing}"
    if live.is_cut_off and worker.is_alive:
        words, tone = f"last seen {words}", "disconnected"
    state = RankState(rank, stream, worker.status, words, memory=memory_in_use(stream.system), tone=tone)
    if stream.goodbye is not None:
        return state._replace(stack=stream.goodbye.traceback or "")
    if heartbeat is None or worker.status == "finished":
        return state
    state = state._replace(stack="\n".join(heartbeat.stack))
    if worker.is_alive and not is_silent(worker) and not live.is_cut_off:
        return state._replace(idle=heartbeat.idle)
    return state._replace(idle=heartbeat.idle + worker.silence, is_silent=True)


def _then(rank: int, stream: Stream, step: int, history: History, limits: Thresholds) -> RankState:
    """A worker that went on beyond this step, as its last heartbeat by then saw it."""
    state, heartbeats = RankState(rank, stream, "running", "running"), stream.heartbeats
    index = bisect_right(heartbeats, step, key=lambda beat: step if beat.step is None else beat.step) - 1
    if index < 0:
        return state
    heartbeat = heartbeats[index]
    state = state._replace(memory=memory_in_use(heartbeat.system))
    if heartbeat.step != step or heartbeat.idle < 1:
        return state
    state = state._replace(idle=heartbeat.idle, stack="\n".join(heartbeat.stack))
    if heartbeat.is_paused:
        return state._replace(words="paused", tone="paused")
    status: Status = "stalled" if is_stalled(history, stream, index, limits) else "running"
    where = f" in {doing}" if heartbeat.stack and (doing := _doing(heartbeat)) else ""
    return state._replace(status=status, words=status + where)
