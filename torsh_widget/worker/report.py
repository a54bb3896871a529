"""What is measured of one watched step. A device may still be working on it."""

import math
from copy import copy

from .. import names
from .cuda import CudaValues
from .laps import Laps
from .tally import Tally
from .values import Flattened

_NORMS = (names.NORM_BEFORE, names.NORM_AFTER, names.NORM_SHARD)


class Figures:
    """A step's learning rate, memory and gradient norms."""

    def __init__(self, values: Flattened, *, loss_scaled: bool) -> None:
        self.on_device = CudaValues(values.on_device) if values.on_device else None
        self._numbers = values.numbers
        self._loss_scaled = loss_scaled

    def result(self) -> dict[str, float]:
        numbers = self._numbers if self.on_device is None else self._numbers | self.on_device.result()
        if not self._loss_scaled:
            return numbers
        # A scaled loss is meant to overflow now and then, which says nothing of the true gradient.
        return {name: value for name, value in numbers.items() if name not in _NORMS or math.isfinite(value)}


class StepReport:
    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.laps = Laps()
        self.aside = Laps()  # the user's own phases around validation or a checkpoint
        self.figures: Figures | None = None
        self.waits_hidden = False

    @property
    def on_device(self) -> bool:
        return self.laps.on_device or self.aside.on_device or self._device_figures is not None

    @property
    def _device_figures(self) -> CudaValues | None:
        return None if self.figures is None else self.figures.on_device

    def snapshot(self) -> "StepReport":
        """A copy for the sender's thread, which later changes do not reach."""
        report = copy(self)
        report.tally, report.laps, report.aside = copy(self.tally), self.laps.copy(), self.aside.copy()
        return report

    def ready(self) -> bool:
        figures = self._device_figures
        return self.laps.ready() and self.aside.ready() and (figures is None or figures.ready())

    def result(self) -> dict[str, float]:
        totals, tally = self.laps.totals(), self.tally
        tally.seconds = sum(totals.values())
        tally.phases = {phase: seconds for phase, seconds in totals.items() if phase is not None}
        measured = tally.metrics()
        if self.waits_hidden and "wait" not in totals:
            measured.pop(names.COMPUTE_TIME, None)
        for phase, seconds in self.aside.totals().items():
            metric = names.phase_metric(str(phase))
            measured[metric] = measured.get(metric, 0.0) + seconds * 1000
        return measured if self.figures is None else measured | self.figures.result()
