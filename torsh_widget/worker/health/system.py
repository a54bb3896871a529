"""This process's CPU, memory and GPU, and the room that is left for it."""

import mmap
import os
import time
import weakref
from contextlib import suppress

import psutil

from ... import metric_names as names
from ...transport.descriptors import has_free_descriptors
from ..warn_once import WarnOnce
from . import procfs
from .gpu import GpuSampler
from .room import RoomSampler

_SHORTEST_CPU_WINDOW = 0.05
_STATM, _FILES_TO_SPARE = "/proc/self/statm", 32
_MB_A_PAGE = mmap.PAGESIZE / procfs.MB


class SystemSampler:
    def __init__(self, warner: WarnOnce) -> None:
        self._statm: int | None = None
        with suppress(OSError):  # opening this file is most of the cost of reading it
            if has_free_descriptors(_FILES_TO_SPARE):
                self._statm = os.open(_STATM, os.O_RDONLY)
                weakref.finalize(self, os.close, self._statm).atexit = False  # the goodbye comes at exit
        self._gpu = GpuSampler(warner)
        self._room = RoomSampler()
        self._since = (time.monotonic(), time.process_time())

    def sample(self) -> dict[str, float]:
        """Resident memory now, and CPU since the last sample, where 100 is one busy core."""
        figures, statm = {}, self._read_statm()
        if statm:
            figures[names.MEMORY] = int(statm.split()[1]) * _MB_A_PAGE
        else:
            with suppress(OSError):  # reading it takes a descriptor, and the job may have none left
                figures[names.MEMORY] = psutil.Process().memory_info().rss / procfs.MB
        wall, cpu = time.monotonic(), time.process_time()
        if wall - self._since[0] >= _SHORTEST_CPU_WINDOW:
            figures[names.CPU_PERCENT] = 100 * (cpu - self._since[1]) / (wall - self._since[0])
            self._since = (wall, cpu)
        if wall >= self._room.due:
            self._room.read(procfs.sizes(statm) if statm else None)
        return figures | self._room.figures | self._gpu.sample()

    def _read_statm(self) -> bytes:
        """Only Linux has it."""
        try:
            return procfs.read(_STATM) if self._statm is None else os.pread(self._statm, 128, 0)
        except OSError:
            return b""
