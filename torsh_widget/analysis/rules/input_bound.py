"""Do all ranks wait for data?"""

from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
from typing_extensions import Self

from ... import metric_names as names
from ...history.points import Floats
from ..engine import phrases, slow_line
from ..engine.checks import Check, check
from ..engine.episodes import Episodes, Evidence, per_step, speedup
from ..engine.page import Page
from ..engine.rule import Job
from ..engine.severity import severity_of
from ..engine.timing_rule import TimingRule
from ..engine.windows import Indices, total
from ..finding import Finding
from ..reductions import known_mean, largest, quantile, smallest
from ..stages import stages_at

_SHARE_OF_RANKS_EXEMPT = 0.25  # the job counts as waiting for data even if this share of its ranks do not
_HOLDING_FRACTION = 0.75  # an episode that has begun goes on while the wait is this fraction of the threshold


@dataclass(frozen=True)
class InputBound(TimingRule):
    episodes: Episodes = field(default_factory=lambda: Episodes(enough=20, patience=2))
    judged: int = 0  # steps of the attempt
    partly: int = 0  # those at which at least one rank waited as long

    def restarted(self) -> Self:
        return replace(self, episodes=self.episodes.broken_off())

    def after(self, page: Page) -> Self:
        times, limits = page.times, page.limits
        windows, timed = times.windows, ~np.isnan(times.data + times.step)
        # Means, not medians: a loader with workers stalls only at every few steps.
        steps = windows.count(timed)
        by_rank = windows.sum(np.where(timed, times.data, 0.0)) / steps
        # Only some stages of a pipeline load data, and the others wait for those.
        data = largest(times.stages.each(partial(quantile, share=_SHARE_OF_RANKS_EXEMPT), by_rank))
        loading_by_stage = times.stages.each(known_mean, times.data)
        loading = largest(loading_by_stage)
        step = quantile(windows.sum(np.where(timed, times.step, 0.0)) / steps)
        threshold = np.maximum(limits.input_share * step, limits.input_ms)

        @cache
        def time_if_fixed() -> Floats:
            """How long each step would have taken if no rank had waited for data."""
            fixed = times.step_times_with(times.own - times.own_data, np.zeros_like(times.own))
            rest = smallest(times.stages.each(known_mean, np.maximum(times.step - times.data, 0.0)))
            return np.where(times.has_peer_times, fixed, rest)

        def evidence_of(_: int, which: Indices) -> Evidence:
            """Sums over the windows at the indices `which`."""
            rows = windows.rows(which)
            rows = rows[timed[rows].any(axis=1)]
            waited = total(loading[rows[times.is_past_warm_up[rows]]])
            sums = times.speedup_sums(time_if_fixed(), rows) | {"data": waited}
            for place, stage in enumerate(times.stages.numbers if times.stages.are_several else ()):
                sums[_key_of(stage)] = total(loading_by_stage[rows, place])
            return Evidence.between(times.steps[rows[[0, -1]]], sums)

        weights = np.where(data >= threshold, steps.max(axis=1, initial=0), 0)
        holds = data >= threshold * _HOLDING_FRACTION
        judged = page.counted(self.judged, timed.any(axis=1).sum())
        partly = page.counted(self.partly, steps.max(axis=1, initial=0)[largest(by_rank) >= threshold].sum())
        episodes = self.episodes.advanced(weights, holds, evidence_of)
        return replace(self, episodes=episodes, judged=judged, partly=partly)

    def checks(self, job: Job) -> list[Check]:
        has_data, has_enough = names.DATA_TIME in job.history.metrics, self.judged >= self.episodes.enough
        limits = job.limits.input_share, job.limits.input_ms
        found = check("slow input", "input_bound", has_data=has_data, has_enough=has_enough, limits=limits)
        is_unnamed = (
            has_enough and self.partly > self.judged / 2 and not self.episodes.counted(job.is_running)
        )
        return [found.excused("left out") if is_unnamed else found]

    def findings(self, job: Job) -> list[Finding]:
        return [_describe(evidence, job) for evidence in self.episodes.counted(job.is_running)]


def _key_of(stage: int | None) -> str:
    return f"data of stage {stage}"


def _describe(evidence: Evidence, job: Job) -> Finding:
    stages = stages_at(job.history, evidence.last_step)
    stage = max(stages.numbers, key=lambda one: evidence.sums.get(_key_of(one), 0.0))
    ranks = [rank for rank, own in zip(job.history.ranks, stages.of_ranks, strict=True) if own == stage]
    gain, line = speedup(evidence), slow_line.of_loading(job.history, ranks, evidence)
    within = f", in stage {stage}" if stages.are_several and stage is not None else ""
    advice = line.advice or "add loader workers, prefetch, or move the data closer"
    data, step = (phrases.milliseconds(per_step(evidence, name)) for name in ("data", "taken"))
    faster = phrases.gain(gain, "with batches ready in time", "the steps")
    text = (
        f"the whole job {'waits' if evidence.active else 'waited'} for data {phrases.when(evidence)} "
        f"({data} of each {step} step{within}){faster}: {advice}"
    )
    severity = severity_of(job, evidence)
    if slow_line.is_mostly_a_module(job.history, ranks, evidence):
        at = f" at {line.where}" if line.where else ""
        text = (
            f"{data} of each {step} step counted as data time {phrases.when(evidence)}, but most of it is a "
            f"module's forward{at}: pass that module to watch() too, or wrap the batches in pub.batches()"
        )
        severity, gain = "info", None
    return phrases.finding(
        "input_bound", evidence, text, severity=severity, phase="data", speedup=gain, where=line.where
    )
