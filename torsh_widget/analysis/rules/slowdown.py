"""Has the whole job become slower than it was?

Steps are taken at the ranks' usual pace, so that what a straggler costs is not reported twice.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from typing_extensions import Self

from ... import metric_names as names
from ...history.points import Floats
from ...protocol.time_use import INFERENCE
from ..engine import phrases, slow_line
from ..engine.checks import Check, check
from ..engine.episodes import Episodes, Evidence, per_step, speedup
from ..engine.page import Page, lowest_rank
from ..engine.rule import Job
from ..engine.step_times import main_phase, phase_key
from ..engine.timing_rule import TimingRule
from ..engine.windows import Indices, total
from ..finding import Finding, Severity
from ..reductions import known_mean, largest

_HELD_FOR = 3  # windows that a pace must last to count as the job's best
_FAST_STEPS = 0.2  # a slowdown slows these too, and a busy host seldom does
_SOONER = 5  # a line that has leapt is no busy host, so it is a warning at this fraction of the cost
_MORE_INPUT = 1.2
_HELD_UP = 1.1  # steps this much longer than the peers' pace differ visibly from the finding's figures
_ADVICE: dict[str | None, str] = {"data": "check the storage and the loader", "wait": "check the network"}
_PACE, _SAMPLES, _INPUT, _PHASES = range(4)  # the columns of a window's medians


@dataclass(frozen=True)
class Slowdown(TimingRule):
    episodes: Episodes = field(default_factory=lambda: Episodes(enough=30, patience=2))
    past: Floats | None = None  # the medians of the best window, then of the latest ones
    judged: int = 0  # steps of the attempt that had a best pace to be compared with

    def restarted(self) -> Self:
        return replace(self, episodes=self.episodes.broken_off(), past=None)

    def paces(self, page: Page) -> tuple[Floats, dict[str, Floats]]:
        """The milliseconds of each of the page's timed steps, and of its phases."""
        times = page.times
        phases = {phase: largest(by_stage) for phase, by_stage in times.peers_phases.items()}
        return times.pace, phases | {"wait": np.nan_to_num(times.least_wait)}

    def after(self, page: Page) -> Self:
        times, limits = page.times, page.limits
        if not len(times.steps):
            return replace(self, judged=page.counted(self.judged, 0))
        windows = times.windows
        pace, phases = self.paces(page)
        amounts = (known_mean(page.grid(name).at(times.steps)) for name in (names.SAMPLES, names.INPUT_SIZE))
        medians = np.column_stack([windows.quantile(of) for of in (pace, *amounts, *phases.values())])
        best, past = _best_so_far(medians, self.past)
        fast = windows.quantile(pace, _FAST_STEPS)
        held_up = windows.quantile(times.job_step) >= _HELD_UP * medians[:, _PACE]
        # A step that grew with its batch is no slowdown.
        expected = best[:, _PACE] * np.fmax(medians[:, _SAMPLES] / best[:, _SAMPLES], 1.0)
        threshold = np.maximum(limits.slowdown_share * expected, limits.slowdown_ms)

        def evidence_of(_: int, which: Indices) -> Evidence:
            rows, sizes = windows.rows(which), windows.sizes[which]
            grown = (medians[which] - best[which]) * sizes[:, None]
            sums = {
                "steps": len(rows),
                "taken": total(medians[which, _PACE] * sizes),
                "time_if_fixed": total(expected[which] * sizes),
                "excess": total(grown[:, _PACE]),
                "held_up": float(sizes[held_up[which]].sum()),
                "input": total(medians[which, _INPUT] / best[which, _INPUT] * sizes),
            }
            sums |= {phase_key(phase): total(grown[:, _PHASES + i]) for i, phase in enumerate(phases)}
            slow = rows[pace[rows] >= (expected + threshold)[windows.of_row[rows]]]
            return Evidence.between(times.steps[slow[[0, -1]]], sums)

        weights = windows.sizes * (fast >= expected + threshold)
        holds = medians[:, _PACE] >= expected + threshold / 2
        episodes = self.episodes.advanced(weights, holds, evidence_of)
        judged = page.counted(self.judged, windows.sizes[np.isfinite(expected)].sum())
        return replace(self, episodes=episodes, past=past, judged=judged)

    def checks(self, job: Job) -> list[Check]:
        has_data, has_enough = names.STEP_TIME in job.history.metrics, self.judged > self.episodes.enough
        limits = job.limits.slowdown_share, job.limits.slowdown_ms
        return [check("slowdowns", "slowdown", has_data=has_data, has_enough=has_enough, limits=limits)]

    def findings(self, job: Job) -> list[Finding]:
        return [_describe(evidence, job) for evidence in self.episodes.counted(job.is_running)]


