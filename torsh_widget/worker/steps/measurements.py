"""What is measured of one step, and the metrics that it gives."""

import math

from ... import metric_names as names
from .schedule import LoaderPass


def add_samples(some: int | None, more: int | None) -> int | None:
    return None if some is None or more is None else some + more


class StepMeasurements:
    # Class-level defaults: a step that only logs sets few of these.
    seconds: float | None = None
    epoch: float | None = None
    source: LoaderPass | None = None
    batches = 0
    lacks_partner = False  # a loader that was zipped with its source ran out
    is_timed_in_part = False  # it was under way when its timing began
    _samples_unknown = False
    counted_samples: int | None = None
    input_samples: int | None = None
    has_input = False
    counts_inputs = False  # the loader's count does not hold, so that of the model's inputs does
    _stated_samples: float | None = None
    _stated_seconds: float | None = None
    _earlier_samples = 0.0

    def __init__(self, step: int) -> None:
        self.step = step
        self.phases: dict[str, float] = {}

    def add_phase(self, phase: str, seconds: float) -> None:
        self.phases[phase] = self.phases.get(phase, 0.0) + seconds

    def add_batches(self, source: LoaderPass, count: int, samples: int | None) -> None:
        """The step's first loader gives its epoch. Whether a second holds labels or samples is unknown."""
        if self.source is None or self.source is source or self.source.has_ended:
            self.source = source
            source.count()
            self.count_batches(count, samples)
            self._samples_unknown |= source.has_partner
        else:
            self._samples_unknown = True
            self.source.has_partner = source.has_partner = source.is_zipped  # once may be a peek
            source.zip()

    def count_batches(self, count: int, samples: int | None) -> None:
        """One batch that cannot be counted leaves the sum unknown."""
        self.counted_samples = add_samples(self.counted_samples, samples) if self.batches else samples
        self.batches += count

    def add_input(self, samples: int | None) -> None:
        """Samples that the model was called with, which count where no loader was."""
        self.input_samples = add_samples(self.input_samples, samples) if self.has_input else samples
        self.has_input = True

    def forget_batches(self) -> None:
        self.source = self.counted_samples = self.input_samples = None
        self.batches, self.has_input, self._samples_unknown = 0, False, False

    def default_epoch(self, epoch: float | None) -> None:
        if self.epoch is None:
            self.epoch = epoch

    def state_samples(self, samples: float, *, another_micro_batch: bool = False) -> None:
        """The user's count replaces the loader's. Counts of separate micro-batches add up."""
        if another_micro_batch:
            self._earlier_samples = self._stated_samples or 0.0
        self._stated_samples = self._earlier_samples + samples

    def state_seconds(self, seconds: float) -> None:
        """Times of separate micro-batches add up, as their samples do."""
        if 0 < seconds < math.inf:
            self._stated_seconds = (self._stated_seconds or 0.0) + seconds

    def metrics(self) -> dict[str, float]:
        seconds = None if self.is_timed_in_part else self.seconds
        measured = {} if seconds is None else {names.STEP_TIME: seconds * 1000}
        samples = self._stated_samples
        if samples is None and not self._samples_unknown:
            by_inputs = self.counts_inputs or self.counted_samples is None
            samples = self.input_samples if by_inputs else self.counted_samples
        if samples is not None:
            measured[names.SAMPLES] = samples
            if seconds := self._stated_seconds or seconds:
                measured[names.THROUGHPUT] = samples / seconds
        if self.epoch is not None:
            measured[names.EPOCH] = self.epoch
        if self.phases and not self.is_timed_in_part:
            self._add_phases(measured)
        return measured

    def _add_phases(self, measured: dict[str, float]) -> None:
        # With only the loader timed, the rest may hide waits, so it is not called computation.
        other, is_computation = 0.0, "wait" in self.phases
        for phase, seconds in self.phases.items():
            measured[names.phase_metric(phase)] = seconds * 1000
            if phase in names.COMPUTE_PHASES:
                is_computation = True
            else:
                other += seconds
        if self.seconds is not None and is_computation:
            measured[names.COMPUTE_TIME] = max(self.seconds - other, 0.0) * 1000
