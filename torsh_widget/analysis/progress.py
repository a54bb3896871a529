"""Is it learning, and when will it end?"""

import math
import operator
from dataclasses import dataclass

import numpy as np

from .. import names
from ..history.buckets import bucket_width
from ..history.points import Points, resolve
from ..history.rank_sums import rank_sums
from ..history.restarts import Track
from ..history.store import History, raw_points, track_span
from . import timing
from .liveness import Liveness

RECENT_STEPS = 20
_SAMPLE_BUCKETS = 64
_MOST_SAMPLES_A_STEP = 2**40  # more is no count, and would overflow the totals


@dataclass(frozen=True)
class RankPace:
    """One rank's recent figures, from its current attempt. None is not measured."""

    step_ms: float | None
    samples_per_second: float | None


@dataclass(frozen=True)
class Progress:
    """The job's headline figures. None is not measured."""

    steps_done: int | None
    total_steps: int | None
    epoch: int | None  # as logged
    epoch_number: int | None  # counted from 1
    total_epochs: int | None
    loss: float | None
    validation_loss: float | None
    samples_per_second: float | None
    step_ms: float | None
    balance: float | None
    started: float | None
    elapsed: float | None
    seconds_left: float | None
    paces: dict[int, RankPace]

    @property
    def fraction(self) -> float | None:
        if self.steps_done is None or not self.total_steps:
            return None
        return self.steps_done / self.total_steps


@np.errstate(all="ignore")  # a diverged job logs anything
def progress(history: History, live: Liveness) -> Progress:
    streams = [worker.stream for worker in live.workers]
    current = {stream.id for stream in streams}
    tracks = [track for rank in history.ranks for track in history.tracks(rank) if track.stream.id in current]
    paces = {track.rank: _pace(track) for track in tracks}
    total_steps = max((stream.plan.total_steps or 0 for stream in streams), default=0) or None
    steps_done = _steps_done(history, total_steps)
    started = min((stream.started for stream in streams if stream.started is not None), default=None)
    ends = [stream.pulses[-1].time - (stream.started or 0) for stream in streams if stream.pulses]
    epoch, epoch_number = _epoch(history)

    seconds_left = None
    if live.status == "running" and total_steps and steps_done is not None and steps_done <= total_steps:
        pace = next((pace for track in tracks if (pace := _seconds_a_step(track)) is not None), None)
        seconds_left = None if pace is None else (total_steps - steps_done) * pace
    rates = [pace.samples_per_second for pace in paces.values() if pace.samples_per_second is not None]
    step_times = [pace.step_ms for pace in paces.values() if pace.step_ms is not None]
    return Progress(
        steps_done=steps_done,
        total_steps=total_steps,
        epoch=epoch,
        epoch_number=epoch_number,
        total_epochs=max((stream.plan.total_epochs or 0 for stream in streams), default=0) or None,
        loss=latest_mean(history, history.role(names.LOSS)),
        validation_loss=latest_mean(history, history.role(names.VALIDATION_LOSS)),
        samples_per_second=sum(rates) if rates else None,
        step_ms=sum(step_times) / len(step_times) if step_times else None,
        balance=_recent_balance(history),
        started=started,
        elapsed=max(ends, default=None),
        seconds_left=seconds_left,
        paces=paces,
    )


def latest_mean(history: History, metric: str | None) -> float | None:
    """The mean over ranks at the metric's newest step."""
    if metric is None or (span := history.span(metric)) is None:
        return None
    return float(history.across_ranks(metric, span[1], span[1]).mean.values[0])


def _steps_done(history: History, total: int | None) -> int | None:
    span = history.span(names.STEP_TIME) or history.span()
    if span is None:
        return None
    first, last = (history.span() or span)[0], span[1]
    # A trainer that logs at steps 10, 20, 30 names the steps that it has done.
    lead = names.STEP_TIME if names.STEP_TIME in history.metrics else history.role(names.LOSS) or ""
    is_periodic = 1 < first < last and not len(history.across_ranks(lead, last - 1, last - 1).steps)
    return max(last + (not (is_periodic or first == 1 or last == total)), 0)


