"""Do the others wait for a slow rank? It is a straggler if it stays the same, and imbalance if it moves."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np
from typing_extensions import Self

from ... import metric_names as names, wording
from ...history.grid import Flags
from ...history.points import Floats, Steps
from ...history.store import History
from ..engine import phrases, slow_line, workload
from ..engine.checks import Check, check, has_peers
from ..engine.episodes import Episodes, Evidence, per_step, speedup
from ..engine.page import Page
from ..engine.rule import Job
from ..engine.severity import severity_of
from ..engine.stalls import differ_between_steps
from ..engine.step_times import StepTimes, main_phase, phase_key
from ..engine.timing_rule import TimingRule
from ..engine.windows import WINDOW, Indices
from ..finding import Finding
from ..reductions import largest, quantile
from ..stages import stages_at
from ..thresholds import Thresholds
from ..throttling import throttling
from . import imbalance

_STEADY_SHARE = 0.8  # of a window's steps
_SURE_SHARE = 0.9
_HOLDING_SHARE = 0.6
_LEAST_BURSTS = 2  # in a window
# A steady window that follows one scores its slow steps, twice if both are sure.
_ENOUGH_SCORE = 17
_SCORE_BEYOND_CHANCE = 80  # a slow rank that changes at random does not score this much
_SECOND_SHARE = 0.35  # of the extra time
_FASTEST_SHARE = 0.1  # of the ranks
_SAME_START = 3 * WINDOW


class _LastWindow(NamedTuple):
    steps: Steps
    slow: Flags  # steps by ranks
    slow_share: Floats  # by rank
    bursty: Flags


@dataclass(frozen=True)
class Stragglers(TimingRule):
    steady: Episodes = field(default_factory=lambda: Episodes(enough=9, patience=2))
    bursty: Episodes = field(default_factory=lambda: Episodes(enough=8, patience=1))
    moving: Episodes = field(default_factory=lambda: Episodes(enough=25, patience=2))
    last: _LastWindow | None = None
    judged: int = 0  # steps of the attempt
    outpaced: int = 0  # those at which ranks were far apart, though not from the peers' pace

    def restarted(self) -> Self:
        steady, bursty, moving = (each.broken_off() for each in (self.steady, self.bursty, self.moving))
        return replace(self, steady=steady, bursty=bursty, moving=moving, last=None)

    def times_of(self, page: Page) -> StepTimes:
        return page.compared_times

    def after(self, page: Page) -> Self:
        times, limits = page.compared_times, page.limits
        judged = page.counted(self.judged, len(times.steps))
        if not len(times.steps):
            return replace(self, judged=judged, outpaced=page.counted(self.outpaced, 0))
        windows = times.windows
        compared = windows.sizes[:, None]
        threshold = np.maximum(limits.straggler_share * times.pace, limits.straggler_ms)[:, None]
        slow = times.excess >= threshold
        slow_steps = windows.count(slow)
        share = slow_steps / compared
        steady = share >= _STEADY_SHARE
        holds = windows.count(times.excess >= threshold / 2) >= _HOLDING_SHARE * compared
        burst = imbalance.holds_up(times, limits)
        bursts = windows.count(burst)
        bursty = ~steady & (bursts >= np.maximum(_STEADY_SHARE * bursts.sum(axis=1)[:, None], _LEAST_BURSTS))

        none = np.zeros(slow.shape[1], bool)
        last = self.last or _LastWindow(times.steps[:0], slow[:0], np.zeros(len(none)), none)
        earlier_share = np.vstack([last.slow_share, share[:-1]])
        was_steady = earlier_share >= _STEADY_SHARE
        score = slow_steps * (steady & was_steady) * (1 + (np.minimum(share, earlier_share) >= _SURE_SHARE))
        # After a steady window, the trouble lasts until the first step that is not slow.
        misses = np.cumsum(~slow, axis=0)
        unbroken: Flags = misses == (misses - ~slow)[windows.starts][windows.of_row]
        counted = steady[windows.of_row] | (was_steady[windows.of_row] & unbroken)

        @cache
        def time_if_fixed(of_bursts: bool) -> Floats:
            return times.step_times_at_pace(bursty[windows.of_row] & burst if of_bursts else counted)

        def steady_evidence(column: int, which: Indices) -> Evidence:
            rows = windows.rows(which)
            rows = rows[counted[rows, column]]
            sums = times.speedup_sums(time_if_fixed(False), rows) | times.excess_by_phase(rows, column)
            sums |= workload.surplus_sums(times, rows, column)
            last_step = times.steps[rows[slow[rows, column]][-1]]
            onset = _onset(times, slow[:, column], int(which[0]), last.steps, last.slow[:, column])
            return Evidence(onset, last_step, sums | {"score": int(score[which, column].sum())})

        def bursty_evidence(column: int, which: Indices) -> Evidence:
            rows = windows.rows(which)
            hit = rows[burst[rows, column]]
            sums = times.speedup_sums(time_if_fixed(True), rows) | times.excess_by_phase(hit, column)
            sums |= workload.surplus_sums(times, hit, column)
            return Evidence.between(
                times.steps[hit[[0, -1]]], sums | {"bursts": int(times.is_past_warm_up[hit].sum())}
            )

        # One window says nothing of whether the slow rank moves: it takes the same rank in the next.
        was_bursty = np.vstack([last.bursty, bursty[:-1]])
        stays = ((steady | bursty) & (was_steady | was_bursty)).any(axis=1)
        tail = slice(windows.starts[-1], None)
        return replace(
            self,
            steady=self.steady.advanced(windows.count(counted & slow), holds, steady_evidence),
            bursty=self.bursty.advanced(bursty.astype(np.intp), bursty, bursty_evidence),
            moving=imbalance.advanced(self.moving, times, limits, stays),
            last=_LastWindow(
                times.steps[tail].copy(), slow[tail].copy(), share[-1].copy(), bursty[-1].copy()
            ),
            judged=judged,
            outpaced=page.counted(self.outpaced, _is_outpaced(times, limits).sum()),
        )

    def checks(self, job: Job) -> list[Check]:
        if not has_peers(job.history):
            return []
        waiting = job.history.spans(names.WAIT_TIME)
        stage_of = zip(job.history.ranks, stages_at(job.history).of_ranks, strict=True)
        stages = [stage for rank, stage in stage_of if rank in waiting]
        has_data = len(stages) > len(set(stages))  # some rank has a peer
        has_enough, off = (
            self.judged >= self.moving.enough,
            (job.limits.straggler_share, job.limits.straggler_ms),
        )
        found = check(
            "slow ranks", "straggler", "imbalance", has_data=has_data, has_enough=has_enough, limits=off
        )
        # If most ranks are slow they set the pace. None is then named, but nor is there "no sign" of them.
        is_in_doubt = self.outpaced > self.judged / 2 or differ_between_steps(job.history, job.limits)
        return [found.excused("left out") if has_enough and is_in_doubt else found]

    def findings(self, job: Job) -> list[Finding]:
        moving = self.moving.counted(job.is_running)

        def is_by_chance(evidence: Evidence) -> bool:
            first, last = evidence.first_step - WINDOW, evidence.last_step
            among = any(m.first_step <= last and first <= m.last_step for m in moving)
            return among and evidence.sums["score"] < _SCORE_BEYOND_CHANCE

        steady = self.steady.counted(job.is_running)
        steady = [one for one in steady if one.sums["score"] >= _ENOUGH_SCORE and not is_by_chance(one)]
        episodes = sorted(steady + self.bursty.counted(job.is_running), key=lambda one: one.first_step)
        ranks, hosts = job.history.ranks, _hosts(job.history) if episodes else {}
        groups: list[_Group] = []
        for evidence in episodes:
            rank = ranks[evidence.column]
            new = _Group(hosts.get(rank), main_phase(evidence.sums), [rank], [evidence])
            if group := next((group for group in reversed(groups) if group.takes(new)), None):
                group.ranks.append(rank)
                group.evidence.append(evidence)
            else:
                groups.append(new)
        several_hosts = len(set(hosts.values())) > 1
        found = [_describe(job, group, groups, several_hosts) for group in groups]
        return found + [imbalance.describe(job, evidence) for evidence in moving]


def _is_outpaced(times: StepTimes, limits: Thresholds) -> Flags:
    ahead = largest(-times.stages.each(partial(quantile, share=_FASTEST_SHARE), times.excess))
    for phase, own in times.phases.items():  # ranks that are slow in different phases may end level
        ahead = np.fmax(ahead, largest(own - times.stages.spread(times.peers_phases[phase])))
    return np.asarray(ahead >= np.maximum(limits.imbalance_share * times.pace, limits.imbalance_ms))


def _onset(times: StepTimes, slow: Flags, window: int, earlier_steps: Steps, earlier_slow: Flags) -> int:
    """The step, in this window or the one before, from which slow steps best outweigh the others."""
    windows = times.windows
    rows = windows.rows(np.arange(max(window - 1, 0), window + 1))
    steps, flags = times.steps[rows], slow[rows]
    if not window:
        steps, flags = np.concatenate([earlier_steps, steps]), np.concatenate([earlier_slow, flags])
    return int(steps[::-1][np.argmax(np.cumsum(np.where(flags, 1, -2)[::-1]))])


def _hosts(history: History) -> dict[int, str]:
    """Each rank's host, or its node id where the user gave several ranks the same one."""
    streams = {rank: history.attempts(rank)[-1].stream for rank in history.ranks}
    nodes = {rank: stream.node_id(rank) for rank, stream in streams.items()}
    sizes = Counter(nodes.values())
    return {
        rank: nodes[rank] if sizes[nodes[rank]] > 1 else stream.hello.host
        for rank, stream in streams.items()
        if stream.hello is not None
    }


