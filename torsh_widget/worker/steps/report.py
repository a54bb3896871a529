"""What is measured of one watched step. The sender's thread sums it up, once a device has done the work."""

import math
from dataclasses import dataclass
from typing import Any

from typing_extensions import Self

from ... import metric_names as names
from ..values.flatten import Deferred, Flattened
from ..warn_once import WarnOnce
from .laps import Laps, are_ready, totals
from .measurements import StepMeasurements

_ONLY_FLOATS = {float}
_NORMS = (names.NORM_BEFORE, names.NORM_AFTER, names.NORM_SHARD)


@dataclass(slots=True)
class StepFigures:
    """A step's learning rate, memory and gradient norms."""

    numbers: dict[str, float]
    on_device: Deferred | None = None
    loss_scaled: bool = False

    @classmethod
    def of(cls, values: dict[str, Any], warner: WarnOnce, loss_scaled: bool) -> Self:
        if _ONLY_FLOATS.issuperset(map(type, values.values())):
            return cls(values)
        flat = Flattened(values, warner)
        return cls(flat.numbers, flat.deferred(), loss_scaled)

    def result(self) -> dict[str, float]:
        numbers = self.numbers if self.on_device is None else self.numbers | self.on_device.result()
        if not self.loss_scaled:
            return numbers
        # A scaled loss is meant to overflow now and then, which says nothing of the true gradient.
        return {name: value for name, value in numbers.items() if name not in _NORMS or math.isfinite(value)}


@dataclass(slots=True)
class StepReport:
    measures: StepMeasurements
    laps: Laps
    aside: Laps  # the user's own phases around validation or a checkpoint
    figures: StepFigures
    waits_hidden: bool

    def ready(self) -> bool:
        on_device = self.figures.on_device
        return are_ready(self.laps + self.aside) and (on_device is None or on_device.ready())

    def result(self) -> dict[str, float]:
        seconds, measures = totals(self.laps), self.measures
        measures.seconds = sum(seconds.values())
        seconds.pop(None, None)
        measures.phases = seconds  # type: ignore[assignment]
        measured = measures.metrics()
        if self.waits_hidden and "wait" not in seconds:
            measured.pop(names.COMPUTE_TIME, None)
        for phase, total in totals(self.aside).items():
            metric = names.phase_metric(str(phase))
            measured[metric] = measured.get(metric, 0.0) + total * 1000
        return measured | self.figures.result()
