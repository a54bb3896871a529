"""What is measured of one watched step. A device may still be working on it."""

from copy import copy

from .. import names
from .laps import Laps
from .tally import Tally
from .values import Deferred


class StepReport:
    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.laps = Laps()
        self.aside = Laps()  # the user's own phases around validation or a checkpoint
        self.figures: dict[str, float] = {}
        self.device_figures: Deferred | None = None
        self.waits_hidden = False

    @property
    def on_device(self) -> bool:
        return self.laps.on_device or self.aside.on_device or self.device_figures is not None

    def snapshot(self) -> "StepReport":
        """A copy for the sender's thread, which later changes do not reach."""
        report = copy(self)
        report.tally, report.laps, report.aside = copy(self.tally), self.laps.copy(), self.aside.copy()
        return report

    def ready(self) -> bool:
        figures = self.device_figures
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
        measured.update(self.figures)
        if self.device_figures is not None:
            measured.update(self.device_figures.result())
        return measured
