"""Do rare stalls cost much? Only those that a worker has timed get a finding.

Stalls may be thousands of steps apart, so they are judged one after another and not in windows. Each adds its
cost to a score, and the time since the last takes `pause_share` of itself away. An episode reaches from its
first stall to the one with the highest score, so its stalls took at least that share.
"""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from typing_extensions import Self

from ... import metric_names as names, wording
from ...history.points import FIRST, Floats, Steps
from ...history.store import History
from ...protocol.time_use import AFTER_INFERENCE
from ..engine import phrases, stalls
from ..engine.checks import Check, check
from ..engine.episodes import Evidence
from ..engine.page import Page, lowest_rank
from ..engine.rule import Job, StepRule
from ..engine.windows import Windows, total
from ..finding import Finding

_LEAST_SECONDS = 1.0  # in all, or a toy job would be warned of a cost that nobody feels
_LONG_SECONDS, _MANY = 10.0, 10
_PATIENCE = 3  # stalls' worth of score, and gaps without a stall
_MOST_ENDED = 20
_ENOUGH_STEPS = 30
_AT_ONCE = 0.75  # of the cost is one rank's, if all stall at the same steps


class _Cause(NamedTuple):
    subject: str
    advice: str
    fewest: int = 3  # stalls


_CAUSES = {
    names.GC_PAUSE: _Cause(
        "garbage collection",
        "call gc.freeze() after the set-up, or gc.disable() and collect rarely, on all ranks at once",
    ),
    names.CHECKPOINT_PAUSE: _Cause("saving checkpoints", "save less often, or in the background"),
    names.LOADER_PAUSE: _Cause(
        "a loader that starts anew each epoch",
        "shorten what it does before its first batch, or make the epochs longer",
    ),
    # A healthy job compiles again for dynamic shapes, for its last short batch, and for validation.
    names.COMPILE_PAUSE: _Cause(
        "recompilation",
        'see why with TORCH_LOGS="recompiles", and pad the inputs or pass dynamic=True',
        fewest=4,
    ),
    names.OTHER_PAUSE: _Cause(
        "something between steps",
        "do it less often or in the background, or give it a name with pub.phase()",
    ),
}


class _Stalls(NamedTuple):
    """Some stalls in a row. Times and costs are in seconds."""

    first_step: int
    last_step: int
    first_at: float
    last_at: float
    first_cost: float
    last_cost: float
    number: int
    cost: float  # of the slowest rank at each
    by_rank: Floats
    elapsed: float  # of the attempt, at the last
    score: float = 0.0
    longest_gap: float = 0.0

    def then(self, one: "_Stalls", share: float) -> "_Stalls":
        return one._replace(
            first_step=self.first_step,
            first_at=self.first_at,
            first_cost=self.first_cost,
            longest_gap=max(self.longest_gap, one.last_at - self.last_at),
            number=self.number + 1,
            cost=self.cost + one.cost,
            by_rank=self.by_rank + one.by_rank,
            score=self.score + one.cost - share * (one.last_at - self.last_at),
        )

    @property
    def share(self) -> float:
        """The time from the first to the last holds only one of those two."""
        within = self.cost - max(self.first_cost, self.last_cost)
        return min(within / (self.last_at - self.first_at), 0.99) if self.number > 1 else 0.0

    def is_costly(self, cause: str, least_share: float) -> bool:
        if self.cost < _LEAST_SECONDS or self.share < least_share:
            return False
        is_long = self.cost >= _LONG_SECONDS
        # Stalls that come at random bunch up now and then. A few count only if the whole attempt feels them.
        is_felt = self.cost >= least_share / 2 * self.elapsed
        fewest = _CAUSES[cause].fewest - (is_long and cause == names.CHECKPOINT_PAUSE)
        return (is_felt and self.number >= fewest) or (is_long and self.number >= _MANY)


class _Episode(NamedTuple):
    best: _Stalls
    whole: _Stalls


