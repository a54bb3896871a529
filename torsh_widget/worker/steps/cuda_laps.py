"""Timing phases on a CUDA device, with events that no thread waits for."""

import sys
from collections import deque
from contextlib import suppress
from typing import Any

from ..values.cuda import has_happened
from .laps import DeviceLap, Stopwatch

_MOST_IN_FLIGHT = 4096


class _CudaLap:
    def __init__(self, phase: str | None, start: Any, end: Any) -> None:
        self.phase = phase
        self._start, self._end = start, end

    def ready(self) -> bool:
        return has_happened(self._end) and has_happened(self._start)

    def seconds(self) -> float:
        return max(float(self._start.elapsed_time(self._end)), 0.0) / 1000


class CudaStopwatch(Stopwatch):
    """Times a stream. An idle one passes an event at once, so the host's delays count if they stall it."""

    def __init__(self, device: Any) -> None:
        self._cuda = sys.modules["torch"].cuda
        self._device = device
        self._laps: deque[_CudaLap] = deque(maxlen=_MOST_IN_FLIGHT)
        self.stream = self._cuda.current_stream(device)
        self._last: Any = None

    def follow_current_stream(self) -> None:
        if not self._cuda.is_current_stream_capturing():
            self.stream = self._cuda.current_stream(self._device)

    def lap(self, phase: str | None, now: float) -> float | DeviceLap:
        try:
            if self._cuda.is_current_stream_capturing():
                return 0.0
            end = self._cuda.Event(enable_timing=True)
            end.record(self.stream)
        except RuntimeError:  # a forked child, or a failed device, which the job's own next call reports
            return 0.0
        start, self._last = self._last, end
        if start is None:
            return 0.0
        lap = _CudaLap(phase, start, end)
        self._laps.append(lap)
        return lap

    def has_caught_up(self) -> bool:
        with suppress(RuntimeError):  # the device has failed
            return (last := self._last) is None or has_happened(last)
        return False

    def phase_under_way(self, launched: str | None) -> str | None:
        """The thread runs ahead: a rank whose device waits for others may be blocked anywhere."""
        with suppress(IndexError, RuntimeError):  # none is left, or the device has failed
            while (oldest := self._laps[0]).ready():
                self._laps.popleft()
            return oldest.phase
        return launched
