"""TensorBoard's two forms of a histogram, as counts and edges."""

import math
from typing import Any

import numpy as np

from ...errors import FormatError
from ...protocol.limits import MAX_HISTOGRAM_BINS
from ...protocol.media import HistogramContent
from .reader import Floats

_ENDLESS = 1e308  # TF1's outermost limits are the largest floats


def check_bins(count: int) -> None:
    if count > MAX_HISTOGRAM_BINS:
        raise FormatError(f"The histogram has more than the limit of {MAX_HISTOGRAM_BINS:,} bins.")


def from_limits(histogram: Any) -> HistogramContent:
    """From a `HistogramProto`, which has each bucket's right edge, and the least and greatest value.

    As in TensorBoard, the empty buckets at both ends are left out, and the rest end at those values.
    """
    check_bins(len(histogram.bucket))
    counts, limits = np.array(histogram.bucket, np.float64), np.array(histogram.bucket_limit, np.float64)
    if len(counts) != len(limits):
        raise ValueError(f"it has {len(counts):,} counts and {len(limits):,} limits")
    _check_counts(counts)
    unbinned = _unbinned(histogram, float(counts.sum()))
    if not len(filled := np.flatnonzero(counts)):
        return HistogramContent([], [], **unbinned)
    first, last = filled[0], filled[-1]
    edges = np.concatenate([[-math.inf], limits])[first : last + 2]
    # A value outside of the user's own bins is in none, so no bucket is stretched to reach it.
    if edges[0] <= histogram.min <= edges[1]:
        edges[0] = histogram.min
    if edges[-2] <= histogram.max <= edges[-1]:
        edges[-1] = histogram.max
    return _checked(counts[first : last + 1], edges, **unbinned)


def from_rows(rows: Floats) -> HistogramContent:
    """From TF2's tensor, which has a left edge, a right edge and a count in each row."""
    _check_counts(rows[:, 2])
    # Equal values come with many empty buckets of no width, and so does the lack of any.
    lefts, rights, counts = rows[(rows[:, 2] > 0) | (rows[:, 0] != rows[:, 1])].T
    if not counts.any():
        return HistogramContent([], [])
    if not np.isfinite(rows).all():  # one such value spoils every edge
        return HistogramContent([], [], outside=round(counts.sum()))
    is_apart = (lefts[1:] > rights[:-1]) & ~np.isclose(lefts[1:], rights[:-1], rtol=1e-6, atol=0)
    gaps = np.flatnonzero(is_apart) + 1
    return _checked(np.insert(counts, gaps, 0), np.insert(np.append(lefts[0], rights), gaps + 1, lefts[gaps]))


def _unbinned(histogram: Any, binned: float) -> dict[str, int]:
    """The writer counts all values, but bins only some. Its least and greatest tell what the others were."""
    if not 1 <= (missing := histogram.num - binned) < 1 << 63:
        return {}
    low, high = histogram.min == -math.inf, histogram.max == math.inf
    if math.isnan(histogram.min):
        return {"nan": round(missing)}
    return {"outside" if low == high else "below" if low else "above": round(missing)}


def _check_counts(counts: Floats) -> None:
    if not (np.isfinite(counts) & (counts >= 0)).all():
        raise ValueError("a count is negative or not finite")


def _checked(counts: Floats, edges: Floats, **unbinned: int) -> HistogramContent:
    if not (np.abs(edges) < _ENDLESS).all():
        raise ValueError("neither its limits nor its min and max say where it ends")
    if (edges[1:] < edges[:-1]).any():
        raise ValueError("its limits do not ascend")
    return HistogramContent(counts.tolist(), edges.tolist(), **unbinned)