@dataclass(frozen=True)
class Pauses(StepRule):
    going: dict[str, _Episode] = field(default_factory=dict)  # by cause
    ended: tuple[tuple[str, _Stalls], ...] = ()
    earlier: float = 0.0  # the seconds of earlier attempts
    # Of the attempt: when its first and latest steps ended, their number and time, and what stood out of it.
    began_at: float = math.nan
    now: float = math.nan
    judged: int = 0
    taken: float = 0.0
    stood_out: float = 0.0

    def restarted(self) -> Self:
        over = ((cause, episode.best) for cause, episode in self.going.items())
        ended = (*self.ended, *(one for one in over if one[1].cost >= _LEAST_SECONDS))
        return type(self)(ended=ended, earlier=self._run_seconds)

    @property
    def _run_seconds(self) -> float:
        return self.earlier + (0.0 if math.isnan(self.now) else self.now - self.began_at)

    def advanced(self, page: Page) -> Self:
        rank = lowest_rank(page.history, names.STEP_TIME)
        if rank is None or math.isinf(page.limits.pause_share):
            return self
        # One rank's clock times them all.
        clock = page.history.points(names.STEP_TIME, rank, page.first, page.last)
        clock = clock.take(np.isfinite(clock.times))
        ends = np.append(self.now, clock.times - _paused_before(page.history, rank, clock.steps, page.first))
        rule = self._with_steps(page)
        if len(clock.steps):
            began_at = float(ends[1]) if math.isnan(self.began_at) else self.began_at
            rule = replace(rule, began_at=began_at, now=float(ends[-1]))
        for cause in _CAUSES:
            if metrics := stalls.metrics_of(page.history, cause):
                steps, milliseconds = stalls.stalls(page, metrics)
                is_long = milliseconds.max(axis=1) >= page.limits.pause_ms
                times = ends[clock.steps.searchsorted(steps[is_long], "right")]
                found = zip(
                    steps[is_long].tolist(), times.tolist(), milliseconds[is_long] / 1000, strict=True
                )
                rule = rule._with_stalls(cause, list(found), page.limits.pause_share)
        return rule

    def _with_steps(self, page: Page) -> Self:
        times = page.times
        if not len(times.steps):
            return self
        # The windows of `times` depend on where the page begins, if steps are sparse.
        windows = Windows(times.steps)
        usual = windows.quantile(times.job_step)[windows.of_row]
        excess = np.where(times.is_past_warm_up, times.job_step - usual, 0.0)
        stood_out = total(excess[excess >= np.maximum(usual, page.limits.pause_ms)]) / 1000
        return replace(
            self,
            judged=self.judged + len(times.steps),
            taken=self.taken + total(times.job_step) / 1000,
            stood_out=self.stood_out + stood_out,
        )

    def _with_stalls(self, cause: str, found: list[tuple[int, float, Floats]], share: float) -> Self:
        episode, ended = self.going.get(cause), list(self.ended)
        for step, at, by_rank in found:
            if math.isnan(at) or (episode is not None and at <= episode.whole.last_at):
                continue  # no clock tells how long ago the last one was
            cost = float(by_rank.max())
            one = _Stalls(step, step, at, at, cost, cost, 1, cost, by_rank.copy(), at - self.began_at)
            if episode is not None:
                whole = episode.whole.then(one, share)
                # Ranks tend to collect at nearby steps, and then none does for long.
                patience = (_PATIENCE + np.count_nonzero(whole.by_rank)) * whole.cost / whole.number
                if whole.score >= max(episode.best.score - patience, 0.0):
                    episode = _Episode(whole if whole.score >= episode.best.score else episode.best, whole)
                    continue
                if episode.best.is_costly(cause, share):
                    ended.append((cause, episode.best))
            episode = _Episode(one, one)
        del ended[_MOST_ENDED // 2 : -_MOST_ENDED // 2]
        return (
            self
            if episode is None
            else replace(self, going=self.going | {cause: episode}, ended=tuple(ended))
        )

    def checks(self, job: Job) -> list[Check]:
        """Only a watch sees all causes. Nor is there "no sign" of pauses where much time is unexplained."""
        limits, latest = job.limits, job.history.attempt_index.latest
        if not any(stream.time_use.is_watched for stream in latest):
            return []
        has_enough, off = self.judged >= _ENOUGH_STEPS, (limits.pause_share, limits.pause_ms)
        found = check("costly pauses", "pauses", has_data=True, has_enough=has_enough, limits=off)
        elapsed = self._run_seconds - self.earlier
        unexplained = self.stood_out + max(elapsed - self.taken - _named_seconds(job.history), 0.0)
        is_in_doubt = unexplained >= max(limits.pause_share * elapsed, _LEAST_SECONDS)
        return [found.excused("left out") if is_in_doubt else found]

    def findings(self, job: Job) -> list[Finding]:
        episodes = [(cause, some, False) for cause, some in self.ended]
        for cause, (best, _) in self.going.items():
            episodes.append(
                (cause, best, job.is_running and self.now - best.last_at <= _PATIENCE * best.longest_gap)
            )
        found = []
        for cause, some, active in episodes:
            if cause == names.OTHER_PAUSE and _is_agent(job.history):
                continue  # it acts between its updates
            if names.WAIT_TIME not in job.history.metrics:
                some = _of_slowest_rank(some)
            if some.is_costly(cause, job.limits.pause_share):
                finding = _describe(job.history, cause, some, active)
                is_felt = some.cost >= min(job.limits.pause_share / 2 * self._run_seconds, _LONG_SECONDS)
                found.append(finding if is_felt else replace(finding, severity="info"))
        return found


def _is_agent(history: History) -> bool:
    return any(map(names.is_reward, history.metrics))


def _named_seconds(history: History) -> float:
    """The time between steps that has a name, on the rank that has the most."""
    has_rollouts, most = _is_agent(history), 0.0
    for use in (stream.time_use for stream in history.attempt_index.latest):
        named = sum(sum(part.values()) for part in (use.activities, use.phases, use.stalled_between))
        named -= use.early_activities + sum(use.early_phases.values())
        most = max(most, named if has_rollouts else named - use.activities.get(AFTER_INFERENCE, 0.0))
    return most


def _paused_before(history: History, rank: int, steps: Steps, first: int) -> Floats:
    """For how many seconds the Publisher had been open and not in use, as between a notebook's cells."""
    after: dict[int, float] = {FIRST: 0.0}
    for stream in history.attempt_index.trainings[history.attempt_index.training_at(first)]:
        if stream.rank == rank and stream.heartbeat and stream.heartbeat.paused_after is not None:
            was_paused = False
            for beat in stream.heartbeats:
                step = FIRST if beat.paused_after is None else beat.paused_after
                if was_paused or step not in after:
                    after[step] = beat.paused_seconds
                was_paused = beat.is_paused
    pauses = sorted(after)
    return np.array([after[step] for step in pauses])[np.searchsorted(pauses, steps) - 1]


def _of_slowest_rank(some: _Stalls) -> _Stalls:
    """Ranks that are not seen to wait for each other may not, and then their stalls do not add up."""
    part = float(some.by_rank.max()) / some.cost
    return some._replace(
        cost=some.cost * part, first_cost=some.first_cost * part, last_cost=some.last_cost * part
    )


def _describe(history: History, cause: str, some: _Stalls, active: bool) -> Finding:
    evidence = Evidence(some.first_step, some.last_step, {}, active=active)
    stalled = [history.ranks[at] for at in np.flatnonzero(some.by_rank >= some.by_rank.max() / 4)]
    streams = history.attempt_index.trainings[history.attempt_index.training_at(some.last_step)]
    is_everywhere = len(stalled) >= max(stream.world for stream in streams)
    is_at_once = is_everywhere and some.by_rank.max() >= _AT_ONCE * some.cost
    who = "the job" if is_everywhere else phrases.ranks(stalled)
    own = set(stalled)
    places = Counter(
        s.time_use.places.get(cause) for s in sorted(streams, key=lambda s: s.rank) if s.rank in own
    )
    where = places.most_common(1)[0][0] if places else None
    subject, advice, _ = _CAUSES[cause]
    if cause == names.GC_PAUSE and where:
        advice = "call gc.collect() less often" + ("" if is_at_once else ", on all ranks at once")
    if cause == names.LOADER_PAUSE and any(s.time_use.restarts_workers for s in streams if s.rank in own):
        advice = "keep its workers with persistent_workers=True, or make the epochs longer"
    cost = (
        f"{some.number:,} times for {wording.duration(some.cost / some.number)} each, "
        f"{wording.percent(some.share)} of the time"
    )
    gain = round(1 / (1 - some.share), 3)
    text = (
        f"{subject} {'stalls' if active else 'stalled'} {who} {phrases.when(evidence)} ({cost})"
        f"{phrases.gain(gain, 'without these pauses')}: {f'look at {where}, and ' if where else ''}{advice}"
    )
    phase = "data" if cause == names.LOADER_PAUSE else None
    if cause == names.CHECKPOINT_PAUSE:
        phase = next(iter(stalls.checkpoint_phases(history)), None)
    ranks = () if is_everywhere else stalled
    return phrases.finding("pauses", evidence, text, ranks=ranks, phase=phase, speedup=gain, where=where)
