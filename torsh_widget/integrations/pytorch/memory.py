"""The memory that a step holds."""

import mmap
import os
import weakref
from collections.abc import Callable

import psutil
import torch


class MemoryGauge:
    """Reads the present figure, since the peak of a step would mean resetting the user's statistics."""

    def __init__(self) -> None:
        self._resident = self._resident_reader()
        self._most = 0

    def _resident_reader(self) -> Callable[[], int]:
        try:  # psutil opens this file for each reading, which is most of its cost
            statm = os.open("/proc/self/statm", os.O_RDONLY)
        except OSError:
            process = psutil.Process()
            return lambda: process.memory_info().rss
        weakref.finalize(self, os.close, statm)
        return lambda: int(os.pread(statm, 128, 0).split()[1]) * mmap.PAGESIZE

    def read(self, device: torch.device) -> None:
        if device.type == "cuda":
            # Cheaper than memory_allocated, which flattens and sorts every statistic.
            held = torch.cuda.memory_stats_as_nested_dict(device)["allocated_bytes"]["all"]["current"]
        else:
            held = self._resident()
        self._most = max(self._most, held)

    def take(self, device: torch.device) -> float:
        """The most that was read since the last call, in MiB."""
        if not self._most:
            self.read(device)
        most, self._most = self._most, 0
        return most / 2**20
