"""This process's CPU, memory and GPU, and the room that is left for it."""

import os
import time
import weakref
from contextlib import suppress

import psutil

from ... import metric_names as names
from ..warn_once import WarnOnce
from . import procfs
from .gpu import GpuSampler
from .room import RoomSampler

_SHORTEST_CPU_WINDOW = 0.05


class SystemSampler:
    def __init__(self, warner: WarnOnce) -> None:
        self._statm: int | None = None
        self._gpu = GpuSampler(warner)
        self._room = RoomSampler()
        self._since = (time.monotonic(), time.process_time())

    def sample(self) -> dict[str, float]:
        """Resident memory now, and CPU since the last sample, where 100 is one busy core."""
        figures, own = {}, self._sizes()
        with suppress(OSError):  # reading it takes a descriptor, and the job may have none left
            figures[names.MEMORY] = (own.resident if own else psutil.Process().memory_info().rss) / procfs.MB
        wall, cpu = time.monotonic(), time.process_time()
        if wall - self._since[0] >= _SHORTEST_CPU_WINDOW:
            figures[names.CPU_PERCENT] = 100 * (cpu - self._since[1]) / (wall - self._since[0])
            self._since = (wall, cpu)
        return figures | self._room.sample(wall, own) | self._gpu.sample()

    def _sizes(self) -> procfs.Sizes | None:
        """The file stays open, since opening it is most of the cost. Only Linux has it."""
        try:
            if self._statm is None:
                self._statm = os.open("/proc/self/statm", os.O_RDONLY)
                weakref.finalize(self, os.close, self._statm).atexit = False  # the goodbye comes at exit
            return procfs.sizes(os.pread(self._statm, 128, 0))
        except (OSError, ValueError):
            return None