@dataclass(frozen=True)
class SlowdownBetweenSteps(Slowdown):
    """What follows a save is no part of a watched step, and may come to follow every one."""

    def paces(self, page: Page) -> tuple[Floats, dict[str, Floats]]:
        times, rank = page.times, lowest_rank(page.history, names.STEP_TIME)
        wall, gaps = np.full((2, len(times.steps)), np.nan)
        if rank is not None:
            steps, milliseconds, ends = page.history.points(names.STEP_TIME, rank, page.first, page.last)
            rows = times.steps.searchsorted(steps)
            follows = (np.diff(steps) == 1) & (np.diff(times.windows.of_row[rows]) == 0)
            wall[rows[1:][follows]] = 1000 * np.diff(ends)[follows]
            gaps[rows] = wall[rows] - milliseconds
        return wall, {slow_line.BETWEEN_STEPS: gaps}

    def checks(self, job: Job) -> list[Check]:
        return []

    def findings(self, job: Job) -> list[Finding]:
        """An agent's rollouts are meant to grow."""
        episodes = [one for one in self.episodes.counted(job.is_running) if main_phase(one.sums)]
        index, found = job.history.attempt_index, []
        for evidence in episodes:
            use = index.trainings[index.training_at(evidence.last_step)][0].time_use
            if use.is_watched and use.activities.get(INFERENCE, 0.0) < evidence.sums["excess"] / 10_000:
                found.append(_describe(evidence, job))
        return found


def _best_so_far(medians: Floats, past: Floats | None) -> tuple[Floats, Floats]:
    """For each window, the medians at the best pace that the job has held; and the next `past`."""
    past = np.full((_HELD_FOR, medians.shape[1]), np.inf) if past is None else past
    recent = np.vstack([past[1:], medians])
    pace = np.where(np.isnan(recent[:, _PACE]), np.inf, recent[:, _PACE])
    slowest = sliding_window_view(pace, _HELD_FOR).argmax(axis=1) + np.arange(len(medians))
    held, held_pace = np.vstack([past[:1], recent[slowest]]), np.append(past[0, _PACE], pace[slowest])
    is_record = np.append(True, held_pace[1:] < np.minimum.accumulate(held_pace)[:-1])
    best = held[np.maximum.accumulate(np.where(is_record, np.arange(len(held)), 0))][1:]
    return best, np.vstack([best[-1:], recent[1 - _HELD_FOR :]])


def _is_on_one_host(job: Job) -> bool:
    hosts = {stream.hello.host if stream.hello else None for stream in job.history.streams.values()}
    return len(hosts) == 1 and None not in hosts


def _describe(evidence: Evidence, job: Job) -> Finding:
    phase, history = main_phase(evidence.sums), job.history
    now, before = (phrases.milliseconds(per_step(evidence, name)) for name in ("taken", "time_if_fixed"))
    line = slow_line.against_past(history, history.ranks, evidence, phase)
    if phase == slow_line.BETWEEN_STEPS:
        where, phase, advice = (
            ", mostly between steps",
            None,
            "check what is saved or evaluated at every step",
        )
    else:
        where = "" if phase is None else f", mostly in {phrases.phase(phase)}"
        advice = _ADVICE.get(phase, "check what changed there, in the job or on its hosts")
        if phase == "wait" and _is_on_one_host(job):
            advice = "check what else runs on its host"
    if (more := per_step(evidence, "input")) >= _MORE_INPUT:
        where, advice = f"{where}, with inputs {more:.1f}× as large", "check whether they were meant to grow"
    apart = " without the wait for slow ranks" if per_step(evidence, "held_up") > 0.5 else ""
    text = (
        f"the whole job {'is' if evidence.active else 'was'} slower {phrases.when(evidence)} "
        f"({now} a step{apart}, against {before} at its best{where}): {line.advice or advice}"
    )
    seconds_lost = (evidence.sums["taken"] - evidence.sums["time_if_fixed"]) / 1000
    is_costly = seconds_lost * (_SOONER if line.is_new else 1) >= job.limits.slowdown_warning_seconds
    severity: Severity = "warning" if is_costly else "info"
    return phrases.finding(
        "slowdown",
        evidence,
        text,
        severity=severity,
        phase=phase,
        speedup=speedup(evidence),
        where=line.where,
    )
