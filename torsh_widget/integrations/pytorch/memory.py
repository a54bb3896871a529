"""The memory that a step holds."""

import psutil
import torch


class MemoryGauge:
    """Reads the present figure, since the peak of a step would mean resetting the user's statistics."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._most = 0

    def read(self, device: torch.device) -> None:
        if device.type == "cuda":
            # Several times cheaper than memory_allocated, which flattens and sorts every statistic.
            held = torch.cuda.memory_stats_as_nested_dict(device)["allocated_bytes"]["all"]["current"]
        else:
            held = self._process.memory_info().rss
        self._most = max(self._most, held)

    def take(self, device: torch.device) -> float:
        """The most that was read since the last call, in MiB."""
        if not self._most:
            self.read(device)
        most, self._most = self._most, 0
        return most / 2**20
