"""Is the job running? Silence is judged on the receiver's clock, and idleness on the worker's."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .. import names
from ..history.store import History
from ..history.stream import Stream
from .thresholds import Thresholds

Status = Literal["waiting", "running", "stalled", "finished", "failed", "lost"]

_DEFAULTS = Thresholds()


@dataclass(frozen=True)
class Worker:
    stream: Stream
    status: Status
    silence: float

    @property
    def is_alive(self) -> bool:
        return self.status in ("running", "stalled")

    @property
    def has_ended(self) -> bool:
        # A call that holds the GIL silences a process that is still there.
        return not self.is_alive and not (self.status == "lost" and self.stream.process_alive)


@dataclass(frozen=True)
class Liveness:
    status: Status
    workers: list[Worker]  # of the current attempt, by rank
    world: int
    has_ended: bool

    @property
    def failed(self) -> list[Worker]:
        """The failed workers, the first to fail first: the rest often only followed."""
        failed = [worker for worker in self.workers if worker.status == "failed"]
        return sorted(failed, key=lambda worker: worker.stream.goodbye.time if worker.stream.goodbye else 0)


def liveness(history: History, now: float, limits: Thresholds = _DEFAULTS) -> Liveness:
    """`now` is on this process's monotonic clock."""
    if not history.streams:
        return Liveness("waiting", [], 0, has_ended=False)
    oldest_first = sorted(history.streams.values(), key=lambda stream: stream.order)
    newest = oldest_first[-1]
    latest = {stream.rank: stream for stream in oldest_first}
    workers = [_worker(history, latest[rank], now, limits) for rank in sorted(latest)]
    # An earlier attempt's rank still counts while it runs, as when another rank restarted alone.
    workers = [worker for worker in workers if worker.stream.attempt == newest.attempt or worker.is_alive]
    world = max(newest.world, len(workers))
    statuses = {worker.status for worker in workers}
    by_precedence: tuple[Status, ...] = ("failed", "running", "stalled", "lost", "finished")
    status = next(status for status in by_precedence if status in statuses)
    has_ended = all(worker.has_ended for worker in workers)
    # Any subset of ranks may log, so ranks that never appear cannot be waited for long.
    just_heard = min(worker.silence for worker in workers) < limits.late_rank_seconds
    if status == "finished" and len(workers) < world and just_heard:
        status, has_ended = "running", False
    return Liveness(status, workers, world, has_ended)


def _worker(history: History, stream: Stream, now: float, limits: Thresholds) -> Worker:
    silence = max(now - stream.heard_at, 0.0)
    status: Status
    if stream.goodbye is not None:
        status = "finished" if stream.goodbye.error is None else "failed"
    elif stream.process_alive is False or silence > limits.lost_seconds:
        status = "lost"
    else:
        status = "stalled" if _is_stalled(history, stream, limits) else "running"
    return Worker(stream, status, silence)


def _is_stalled(history: History, stream: Stream, limits: Thresholds) -> bool:
    if not stream.pulses or stream.pulses[-1].idle <= limits.hang_seconds or stream.plan.first_step is None:
        return False
    recent = history.latest(names.STEP_TIME, stream.rank, 100).values
    return bool(len(recent)) and stream.pulses[-1].idle > limits.hang_steps * float(np.median(recent)) / 1000
