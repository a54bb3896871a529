"""Turning the four Rust records into steps and metrics."""

from msgspec.structs import replace

from .. import names
from ..protocol.content import MAX_RANKS, Reports
from ..protocol.record_steps import STATS_METRICS, GlobalSteps, StatsList
from ..records import DistributedStats, DistributedTrainingProgress, NodeMetricsUpdate, TrainingMetrics
from .outbox import LOGGED, Origin, Outbox, clock
from .schedule import Schedule
from .steps import StepTimer
from .values import as_text

Record = TrainingMetrics | NodeMetricsUpdate | DistributedTrainingProgress | DistributedStats


class RecordIntake:
    def __init__(self, rank: int, timer: StepTimer, schedule: Schedule, outbox: Outbox) -> None:
        self.reports = Reports()
        self._rank = rank
        self._timer = timer
        self._schedule = schedule
        self._outbox = outbox
        self.steps = GlobalSteps(schedule.start_step)
        self._stats = {field: StatsList(schedule.start_step) for field in STATS_METRICS}
        self._last_progress_step: int | None = None
        self._last_validation_loss: float | None = None

    def add(self, record: Record) -> None:
        if isinstance(record, TrainingMetrics):
            self._add_training_metrics(record)
        elif isinstance(record, NodeMetricsUpdate):
            self._add_node_update(record)
        elif isinstance(record, DistributedTrainingProgress):
            self._add_progress(record)
        elif isinstance(record, DistributedStats):
            self._add_stats(record)
        else:
            raise TypeError(f"a {type(record).__name__} is not one of the four records")

    def _add_training_metrics(self, record: TrainingMetrics) -> None:
        values = {
            names.LOSS: record.loss,
            names.LEARNING_RATE: record.learning_rate,
            names.GRADIENT_NORM: record.gradient_norm,
            names.THROUGHPUT: record.throughput_samples_per_sec,
            names.STEP_TIME: record.batch_time_ms,
            names.STEP_MEMORY: record.batch_memory_mb,
        }
        self._add_batch(record, values, record.timestamp_ms / 1000 - self._outbox.unix_offset, LOGGED)

    def _add_node_update(self, record: NodeMetricsUpdate) -> None:
        rank = int(record.rank)
        if not 0 <= rank < MAX_RANKS:
            raise ValueError(f"rank {rank} is out of range")
        self._schedule.nodes[rank] = as_text(record.node_id)
        values = {names.LOSS: record.training_loss, names.LEARNING_RATE: record.learning_rate}
        self._add_batch(record, values, clock(), LOGGED if rank == self._rank else Origin(rank=rank))

    def _add_batch(
        self, record: TrainingMetrics | NodeMetricsUpdate, values: dict[str, float], at: float, origin: Origin
    ) -> None:
        values = {name: float(value) for name, value in values.items()}
        epoch, batch = int(record.epoch), int(record.batch)
        if not (0 <= epoch < 1 << 32 and 0 <= batch < 1 << 32):
            raise ValueError(f"epoch {epoch} or batch {batch} does not fit a u32")
        step = self.steps.step(epoch, batch)
        self._timer.place(values, clock(), step, epoch, None)
        self._outbox.put(step, at, values, origin)

    def _add_progress(self, record: DistributedTrainingProgress) -> None:
        text = as_text(record.to_json())
        self._schedule.total_epochs = int(record.total_epochs) or self._schedule.total_epochs
        values = {}
        # The record has no step. It gives the loss curve only where nothing else marks steps.
        if self._timer.step == self._last_progress_step:
            values[names.LOSS] = float(record.training_loss)
        if record.validation_loss not in (None, self._last_validation_loss):
            values[names.VALIDATION_LOSS] = self._last_validation_loss = float(record.validation_loss or 0.0)
        if values:
            now = clock()
            marks_step = names.LOSS in values
            step = self._timer.place(
                values,
                now,
                None if marks_step else self._timer.step,
                record.epoch if marks_step else None,
                None,
            )
            self._outbox.put(step, now, values, LOGGED)
            self._last_progress_step = step if marks_step else None
        self.reports = replace(self.reports, progress=text, progress_step=self._timer.step)

    def _add_stats(self, record: DistributedStats) -> None:
        rows: dict[int, dict[str, float]] = {}
        for field, metric in STATS_METRICS.items():
            for step, value in self._stats[field].news(getattr(record, field)):
                rows.setdefault(step, {})[metric] = value
        memory = [float(value) for value in record.memory_usage_mb]
        now = self._timer.last_progress = clock()
        for step in sorted(rows):
            self._schedule.reach(step)
            self._outbox.put(step, now, rows[step], LOGGED)
        if memory:
            self.reports = replace(self.reports, memory_usage_mb=memory)
