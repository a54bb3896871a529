"""Did an attempt go down because it hung? Its timeouts and interrupts are then only how the hang ended."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from .. import metric_names as names
from ..history.points import LAST
from ..history.store import History
from ..history.stream import Stream
from . import endings
from .endings import SAME_MOMENT, STOP_SIGNALS
from .engine import phrases
from .engine.rule import Attempt
from .stalls import (
    STACK_SECONDS,
    STEP_WORK,
    Stall,
    awaits_work,
    has_trained,
    is_after_training,
    last_heartbeat_step,
    quiet_seconds,
    usual_step_seconds,
)
from .thresholds import Thresholds

_LOOK_BACK = 64  # heartbeats
_RECENTLY = 5.0  # seconds: a process's children are looked at only now and then


class LastHang(NamedTuple):
    stalls: list[Stall]  # of every rank that had not finished
    seconds: float
    ending: str  # how it ended, as a clause
    is_brief: bool = False  # it was stopped too soon to be told from a pause, so it is not called a hang


def gone_down(attempt: Attempt, streams: list[Stream]) -> list[Stream]:
    if attempt.live is None:
        return [stream for stream in streams if not stream.has_finished]
    return [worker.stream for worker in attempt.live.workers if worker.status in ("failed", "lost")]


def last_hang(attempt: Attempt, streams: list[Stream]) -> LastHang | None:
    """None while no rank is down, and if what brought the first one down was not the hang."""
    down, limits = gone_down(attempt, streams), attempt.limits
    if not down or math.inf in (limits.hang_seconds, limits.hang_steps):
        return None
    left = [stream for stream in streams if not stream.has_finished]
    if any(s.heartbeat is None or s.heartbeat.is_paused or s.missed_by_relay for s in left):
        return None
    if timed_out := [stream for stream in down if endings.has_timed_out(stream)]:
        return _up_to_a_timeout([stream for stream in streams if stream.heartbeat], timed_out)
    places = {}
    for stream in left:
        if (index := _still_at_the_end(stream)) is None:
            return None
        places[stream] = index
    # A handler of SIGTERM that calls `sys.exit` can make a stuck rank look finished.
    wait = next(Stall(stream, stream.heartbeats[index]) for stream, index in places.items())
    for stream in streams:
        index = _still_at_the_end(stream) if stream.has_finished else None
        if index is not None and not _ended_before(
            Stall(stream, stream.heartbeats[index]), wait, wait.heartbeat.idle
        ):
            places[stream] = index
    return _up_to_an_exit(streams, places, down) or _up_to_a_stop(attempt.history, limits, places, down)


def _last_stillness(stream: Stream, steps_since: int = 0) -> int | None:
    """The heartbeat at which it last stood still, if that was within moments of its newest."""
    beats, goodbye = stream.heartbeats, stream.goodbye
    for index in reversed(range(max(len(beats) - _LOOK_BACK, 0), len(beats))):
        beat = beats[index]
        if beat.time < beats[-1].time - 2 * SAME_MOMENT:
            break
        if (beats[-1].step or 0) - (beat.step or 0) > steps_since:
            break
        is_of_goodbye = goodbye is not None and 0 <= beat.time - goodbye.time < 1
        if not is_of_goodbye and stream.heartbeat_log.has_stood_still(index, STACK_SECONDS):
            return index
    return None


def _still_at_the_end(stream: Stream) -> int | None:
    """As `_last_stillness`, if nothing but its ending has moved it since: an exception, or a peer's death."""
    if (index := _last_stillness(stream)) is None:
        return None
    beats = stream.heartbeats
    is_last = len(beats) - 1 - index <= (stream.goodbye is not None)
    return index if is_last or beats[-1].killed or _has_raised_at(Stall(stream, beats[index])) else None


def _has_raised_at(stall: Stall) -> bool:
    return any(call in endings.own_calls(stall.stream) for call in stall.heartbeat.stack[-1:])


def _has_own_error(stream: Stream) -> bool:
    return bool(endings.error_of(stream)) and not (endings.is_echo(stream) or endings.was_interrupted(stream))