def _epoch(history: History) -> tuple[int | None, int | None]:
    span, whole = history.span(names.EPOCH), history.span()
    if span is None or whole is None:
        return None, None
    first, last = (float(history.across_ranks(names.EPOCH, step, step).high[0]) for step in span)
    if not (math.isfinite(first) and 0 <= last < 1 << 32):
        return None, None
    counts_from_one = first == 1 and whole[0] <= 1
    return int(last), int(last) + (not counts_from_one)


def _recent(track: Track, metric: str) -> Points:
    _, last = track_span(track, metric) or (0, 0)
    points = resolve(raw_points(track, metric, last - RECENT_STEPS + 1, last))
    finite = np.isfinite(points.values)
    return points if np.count_nonzero(finite) == len(finite) else points.take(finite)


def _pace(track: Track) -> RankPace:
    step, throughput = _recent(track, names.STEP_TIME), _recent(track, names.THROUGHPUT)
    rate = None
    if len(throughput.steps):
        # Weighted by time, this is samples over seconds; a plain mean would flatter uneven steps.
        rates, weights = throughput.values.tolist(), step.at(throughput.steps).tolist()
        if not all(weight > 0 for weight in weights):
            weights = [1.0] * len(rates)
        rate = sum(map(operator.mul, rates, weights)) / sum(weights)
    # For so few values, lists are several times quicker than arrays.
    return RankPace(sum(step.values.tolist()) / len(step.steps) if len(step.steps) else None, rate)


def _seconds_a_step(track: Track) -> float | None:
    """Over the last quarter of this attempt: past the warm-up, and with validation counted in."""
    span = track_span(track, names.STEP_TIME)
    if span is None:
        return None
    since = min(span[1] - (span[1] - span[0]) // 4, span[1] - RECENT_STEPS)
    first = (track_span(track, names.STEP_TIME, last=since) or (0, span[0]))[1]
    begin, end = (resolve(raw_points(track, names.STEP_TIME, step, step)) for step in (first, span[1]))
    if first == span[1]:
        seconds = float(end.values[0]) / 1000
    else:
        seconds = float(end.times[0] - begin.times[0]) / (span[1] - first)
        # Steps that are logged in bursts, with their own times, took longer than the gaps between them.
        if len(stated := _recent(track, names.STEP_TIME).values):
            usual = float(np.median(stated)) / 1000
            seconds = usual if usual > 2 * seconds else seconds
    return seconds if 0 < seconds < math.inf else None


def _recent_balance(history: History) -> float | None:
    span = history.span(names.BALANCE) or history.span(names.STEP_TIME)
    values = timing.balance(history, span[1] - RECENT_STEPS + 1).values if span else np.empty(0)
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else None


class SampleCounter:
    """Each rank's samples so far, without reading the whole run again at every question."""

    def __init__(self) -> None:
        self._made_for: object = None
        self._sums = rank_sums(_samples, _SAMPLE_BUCKETS)

    def by_rank(self, history: History) -> dict[int, int]:
        if (premises := (history.ranks, names.SAMPLES in history.metrics)) != self._made_for:
            self._made_for, self._sums = premises, rank_sums(_samples, _SAMPLE_BUCKETS)
        span = history.span() or (0, 0)
        buckets = self._sums.buckets(history, span, *span, bucket_width(*span, _SAMPLE_BUCKETS))
        totals = buckets["total"].sum(axis=0)
        return {rank: round(total) for rank, total in zip(history.ranks, totals, strict=True)}


@np.errstate(all="ignore")
def _samples(history: History, rank: int, first: int, last: int) -> Points:
    counted = history.points(names.SAMPLES, rank, first, last)
    if names.SAMPLES not in history.metrics:  # the Rust records give a rate and a time instead
        rate = history.points(names.THROUGHPUT, rank, first, last)
        seconds = history.points(names.STEP_TIME, rank, first, last).at(rate.steps) / 1000
        counted = rate._replace(values=rate.values * seconds)
    return counted.take((counted.values >= 0) & (counted.values < _MOST_SAMPLES_A_STEP))
