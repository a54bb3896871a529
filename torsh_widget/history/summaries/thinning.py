"""Thinning a series from its summaries, which gives the same as thinning all its values."""

import numpy as np

from ..buckets import bucket_width, outline, thin
from ..points import Points, timeless
from ..spans import Span
from ..store import History
from . import envelope
from .pyramid import joined
from .reader import NARROWEST_KEPT, Quantity, SummaryReader

_FINER = 32  # buckets in one that a range cuts


def thinned(history: History, quantity: Quantity, steps: Span, most: int) -> Points:
    """`steps` must lie within the run's."""
    first, last = steps
    # No choice of `thin` has narrower buckets, unless the series is much shorter than the range.
    width = bucket_width(first, last, max((most - 2) // 2, 2))
    if width >= NARROWEST_KEPT:
        buckets = joined(_cover(SummaryReader(history), quantity, first, last, width))
        if buckets["count"].sum() > most:
            candidates = envelope.exact(buckets)
            points = timeless(candidates["step"], candidates["value"])
            ends = int(points.steps[0]), int(points.steps[-1])
            if bucket_width(*ends, max((most - 2) // 2, 2)) == width:
                return outline(points, most)
            return thinned(history, quantity, ends, most)
    return thin(quantity.read(history, first, last).mean, most)


def _cover(
    reader: SummaryReader, quantity: Quantity, first: int, last: int, width: int
) -> list[dict[str, np.ndarray]]:
    """Buckets of exactly these steps: of this width, and narrower towards an end that cuts one."""
    if width < NARROWEST_KEPT or first > last:
        return [envelope.of_points(quantity.read(reader.history, first, last), 1)]
    oldest, newest = reader.span
    start = first if first <= oldest else -(-first // width) * width
    stop = last + 1 if last >= newest else (last + 1) // width * width
    if start >= stop:
        return _cover(reader, quantity, first, last, width // _FINER)
    before, after = (
        _cover(reader, quantity, *end, width // _FINER) if end[0] <= end[1] else []
        for end in ((first, start - 1), (stop, last))
    )
    return [*before, reader.buckets_of_width(quantity, (start, stop - 1), width), *after]
