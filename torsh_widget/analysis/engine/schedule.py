"""What the learning rate has done: its peak, its fall from there, and whether it comes back."""

from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import Self

from ...history.points import Floats, Steps

_STILL_HIGH = 0.3  # of the peak
_NO_HIGHER = 1.05  # a peak that was sampled at other steps is the same peak
_ROUNDING = 1.001  # two cuts by 0.1 come to a little more than 0.01


@dataclass(frozen=True)
class Schedule:
    metric: str | None = None
    first_step: int = 0
    first: float = 0.0
    last_step: int = 0
    latest: float = 0.0
    peak: float = 0.0
    peak_step: int = 0  # when it was first reached
    high_until: int = 0  # the last step at which the rate was near its peak
    low_from: int | None = None  # since then, it has been under `low_share` of its peak
    low_values: int = 0
    first_peak: float | None = None  # the one from which it first fell by half
    deepest: float = 1.0  # its lowest share of the peak so far
    has_come_back: bool = False

    def extended(self, metric: str | None, steps: Steps, rates: Floats, low_share: float) -> Self:
        if not len(steps):
            return self
        if metric != self.metric:
            fresh = type(self)(metric, int(steps[0]), float(rates[0]), peak_step=int(steps[0]))
            return fresh.extended(metric, steps, rates, low_share)
        peaks = np.maximum(np.maximum.accumulate(rates), self.peak)
        shares = np.where(peaks > 0, rates / peaks, 1.0)
        deepest = np.minimum(np.minimum.accumulate(shares), self.deepest)
        first_peak = self.first_peak
        if first_peak is None and deepest[-1] <= 0.5:
            first_peak = float(peaks[(deepest <= 0.5).argmax()])
        high, alive = np.flatnonzero(shares >= _STILL_HIGH), np.flatnonzero(shares > low_share * _ROUNDING)
        low = int(alive[-1]) + 1 if len(alive) else 0
        goes_on = self.low_from is not None and not low
        return replace(
            self,
            last_step=int(steps[-1]),
            latest=float(rates[-1]),
            peak=float(peaks[-1]),
            peak_step=int(steps[rates.argmax()]) if peaks[-1] > self.peak else self.peak_step,
            high_until=int(steps[high[-1]]) if len(high) else self.high_until,
            low_from=self.low_from if goes_on else int(steps[low]) if low < len(steps) else None,
            low_values=len(steps) - low + (self.low_values if goes_on else 0),
            first_peak=first_peak,
            deepest=float(deepest[-1]),
            has_come_back=self.has_come_back or bool((shares > 1.9 * deepest).any()),
        )

    @property
    def is_cyclic(self) -> bool:
        """It fell, and rose again no higher than it had been, as with warm restarts."""
        return self.has_come_back and self.peak <= _NO_HIGHER * (self.first_peak or 0)

    @property
    def is_warming_up(self) -> bool:
        """It has been rising for most of the run so far, and by more than an adaptive rate wavers."""
        is_peak_recent = 2 * (self.peak_step - self.first_step) > self.last_step - self.first_step
        return is_peak_recent and self.peak > 1.5 * self.first
