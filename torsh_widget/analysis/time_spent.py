"""Where did the run's wall time go? What was not measured is `OTHER`."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from .. import metric_names as names
from ..history.points import Floats, Steps
from ..history.reopening import has_crashed
from ..history.restarts import RankAttempt, first_step_of
from ..history.spans import attempt_span
from ..history.store import History
from ..history.stream import Stream
from ..history.summaries.totals import rank_totals
from . import rank_time, timing
from .rank_time import AFTER_INFERENCE, DOWNTIME, INFERENCE, OTHER, RANKS, STALLS, START_UP, Part, Seconds
from .step_sums import StepSums, added

ROLLOUTS = Part("rollouts")
_ORDER = (
    *(START_UP, rank_time.TRAINING, rank_time.DATA, RANKS),
    *(rank_time.COLLECTION, rank_time.RECOMPILATION, ROLLOUTS, INFERENCE),
    *(rank_time.VALIDATION, rank_time.CHECKPOINTS, None, rank_time.PAUSED, DOWNTIME, rank_time.REDONE, OTHER),
)  # None stands for the user's phases

MOST_RANKS = 8  # of each attempt, so that a wide job costs no more than a small one
_MOST_CLOCKS = 64
_SHORTEST = 0.001  # seconds. A shorter part is left to `OTHER`

Item = TypeVar("Item")


class TimeSpent(NamedTuple):
    seconds: Seconds  # in the order of `_ORDER`
    between_steps: Seconds  # the parts of those that lie after an attempt's first step, and in no step
    is_sampled: bool  # not all ranks were read

    @property
    def labels(self) -> dict[Part, str]:
        """A phase of the user's keeps its name, so a part of ours that has the same gives way."""
        taken = {part.name for part in self.seconds if part.is_phase}
        labels = {}
        for part in self.seconds:
            labels[part] = part.name
            while not part.is_phase and labels[part] in taken:
                labels[part] += " (outside the phase)"
        return labels


class _Launch:
    """One attempt of the whole job."""

    def __init__(self, number: int, streams: list[Stream], ranks: list[RankAttempt], is_newest: bool) -> None:
        self.number = number
        ranks = sorted(ranks, key=lambda one: one.rank)
        self.ranks, self.is_sampled = _spread(ranks, MOST_RANKS), len(ranks) > MOST_RANKS
        self.trains = not all(one.only_adds for one in ranks)
        self.streams = streams if is_newest else _spread(streams, _MOST_CLOCKS)
        self.all_streams = streams
        self.known_for: object = None
        self.known: tuple[Seconds, Seconds] = {}, {}

    def span(self) -> tuple[float, float] | None:
        """Its start and its length. Hosts' clocks may disagree, so each host is timed on its own."""
        ends = {one.stream: rank_time.last_row_time(one) for one in self.ranks}
        by_host: dict[str | None, tuple[float, float]] = {}
        for stream in (*ends, *self.streams):
            if (start := stream.started) is not None:
                end = max(
                    start, ends.get(stream, start), stream.heartbeat.time if stream.heartbeat else start
                )
                host = stream.hello.host if stream.hello else None
                first, last = by_host.get(host, (start, end))
                by_host[host] = min(first, start), max(last, end)
        if not by_host:
            return None
        return next(iter(by_host.values()))[0], max(last - first for first, last in by_host.values())


def read_ahead(history: History, until: int) -> None:
    """Sum up the steps to this one, while their rows are in memory."""
    sums, launches = _kept(history)
    for attempt in (attempt for launch in launches for attempt in launch.ranks):
        sums.of(history, attempt, until)


def time_spent(history: History) -> TimeSpent:
    sums, launches = _kept(history)
    seconds, between = defaultdict[Part, float](float), defaultdict[Part, float](float)
    for launch, length, downtime in _in_turn(launches):
        seconds[DOWNTIME] += downtime
        news = length, [len(stream.received) for stream in launch.all_streams]
        if launch.known_for != news:
            launch.known, launch.known_for = _of_launch(history, launch, sums, length), news
        for whole, parts in zip((seconds, between), launch.known, strict=True):
            for part, amount in parts.items():
                whole[part] += amount
    is_agent = any(map(names.is_reward, history.metrics))
    if is_agent and INFERENCE not in seconds and between[OTHER] >= seconds[START_UP]:
        seconds[OTHER] += seconds.pop(
            START_UP
        )  # its rollouts are not seen, and one came before the first step
    is_agent &= INFERENCE in seconds
    is_sampled = any(launch.is_sampled for launch in launches)
    return TimeSpent(_tidied(seconds, is_agent), _tidied(between, is_agent), is_sampled)


def _kept(history: History) -> tuple[StepSums, list[_Launch]]:
    own = timing.own_phases(history)
    sums = history.summary(("step sums", *sorted(own)), partial(StepSums, own))
    sums.catch_up(history)
    launches = history.summary(("launches", *sorted(own)), partial(_launches, history))
    reopenings = history.attempt_index.reopenings
    return sums, [launch for launch in launches if launch.number not in reopenings]


def _launches(history: History) -> list[_Launch]:
    index, ranks = history.attempt_index, defaultdict(list)
    for attempt in index.attempts:
        ranks[index.number_of[attempt.stream]].append(attempt)
    return [
        _Launch(number, streams, ranks[number], streams is index.launches[-1])
        for number, streams in zip(index.numbers, index.launches, strict=True)
    ]