@dataclass
class _Group:
    """Slow ranks that are reported as one, since they share a host, a phase and a start."""

    host: str | None
    phase: str | None
    ranks: list[int]
    evidence: list[Evidence]

    @property
    def first_step(self) -> int:
        return self.evidence[0].first_step

    @property
    def last_step(self) -> int:
        return max(evidence.last_step for evidence in self.evidence)

    def takes(self, later: "_Group") -> bool:
        if later.phase != self.phase or later.first_step > self.last_step:
            return False
        is_alike = self.host is not None and later.host == self.host
        return later.ranks[0] in self.ranks or (
            is_alike and later.first_step - self.first_step <= _SAME_START
        )


def _describe(job: Job, group: _Group, groups: list[_Group], several_hosts: bool) -> Finding:
    longest = max(group.evidence, key=lambda evidence: evidence.sums["steps"])
    active = any(evidence.active for evidence in group.evidence)
    whole = reduce(Evidence.then, group.evidence)._replace(last_step=group.last_step, active=active)
    one = len(set(group.ranks)) == 1
    who = phrases.ranks(group.ranks) + (f" on {group.host}" if several_hosts and group.host else "")
    verb = ("is" if one else "are") if whole.active else ("was" if one else "were")
    where = "outside the timed phases" if group.phase is None else f"in {phrases.phase(group.phase)}"
    if bursts := longest.sums.get("bursts"):
        share = min(bursts / max(longest.sums["steps"], 1), 1)
        cost = (
            f"+{phrases.milliseconds(longest.sums['excess'] / bursts)} in {wording.percent(share)} of steps"
        )
    else:
        cost = f"+{phrases.milliseconds(per_step(whole, 'excess'))} a step"
    has_company = any(
        other is not group and other.first_step <= group.last_step and group.first_step <= other.last_step
        for other in groups
    )
    how = "with all slow ranks fixed" if has_company else "at the others' pace"
    line = slow_line.against_peers(job.history, group.ranks, whole, group.phase)
    if (second := _second_phase(whole, group.phase)) is not None:
        where += f" and {phrases.phase(second)}"
        line = _lines_of_both(job.history, group, whole, second)
    advice = _advice(job.history, group, whole, line.advice)
    gain = speedup(longest)
    faster = phrases.gain(gain, how, "the steps")
    text = f"{who} {verb} slow {where} {phrases.when(whole)} ({cost}){faster}: {advice}"
    return phrases.finding(
        "straggler",
        whole,
        text,
        severity=severity_of(job, whole),
        ranks=group.ranks,
        phase=group.phase,
        speedup=gain,
        where=line.where,
    )


