"""Is the job running? Silence is judged on the receiver's clock, and idleness on the worker's."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from ..history.reopening import is_relaunch
from ..history.store import History
from ..history.stream import Stream
from .endings import has_timed_out, is_echo
from .stalls import has_trained, is_stalled, least_stall
from .thresholds import Thresholds

Status = Literal["waiting", "running", "stalled", "finished", "failed", "lost"]
Rest = Literal["paused", "interrupted", "done"]

_DEFAULTS = Thresholds()
_RESTS: tuple[Rest, ...] = ("interrupted", "paused", "done")  # by precedence

# A stalled job is asked about many times between two frames, and each answer reads every rank's steps.
_verdicts: WeakKeyDictionary[Stream, tuple[tuple[int, Thresholds], bool]] = WeakKeyDictionary()


class Worker(NamedTuple):
    stream: Stream
    status: Status
    silence: float

    @property
    def is_alive(self) -> bool:
        return self.status in ("running", "stalled")

    @property
    def rest(self) -> Rest | None:
        """Why a notebook's open Publisher does nothing, if no cell is using it."""
        return _rest(self.stream) if self.is_alive else None

    @property
    def has_ended(self) -> bool:
        # A call that holds the GIL silences a process that is still there.
        return not self.is_alive and not (self.status == "lost" and self.stream.process_alive)


@dataclass(frozen=True)
class Liveness:
    """The status of a job, and of each of its workers, at one moment."""

    status: Status
    workers: list[Worker]  # of the current attempt, by rank
    world: int
    has_ended: bool
    is_cut_off: bool = False  # the route is down, so the statuses are as they were last seen

    @property
    def rest(self) -> Rest | None:
        """Set while every worker that is left waits for a notebook's next cell."""
        if self.status != "running" or any(worker.is_alive and not worker.rest for worker in self.workers):
            return None
        rests = {worker.rest for worker in self.workers}
        return next((rest for rest in _RESTS if rest in rests), None)

    @property
    def failed(self) -> list[Worker]:
        """The failed workers, the first to fail first: the rest often only followed."""
        failed = [worker for worker in self.workers if worker.status == "failed"]
        return sorted(failed, key=lambda worker: _order_of_failing(worker.stream))


def _order_of_failing(stream: Stream) -> tuple[bool, bool, float]:
    """A timeout breaks the connections of the ranks that still wait."""
    return is_echo(stream), not has_timed_out(stream), stream.goodbye.time if stream.goodbye else 0


def liveness(history: History, now: float, limits: Thresholds = _DEFAULTS) -> Liveness:
    """`now` is on this process's monotonic clock."""
    if not history.streams:
        return Liveness("waiting", [], 0, has_ended=False)
    index = history.attempt_index
    newest = index.streams[-1]
    workers = [_worker(history, stream, now, limits) for stream in index.latest]
    if index.streams[0].attempt != newest.attempt:
        # An earlier attempt's rank still counts while it runs, as when another rank restarted alone.
        early = _early_comers(index.streams, index.latest)
        workers = [
            w for w in workers if w.stream.attempt == newest.attempt or w.is_alive or w.stream in early
        ]
        if index.trainings[-1] is not index.launches[-1]:
            training = [_worker(history, stream, now, limits) for stream in index.trainings[-1]]
            if _is_over_and_aside([w for w in workers if w.stream.attempt == newest.attempt], training):
                workers, newest = training, index.trainings[-1][-1]
    world = max(newest.world, len(workers))
    statuses = {worker.status for worker in workers}
    if "stalled" in statuses and any(has_trained(worker.stream) for worker in workers):
        # A rank that logs nothing shows neither progress nor the lack of it.
        workers = [w._replace(status="running") if _is_bystander(w) else w for w in workers]
        has_stalled = any(worker.status == "stalled" for worker in workers)
        statuses = {w.status for w in workers if not (has_stalled and _is_bystander(w))}
    by_precedence: tuple[Status, ...] = ("failed", "running", "lost", "stalled", "finished")
    status = next(status for status in by_precedence if status in statuses)
    has_ended = all(worker.has_ended for worker in workers)
    # Any subset of ranks may log, so ranks that never appear cannot be waited for long.
    is_short = status == "finished" and len(workers) < world and not newest.source_ended
    is_short = is_short and not logs_alone(workers)
    if is_short and min(worker.silence for worker in workers) < limits.late_rank_seconds:
        status, has_ended = "running", False
    return Liveness(status, workers, world, has_ended)


