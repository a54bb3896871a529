"""Logged histograms."""

from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ...protocol.limits import MAX_HISTOGRAM_BINS
from ...protocol.media import HistogramContent
from ..values.media import Context, Refusal, check_room
from .base import Item, encode, let_others_run
from .binning import count_on_device, count_on_host, read_device_counts
from .snapshots import (
    Snapshot,
    bytes_of,
    is_dense,
    is_on_host,
    is_shard,
    is_tensor,
    local_array,
    size_of,
    snapshot,
    unsplit_array,
)

_MOST_COPIED = (
    2 << 20
)  # bytes. A larger array is counted where it lies, which takes little longer than a copy
_MOST_LISTED = 10_000_000


class Histogram(Item):
    """The spread of an array's values for `Publisher.log`, in up to `bins` even bins.

    For values that are already counted, pass `counts=` and `edges=`, or the pair from `numpy.histogram`.
    """

    _kind = "histogram"

    def __init__(self, values: Any = None, edges: Any = None, *, counts: Any = None, bins: int = 64) -> None:
        super().__init__(lambda: _take(values, edges, counts, bins))


class _TakenValues(NamedTuple):
    source: (
        list[Snapshot] | Snapshot | HistogramContent
    )  # the values, a device's counts, or the finished ones
    bins: int
    is_shard: bool

    @property
    def _snapshots(self) -> list[Snapshot]:
        if isinstance(self.source, HistogramContent):
            return []
        return self.source if isinstance(self.source, list) else [self.source]

    @property
    def nbytes(self) -> int:
        return sum(one.nbytes for one in self._snapshots) or 64 * self.bins

    def ready(self) -> bool:
        return all(one.ready() for one in self._snapshots)

    def encode(self, context: Context) -> bytes:
        if self.is_shard:
            doubt = "is split among ranks, so it and others like it count only this rank's part"
            remedy = "To count all of it, gather it on every rank, as full_tensor() does"
            context.warn("shard", f"{doubt}. {remedy}", for_each_name=False)
        if isinstance(self.source, HistogramContent):
            return encode(self.source)
        if isinstance(self.source, Snapshot):
            return encode(read_device_counts(self.source.read(), self.bins))
        with np.errstate(all="ignore"):
            return encode(count_on_host([one.read() for one in self.source], self.bins, pause=let_others_run))


class _TakenCounts(NamedTuple):
    counts: Snapshot
    edges: Snapshot

    @property
    def nbytes(self) -> int:
        return self.counts.nbytes + self.edges.nbytes

    def ready(self) -> bool:
        return self.counts.ready() and self.edges.ready()

    def encode(self, context: Context) -> bytes:
        counts, edges = (array.read().astype(np.float64) for array in (self.counts, self.edges))
        if not (np.isfinite(counts).all() and (counts >= 0).all()):
            raise Refusal("its counts must be finite and not negative. To count values, leave out the edges")
        if not (np.isfinite(edges).all() and (edges[:-1] <= edges[1:]).all()):
            raise Refusal("its edges must be finite and ascend. The counts come first, and the edges second")
        return encode(HistogramContent(counts.tolist(), edges.tolist()))


def _take(values: Any, edges: Any, counts: Any, bins: Any) -> _TakenValues | _TakenCounts:
    if edges is None and counts is None and _is_pair(values):
        return _take_counts(*values)
    if edges is not None and (values is None) != (counts is None):
        return _take_counts(counts if values is None else values, edges)
    if values is None or counts is not None:
        raise Refusal("tw.Histogram takes either values, or counts= and edges=")
    if not isinstance(bins, Integral) or not 1 <= int(bins) <= MAX_HISTOGRAM_BINS:
        remedy = "For edges of your own, pass np.histogram(values, edges)"
        raise Refusal(f"bins={bins!r:.40} is no whole number from 1 to {MAX_HISTOGRAM_BINS:,}. {remedy}")
    with np.errstate(all="ignore"):
        return _take_values(values, int(bins))


def _is_pair(values: Any) -> bool:
    """Whether it is what `histogram` of NumPy, PyTorch or JAX gives."""
    if not (isinstance(values, tuple) and len(values) == 2):
        return False
    counts, edges = ([len(one)] if isinstance(one, list) else [*getattr(one, "shape", ())] for one in values)
    return len(counts) == len(edges) == 1 and counts[0] + 1 == edges[0]


def _take_counts(counts: Any, edges: Any) -> _TakenCounts:
    counts, edges = unsplit_array(counts), unsplit_array(edges)
    if not (_is_pair((counts, edges)) and 1 <= size_of(counts) <= MAX_HISTOGRAM_BINS):
        raise Refusal(
            f"it has {size_of(counts):,} counts and {size_of(edges):,} edges. It needs a row of 1 to "
            f"{MAX_HISTOGRAM_BINS:,} counts and one edge more, as np.histogram(values, edges) gives"
        )
    return _TakenCounts(snapshot(counts), snapshot(edges))


def _listed(values: Any) -> Any:
    """A collection as a list, less the gradients that parameters lack. NumPy reads the rest by itself."""
    values = values.values() if isinstance(values, Mapping) else values
    is_readable = isinstance(values, list | tuple | range | str | bytes) or hasattr(values, "shape")
    if isinstance(values, Iterable) and not (is_readable or hasattr(values, "__array__")):
        values = list(islice(values, _MOST_LISTED + 1))
        if len(values) > _MOST_LISTED:
            raise Refusal(f"its iterator gives over {_MOST_LISTED:,} values. Pass an array")
    if not (isinstance(values, list | tuple) and values):
        return values
    if (first := next((value for value in values if value is not None), None)) is None:
        raise Refusal("all of its values are None. Log gradients after backward() and before zero_grad()")
    is_of_arrays = hasattr(first, "shape") and not isinstance(first, np.generic)
    return [value for value in values if value is not None] if is_of_arrays else values


def _take_values(values: Any, bins: int) -> _TakenValues:
    values = _listed(values)
    # Such as a model's parameters, whose shapes differ.
    is_of_arrays = isinstance(values, list | tuple) and bool(values) and hasattr(values[0], "shape")
    parts = values if is_of_arrays and any(getattr(part, "ndim", 0) for part in values) else [values]
    arrays = [local_array(part) for part in parts]
    for part, array in zip(parts, arrays, strict=True):
        if isinstance(array, np.ndarray) and array.dtype == object and not array.ndim:
            raise Refusal(f"tw.Histogram takes an array or a list of numbers, not a {type(part).__name__}")
    return _TakenValues(_counted(arrays, bins) or [*map(snapshot, arrays)], bins, any(map(is_shard, parts)))


def _counted(arrays: list[Any], bins: int) -> HistogramContent | Snapshot | None:
    """None if they are better copied, and counted on the media thread."""
    if (nbytes := sum(map(bytes_of, arrays))) <= _MOST_COPIED:
        return None
    if all(map(is_on_host, arrays)):
        stored = [_stored_values(array) for array in arrays]
        return count_on_host(stored, bins, zeros=sum(map(size_of, arrays)) - sum(map(size_of, stored)))
    if all(is_tensor(array) and is_dense(array) and array.device == arrays[0].device for array in arrays):
        return snapshot(count_on_device(arrays, bins))
    check_room(nbytes)
    return None


def _stored_values(array: Any) -> Any:
    if is_tensor(array):
        return array if is_dense(array) else array.to_sparse_coo().coalesce().values()
    return np.asanyarray(array)
