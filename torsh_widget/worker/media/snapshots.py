"""Copies of whole arrays of any library, made without waiting for a device."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..values.arrays import Pending, held_by, whole_array
from ..values.cuda import CudaValues
from ..values.media import Refusal, check_room, library_of

Array = NDArray[Any]


class Snapshot:
    """An array as it was when this was made. Once it is ready, reading it does not wait."""

    def __init__(self, copy: Array | Pending, nbytes: int) -> None:
        self._copy, self.nbytes = copy, nbytes

    def ready(self) -> bool:
        return not isinstance(self._copy, Pending) or self._copy.ready()

    def read(self) -> Array:
        """Do not change the result: an item can be logged twice."""
        return real_numbers(self._copy.read() if isinstance(self._copy, Pending) else self._copy)

    def __reduce__(self) -> tuple[Callable[..., "Snapshot"], tuple[Array, int]]:
        """Ray pickles what a worker reports."""
        if isinstance(self._copy, Pending):
            self._copy.wait()
        return Snapshot, (self.read(), self.nbytes)


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_shard(array: Any) -> bool:
    """Whether other ranks hold the rest. Fetching that would be a collective."""
    if is_tensor(array):
        return any(not place.is_replicate() for place in getattr(array, "placements", ()))
    return not (getattr(array, "is_fully_addressable", True) or array.is_fully_replicated)


def unsplit_array(value: Any) -> Any:
    """As `local_array`, where a part would pass for the whole."""
    if is_shard(value):
        raise Refusal("its array is split among ranks. Gather it on every rank, as full_tensor() does")
    return local_array(value)


def local_array(value: Any) -> Any:
    """The plain array that this process holds, outside any graph. Nothing large is copied."""
    value = held_by(value)
    if is_tensor(value):
        return _local_tensor(value)
    if "pandas" in library_of(value) or not hasattr(value, "shape"):
        return _from_sequence(value)
    if not getattr(value, "is_fully_addressable", True):
        parts = [shard.data for shard in value.addressable_shards if shard.replica_id == 0]
        if value.is_fully_replicated or not parts:
            return value.addressable_data(0)
        jax = sys.modules["jax"]
        return jax.numpy.concatenate([jax.device_put(part, parts[0].device).ravel() for part in parts])
    return value


def _local_tensor(tensor: Any) -> Any:
    tensor = tensor.detach()
    if hasattr(tensor, "placements"):
        if any(place.is_partial() for place in tensor.placements):
            raise Refusal("its DTensor is not yet summed over the ranks. Call full_tensor() on every rank")
        tensor = tensor.to_local()
    if tensor.is_meta:
        raise Refusal("its tensor is on the meta device, which holds no values. Log it once it has some")
    if tensor.is_complex():
        raise Refusal(_COMPLEX)
    return tensor.dequantize() if tensor.is_quantized else tensor


def _from_sequence(value: Any) -> Any:
    if hasattr(value, "to_numpy"):
        array = value.to_numpy()
        return value.to_numpy(np.float64, na_value=np.nan) if array.dtype == object else array
    if isinstance(value, list | tuple) and value and all(map(is_tensor, value)):
        return sys.modules["torch"].stack([_local_tensor(tensor) for tensor in value])
    return np.asarray(value)


_COMPLEX = "its values are complex. Log their abs() or their real part"


def real_numbers(array: Array) -> Array:
    """The array in a type that NumPy can compute with. Masked values become NaN."""
    if array.dtype.kind == "c":
        raise Refusal(_COMPLEX)
    if array.dtype.kind in "SUTmM" or array.dtype.names:
        raise Refusal(f"its values are no numbers, but of the type {array.dtype}")
    if hasattr(array, "mask"):
        return np.where(array.mask, np.nan, np.asarray(array))
    if array.dtype.kind == "O":
        return array.astype(np.float64)
    is_extension = array.dtype.type.__module__ != "numpy"  # such as JAX's bfloat16
    return array.astype(np.float32) if is_extension else np.asarray(array)


def size_of(array: Any) -> int:
    return int(math.prod(array.shape))


def bytes_of(array: Any) -> int:
    item = getattr(array.dtype, "itemsize", None) or getattr(array.dtype, "size", None)
    return size_of(array) * (item if isinstance(item, int) else 8)


def as_numpy(tensor: Any) -> Array:
    """A view of a dense tensor on the CPU, unless NumPy lacks its type."""
    lacks_type = (
        tensor.is_floating_point() and tensor.element_size() < 4 and str(tensor.dtype) != "torch.float16"
    )
    return np.asarray((tensor.float() if lacks_type else tensor).numpy(force=True))


def is_dense(tensor: Any) -> bool:
    return bool(tensor.layout == sys.modules["torch"].strided)


def is_on_host(array: Any) -> bool:
    """Whether its values can be read now, with no wait and no copy."""
    if is_tensor(array):
        return bool(array.is_cpu)
    if hasattr(array, "is_deleted") and not array.is_deleted() and array.is_ready():
        return [device.platform for device in array.devices()] == ["cpu"]
    return isinstance(array, np.ndarray)


def snapshot(array: Any) -> Snapshot:
    """Copy what `local_array` gave. Raises `Refusal` before it copies, if there is no room."""
    check_room(nbytes := bytes_of(array))
    if is_tensor(array):
        array = array if is_dense(array) else array.to_dense()
        if array.is_cuda:
            copy = CudaValues({"": array})
            return Snapshot(Pending(copy.ready, lambda: as_numpy(copy.copies[""])), nbytes)
        array = as_numpy(array)
    elif (pending := whole_array(array)) is not None:
        return Snapshot(Pending(pending.ready, lambda: np.asarray(pending.read())), nbytes)
    # In the order that it has in memory, which is the fastest for a permuted or channels-last one.
    own = np.array(real_numbers(np.asanyarray(array)), order="K")
    return Snapshot(own, own.nbytes)