def _up_to_a_timeout(streams: list[Stream], timed_out: list[Stream]) -> LastHang | None:
    """A timeout proves the hang however short it was, unless the rank that was awaited had died."""
    waits = {stream: _wait_of(stream) for stream in timed_out}
    first = next(filter(has_trained, timed_out), timed_out[0])
    wait = waits[first]
    seconds = wait.stream.heartbeat_log.seconds_still(wait.heartbeat)
    stalls = []
    for stream in streams:
        index = _last_stillness(stream, steps_since=1)  # it may have woken to find its peers gone
        stall = waits.get(stream) or Stall(stream, stream.heartbeats[-1 if index is None else index])
        has_left = stream not in waits and _ended_before(stall, wait, seconds)
        if stream.has_finished and (has_left or index is None):
            continue
        if has_left and not stall.is_waiting:
            return None
        stalls.append(stall)
    ending = f"{phrases.ranks(stream.rank for stream in timed_out)} timed out"
    if failed := next(filter(_has_own_error, streams), None):
        ending += f", and rank {failed.rank} ended on {endings.error_of(failed).partition(':')[0][:100]}"
    return LastHang(stalls, seconds, ending)


def _wait_of(stream: Stream) -> Stall:
    """Where a worker waited until it timed out. After a short wait only its traceback tells."""
    calls, recent = endings.own_calls(stream), stream.heartbeats[-_LOOK_BACK:]
    there = [
        beat for beat in recent if beat.step == recent[-1].step and beat.stack and beat.stack[-1] in calls
    ]
    there = there or [
        beat for beat in recent if beat.step == recent[-1].step and beat.collective and not calls
    ]
    waiting = [beat for beat in there if beat.collective] or there
    return Stall(stream, replace(waiting[-1] if waiting else replace(recent[-1], stack=calls), phase="wait"))


def _ended_before(stall: Stall, wait: Stall, seconds: float) -> bool:
    """Whether a rank's heartbeats stopped well before a wait of so many seconds did."""
    stream, other, last = stall.stream, wait.stream, stall.stream.heartbeats[-1]
    if stream.hello and other.hello and stream.hello.host == other.hello.host:
        return last.time < wait.heartbeat.time - SAME_MOMENT
    step = min(last_heartbeat_step(stream), wait.step)
    lived = endings.reached(stream, LAST) - endings.reached(stream, step)
    return max(lived, stall.heartbeat.idle) < 0.9 * seconds - SAME_MOMENT


def _up_to_an_exit(streams: list[Stream], places: dict[Stream, int], down: list[Stream]) -> LastHang | None:
    """A wait for a rank that has finished could never end. It fails when that rank's process exits."""
    stalls = [Stall(stream, stream.heartbeats[index]) for stream, index in places.items()]
    cut_off = list(filter(endings.is_echo, down))
    if not cut_off or not any(has_trained(stream) and stream not in places for stream in streams):
        return None
    if any(map(_has_own_error, down)) or not all(stall.is_waiting for stall in stalls):
        return None
    if any(signal not in STOP_SIGNALS for signal in endings.signals_seen(streams).values()):
        return None
    ending = f"{phrases.ranks(stream.rank for stream in cut_off)} failed on a closed connection"
    return LastHang(stalls, min(stall.heartbeat.idle for stall in stalls), ending)


def _up_to_a_stop(
    history: History, limits: Thresholds, places: dict[Stream, int], down: list[Stream]
) -> LastHang | None:
    stalls = {stream: Stall(stream, stream.heartbeats[index]) for stream, index in places.items()}
    stuck = [stall for stall in stalls.values() if not stall.is_waiting]
    if any(is_after_training(*stall) or awaits_work(stall.heartbeat) for stall in stuck):
        return None
    timed = next(filter(has_trained, stalls), None)
    usual = usual_step_seconds(history, timed, stalls[timed].heartbeat.step) if timed else None

    def all_stood_still(seconds: float) -> bool:
        return all(stream.heartbeat_log.has_stood_still(index, seconds) for stream, index in places.items())

    if usual is None:
        is_long = all_stood_still(limits.start_seconds)
        is_long &= all(quiet_seconds(stall.heartbeat) > limits.start_seconds for stall in stuck)
    else:
        is_long = all_stood_still(max(limits.hang_seconds, limits.hang_steps * usual))
    if not is_long:
        # Whoever stops a job does not wait for `hang_seconds`, but may as well stop it during a checkpoint.
        least = limits.hang_seconds if usual is None else limits.hang_steps * usual
        if len(stuck) == len(stalls) or not all_stood_still(least):
            return None
        if any(_is_at_work(stall, usual) for stall in stuck) or (stuck and _is_usual(stuck[0])):
            return None
    if (ending := _stop(stalls, down, limits, is_long=is_long)) is None:
        return None
    if usual is not None and not is_long:
        seconds = min(stream.heartbeat_log.seconds_still(stall.heartbeat) for stream, stall in stalls.items())
        return LastHang([*stalls.values()], seconds, ending, is_brief=True)
    return LastHang([*stalls.values()], min(stall.heartbeat.idle for stall in stalls.values()), ending)


