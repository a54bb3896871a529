"""Logged histograms."""

import sys
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ...protocol.limits import MAX_HISTOGRAM_BINS
from ...protocol.media import HistogramContent
from ..values.media import Context, Refusal, check_room
from .base import Item, encode, let_others_run
from .binning import count_on_device, count_on_host, read_device_counts
from .snapshots import Snapshot, bytes_of, is_dense, is_shard, is_tensor, local_array, size_of, snapshot

_MOST_COPIED = 16 << 20  # bytes. A larger array is counted where it lies, which takes about as long


class Histogram(Item):
    """The spread of an array's values for `Publisher.log`, in up to `bins` even bins.

    For values that are already counted, pass `counts=` and `edges=`, or the pair from `numpy.histogram`.
    """

    _kind = "histogram"

    def __init__(self, values: Any = None, edges: Any = None, *, counts: Any = None, bins: int = 64) -> None:
        super().__init__(lambda: _take(values, edges, counts, bins))


class _TakenValues(NamedTuple):
    source: Snapshot | HistogramContent  # the values, a device's counts, or the finished counts
    bins: int
    is_counted: bool
    is_shard: bool

    @property
    def nbytes(self) -> int:
        return self.source.nbytes if isinstance(self.source, Snapshot) else 64 * self.bins

    def ready(self) -> bool:
        return not isinstance(self.source, Snapshot) or self.source.ready()

    def encode(self, context: Context) -> bytes:
        if self.is_shard:
            doubt = "is split among ranks, so it and others like it count only this rank's part"
            remedy = "To count all of it, gather it on every rank, as full_tensor() does"
            context.warn("shard", f"{doubt}. {remedy}", for_each_name=False)
        if not isinstance(self.source, Snapshot):
            return encode(self.source)
        if self.is_counted:
            return encode(read_device_counts(self.source.read(), self.bins))
        with np.errstate(all="ignore"):
            return encode(count_on_host(self.source.read(), self.bins, pause=let_others_run))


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
    counts, edges = ((len(one),) if isinstance(one, list) else getattr(one, "shape", ()) for one in values)
    return len(counts) == len(edges) == 1 and counts[0] + 1 == edges[0]


def _take_counts(counts: Any, edges: Any) -> _TakenCounts:
    counts, edges = local_array(counts), local_array(edges)
    if not (_is_pair((counts, edges)) and 1 <= size_of(counts) <= MAX_HISTOGRAM_BINS):
        raise Refusal(
            f"it has {size_of(counts):,} counts and {size_of(edges):,} edges. It needs a row of 1 to "
            f"{MAX_HISTOGRAM_BINS:,} counts and one edge more, as np.histogram(values, edges) gives"
        )
    return _TakenCounts(snapshot(counts), snapshot(edges))


def _take_values(values: Any, bins: int) -> _TakenValues:
    parts = list(values) if isinstance(values, list | tuple | Iterator) else None
    if parts and is_tensor(parts[0]):  # such as a model's parameters
        arrays = [local_array(part) for part in parts]
        check_room(sum(map(bytes_of, arrays)))
        array, is_part = sys.modules["torch"].cat([a.reshape(-1) for a in arrays]), any(map(is_shard, parts))
    elif parts and getattr(parts[0], "ndim", 0) and isinstance(parts[0], np.ndarray):
        check_room(sum(map(bytes_of, parts)))
        array, is_part = np.concatenate(parts, axis=None), False
    else:
        array, is_part = local_array(values if parts is None else parts), is_shard(values)
    if isinstance(array, np.ndarray) and array.dtype == object and not array.ndim:
        raise Refusal(f"tw.Histogram takes an array or a list of numbers, not a {type(values).__name__}")
    source, is_counted = _source(array, bins)
    return _TakenValues(source, bins, is_counted, is_part)


def _source(array: Any, bins: int) -> tuple[Snapshot | HistogramContent, bool]:
    if bytes_of(array) <= _MOST_COPIED:
        return snapshot(array), False
    if is_tensor(array) and not array.is_cpu:
        if not is_dense(array):
            check_room(bytes_of(array))
        return snapshot(count_on_device(array.to_dense(), bins)), True
    if is_tensor(array) and not is_dense(array):
        stored = array.to_sparse_coo().coalesce().values()
        return count_on_host(stored, bins, zeros=size_of(array) - size_of(stored)), True
    if is_tensor(array) or isinstance(array, np.ndarray):
        return count_on_host(array, bins), True
    return snapshot(array), False
