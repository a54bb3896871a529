"""The figures that tell whether memory or the disk is running out. They change slowly, so reads are rare."""

import math
import os
import time
from contextlib import suppress

from ... import metric_names as names
from ...protocol.limits import MAX_SYSTEM_FIGURE
from . import procfs
from .disk import Disk
from .loader_memory import LoaderMemory
from .memory_left import MemoryLeft, address_space_limit

_READINGS_AN_AGE = 30  # so a young job is read at every heartbeat, and an older one less often
_SHORTEST_REST, _LONGEST_REST = 0.5, 15.0
_MOST_WAITING = 0.01  # of the time, for a file system that is slow to answer


class RoomSampler:
    """Every heartbeat repeats its latest figures, so that they are in whichever ones a reader keeps."""

    def __init__(self) -> None:
        self.figures: dict[str, float] = {}
        self.due = self._disk_due = self._began = time.monotonic()
        self._memory, self._loader, self._disk = MemoryLeft(), LoaderMemory(), Disk()
        self._limits_found_at = 1.0  # of age
        self._of_disk: dict[str, float] = {}

    def read(self, own: procfs.Sizes | None) -> None:
        now = time.monotonic()
        age = now - self._began
        self.due = now + min(max(age / _READINGS_AN_AGE, _SHORTEST_REST), _LONGEST_REST)
        if age > 4 * self._limits_found_at:
            self._limits_found_at = age
            self._memory.find_limits()
        if now >= self._disk_due:
            self._read_disk()
        self.figures = self._of_disk
        with suppress(OSError):  # reading takes a descriptor, and the job may have none left
            self.figures = _in_megabytes(self._read_memory(own)) | self._of_disk

    def _read_memory(self, own: procfs.Sizes | None) -> dict[str, float]:
        room = self._memory.read()
        figures = {names.MEMORY_LEFT: room.left, names.MEMORY_LIMIT: room.limit or math.inf}
        if own is None:
            return figures
        figures[names.ADDRESS_SPACE_LEFT] = address_space_limit(os.getpid()) - own.address_space
        with suppress(ValueError):  # batches from a loader's workers are in shared memory
            shared = 1024 * procfs.field(procfs.read("/proc/self/status"), b"RssShmem:")
            figures[names.HELD_MEMORY] = own.anonymous + shared
        if (loader := self._loader.read(own, room.left)) is not None:
            figures[names.LOADER_MEMORY], figures[names.LOADER_ADDRESS_SPACE_LEFT] = loader
        return figures

    def _read_disk(self) -> None:
        began, self._of_disk = time.monotonic(), {}
        with suppress(OSError):
            self._of_disk = _in_megabytes(self._disk.read())
        self._disk_due = began + (time.monotonic() - began) / _MOST_WAITING


def _in_megabytes(figures: dict[str, float]) -> dict[str, float]:
    """What has no bound is left out."""
    most = MAX_SYSTEM_FIGURE * procfs.MB
    return {name: float(max(round(size / procfs.MB), 0)) for name, size in figures.items() if size <= most}
