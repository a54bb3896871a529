"""Reading values from a CUDA device without making any thread wait for it."""

import ctypes
import sys
import threading
from contextlib import suppress
from typing import Any
from uuid import UUID

_RELAXED_CAPTURE = 2  # CU_STREAM_CAPTURE_MODE_RELAXED

_this_thread = threading.local()


def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def device_uuid(index: int) -> UUID:
    """The driver numbers the devices as PyTorch does. These calls make no context."""
    driver, device, uuid = _driver(), ctypes.c_int(), ctypes.create_string_buffer(16)
    # Only the later call tells MIG partitions apart.
    read = getattr(driver, "cuDeviceGetUuid_v2", None) or driver.cuDeviceGetUuid
    if status := driver.cuDeviceGet(ctypes.pointer(device), index) or read(uuid, device):
        raise RuntimeError(f"CUDA's driver gives error {status} for the UUID of device {index}")
    return UUID(bytes=uuid.raw)


def has_happened(event: Any) -> bool:
    if not hasattr(_this_thread, "may_poll"):
        _this_thread.may_poll = True
        # By default a poll from any thread spoils a CUDA graph that another thread is capturing.
        if threading.current_thread().name.startswith("torsh_widget"):
            with suppress(OSError, AttributeError):
                _driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(ctypes.c_int(_RELAXED_CAPTURE)))
    return bool(event.query())


class CudaValues:
    """Copies CUDA tensors to pinned memory in stream order, so that nothing waits."""

    def __init__(self, tensors: dict[str, Any]) -> None:
        cuda = sys.modules["torch"].cuda
        if cuda.is_current_stream_capturing():
            raise RuntimeError("a tensor has no value while a CUDA graph is being captured")
        self.copies = {name: value.detach().to("cpu", non_blocking=True) for name, value in tensors.items()}
        devices = {value.device for value in tensors.values()}
        self._events = [cuda.current_stream(device).record_event() for device in devices]

    def ready(self) -> bool:
        return all(map(has_happened, self._events))

    def result(self) -> dict[str, float]:
        return {name: float(element) for name, element in self.elements().items()}

    def elements(self) -> dict[str, Any]:
        return {name: copy.item() for name, copy in self.copies.items()}