def _spread(items: Sequence[Item], most: int) -> list[Item]:
    return [items[at] for at in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def _in_turn(launches: list[_Launch]) -> Iterable[tuple[_Launch, float, float]]:
    """Each with its seconds and the downtime before it. Where two overlap, the newer training counts."""
    spans = [(launch, *span) for launch in launches if (span := launch.span())]
    limits = [math.inf]
    for launch, start, _ in reversed(spans):
        limits.append(start if launch.trains else limits[-1])
    covered: float | None = None
    earlier: list[_Launch] = []  # those that trained
    for (launch, start, length), limit in zip(spans, reversed(limits[:-1]), strict=True):
        downtime = 0.0 if covered is None or _is_rerun(launch, earlier) else max(start - covered, 0.0)
        earlier += [launch] * launch.trains
        if start < limit < start + length:
            length = limit - start
        end = start + length
        if not launch.trains and covered is not None:
            length = max(end - max(start, covered), 0.0)
        covered = end if covered is None or launch.trains else max(covered, end)
        yield launch, length, downtime


def _is_rerun(launch: _Launch, earlier: list[_Launch]) -> bool:
    """A job that had finished was not down until someone ran it again from its start."""
    # Another tool's log does not say how an attempt ended, and its goodbyes have no time.
    goodbyes = [stream.goodbye for stream in earlier[-1].all_streams] if earlier else [None]
    if not all(one and one.error is None and math.isfinite(one.time) for one in goodbyes):
        return False
    if (first := first_step_of(launch.all_streams)) is None:  # while it starts, that is still open
        return not has_crashed(launch.all_streams)
    starts = (first_step_of(one.all_streams) for one in earlier)
    return all(start is None or first <= start for start in starts)


def _of_launch(history: History, launch: _Launch, sums: StepSums, length: float) -> tuple[Seconds, Seconds]:
    """The mean over its ranks: of all the time, and of that between steps."""
    ranks = [one for one in launch.ranks if one.tables] or launch.ranks[:1]
    timed = [one for one in ranks if names.STEP_TIME in one.by_metric] or ranks
    each = [rank_time.of_rank(history, one, sums, length) for one in timed]
    for attempt, (seconds, _) in zip(timed, each, strict=True):
        for part, amount in _held_up(history, attempt).items() if RANKS in seconds else ():
            _move_waits(seconds, part, amount, (RANKS, OTHER))
    _share_stalls([seconds for seconds, _ in each])
    return _mean([seconds for seconds, _ in each]), _mean([between for _, between in each])


@dataclass(frozen=True)
class _OthersStalls:
    """By how much the longest stall of a step, on any rank, outlasted each rank's own."""

    cause: str

    def read(self, history: History, first: int, last: int) -> tuple[Steps, Floats]:
        grid = history.grid(self.cause, first, last)
        own = np.nan_to_num(timing.plausible(grid.values))
        return grid.steps, (own.max(axis=1, keepdims=True, initial=0.0) - own)[:, None]


def _held_up(history: History, attempt: RankAttempt) -> Seconds:
    """Ranks collect and compile at different steps, and each time all the others wait."""
    causes = [cause for cause in STALLS if cause in history.metrics]
    span = attempt_span(attempt, names.STEP_TIME, last=attempt.superseded_from - 1) if causes else None
    if span is None or attempt.rank not in history.ranks:
        return {}
    column = history.ranks.index(attempt.rank)
    return {
        STALLS[cause]: float(rank_totals(history, _OthersStalls(cause), span)[0][0, column]) / 1000
        for cause in causes
    }


def _share_stalls(ranks: list[Seconds]) -> None:
    """While one rank saves or validates, the others wait. The job's time went to that, not to waiting."""
    shared = {part for seconds in ranks for part in seconds if rank_time.holds_up_others(part)}
    for part in sorted(shared.difference(STALLS.values())):
        most = max(seconds.get(part, 0.0) for seconds in ranks)
        for seconds in ranks:
            if RANKS in seconds and seconds.get(part, 0.0) < most / 2:
                # A barrier after it is no part of a step. With none, the others wait in their next step.
                sources = (RANKS, OTHER) if part.is_phase else (OTHER, RANKS)
                _move_waits(seconds, part, most - seconds.get(part, 0.0), sources)


def _move_waits(seconds: Seconds, part: Part, amount: float, sources: tuple[Part, Part]) -> None:
    """A wait between steps is in `OTHER`."""
    for source in sources:
        moved = min(amount, seconds[source])
        seconds[source] -= moved
        seconds[part] = seconds.get(part, 0.0) + moved
        amount -= moved


def _mean(ranks: list[Seconds]) -> Seconds:
    return {part: amount / len(ranks) for part, amount in reduce(added, ranks).items()}


def _tidied(seconds: defaultdict[Part, float], is_agent: bool) -> Seconds:
    """A logged reward shows that forwards between updates are rollouts, as is the rest of that time."""
    after = seconds.pop(AFTER_INFERENCE, 0.0)
    if is_agent:
        seconds[ROLLOUTS] = seconds.pop(INFERENCE, 0.0) + after
    else:
        seconds[OTHER] += after
    for part in [part for part, amount in seconds.items() if amount < _SHORTEST and part != OTHER]:
        seconds[OTHER] += seconds.pop(part)
    in_order = sorted(seconds, key=lambda part: (_ORDER.index(None if part.is_phase else part), part))
    return {part: seconds[part] for part in in_order if seconds[part] > 0}
