"""Whether a process that makes no progress is at work all the same, as when it compiles or downloads."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_IDLE_FOR_LOOK = 1.0  # a job that takes steps pays nothing
_BUSY_CORES, _BUSY_BYTES = 0.1, 20_000  # a second
_CHILDREN_EVERY = 3.0
_CHILDREN_SHARE = 0.002  # of a core, as finding them reads every process of the host


class _Usage(NamedTuple):
    at: float
    cpu_seconds: float
    bytes_moved: float

    def shows_work_since(self, earlier: "_Usage | None") -> bool:
        if earlier is None or (seconds := self.at - earlier.at) < 0.5:
            return False
        has_computed = self.cpu_seconds - earlier.cpu_seconds > _BUSY_CORES * seconds
        return has_computed or self.bytes_moved - earlier.bytes_moved > _BUSY_BYTES * seconds


class SignsOfWork:
    """Looks at CPU time, reads and writes, of this process and its children. For the sender's thread."""

    def __init__(self) -> None:
        self._last_progress = 0.0
        self._busy_until = 0.0
        self._own: _Usage | None = None
        self._children: _Usage | None = None
        self._next_search = 0.0

    def busy_until(self, last_progress: float, now: float) -> float:
        """How long after its last progress the process was last seen at work, or 0."""
        if (idle := now - last_progress) < _IDLE_FOR_LOOK:
            return 0.0
        if last_progress != self._last_progress:
            self._last_progress, self._busy_until, self._own, self._children = last_progress, 0.0, None, None
        earlier, self._own = self._own, _own_usage(now)
        is_busy = self._own.shows_work_since(earlier)
        if earlier and not is_busy and now >= self._next_search:
            began = time.thread_time()
            earlier, self._children = self._children, _usage_of_children(now)
            self._next_search = now + max(_CHILDREN_EVERY, (time.thread_time() - began) / _CHILDREN_SHARE)
            is_busy = self._children.shows_work_since(earlier)
        if is_busy:
            self._busy_until = idle
        return self._busy_until


def _own_usage(now: float) -> _Usage:
    """Without this thread's, which reads and writes for the monitor."""
    moved = _bytes_moved("self") - _bytes_moved("thread-self")
    return _Usage(now, time.process_time() - time.thread_time(), moved)


def _usage_of_children(now: float) -> _Usage:
    seconds = moved = 0.0
    with suppress(psutil.Error, OSError):
        me = psutil.Process()
        seconds += sum(me.cpu_times()[2:4])  # of those that have ended
        for child in me.children(recursive=True):
            with suppress(psutil.Error):
                seconds += sum(child.cpu_times()[:4])
                moved += _bytes_moved(str(child.pid))
    return _Usage(now, seconds, moved)


def _bytes_moved(process: str) -> int:
    """Only Linux tells."""
    with suppress(OSError, ValueError, IndexError):
        fields = Path(f"/proc/{process}/io").read_bytes().split()
        return int(fields[1]) + int(fields[3])
    return 0