def _is_at_work(stall: Stall, usual: float | None) -> bool:
    """A busy phase of a step that lasts many steps is stuck all the same."""
    quiet = quiet_seconds(stall.heartbeat)
    if usual is None:
        return quiet < stall.heartbeat.idle / 2
    return quiet < min(_RECENTLY, stall.heartbeat.idle) and stall.heartbeat.phase not in STEP_WORK


def _is_usual(stall: Stall) -> bool:
    """Whether the rank has paused at this place for about as long before, and gone on."""
    now = stall.heartbeat
    earlier = (beat for beat in stall.stream.heartbeats if beat.step != now.step and beat.stack == now.stack)
    return any(2 * (beat.idle + 1) > now.idle for beat in earlier)


def _stop(
    stalls: dict[Stream, Stall], down: list[Stream], limits: Thresholds, *, is_long: bool
) -> str | None:
    """What ended the standstill. None if that was a trouble of its own."""
    signals = endings.signals_seen(stalls)
    failed = list(filter(_has_own_error, down))
    if not all(is_long and stalls[s].is_waiting and _has_raised_at(stalls[s]) for s in failed):
        return None
    if failed:
        return f"the wait of {phrases.ranks(stream.rank for stream in failed)} failed"
    is_interrupted = any(map(endings.was_interrupted, down))
    stuck = [stall for stall in stalls.values() if not stall.is_waiting]
    harsh = {stream: signal for stream, signal in signals.items() if signal not in STOP_SIGNALS}
    if is_interrupted:  # a launcher kills the ranks that cannot leave their collective
        harsh = {stream: signal for stream, signal in harsh.items() if not stalls[stream].is_waiting}
    # These may have died by themselves.
    silent = [s for s in stuck if s.stream in down and not s.stream.goodbye]
    silent = [s for s in silent if signals.get(s.stream) not in STOP_SIGNALS]
    if any(_has_grown(stall, limits) for stall in silent):
        return None  # it may have run out of memory
    if harsh:
        who = phrases.ranks(stream.rank for stream in harsh)
        if is_long and all(stalls[s].is_waiting and harsh[s] == endings.SIGABRT for s in harsh):
            return f"{who} aborted, as NCCL does at its timeout"
        return f"SIGKILL ended {who}" if is_long and set(harsh.values()) == {endings.SIGKILL} else None
    if silent and not is_long:
        # A rank that dies breaks the others' connections, or leaves them waiting.
        longest = max(stalls.values(), key=lambda stall: (stall.is_waiting, has_trained(stall.stream)))
        has_broken = any(map(endings.is_echo, down)) or not (is_interrupted or len(down) == len(stalls))
        if has_broken or any(_ended_before(stall, longest, longest.heartbeat.idle) for stall in silent):
            return None
    if is_interrupted:
        return "the job was interrupted"
    if signals:
        return f"{endings.signal_name(min(signals.values()))} ended the job"
    if len(down) < len(stalls) or all(stream.goodbye for stream in down):
        return f"{phrases.ranks(stream.rank for stream in down)} went down" if is_long else None
    return "the job ended with no goodbye, as on SIGTERM"


def _has_grown(stall: Stall, limits: Thresholds) -> bool:
    now = stall.heartbeat
    there = (
        beat
        for beat in stall.stream.heartbeats[-_LOOK_BACK:]
        if beat.step == now.step and beat.idle > STACK_SECONDS
    )
    sizes = [beat.system[names.MEMORY] for beat in there if names.MEMORY in beat.system]
    return bool(sizes) and sizes[-1] - sizes[0] > limits.memory_mb
