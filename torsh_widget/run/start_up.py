"""What no rule can judge in a job that has not got going: ranks that are absent, and a standstill."""

from collections import defaultdict

from .. import metric_names as names, wording
from ..analysis.engine import phrases
from ..analysis.finding import Severity
from ..analysis.hang_cause import place_of
from ..analysis.stalls import STACK_SECONDS, is_waiting, quiet_seconds
from ..history.spans import attempt_span
from ..history.store import History
from ..history.stream import Stream
from .state import RunState

_MOST_PLACES = 3


def absent_ranks(state: RunState) -> list[int]:
    """The ranks of the current attempt's world that have sent nothing, and that no other speaks for."""
    live = state.liveness()
    if len(live.workers) >= live.world or state.is_loading:
        return []
    streams = {worker.stream for worker in live.workers}
    seen = {attempt.rank for attempt in state.history.attempt_index.attempts if attempt.stream in streams}
    return [rank for rank in range(live.world) if rank not in seen]


def standstill(state: RunState) -> tuple[Severity, str] | None:
    """Where and for how long a job stands still that has no step time to judge a hang by."""
    live = state.liveness()
    alive = [worker.stream for worker in live.workers if worker.is_alive]
    if live.status != "running" or live.rest or live.is_cut_off or state.is_loading or not alive:
        return None
    beats = [stream.heartbeat for stream in alive if stream.heartbeat]
    if len(beats) < len(alive) or (idle := min(beat.idle for beat in beats)) <= STACK_SECONDS:
        return None
    logging = [stream for stream in alive if stream.plan.first_step is not None]
    if logging and all(_has_timed_a_step(state.history, stream) for stream in logging):
        return None
    # A stack that changes is work, such as a download or a compilation.
    limit = state.thresholds.hang_seconds
    is_stuck = all(s.heartbeat_log.has_stood_still(len(s.heartbeats) - 1, limit) for s in alive)
    is_busy = any(not is_waiting(beat) and quiet_seconds(beat) < min(limit, beat.idle) for beat in beats)
    is_stuck &= not is_busy
    how = "been busy" if is_busy else "stood still" if is_stuck else "shown no progress"
    return "warning" if is_stuck else "info", (
        f"No step has {'been timed' if logging else 'ended'} yet, and the job has "
        f"{how} for {wording.duration(idle)}{_places(alive)}. "
        "Start-up can take any time, so this need not be a hang."
    )


def _has_timed_a_step(history: History, stream: Stream) -> bool:
    return any(
        attempt.stream is stream and attempt_span(attempt, names.STEP_TIME)
        for attempt in history.attempts(stream.rank)
    )


def _places(streams: list[Stream]) -> str:
    """The rarest place first."""
    by_place = defaultdict(list)
    for stream in streams:
        if (beat := stream.heartbeat) and (beat.phase or beat.stack):
            by_place[place_of(beat)].append(stream.rank)
    parts = [
        place if streams[0].world == 1 else f"{phrases.ranks(ranks)} {place}"
        for place, ranks in sorted(by_place.items(), key=lambda item: len(item[1]))
    ]
    if len(parts) > _MOST_PLACES:
        parts[_MOST_PLACES:] = ["others elsewhere"]
    return f"{' ' if streams[0].world == 1 else ', with '}{', '.join(parts)}" if parts else ""
