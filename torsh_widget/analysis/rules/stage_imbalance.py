"""Is one stage of a pipeline too long?"""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from typing_extensions import Self

from ... import metric_names as names
from ...history.points import Floats
from ...history.store import History
from ..engine import phrases
from ..engine.checks import Check, check
from ..engine.episodes import Episodes, Evidence, per_step, speedup
from ..engine.page import Page
from ..engine.rule import Job
from ..engine.severity import severity_of
from ..engine.step_times import StepTimes, main_phase, phase_key
from ..engine.timing_rule import TimingRule
from ..engine.windows import Indices, total
from ..finding import Finding
from ..reductions import known_count, known_mean, largest, quantile
from ..stages import stages_at
from ..throttling import throttling

_STEADY_SHARE = 0.8  # of a window's steps
_HOLDING_SHARE = 0.6
_MOSTLY = 0.6  # of the extra time; more layers lengthen both passes


@dataclass(frozen=True)
class StageImbalance(TimingRule):
    episodes: Episodes = field(default_factory=lambda: Episodes(enough=17, patience=2))
    judged: int = 0  # steps of the attempt

    def restarted(self) -> Self:
        return replace(self, episodes=self.episodes.broken_off())

    def times_of(self, page: Page) -> StepTimes:
        return page.compared_times

    def after(self, page: Page) -> Self:
        times, limits = page.compared_times, page.limits
        stages, windows = times.stages, times.windows
        if not (stages.are_several and len(times.steps)):
            return replace(self, judged=page.counted(self.judged, 0))
        # A stage is as long as its ranks' pace, whatever a slow one does. Loading is `input_bound`'s matter.
        is_stage = np.array([number is not None for number in stages.numbers])
        work = np.where(is_stage, stages.each(quantile, times.own - times.own_data), np.nan)
        usual = _of_others(work)
        excess = work - usual
        step = times.pace - largest(times.peers_data)
        even = np.where(np.isnan(work), np.nan, known_mean(work)[:, None])
        saved = step - times.pipeline(step, work).step_with(even)
        least = np.maximum(limits.stage_share * times.pace, limits.straggler_ms)
        # Of several long stages, those that are nearly the longest hold the job up too.
        is_longest = excess >= largest(excess)[:, None] / 2
        margin = np.where(is_longest, np.minimum(excess, 2 * saved[:, None]) / least[:, None], 0.0)
        long = margin >= 1

        @cache
        def phase_excess() -> dict[str, Floats]:
            phases = {name: stages.each(quantile, ms) for name, ms in times.phases.items() if name != "data"}
            return {name: ms - _of_others(np.where(is_stage, ms, np.nan)) for name, ms in phases.items()}

        def evidence_of(column: int, which: Indices) -> Evidence:
            rows = windows.rows(which)
            ends = times.steps[rows[long[rows, column]][[0, -1]]]
            rows = rows[times.is_past_warm_up[rows] & ~np.isnan(excess[rows, column] + saved[rows])]
            sums = times.speedup_sums(times.pace - saved, rows, taken=times.pace)
            sums |= {"excess": total(excess[rows, column]), "work": total(work[rows, column])}
            sums["others"] = total(known_mean(np.where(long[rows], np.nan, work[rows])))
            sums |= {phase_key(name): total(ms[rows, column]) for name, ms in phase_excess().items()}
            return Evidence.between(ends, sums, stages.numbers[column])

        long_steps, sizes = windows.count(long), windows.sizes[:, None]
        episodes = self.episodes.advanced(
            long_steps * (long_steps >= _STEADY_SHARE * sizes),
            windows.count(margin >= 0.5) >= _HOLDING_SHARE * sizes,
            evidence_of,
        )
        judged = page.counted(self.judged, (known_count(work) > 1).sum())
        return replace(self, episodes=episodes, judged=judged)

    def checks(self, job: Job) -> list[Check]:
        if len(set(stages_at(job.history).numbers) - {None}) < 2:
            return []
        return [
            check(
                "uneven stages",
                "stage_imbalance",
                has_data=self.judged > 0 or len(job.history.spans(names.WAIT_TIME)) > 1,
                has_enough=self.judged >= self.episodes.enough,
                limits=(job.limits.stage_share, job.limits.straggler_ms),
            )
        ]

    def findings(self, job: Job) -> list[Finding]:
        # Stages that are long at the same time are one trouble, with one remedy.
        groups: list[list[Evidence]] = []
        for evidence in self.episodes.counted(job.is_running):
            if groups and evidence.first_step <= groups[-1][0].last_step:
                groups[-1].append(evidence)
            else:
                groups.append([evidence])
        return [_describe(job, group) for group in groups]


def _of_others(values: Floats) -> Floats:
    """For each stage, the mean of the other stages."""
    return np.asarray((np.nansum(values, axis=1)[:, None] - values) / (known_count(values)[:, None] - 1))


def _describe(job: Job, group: list[Evidence]) -> Finding:
    main = max(group, key=lambda evidence: evidence.sums["excess"])
    whole = main._replace(
        first_step=group[0].first_step,
        last_step=max(evidence.last_step for evidence in group),
        active=any(evidence.active for evidence in group),
    )
    history, numbers = job.history, sorted({evidence.first_detail for evidence in group})
    stage_of = zip(history.ranks, stages_at(history, whole.first_step).of_ranks, strict=True)
    ranks = [rank for rank, stage in stage_of if stage in numbers]
    one, phase, gain = len(numbers) == 1, main_phase(main.sums), speedup(main)
    who = f"{phrases.ranks(numbers).replace('rank', 'stage')} ({phrases.ranks(ranks)})"
    verb = ("takes" if one else "take") if whole.active else "took"
    own, others = (phrases.milliseconds(per_step(main, name)) for name in ("work", "others"))
    where = ""
    if phase is not None and main.sums[phase_key(phase)] >= _MOSTLY * main.sums["excess"]:
        where = f", mostly in {phrases.phase(phase)}"
    advice = f"move layers from {'it' if one else 'them'} to the other stages"
    if doubt := _doubt(history, ranks, len(numbers)):
        advice = (
            throttling(history, ranks, (whole.first_step, whole.last_step)) or f"{advice}, unless {doubt}"
        )
    faster = phrases.gain(gain, "with even stages", "the steps")
    text = (
        f"{who} {verb} longer than the other stages {phrases.when(whole)} "
        f"({own} of work a step against {others}{where}){faster}: {advice}"
    )
    severity = severity_of(job, whole)
    return phrases.finding(
        "stage_imbalance", whole, text, severity=severity, ranks=ranks, phase=phase, speedup=gain
    )


def _doubt(history: History, ranks: list[int], stages: int) -> str | None:
    """What else would look the same as too many layers."""
    if len(ranks) == stages:
        return "the device is slow, which looks the same with one rank a stage"
    hellos = {rank: history.attempts(rank)[-1].stream.hello for rank in history.ranks}
    hosts = {rank: hello.host if hello else "" for rank, hello in hellos.items()}
    host = hosts[ranks[0]]
    if host and [rank for rank in hosts if hosts[rank] == host] == ranks:
        return f"{host} is slow, which looks the same as it runs just these ranks"
    return None