def _second_phase(whole: Evidence, main: str | None) -> str | None:
    """One with nearly as much of the extra time. The passes grow together, and so count as one."""
    others = {
        key: ms for key, ms in whole.sums.items() if key.startswith("in ") and key != phase_key(main or "")
    }
    second = main_phase(others | {"excess": sum(others.values())})
    if main is None or second is None or {main, second} <= set(names.COMPUTE_PHASES):
        return None
    return second if whole.sums[phase_key(second)] >= _SECOND_SHARE * whole.sums["excess"] else None


def _lines_of_both(history: History, group: _Group, whole: Evidence, second: str) -> slow_line.SlowLine:
    lines = []
    for phase in (str(group.phase), second):
        part = whole._replace(sums=whole.sums | {"excess": whole.sums[phase_key(phase)]})
        lines.append(slow_line.against_peers(history, group.ranks, part, phase))
    advice = "; and ".join(line.advice for line in lines if line.advice)
    return slow_line.SlowLine(lines[0].where or lines[1].where, advice or None)


def _advice(history: History, group: _Group, whole: Evidence, of_line: str | None) -> str:
    one = len(set(group.ranks)) == 1
    if more := workload.surplus(whole.sums):
        has = f"{'it' if one else 'they'} {('has' if one else 'have') if whole.active else 'had'}"
        advice = f"{has} more work than the others ({more}), so share the data evenly"
        return f"{advice}, or {of_line}" if of_line else advice
    if known := of_line or throttling(history, group.ranks, (whole.first_step, whole.last_step)):
        return known
    if group.phase is None:
        return "time the rest of the loop with pub.phase() to see where"
    if group.phase == "data":
        return f"check {'its' if one else 'their'} loader workers, storage and share of the data"
    return f"check {'its' if one else 'their'} batch sizes, and what else uses the device or host"
