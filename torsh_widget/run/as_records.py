"""A run as the two Rust records that describe a whole job."""

import math
from datetime import datetime, timedelta, timezone

from .. import metric_names as names
from ..analysis import timing
from ..analysis.liveness import Liveness
from ..analysis.progress import Progress
from ..errors import FormatError
from ..history.store import History
from ..records import DistributedStats, DistributedTrainingProgress, NodeTrainingStats
from ..records.translation import STATS_METRICS

_LONGEST_ETA = 100 * 365 * 86400
_LARGEST_U32 = (1 << 32) - 1  # more epochs than this, such as sys.maxsize, mean no end


def progress_record(
    history: History, live: Liveness, progress: Progress, samples: dict[int, int], now: datetime
) -> DistributedTrainingProgress:
    """Required floats that were not measured are NaN, and required counts 0."""
    streams = {worker.stream.id: worker for worker in live.workers}
    reported = None
    for reporter in live.workers:
        if (reports := reporter.stream.reports).progress is not None:
            try:
                reported = DistributedTrainingProgress.from_json(reports.progress)
            except FormatError:
                continue
            if reports.progress_step is None or reports.progress_step >= (history.span() or (0, 0))[1]:
                return reported  # the job published this, and has logged no step since

    nodes, active = {}, []
    for rank in progress.ranks:
        own = [attempt.stream for attempt in history.attempts(rank)]
        # While another process adds to the run, a rank of the training has no worker.
        worker = next((streams[stream.id] for stream in reversed(own) if stream.id in streams), None)
        stream = own[-1] if worker is None else worker.stream
        system = stream.system if rank == stream.rank else {}
        loss = history.latest(history.role(names.LOSS), rank).values
        node = stream.node_id(rank)
        node = f"{node}:{rank}" if node in nodes else node
        nodes[node] = NodeTrainingStats(
            samples_processed=samples[rank],
            processing_rate=progress.figures.rates.get(rank, math.nan),
            current_loss=float(loss[0]) if len(loss) else math.nan,
            memory_usage=round(system.get(names.MEMORY, 0) * 2**20),
            cpu_utilization=system.get(names.CPU_PERCENT, math.nan) / 100,
        )
        active += [node] if worker is not None and worker.is_alive else []
    left, total_epochs = progress.seconds_left, progress.total_epochs or 0
    return DistributedTrainingProgress(
        epoch=progress.epoch or 0,
        total_epochs=total_epochs if total_epochs <= _LARGEST_U32 else 0,
        training_loss=math.nan if progress.loss is None else progress.loss,
        validation_loss=progress.figures.validation_loss,
        samples_processed=sum(samples.values()) or (reported.samples_processed if reported else 0),
        start_time=now
        if progress.started is None
        else datetime.fromtimestamp(progress.started, timezone.utc),
        estimated_completion=None if left is None or left > _LONGEST_ETA else now + timedelta(seconds=left),
        active_nodes=active,
        node_statistics=nodes,
    )


def stats_record(history: History, live: Liveness) -> DistributedStats:
    """Each list has the mean over ranks of the steps at which it was measured."""
    streams = [worker.stream for worker in live.workers]
    reported = next((s.reports.memory_usage_mb for s in streams if s.reports.memory_usage_mb), None)
    measured = [system[names.MEMORY] for s in streams if names.MEMORY in (system := s.system)]
    series = {
        field: timing.balance(history) if metric == names.BALANCE else history.across_ranks(metric).mean
        for field, metric in STATS_METRICS.items()
    }
    lists = {field: list(map(float, points.values)) for field, points in series.items()}
    return DistributedStats(**lists, memory_usage_mb=list(reported or measured))
