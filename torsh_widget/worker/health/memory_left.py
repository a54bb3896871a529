"""How much more memory the host, the cgroups and a process's own limit allow."""

import math
import sys
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

from . import procfs

if sys.platform == "linux":
    import resource

_NO_LIMIT = 1 << 62  # version 1 writes "no limit" as a number near 2**63


class _Files(NamedTuple):
    limit: str
    usage: str
    cache: tuple[bytes, bytes]  # in memory.stat. Files in memory, as in /dev/shm, are not among them


_VERSIONS = {
    "cgroup": _Files(
        "memory.limit_in_bytes", "memory.usage_in_bytes", (b"total_active_file ", b"total_inactive_file ")
    ),
    "cgroup2": _Files("memory.max", "memory.current", (b"active_file ", b"inactive_file ")),
}


class Room(NamedTuple):
    """In bytes."""

    left: int
    limit: int | None = None  # a cgroup's, or None for the host


class MemoryLeft:
    """Reads the tightest of the host and the cgroups above this process. Page cache counts as free."""

    def __init__(self, proc: str = "/proc") -> None:
        self._proc = proc
        self._limited: list[tuple[str, _Files]] = []
        self.find_limits()

    def find_limits(self) -> None:
        """A scheduler may move the process or set a limit after it has begun."""
        with suppress(OSError, ValueError, IndexError):
            self._limited = [group for group in _cgroups(self._proc) if _limit(*group) is not None]

    def read(self) -> Room:
        try:
            rooms = [Room(1024 * procfs.field(procfs.read(f"{self._proc}/meminfo"), b"MemAvailable:"))]
        except (FileNotFoundError, ValueError):
            rooms = [Room(psutil.virtual_memory().available)]
        for folder, files in self._limited:
            with suppress(FileNotFoundError, ValueError):
                if (limit := _limit(folder, files)) is not None:
                    used = int(procfs.read(f"{folder}/{files.usage}"))
                    stat = procfs.read(f"{folder}/memory.stat")
                    used -= sum(procfs.field(stat, name) for name in files.cache)
                    rooms.append(Room(limit - max(used, 0), limit))
        return min(rooms, key=lambda room: room.left)


def address_space_limit(pid: int) -> float:
    """In bytes, as `ulimit -v` sets it. Only Linux enforces it."""
    if sys.platform == "linux" and (limit := resource.prlimit(pid, resource.RLIMIT_AS)[0]) >= 0:
        return limit
    return math.inf


def _limit(folder: str, files: _Files) -> int | None:
    with suppress(FileNotFoundError, PermissionError, ValueError):  # version 2 writes "max"
        limit = int(procfs.read(f"{folder}/{files.limit}"))
        return limit if limit < _NO_LIMIT else None
    return None


def _cgroups(proc: str) -> list[tuple[str, _Files]]:
    """The folders of this process's memory cgroup and of the ancestors that it can see."""
    own = {}
    for line in Path(proc, "self/cgroup").read_text(errors="replace").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    found = []
    for line in Path(proc, "self/mountinfo").read_text(errors="replace").splitlines():
        if " - cgroup" not in line:
            continue
        _, _, _, root, mount, *_, kind, _, options = line.split()
        if kind in own and (kind == "cgroup2" or "memory" in options.split(",")):
            # A container has only its own part of the tree mounted.
            inner = own[kind].relative_to(root) if own[kind].is_relative_to(root) else None
            parts = [] if inner is None or ".." in inner.parts else [inner, *inner.parents]
            found += [(f"{mount}/{part}", _VERSIONS[kind]) for part in parts]
    return found
