"""Is it learning, and when will it end?"""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .. import metric_names as names
from ..history.buckets import bucket_width
from ..history.grid import Grid
from ..history.points import LAST, resolve
from ..history.restarts import RankAttempt
from ..history.spans import Span, attempt_span
from ..history.store import History, raw_points
from ..history.stream import Stream
from ..history.summaries.reader import SummaryReader
from .figures import RECENT_STEPS, Figures, figures
from .liveness import Liveness

_SAMPLE_BUCKETS = 64
_MOST_SAMPLES_A_STEP = 2**40  # more is no count, and would overflow the totals

_LONGEST_PERIOD = 10_000  # steps
_RECENT_GAPS = 3
_MUCH_LONGER = 1.5  # than the steps themselves


@dataclass(frozen=True)
class Progress:
    """How far the job is. What was not measured is None."""

    steps_done: int | None
    total_steps: int | None
    epoch: int | None  # as logged
    epoch_number: int | None  # counted from 1
    total_epochs: int | None
    figures: Figures  # of the current attempt
    started: float | None
    elapsed: float | None  # of the current attempt
    seconds_left: float | None
    ranks: list[int]  # of the current attempt
    has_begun: bool  # False while the current attempt has no step: the figures are then an earlier one's
    attempts: int  # those that trained or tried to
    elapsed_in_all: float | None  # without the time between attempts
    is_complete: bool  # it has finished, and no step that it would have logged is missing
    ended_early: bool  # it has finished cleanly, further from its total than its logging explains

    @property
    def loss(self) -> float | None:
        return self.figures.loss

    @property
    def fraction(self) -> float | None:
        if self.steps_done is None or not self.total_steps or not self.has_begun:
            return None
        return max(self.steps_done / self.total_steps, float(self.is_complete))

    @property
    def percent(self) -> int | None:
        """Rounded down, in whole numbers: as floats, 29 of 100 is under 29%."""
        if self.fraction is None or self.steps_done is None or not self.total_steps:
            return None
        return 100 if self.is_complete else min(100 * self.steps_done // self.total_steps, 100)


@np.errstate(all="ignore")  # a diverged job logs anything
def progress(history: History, live: Liveness) -> Progress:
    streams, index = [worker.stream for worker in live.workers], history.attempt_index
    if index.launches and index.trainings[-1] is not index.launches[-1]:  # an evaluation moves no progress
        streams = index.trainings[-1]
    current = {stream.id for stream in streams}
    attempts = [attempt for attempt in history.attempt_index.attempts if attempt.stream.id in current]
    timed, rated = (_own_spans(history, attempts, metric) for metric in (names.STEP_TIME, names.THROUGHPUT))
    rated = {rank: span for rank, span in rated.items() if not _has_ceased(history, rank, span, timed)}
    total_steps = max((stream.plan.total_steps or 0 for stream in streams), default=0) or None
    has_rows = any(attempt.tables or attempt.stream.plan.first_step is not None for attempt in attempts)
    steps_done = _steps_done(history, total_steps) if has_rows else None
    is_own = any(worker.stream.id in current for worker in live.workers)
    is_complete, ended_early = _ending(history, live, steps_done or 0, total_steps)
    epoch, epoch_number = _epoch(history)
    if epoch is not None and any(stream.plan.epochs_before for stream in streams):
        epoch_number = epoch + 1  # though the first may be 1
    total_epochs = max((stream.plan.total_epochs or 0 for stream in streams), default=0) or None
    if not total_steps and total_epochs and epoch is not None and live.status == "finished":
        # The last epoch may have logged nothing, and it is not always plain whether epochs count from 0.
        ended_early = epoch + 2 < total_epochs and all(w.stream.goodbye for w in live.workers)

    reopenings = index.reopenings
    trainings = [launch for launch in index.trainings if index.number_of[launch[0]] not in reopenings]
    seconds_left = None
    if live.status == "running" and total_steps and steps_done is not None and steps_done <= total_steps:
        pace = next((pace for attempt in attempts if (pace := _seconds_a_step(attempt)) is not None), None)
        seconds_left = None if pace is None else (total_steps - steps_done) * pace
    return Progress(
        steps_done=steps_done,
        total_steps=total_steps,
        epoch=epoch,
        epoch_number=epoch_number,
        total_epochs=total_epochs,
        figures=figures(history, timed, rated, LAST),
        started=min((stream.started for stream in streams if stream.started is not None), default=None),
        elapsed=_elapsed(streams),
        seconds_left=seconds_left,
        ranks=list(dict.fromkeys(attempt.rank for attempt in attempts)),
        has_begun=has_rows and (is_own or live.status not in ("failed", "lost")),
        attempts=len(trainings),
        elapsed_in_all=_elapsed([stream for launch in trainings for stream in launch]),
        is_complete=is_complete,
        ended_early=ended_early,
    )


def _elapsed(streams: list[Stream]) -> float | None:
    """The longest that any rank has run. Each stream is timed on its own clock."""
    by_rank: dict[tuple[str, int], float] = defaultdict(float)
    for stream in streams:
        if stream.started is not None and (last := stream.heartbeat) is not None:
            by_rank[stream.subfolder, stream.rank] += last.time - stream.started - last.paused_seconds
    return max(by_rank.values(), default=None)


def _ending(history: History, live: Liveness, done: int, total: int | None) -> tuple[bool, bool]:
    """Whether the job is complete, and whether it ended early. Sparse logging can leave both in doubt."""
    if not total or not (live.status == "finished" or live.rest in ("paused", "done")):
        return False, False
    if done >= total:
        return True, False
    gaps = (done and logging_gaps(history)) or [1]
    is_short = done + max(gaps) < total or max(gaps) == 1
    # A log that lies still may only be waiting for its next line, and a notebook for its next cell.
    return done + min(gaps) > total, is_short and not any(w.stream.goodbye is None for w in live.workers)


def step_metric(history: History, at: int = LAST) -> str | None:
    """The metric that best tells which training steps were done."""
    return names.STEP_TIME if _is_timed(history) else history.role(names.LOSS, at)


def logging_gaps(history: History, until: int = LAST) -> list[int]:
    """How far apart the last few training steps were logged. It asks one rank, to stay cheap."""
    metric = step_metric(history, until)
    spans = history.spans(metric)
    longest = max(spans, key=lambda rank: spans[rank][1] - spans[rank][0], default=0)
    steps: list[int] = []
    for attempt in reversed(history.attempts(longest)):
        until = min(until, attempt.superseded_from - 1)
        while len(steps) <= _RECENT_GAPS and (span := attempt_span(attempt, metric, last=until)):
            steps.append(span[1])
            until = span[1] - 1
    return [later - earlier for later, earlier in pairwise(steps)]


def _own_spans(history: History, attempts: list[RankAttempt], metric: str) -> dict[int, Span]:
    if len(attempts) == len(history.attempt_index.attempts) == len(history.ranks):  # nothing was restarted
        return history.spans(metric)
    return {attempt.rank: span for attempt in attempts if (span := attempt_span(attempt, metric))}


def _has_ceased(history: History, rank: int, rated: Span, timed: dict[int, Span]) -> bool:
    """Whether steps no longer have the rate that each once had, so that the last one is stale."""
    first, last = rated[0], rated[1]
    if rank not in timed or timed[rank][1] - last <= RECENT_STEPS:
        return False
    return first == last or len(history.points(names.THROUGHPUT, rank, last - 1, last - 1).steps) > 0


def _is_timed(history: History) -> bool:
    return history.span(names.STEP_TIME) is not None


def _loss_steps(history: History) -> tuple[int, int, int] | None:
    """The training loss's first step and its last two."""
    loss = history.role(names.LOSS)
    if loss is None or (span := history.span(loss)) is None:
        return None
    earlier = history.span(loss, until=span[1] - 1)
    return None if earlier is None else (span[0], earlier[1], span[1])


def _logs_before_round_counts(history: History) -> bool:
    """Lightning counts from 0, so it logs every 50th step as 49, 99, 149."""
    if (steps := _loss_steps(history)) is None:
        return False
    first, before, last = steps
    return last - before > 2 and (first + 1) % (last - before) == (last + 1) % (last - before) == 0


def last_training_step(history: History) -> int:
    """The last timed step, or else the last on the loss's axis. Others may count samples or batches."""
    if (timed := history.span(names.STEP_TIME)) is not None:
        return _end_of_round(history, timed[1])
    end = (history.span() or (0, 0))[1]
    if (steps := _loss_steps(history)) is None or steps[2] == end:
        return end
    first, before, last = steps
    gap, counts_from_zero, ends = last - before, _logs_before_round_counts(history), [last]
    for metric in history.metrics:
        if metric == names.EPOCH or (span := history.span(metric)) is None:
            continue
        is_evaluation = names.is_evaluation(metric)
        # Lightning gives an evaluation after the training the step that would have come next.
        is_afterwards = counts_from_zero and is_evaluation and (span[1] == last + 1 or "test" in metric)
        begins_with_loss = not is_evaluation and span[0] <= first + gap
        if begins_with_loss or (span[1] < last + gap and not is_afterwards):
            ends.append(span[1])
    return max(ends)


def _end_of_round(history: History, timed: int) -> int:
    """Where only a sparse loss is timed, other metrics show how far the steps have come since."""
    if (history.span() or (0, 0))[1] <= timed or (steps := _loss_steps(history)) is None or steps[2] != timed:
        return timed
    following = 2 * timed - steps[1]
    metrics = history.metrics.keys() - {names.EPOCH} if following > timed + 1 else ()
    spans = (history.span(metric) for metric in metrics if not names.is_evaluation(metric))
    return max(span[1] for span in (*filter(None, spans), (0, timed)) if span[1] < following)


def _steps_done(history: History, total: int | None) -> int | None:
    if (whole := history.span()) is None:
        return None
    first, last = (
        whole[0],
        total if whole[1] == total and not _is_timed(history) else last_training_step(history),
    )
    if not _is_timed(history) and last != total and _logs_before_round_counts(history):
        return last + 1
    # A trainer that logs at steps 10, 20, 30 names the steps that it has done.
    lead = names.STEP_TIME if names.STEP_TIME in history.metrics else history.role(names.LOSS) or ""
    # Another metric may begin at 0, by a count of its own. A trainer that states its total has one count.
    since = first if total else max(first, (history.span(history.role(names.LOSS)) or whole)[0])
    is_periodic = 1 < since < last and not len(history.across_ranks(lead, last - 1, last - 1).steps)
    return max(last if is_periodic or first == 1 or last == total else last + 1, 0)


def _epoch(history: History) -> tuple[int | None, int | None]:
    span, whole = history.span(names.EPOCH), history.span()
    if span is None or whole is None:
        return None, None
    # Only one rank is asked for the first epoch, since old steps may have to be read from disk.
    opener = next(rank for rank, own in history.spans(names.EPOCH).items() if own[0] == span[0])
    first = float(history.points(names.EPOCH, opener, span[0], span[0]).values[0])
    last = float(history.across_ranks(names.EPOCH, span[1], span[1]).high[0])
    # A test after the training is given the next epoch's number.
    if (end := last_training_step(history)) < span[1]:
        before = history.points(names.EPOCH, opener, end - _LONGEST_PERIOD, end).values
        last = float(before[-1]) if len(before) else last
    if not (math.isfinite(first) and 0 <= last < 1 << 32):
        return None, None
    counts_from_one = first == 1 and (whole[0] <= 1 or _is_first_of_a_period(history, opener, span[0]))
    return int(last), math.ceil(last) if counts_from_one or first % 1 else int(last) + 1


def _is_first_of_a_period(history: History, rank: int, step: int) -> bool:
    """A job that logs its epoch every so many steps has its first at that step, though it began at 0."""
    following = history.points(names.EPOCH, rank, step + 1, min(2 * step - 1, step + _LONGEST_PERIOD))
    return not len(following.steps)


def _seconds_a_step(attempt: RankAttempt) -> float | None:
    """The pace of the attempt's last quarter, which is past the warm-up and includes validation."""
    span = attempt_span(attempt, names.STEP_TIME)
    if span is None:
        return None
    since = min(span[1] - (span[1] - span[0]) // 4, span[1] - RECENT_STEPS)
    first = (attempt_span(attempt, names.STEP_TIME, last=since) or (0, span[0]))[1]
    heartbeat = attempt.stream.heartbeat
    if heartbeat and heartbeat.paused_after is not None and first <= heartbeat.paused_after:
        # The time between a notebook's cells is no step's.
        first = (attempt_span(attempt, names.STEP_TIME, heartbeat.paused_after + 1) or (span[1], 0))[0]
    begin, end = (resolve(raw_points(attempt, names.STEP_TIME, step, step)) for step in (first, span[1]))
    if first == span[1]:
        seconds = float(end.values[0]) / 1000
    else:
        seconds = float(end.times[0] - begin.times[0]) / (span[1] - first)
        # Steps that are logged in bursts, with their own times, took longer than the gaps between them.
        stated = resolve(raw_points(attempt, names.STEP_TIME, span[1] - RECENT_STEPS + 1, span[1])).values
        if len(stated := stated[np.isfinite(stated)]):
            usual = float(np.median(stated)) / 1000
            seconds = usual if usual > 2 * seconds else seconds
    return seconds if 0 < seconds < math.inf else None


def is_much_between_steps(history: History, step_ms: float | None) -> bool:
    """Whether the job advances far more slowly than its step time suggests, as when it acts or saves."""
    if not step_ms:
        return False
    paces = (_seconds_a_step(attempt) for attempt in history.attempt_index.training_ranks[-1])
    return next(filter(None, paces), 0.0) > _MUCH_LONGER * step_ms / 1000


def samples_by_rank(history: History) -> dict[int, int]:
    reader, samples = SummaryReader(history), _Samples(is_logged=names.SAMPLES in history.metrics)
    sums = reader.rank_sums(
        samples, reader.span, bucket_width(*reader.span, _SAMPLE_BUCKETS), _SAMPLE_BUCKETS
    )
    return dict(zip(history.ranks, map(round, sums["total"].sum(axis=0)), strict=True))


@dataclass(frozen=True)
class _Samples:
    is_logged: bool  # the Rust records give a rate and a time instead

    @np.errstate(all="ignore")
    def read(self, history: History, first: int, last: int) -> Grid:
        steps, counted, _ = history.grid(names.SAMPLES if self.is_logged else names.THROUGHPUT, first, last)
        if not self.is_logged:
            counted = counted * (history.grid(names.STEP_TIME, first, last).at(steps) / 1000)
        is_count = (counted >= 0) & (counted < _MOST_SAMPLES_A_STEP)
        return Grid(steps, np.where(is_count, counted, np.nan), is_count)
