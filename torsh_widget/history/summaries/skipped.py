"""The values that a plot skips, in a few numbers, so that a page with no kernel can smooth at any weight.

Smoothing needs the sum of `weight ** age * value` over each run of skipped values. Every such weighting is
within 0.2% of a mix of twelve fixed ones, so a run is kept as its count, its mean, and twelve weighted sums
of its deviations from that mean. Spikes are drawn points, which the page adds exactly. See
`static/smoothing.js`.
"""

from functools import cache

import numpy as np

from ..buckets import Columns
from ..points import Floats, Steps, group_starts
from ..store import History
from ..summary_store import Lasting
from .smoothing import Read, finite_points, finite_points_before

WEIGHTS = np.tanh(np.linspace(0.15, 3.75, 12))  # from 0.15 to 0.999
MEMORY = 8192  # values; at a smoothing of 0.999 all older ones together weigh 0.03%
# The past of a zoomed plot is cut into runs that grow with age, so that an old trend cannot leak into it.
_PAST_AGES = 2 ** np.arange(3, 13)
_BITS = 12  # of a sum; with more, a report would be larger and look the same


@cache
def _weightings() -> Floats:
    """The exponentials of `WEIGHTS` made orthonormal, with a row each and a column an age."""
    overlaps = 1 / (1 - np.outer(WEIGHTS, WEIGHTS))
    rows = np.linalg.solve(np.linalg.cholesky(overlaps), WEIGHTS[:, None] ** np.arange(2 * MEMORY))
    return np.pad(rows, ((0, 0), (0, 1)))


def _runs(values: Floats, starts: Steps, before: Steps) -> Columns:
    """`before` is the drawn step that each run precedes."""
    counts = np.diff(starts, append=len(values))
    means = np.add.reduceat(values / np.repeat(counts, counts), starts)
    deviations = values - np.repeat(means, counts)
    ages = np.repeat(starts + counts - 1, counts) - np.arange(len(values))
    sums = np.column_stack(
        [np.add.reduceat(row.take(ages, mode="clip") * deviations, starts) for row in _weightings()]
    )
    sums = np.nan_to_num(sums)
    scale = np.ldexp(1.0, np.frexp(np.abs(sums).max(axis=1))[1] - _BITS)
    packed = np.round(sums / np.where(scale > 0, scale, 1)[:, None]).astype("<i2")
    return {"before": before, "count": counts, "mean": means, "scale": scale, "sums": packed}


def from_means(buckets: Columns, steps: Steps, values: Floats) -> Columns:
    """An estimate that reads no rows: each bucket's skipped values are taken to be equal."""
    buckets = {name: column[buckets["count"] > 0] for name, column in buckets.items()}
    starts = steps.searchsorted(buckets["first_step"])
    counts = buckets["count"] - np.diff(starts, append=len(steps))
    means = (buckets["total"] - np.add.reduceat(values, starts)) / np.maximum(counts, 1)
    means = np.clip(np.nan_to_num(means), buckets["min"], buckets["max"])
    return {"before": steps[starts][counts > 0], "count": counts[counts > 0], "mean": means[counts > 0]}


class SkippedValues(Lasting):
    """Keeps the runs of one view of one series, and adds to them as the series grows."""

    lasting = "_steps", "_runs"

    def __init__(self, read: Read) -> None:
        self._read = read
        super().__init__()
        self._steps: Steps = np.empty(0, np.int64)
        self._runs: Columns = {}

    def around(self, history: History, run_start: int, steps: Steps) -> Columns:
        """The runs before and between these steps. There is at least one, and each has a finite value."""
        old = self._steps[: len(steps)]
        is_sound = (old == steps[: len(old)]) & (old < history.changed_from(self.watermark))
        sound = int(np.append(is_sound, False).argmin())
        if sound:
            rows = self._runs["before"] <= steps[sound - 1]
            parts = [{name: column[rows] for name, column in self._runs.items()}]
        else:
            parts = [self._past(history, run_start, int(steps[0]))]
        if len(new := steps[max(sound - 1, 0) :]) > 1:
            parts.append(self._between(history, new))
        self._runs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self._steps = steps
        return self._runs

    def _past(self, history: History, run_start: int, step: int) -> Columns:
        values = finite_points_before(self._read, history, run_start, step, MEMORY).values[-MEMORY:]
        starts = group_starts(_PAST_AGES.searchsorted(np.arange(len(values))[::-1], "right"))
        return _runs(values, starts, np.full(len(starts), step))

    def _between(self, history: History, steps: Steps) -> Columns:
        points = finite_points(self._read, history, int(steps[0]) + 1, int(steps[-1]) - 1)
        following = steps[steps.searchsorted(points.steps)]
        is_skipped = following != points.steps
        starts = group_starts(following[is_skipped])
        return _runs(points.values[is_skipped], starts, following[is_skipped][starts])
