"""How a worker ended: by its own fault, for want of a peer, or because it was told to."""

import re
from bisect import bisect_left
from collections.abc import Iterable

from ..history.stream import Stream

# As on the worker's Linux, whatever reads the run.
SIGABRT, SIGKILL = 6, 9
STOP_SIGNALS = {1: "SIGHUP", 2: "SIGINT", 15: "SIGTERM"}  # how a launcher or a user ends a whole job
SAME_MOMENT = 2.5  # seconds: heartbeats cannot tell closer ends apart

_CALL = re.compile(r'^ *File "(.+)", line (\d+), in (.+)$', re.MULTILINE)
_LIBRARY = re.compile(r"[/\\](site-packages|dist-packages|torsh_widget|lib[/\\]python[\d.]*)[/\\]|^<frozen")
_PEER_ERROR = re.compile(
    r"^(RuntimeError|torch\.distributed\.).*(gloo[/\\]transport|connection (closed|reset) by (remote )?peer"
    r"|remote process exited|communicator was aborted|Ray stopped this worker)"
    r"|^threading\.BrokenBarrierError",
    re.IGNORECASE | re.DOTALL,
)
_TIMEOUT = re.compile(
    r"^(RuntimeError|torch\.distributed\.).*(timed out waiting \d+ ?ms for|collective operation timeout"
    r"|failed to pass monitoredBarrier)|^torch\.distributed\.Dist(Store|Network)Error.*(timed out|timeout)",
    re.IGNORECASE | re.DOTALL,
)
# What a handler of SIGINT or SIGTERM raises: the shell's codes for them, Lightning's exception, and what
# our callback puts in its place.
_STOP_REQUESTS = {
    "KeyboardInterrupt": re.compile(r"KeyboardInterrupt"),
    "SIGINT": re.compile(r"SystemExit: 130$"),
    "SIGTERM": re.compile(r"SystemExit: 143$|[\w.]*\bSIGTERMException|InterruptedError: .* by SIGTERM$"),
}


def error_of(stream: Stream) -> str:
    return (stream.goodbye and stream.goodbye.error) or ""


def was_interrupted(stream: Stream) -> bool:
    """By Ctrl-C, a notebook's stop button, or a SIGTERM that the job handles."""
    return interruption(stream) is not None


def interruption(stream: Stream) -> str | None:
    """The name of what interrupted a worker."""
    if stream.goodbye is not None and stream.goodbye.signal in STOP_SIGNALS:
        return STOP_SIGNALS[stream.goodbye.signal]
    return next((name for name, error in _STOP_REQUESTS.items() if error.match(error_of(stream))), None)


def has_timed_out(stream: Stream) -> bool:
    """Whether a worker gave up waiting for its peers."""
    return _TIMEOUT.search(error_of(stream)) is not None


def is_echo(stream: Stream) -> bool:
    """Whether a worker failed only because a peer was gone or did not come."""
    return _PEER_ERROR.search(error_of(stream)) is not None or has_timed_out(stream)


def own_calls(stream: Stream) -> list[str]:
    """The user's frames in its traceback, as "path:line in function", innermost last."""
    calls = _CALL.findall((stream.goodbye and stream.goodbye.traceback) or "")
    return ["{}:{} in {}".format(*call) for call in calls if not _LIBRARY.search(call[0])]


def signals_seen(streams: Iterable[Stream]) -> dict[Stream, int]:
    """For those that said no goodbye, the signal that another of them saw end it."""
    by_id = {stream.id: stream for stream in streams}
    seen = (item for stream in by_id.values() if stream.heartbeat for item in stream.heartbeat.killed.items())
    return {by_id[key]: signal for key, signal in seen if key in by_id and not by_id[key].goodbye}


def signal_name(signal: int) -> str:
    return "SIGKILL" if signal == SIGKILL else STOP_SIGNALS.get(signal, f"signal {signal}")


def reached(stream: Stream, step: int) -> float:
    """The time of a worker's first heartbeat at a step or later, or else of its last."""
    heartbeats = stream.heartbeats
    index = bisect_left(heartbeats, step, key=lambda heartbeat: heartbeat.step or 0)
    return heartbeats[min(index, len(heartbeats) - 1)].time if heartbeats else 0.0
