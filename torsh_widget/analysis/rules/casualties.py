"""Which rank crashed or went silent? Those that only went down after it are not blamed."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

from ...history.store import History, track_span
from ...history.stream import Stream
from ..finding import Finding, Kind
from ..liveness import is_echo
from . import phrases

_SAME_MOMENT = 2.5  # seconds: heartbeats cannot tell closer ends apart
_LONGEST_ERROR = 300
_FRAME = re.compile(r'^ *File "(.+)", line (\d+), in (.+)$', re.MULTILINE)
_LIBRARY = re.compile(r"[/\\](site-packages|dist-packages|torsh_widget|lib[/\\]python[\d.]*)[/\\]|^<frozen")


def findings(history: History, down: Sequence[Stream], *, active: bool) -> list[Finding]:
    """`down` are the streams of one attempt that failed or are lost."""
    found = []
    remaining = list(down)
    while remaining:
        step = min(map(_pulse_step, remaining))
        lived, worked = zip(*(_went_on(stream, step) for stream in remaining), strict=True)
        # A rank that went on training did not go down because of these.
        limit = min(worked) + _SAME_MOMENT
        together = [
            (s, seconds) for s, seconds, busy in zip(remaining, lived, worked, strict=True) if busy <= limit
        ]
        remaining = [stream for stream, busy in zip(remaining, worked, strict=True) if busy > limit]
        found += _incident(history, together, active)
    return found


def _pulse_step(stream: Stream) -> int:
    return (stream.pulses[-1].step or 0) if stream.pulses else 0


def _went_on(stream: Stream, step: int) -> tuple[float, float]:
    """On its own clock, for how long a worker lived after it reached a step, and for how long it worked."""
    pulses = stream.pulses
    if not pulses:
        return 0.0, 0.0
    reached = pulses[min(bisect_left(pulses, step, key=lambda pulse: pulse.step or 0), len(pulses) - 1)]
    got_last = pulses[
        min(bisect_left(pulses, _pulse_step(stream), key=lambda p: p.step or 0), len(pulses) - 1)
    ]
    return pulses[-1].time - reached.time, got_last.time - reached.time


def _incident(history: History, together: list[tuple[Stream, float]], active: bool) -> list[Finding]:
    crashed = [s for s, _ in together if s.goodbye is not None and not is_echo(s)]
    soonest = min((lived for s, lived in together if not is_echo(s)), default=0.0) + _SAME_MOMENT
    lost = [stream for stream, lived in together if stream.goodbye is None and lived <= soonest]
    if any(stream in crashed and lived <= soonest for stream, lived in together):
        lost = []  # the launcher ends the other ranks, which then say no goodbye
    if not crashed and not lost:
        crashed = [stream for stream, _ in together]
    followers = [stream.rank for stream, _ in together if stream not in crashed and stream not in lost]
    by_error = defaultdict(list)
    for stream in sorted(crashed, key=lambda stream: stream.rank):
        by_error[_error(stream).partition(":")[0]].append(stream)
    after = f", and {phrases.ranks(followers)} went down next" if followers else ""
    found = [_lost(history, lost, after, active)] if lost else []
    return found + [_crash(history, streams, "" if lost else after, active) for streams in by_error.values()]


def _error(stream: Stream) -> str:
    text = " ".join(((stream.goodbye and stream.goodbye.error) or "").split())
    return text if len(text) <= _LONGEST_ERROR else f"{text[:_LONGEST_ERROR]}…"


def _last_step(history: History, streams: list[Stream]) -> int | None:
    """The earliest at which one of them was last seen."""
    steps = []
    for stream in streams:
        seen = [stream.pulses[-1].step] if stream.pulses else []
        seen += [
            span[1]
            for track in history.tracks(stream.rank)
            if track.stream is stream
            if (span := track_span(track, None))
        ]
        steps += sorted(step for step in seen if step is not None)[-1:]
    return min(steps, default=None)


def _finding(kind: Kind, streams: list[Stream], step: int | None, text: str, active: bool) -> Finding:
    ranks = tuple(sorted(stream.rank for stream in streams))
    return Finding(kind, "error", ranks, None, step, step, None, phrases.sentence(text), active)


def _crash(history: History, streams: list[Stream], after: str, active: bool) -> Finding:
    first, step = streams[0], _last_step(history, streams)
    when = "before the first step" if step is None else f"at step {step:,}"
    frames = _FRAME.findall((first.goodbye and first.goodbye.traceback) or "")
    own = [frame for frame in frames if not _LIBRARY.search(frame[0])]
    if is_echo(first):
        advice = "that is how the loss of a peer shows, so read the output of the other ranks"
    elif own:
        advice = "start at {}:{} in {}".format(*own[-1])
    else:
        advice = "the job's output has the traceback"
    who = phrases.ranks(stream.rank for stream in streams)
    return _finding("crash", streams, step, f"{who} failed {when} ({_error(first)}){after}: {advice}", active)


def _lost(history: History, streams: list[Stream], after: str, active: bool) -> Finding:
    step = _last_step(history, streams)
    when = "before the first step" if step is None else f"after step {step:,}"
    if all(stream.process_alive for stream in streams):
        advice = (
            "the process is still there, so it is suspended or in a call that holds the GIL; try py-spy dump"
        )
    elif len(streams) > 1:
        advice = "a launcher ends every rank when one is killed, so see its log for which went first, and why"
    else:
        advice = "look for a kill signal, the out-of-memory killer or a failed host in the launcher's log"
    who = phrases.ranks(stream.rank for stream in streams)
    return _finding(
        "lost", streams, step, f"{who} went silent {when} with no goodbye{after}: {advice}", active
    )
