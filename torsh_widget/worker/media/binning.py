"""Exact counts of values in even bins. Memory does not grow with the number of values."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ...protocol.media import HistogramContent
from .snapshots import Array, as_numpy, is_tensor, real_numbers, size_of

_CHUNK = 1 << 16  # values. They stay in the CPU's cache, where sorting is the fastest exact way to count
_DEVICE_CHUNK = 1 << 22
_LARGEST = sys.float_info.max


def edges_between(low: float, high: float, bins: int, *, is_whole: bool) -> Array:
    """They ascend strictly. Whole numbers get bins of equally many each, or the counts would form a comb."""
    if low > high:
        return np.empty(0)
    if is_whole and max(-low, high) < 1 << 51:
        width = math.ceil((high - low + 1) / bins)
        return low - 0.5 + width * np.arange(math.ceil((high - low + 1) / width) + 1.0)
    if low == high:
        margin = max(0.5, abs(low) * 1e-9)
        return np.array([max(low - margin, -_LARGEST), min(low + margin, _LARGEST)])
    shares = np.linspace(0, 1, bins + 1)
    return np.unique((low * (1 - shares) + high * shares).clip(low, high))  # `high - low` can overflow


def _pieces(array: Any, most: int) -> Iterator[Any]:
    """Views that cover it. To flatten an array that is not contiguous would copy all of it."""
    if (size := size_of(array)) <= most:
        yield from [array] if size else []
    elif (rows := most * len(array) // size) > 0:
        yield from (array[start : start + rows] for start in range(0, len(array), rows))
    else:
        for row in range(len(array)):
            yield from _pieces(array[row], most)


def _chunks(array: Any) -> Iterator[Array]:
    if is_tensor(array) and array.element_size() >= 4:
        array = as_numpy(array)
    for piece in _pieces(array, _CHUNK):
        chunk = real_numbers(as_numpy(piece) if is_tensor(piece) else piece).ravel("K")
        yield (
            chunk.astype(np.float32 if chunk.dtype.kind == "f" else np.int32) if chunk.itemsize < 4 else chunk
        )


def count_on_host(
    arrays: Sequence[Any], bins: int, *, zeros: int = 0, pause: Callable[[], None] = lambda: None
) -> HistogramContent:
    """They are NumPy's, or dense tensors on the CPU. `zeros` are those that a sparse one leaves out."""
    low, high = (0.0, 0.0) if zeros else (math.inf, -math.inf)
    nan = below = above = 0
    is_whole = True
    for chunk in chain.from_iterable(map(_chunks, arrays)):
        is_whole &= chunk.dtype.kind != "f"
        least, most = float(chunk.min()), float(chunk.max())
        if not (math.isfinite(least) and math.isfinite(most)):
            nan += int(np.count_nonzero(np.isnan(chunk)))
            below += int(np.count_nonzero(chunk == -math.inf))
            above += int(np.count_nonzero(chunk == math.inf))
            finite = chunk[np.isfinite(chunk)]
            least, most = float(finite.min(initial=math.inf)), float(finite.max(initial=-math.inf))
        low, high = min(low, least), max(high, most)
    edges = edges_between(low, high, bins, is_whole=is_whole)
    if not len(edges):
        return HistogramContent([], [], nan, below, above)
    before = np.zeros(len(edges), np.int64)  # how many values lie before each edge
    for chunk in chain.from_iterable(map(_chunks, arrays)):
        ordered = np.sort(chunk).astype(np.float64, copy=False)
        before[:-1] += ordered.searchsorted(edges[:-1])
        before[-1] += ordered.searchsorted(edges[-1], "right")
        pause()
    counts = np.diff(before) + (np.histogram([0.0], edges)[0] * zeros if zeros else 0)
    return HistogramContent(counts.astype(np.float64).tolist(), edges.tolist(), nan, below, above)


def count_on_device(tensors: Sequence[Any], bins: int) -> Any:
    """A float64 tensor for `read_device_counts`. Nothing here waits: `bincount` and `histc` would."""
    torch, device = sys.modules["torch"], tensors[0].device
    pieces = [piece for tensor in tensors for piece in _pieces(tensor, _DEVICE_CHUNK)]
    full = {"dtype": torch.float64, "device": device}
    low, high = torch.full((), math.inf, **full), torch.full((), -math.inf, **full)
    for piece in pieces:
        values = piece.double()
        low = torch.minimum(low, values.nan_to_num(math.inf, math.inf, math.inf).min())
        high = torch.maximum(high, values.nan_to_num(-math.inf, -math.inf, -math.inf).max())
    places = torch.arange(bins + 1, **full)
    if any(tensor.is_floating_point() for tensor in tensors):
        edges = torch.minimum((low * (1 - places / bins) + high * (places / bins)).maximum(low), high)
        edges = edges.cummax(0).values
    else:
        edges = low - 0.5 + ((high - low + 1) / bins).ceil() * places
    # After the bins come the counts of NaN and of the two infinities.
    counts = torch.zeros(bins + 3, dtype=torch.int64, device=device)
    for piece in pieces:
        values = piece.double().contiguous().view(-1)
        indices = torch.bucketize(values, edges[1:-1], right=True)
        for place, is_there in enumerate((values.isnan(), values.isneginf(), values.isposinf()), bins):
            indices.masked_fill_(is_there, place)
        counts.index_add_(0, indices, torch.ones_like(indices))
    return torch.cat([torch.stack([low, high]), edges, counts.double()])


def read_device_counts(figures: Array, bins: int) -> HistogramContent:
    (low, high), edges, counts, others = np.split(figures, [2, bins + 3, 2 * bins + 3])
    apart = [int(count) for count in others]
    if not low < high:
        edges = edges_between(float(low), float(high), bins, is_whole=False)
        return HistogramContent([float(counts.sum())] if low == high else [], edges.tolist(), *apart)
    # The device could not leave out bins that have no width, or that lie beyond the highest value.
    starts = np.flatnonzero((edges[:-1] < edges[1:]) & (edges[:-1] <= high))
    kept = [*edges[starts].tolist(), float(edges[starts[-1] + 1])]
    return HistogramContent(np.add.reduceat(counts, starts).tolist(), kept, *apart)
