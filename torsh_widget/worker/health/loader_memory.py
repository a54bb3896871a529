"""The memory that this process's DataLoader workers hold beside it.

A forked worker's resident memory is mostly its parent's pages. Only `smaps_rollup` tells which are its own,
and that walks every page. So it is read rarely, and the worker's quick total is followed in between.
"""

import math
import signal
import sys
import time
from contextlib import suppress
from typing import NamedTuple

from . import procfs
from .memory_left import address_space_limit

_WORKER_NAME = b"pt_data_worker\n"  # PyTorch gives it, however the worker was started
_CAUGHT = "SIGBUS", "SIGSEGV", "SIGFPE", "SIGTERM"
# Of one core's time, for walking pages: at rest, and while the memory that is left keeps falling.
_USUAL_SHARE, _URGENT_SHARE = 1e-5, 1e-3
_LEAST_FALL, _FALL_SHARE = 32 * procfs.MB, 0.01


class LoaderReading(NamedTuple):
    """In bytes."""

    held: int
    address_space_left: float  # of the worker that has least


class LoaderMemory:
    def __init__(self) -> None:
        self._inherited: dict[int, int] = {}  # by worker, how much of its anonymous memory others share
        self._has_had_workers = False
        self._walked_at, self._walk_seconds = -math.inf, 0.0
        self._least_left = math.inf  # at any walk

    def read(self, parent: procfs.Sizes, memory_left: int) -> LoaderReading | None:
        """None until there has been a worker."""
        inherited, sizes, left = {}, {}, math.inf
        for pid, is_forked in _children():
            with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
                if pid in self._inherited or _is_worker(pid):
                    own = procfs.sizes(procfs.read(f"/proc/{pid}/statm"))
                    left = min(left, address_space_limit(pid) - own.address_space)
                    at_most = min(own.anonymous, parent.anonymous) if is_forked else 0
                    inherited[pid], sizes[pid] = self._inherited.get(pid, at_most), own.anonymous
        self._inherited = inherited
        self._has_had_workers |= bool(sizes)
        if sizes and self._is_walk_due(memory_left):
            self._walk(memory_left)
        if not self._has_had_workers:
            return None
        return LoaderReading(sum(max(size - inherited[pid], 0) for pid, size in sizes.items()), left)

    def _is_walk_due(self, memory_left: int) -> bool:
        """A worker that touches its parent's objects copies their pages, and its total stays as it is."""
        is_falling = self._least_left - memory_left > max(_LEAST_FALL, _FALL_SHARE * memory_left)
        share = _URGENT_SHARE if is_falling else _USUAL_SHARE
        return (time.monotonic() - self._walked_at) * share >= self._walk_seconds

    def _walk(self, memory_left: int) -> None:
        began = time.thread_time()
        for pid in self._inherited:
            with suppress(OSError, ValueError):
                pages = procfs.read(f"/proc/{pid}/smaps_rollup")
                private, anonymous = (
                    procfs.field(pages, name) for name in (b"Private_Dirty:", b"Anonymous:")
                )
                self._inherited[pid] = 1024 * max(anonymous - private, 0)
        self._walked_at, self._walk_seconds = time.monotonic(), time.thread_time() - began
        self._least_left = min(self._least_left, memory_left)


def _is_worker(pid: int) -> bool:
    if hasattr(sys.modules.get("torch._C"), "_set_thread_name"):
        return procfs.read(f"/proc/{pid}/comm") == _WORKER_NAME
    # An earlier PyTorch gives no name. Its workers are known by the signals that they catch.
    caught = int(procfs.read(f"/proc/{pid}/status").partition(b"SigCgt:")[2].split()[0], 16)
    return "torch" in sys.modules and all(caught >> (getattr(signal, name) - 1) & 1 for name in _CAUGHT)


def _children() -> list[tuple[int, bool]]:
    """Each one's process id and whether it is a fork. `active_children` would reap them from this thread."""
    children = tuple(getattr(sys.modules.get("multiprocessing.process"), "_children", ()))
    started = [getattr(child, "_popen", None) for child in children]
    return [(one.pid, getattr(one, "method", "") == "fork") for one in started if one is not None]
