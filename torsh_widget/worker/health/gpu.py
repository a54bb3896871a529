"""The use, memory, power, temperature and clock of this process's GPU, where NVML is installed."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from ... import metric_names as names
from ..values.cuda import device_uuid
from ..warn_once import WarnOnce

_Readers = dict[str, Callable[[], float]]

# These are read at every fifth sample, and repeated in between.
_SLOW = {
    names.GPU_TEMPERATURE,
    names.GPU_CLOCK,
    names.GPU_THROTTLING,
    names.GPU_MEMORY_LEFT,
    names.GPU_TENSOR_PEAK,
}
_SLOW_EVERY = 5


class GpuSampler:
    """Reads the GPU that PyTorch holds memory on, once there is one. It never starts CUDA."""

    def __init__(self, warner: WarnOnce) -> None:
        self._warner = warner
        self._readers: _Readers | None = None
        self._is_partition = False
        self._ever_read: set[str] = set()
        self._slow: dict[str, float] = {}
        self._samples = 0

    def sample(self) -> dict[str, float]:
        if self._readers is None:
            try:
                self._readers = self._find_readers()
            except Exception as error:  # no driver's library, no permission, or a device that NVML lacks
                self._readers = {}
                self._warn(f"the GPU's figures are not recorded, since NVML cannot open it: {_cause(error)}")
        if not self._readers:
            return {}
        is_whole = self._samples % _SLOW_EVERY == 0
        self._samples += 1
        figures, failures = {}, []
        for name, read in self._readers.items():
            if name in _SLOW and not is_whole:
                continue
            try:
                figures[name] = float(read())
            except Exception as error:  # not every device has every sensor
                if name not in self._ever_read:
                    failures.append(f"{name} ({_cause(error)})")
        self._ever_read.update(figures)
        if failures:
            device = "this MIG partition" if self._is_partition else "this GPU"
            self._warn(
                f"NVML cannot read these figures of {device}, so they are absent: {', '.join(failures)}"
            )
        if is_whole:
            self._slow = {name: figure for name, figure in figures.items() if name in _SLOW}
        return {name: figure for name, figure in figures.items() if name not in _SLOW} | self._slow

    def _warn(self, text: str) -> None:
        self._warner.warn("gpu", text, in_run=True)

    def _find_readers(self) -> _Readers | None:
        """None while no GPU is in use, and none where NVML is not installed or is not meant for it."""
        cuda: Any = sys.modules.get("torch.cuda")
        # Another thread may be half-way through importing it.
        if not getattr(cuda, "is_initialized", bool)():
            return None
        if getattr(sys.modules.get("torch.version"), "hip", None):  # AMD's GPUs go by the name of CUDA too
            return {}
        try:
            nvml = import_module("pynvml")
        except ModuleNotFoundError:
            return {}
        reserved, device = max((cuda.memory_reserved(index), index) for index in range(cuda.device_count()))
        if not reserved:
            return None
        nvml.nvmlInit()
        properties = cuda.get_device_properties(device)
        self._is_partition = "MIG" in getattr(properties, "name", "")
        allocator = partial(cuda.memory_stats_as_nested_dict, device)
        uuid = getattr(properties, "uuid", None) or device_uuid(device)  # PyTorch gives it from 2.5
        # NVML's numbering ignores CUDA_VISIBLE_DEVICES, and PyTorch gives the UUID without its prefix.
        try:
            gpu = nvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
        except Exception as error:
            try:
                partition = nvml.nvmlDeviceGetHandleByUUID(f"MIG-{uuid}")
            except Exception:
                raise error from None
            self._is_partition = True
            return _readers(
                nvml,
                allocator,
                partition,
                lambda: nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(partition),
            )
        return _readers(nvml, allocator, gpu, lambda: gpu)


def _readers(nvml: Any, allocator: Callable[[], Any], device: Any, card: Callable[[], Any]) -> _Readers:
    """A MIG partition has memory of its own, and shares the sensors of its `card`."""
    return {
        names.GPU_PERCENT: lambda: nvml.nvmlDeviceGetUtilizationRates(device).gpu,
        names.GPU_MEMORY: lambda: nvml.nvmlDeviceGetMemoryInfo(device).used / 2**20,
        names.GPU_TEMPERATURE: lambda: nvml.nvmlDeviceGetTemperature(card(), nvml.NVML_TEMPERATURE_GPU),
        names.GPU_POWER: lambda: nvml.nvmlDeviceGetPowerUsage(card()) / 1000,
        names.GPU_CLOCK: lambda: nvml.nvmlDeviceGetClockInfo(card(), nvml.NVML_CLOCK_SM),
        names.GPU_THROTTLING: lambda: _throttle_reasons(nvml, card()),
        names.GPU_MEMORY_LEFT: lambda: _memory_left(nvml.nvmlDeviceGetMemoryInfo(device).free, allocator()),
        names.GPU_TENSOR_PEAK: lambda: allocator()["allocated_bytes"]["all"]["peak"] // 2**20,
    }


def _throttle_reasons(nvml: Any, card: Any) -> int:
    """NVML's bit mask. Drivers before 535 know only the call's old name."""
    try:
        reasons: int = nvml.nvmlDeviceGetCurrentClocksEventReasons(card)
    except Exception:
        reasons = nvml.nvmlDeviceGetCurrentClocksThrottleReasons(card)
    return reasons & 0xFFFFFFFF  # a larger figure would spoil the frame


def _memory_left(free: int, statistics: Any) -> int:
    """PyTorch gives back what it has cached before it fails, so what no step has needed counts as free."""
    spare = statistics["reserved_bytes"]["all"]["current"] - statistics["allocated_bytes"]["all"]["peak"]
    return int(free + max(spare, 0)) // 2**20


def _cause(error: Exception) -> str:
    return str(error) or type(error).__name__
