"""A rate over several steps: what was done over the time it took. A mean of rates flatters uneven steps."""

from dataclasses import dataclass

import numpy as np

from .. import metric_names as names
from ..analysis import timing
from ..history.buckets import Columns
from ..history.points import Floats, Steps
from ..history.spans import Span
from ..history.store import History
from ..history.summaries.logged import Logged
from ..history.summaries.reader import Quantity, SummaryReader
from ..history.summaries.totals import rank_totals
from .quantities import StepsASecond

_MOST_GROUPS = 16  # more ranks are timed in groups, so that a wide job costs no more
_MOST_BUCKETS_KEPT = 1 << 13


@dataclass(frozen=True)
class _Work:
    """For each group of ranks: what it did in a step, its mean seconds, and 1 if a rate has no time."""

    in_samples: bool  # or else in steps

    def read(self, history: History, first: int, last: int) -> tuple[Steps, Floats]:
        times = history.grid(names.STEP_TIME, first, last)
        rates = history.grid(names.THROUGHPUT, first, last) if self.in_samples else times
        seconds, is_rated = timing.plausible(times.at(rates.steps)) / 1000, np.isfinite(rates.values)
        is_timed, ranks = is_rated & (seconds > 0), rates.values.shape[1]
        size = -(-ranks // (_MOST_GROUPS if self.in_samples else 1)) or 1

        def summed(values: Floats | float, where: np.ndarray = is_timed) -> Floats:
            return np.add.reduceat(np.where(where, values, 0.0), np.arange(0, ranks, size), axis=1)

        timed = summed(1.0)
        done = summed(rates.values * seconds) if self.in_samples else np.sign(timed)
        figures = done, summed(seconds) / np.maximum(timed, 1), summed(1.0, is_rated & ~is_timed)
        return rates.steps, np.stack(figures, axis=1)


def over_time(reader: SummaryReader, quantity: Quantity, trend: Columns, steps: Span, width: int) -> Columns:
    """The trend with true rates in place of its means, if the quantity is a rate and its steps were timed."""
    if width == 1 or quantity not in (StepsASecond(), Logged(names.THROUGHPUT)):
        return trend
    work = _Work(in_samples=quantity != StepsASecond())
    sums = reader.rank_sums(work, steps, width, _MOST_BUCKETS_KEPT)
    starts = trend["step"] // width * width
    totals = sums["total"][sums["step"].searchsorted(starts)]
    is_shared = starts[1:] == starts[:-1]  # a gap has cut the bucket
    for row in {*np.flatnonzero(is_shared), *(np.flatnonzero(is_shared) + 1)}:
        totals[row], _ = rank_totals(
            reader.history, work, (int(trend["step"][row]), int(trend["last_step"][row]))
        )
    done, seconds, untimed = totals.swapaxes(0, 1)
    rates = (done / np.where(seconds > 0, seconds, np.inf)).sum(axis=1)
    rates = np.where(untimed.any(axis=1) | ~np.isfinite(rates), trend["value"], rates)
    # Rounding must not make a steady rate jitter.
    rates = np.where(np.isclose(rates, trend["value"], rtol=1e-12, atol=0), trend["value"], rates)
    return trend | {
        "value": rates,
        "low": np.fmin(trend["low"], rates),
        "high": np.fmax(trend["high"], rates),
    }