def logs_alone(workers: list[Worker]) -> bool:
    """Whether one rank logs for its whole job, as is usual with a stand-in for another tracker."""
    return len(workers) == 1 and workers[0].stream.plan.may_be_alone


def _is_over_and_aside(added: list[Worker], training: list[Worker]) -> bool:
    """An evaluation that has ended says nothing of how the training fares. A dead relaunch does."""
    if all(worker.status == "finished" for worker in added):
        return True
    is_sound = not any(worker.status in ("failed", "lost") for worker in training)
    launches = [worker.stream for worker in added], [worker.stream for worker in training]
    return is_sound and all(worker.has_ended for worker in added) and not is_relaunch(*launches)


def _is_bystander(worker: Worker) -> bool:
    heartbeat = worker.stream.heartbeat
    return (
        worker.is_alive and not has_trained(worker.stream) and (heartbeat is None or heartbeat.step is None)
    )


def _early_comers(oldest_first: list[Stream], latest: list[Stream]) -> set[Stream]:
    """Ranks of the newest attempt that took the previous attempt's number, as they were missing from it.

    With no launcher to ask, such a rank cannot know. It shows afterwards: it began when the last attempt
    had ended, and ran when the newest began. Only times from one host are compared.
    """
    newest = oldest_first[-1]
    doubtful = {s for s in latest if s.attempt == newest.attempt - 1 and s.world == newest.world}
    if not doubtful:
        return doubtful
    ended: dict[str, float] = {}
    began: dict[str, float] = {}
    for stream in oldest_first:
        if stream.hello and stream.heartbeat and stream not in doubtful:
            if stream.attempt == newest.attempt:
                began.setdefault(stream.hello.host, stream.hello.started)
            elif stream.attempt == newest.attempt - 1:
                ended[stream.hello.host] = max(ended.get(stream.hello.host, 0.0), stream.heartbeat.time)
    return {
        stream
        for stream in doubtful
        if stream.hello
        and stream.heartbeat
        and stream.hello.started > ended.get(stream.hello.host, math.inf)
        and stream.heartbeat.time > began.get(stream.hello.host, math.inf)
    }


def _worker(history: History, stream: Stream, now: float, limits: Thresholds) -> Worker:
    silence = now - stream.heard_at if now > stream.heard_at else 0.0
    status: Status
    if stream.has_ended:
        status = "finished" if stream.has_finished else "failed"
    elif stream.process_alive and _rest(stream):
        status = "running"  # another cell may hold the GIL
    elif stream.process_alive is False or silence > limits.lost_seconds:
        # A kernel that is ended after its training has lost nothing.
        status = "finished" if _rest(stream) == "done" else "lost"
    else:
        status = "stalled" if _is_stalled_now(history, stream, limits) else "running"
    return Worker(stream, status, silence)


def _rest(stream: Stream) -> Rest | None:
    heartbeat, total = stream.heartbeat, stream.plan.total_steps
    if heartbeat is None or not heartbeat.is_paused:
        return None
    if total and heartbeat.step is not None and heartbeat.step >= total - 1:
        return "done"
    return "paused" if heartbeat.cell_error is None else "interrupted"


def _is_stalled_now(history: History, stream: Stream, limits: Thresholds) -> bool:
    if stream.heartbeat is None or stream.heartbeat.idle <= least_stall(limits):
        return False
    basis = len(stream.received), limits
    if (known := _verdicts.get(stream)) is None or known[0] != basis:
        known = _verdicts[stream] = basis, is_stalled(history, stream, len(stream.heartbeats) - 1, limits)
    return known[1]
