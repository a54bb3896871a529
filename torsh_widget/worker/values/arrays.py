"""Reading other libraries' arrays without waiting for their device. None of them is imported here."""

import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import lru_cache
from typing import Any, NamedTuple


class Pending(NamedTuple):
    """One value as it was when it was logged. Once it is ready, reading it does not wait."""

    ready: Callable[[], bool]
    read: Callable[[], Any]

    def wait(self) -> None:
        while not self.ready():
            time.sleep(0.001)


def held_by(value: Any) -> Any:
    """The plain array that a variable or a masked tensor holds now, or else the value itself."""
    while _is_variable(type(value)):  # type: ignore[arg-type]
        value = value.value() if callable(value.value) else value.value
    return _filled(value) if _is_masked_tensor(type(value)) else value  # type: ignore[arg-type]


@lru_cache(maxsize=256)
def _is_variable(kind: type) -> bool:
    return hasattr(kind, "assign") and hasattr(kind, "value")


@lru_cache(maxsize=256)
def _is_masked_tensor(kind: type) -> bool:
    return hasattr(kind, "get_mask") and hasattr(kind, "get_data")


def _filled(masked: Any) -> Any:
    data = masked.get_data().detach()
    if not (data.is_floating_point() or data.is_complex()):
        data = data.double()
    return data.masked_fill(~masked.get_mask(), math.nan)


def one_element(array: Any) -> Any:
    """The element of an array, or a `Pending` if a device may still be computing it."""
    return _reader_of(type(array))(array)  # type: ignore[arg-type]


def whole_array(array: Any) -> Pending | None:
    """For an array of JAX, CuPy, MLX or TensorFlow. It reads as something that NumPy takes."""
    reader = _reader_of(type(array))  # type: ignore[arg-type]
    if reader is _jax:
        kept = _jax_copy(_undeleted(array))
        return Pending(kept.is_ready, lambda: kept)
    if reader is _cupy:
        return _cupy_copy(array)
    if reader is _mlx:
        kept = _mlx_copy(array)
        return _awaited(lambda: kept.tolist()[0])
    return _awaited(array.numpy) if reader is _tensorflow else None


@lru_cache(maxsize=256)
def _reader_of(kind: type) -> Callable[[Any], Any]:
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if hasattr(kind, "is_ready") and hasattr(kind, "is_deleted"):
        return _jax
    if "cupy" in libraries:
        return _cupy
    if "mlx" in libraries:
        return _mlx
    if "tensorflow" in libraries and hasattr(kind, "numpy"):
        return _tensorflow
    if "numpy" in libraries and hasattr(kind, "mask"):
        return _masked
    is_never_a_time = "torch" in libraries or issubclass(kind, float) or kind.__name__.startswith("float")
    return _on_host if is_never_a_time else _unless_time


def _masked(array: Any) -> Any:
    """Under the mask lies whatever was there before, or 0."""
    return math.nan if array.mask.any() else _unless_time(array)


def _unless_time(array: Any) -> Any:
    """NumPy gives some dates and durations as a count of their unit, which would pass for the value."""
    if getattr(getattr(array, "dtype", None), "kind", None) not in ("m", "M"):
        return _on_host(array)
    if (array != array).any():  # NaT
        return math.nan
    raise TypeError("it is a date or a duration")


def _on_host(array: Any) -> Any:
    if hasattr(array, "item"):
        return array.item()
    return array.__array__().item() if hasattr(array, "__array__") else array


def _undeleted(array: Any) -> Any:
    if array.is_deleted():  # `is_ready` would crash the process
        raise ValueError("it was donated or deleted before this call")
    return array


def _jax(array: Any) -> Any:
    local = _undeleted(array).addressable_data(0)  # work on the whole array would involve the other hosts
    if local.is_ready():
        return local.item()
    kept = _jax_copy(local)
    return Pending(kept.is_ready, kept.item)


def _jax_copy(array: Any) -> Any:
    """The next step may be given the array's own buffer to reuse."""
    with sys.modules["jax"].ensure_compile_time_eval():
        return array.copy()


def _cupy(array: Any) -> Pending:
    copy = _cupy_copy(array)
    return Pending(copy.ready, lambda: copy.read().item())


def _cupy_copy(array: Any) -> Pending:
    cuda = sys.modules["cupy"].cuda
    with array.device:
        kept = array.copy()
        copied = cuda.get_current_stream().record()

    def read() -> Any:
        with kept.device:  # the default stream would wait for all that was launched since
            return kept.get(stream=cuda.Stream(non_blocking=True))

    return Pending(lambda: copied.done, read)


def _mlx(array: Any) -> Pending:
    return _awaited(_mlx_copy(array).item)


def _mlx_copy(array: Any) -> Any:
    kept = array[None]  # `+=` changes an array, and threads must not share one
    sys.modules["mlx.core"].async_eval(kept)
    return kept


def _tensorflow(tensor: Any) -> Pending:
    return _awaited(lambda: tensor.numpy().item())


def _awaited(read: Callable[[], Any]) -> Pending:
    future = waiter.run(read)
    return Pending(future.done, future.result)


class _Waiter:
    """Some arrays cannot say whether they are ready. A thread waits for them, while there are any."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._reads: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._arrived = threading.Condition()
        self._is_running = False

    def run(self, read: Callable[[], Any]) -> Future[Any]:
        """Call `read` on that thread, after those that came before."""
        future: Future[Any] = Future()
        with self._arrived:
            if not self._is_running:
                threading.Thread(target=self._run, name="torsh_widget waiter", daemon=True).start()
                self._is_running = True
            self._reads.append((read, future))
            self._arrived.notify()
        return future

    def _run(self) -> None:
        while True:
            with self._arrived:
                if not self._arrived.wait_for(lambda: self._reads, timeout=1):
                    self._is_running = False
                    return
                read, future = self._reads.popleft()
            try:
                future.set_result(read())
            except Exception as error:  # whoever asks for the result reports it
                future.set_exception(error)


waiter = _Waiter()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=waiter.reset)
