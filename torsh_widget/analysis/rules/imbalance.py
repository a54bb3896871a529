"""Does each step wait for a different rank?"""

from functools import cache

import numpy as np

from ...history.grid import Flags
from ...history.points import Floats
from ..engine import phrases, workload
from ..engine.episodes import Episodes, Evidence, per_step, speedup
from ..engine.rule import Job
from ..engine.severity import severity_of
from ..engine.step_times import StepTimes, main_phase
from ..engine.windows import Indices
from ..finding import Finding
from ..reductions import known_mean, largest
from ..thresholds import Thresholds

_USUAL_SHARE = 0.7  # of a window's steps


def _threshold(times: StepTimes, limits: Thresholds) -> Floats:
    return np.maximum(limits.imbalance_share * times.pace, limits.imbalance_ms)


def _lost(times: StepTimes) -> Floats:
    """What each step lost to its slowest rank. In a stage with time to spare, a slow rank costs little."""
    return times.job_step - times.pace if times.stages.are_several else largest(times.excess)


def holds_up(times: StepTimes, limits: Thresholds) -> Flags:
    """Steps by ranks: this rank was the furthest behind its peers, and by far."""
    is_slowest: Flags = times.excess == largest(times.excess)[:, None]
    return is_slowest & (_lost(times) >= _threshold(times, limits))[:, None]


def advanced(episodes: Episodes, times: StepTimes, limits: Thresholds, has_straggler: Flags) -> Episodes:
    windows, lost, threshold = times.windows, _lost(times), _threshold(times, limits)
    uneven = lost >= threshold
    uneven_steps, usual = windows.count(uneven), _USUAL_SHARE * windows.sizes

    @cache
    def time_if_fixed() -> Floats:
        return times.step_times_at_pace(times.excess > 0)

    @cache
    def time_if_shared() -> Floats:
        return times.step_times_with(
            *(times.stages.among_peers(known_mean, ms) for ms in (times.own, times.own_data))
        )

    def evidence_of(_: int, which: Indices) -> Evidence:
        rows = windows.rows(which)
        slowest = np.nanargmax(times.excess[rows], axis=1)
        sums = times.speedup_sums(time_if_fixed(), rows) | times.excess_by_phase(rows, slowest)
        sums |= workload.variation_sums(times, rows)
        sums["time_if_shared"] = times.speedup_sums(time_if_shared(), rows)["time_if_fixed"]
        return Evidence.between(times.steps[rows[uneven[rows]][[0, -1]]], sums)

    weights = uneven_steps * ((uneven_steps >= usual) & ~has_straggler)
    return episodes.advanced(
        weights, (windows.count(lost >= threshold / 2) >= usual) & ~has_straggler, evidence_of
    )


def describe(job: Job, evidence: Evidence) -> Finding:
    phase, how = main_phase(evidence.sums), "at the others' pace"
    where = "" if phase is None else f", mostly in {phrases.phase(phase)}"
    cost = f"+{phrases.milliseconds(per_step(evidence, 'excess'))} a step{where}"
    if amount := workload.followed(evidence.sums):
        # Work does not go away when it is shared evenly, so the slowest rank gains what the others lose.
        shared = {"time_if_fixed": evidence.sums["time_if_shared"]}
        evidence, how = evidence._replace(sums=evidence.sums | shared), "with even batches"
        follows = "follows" if evidence.active else "followed"
        advice = (
            f"each rank's time {follows} {amount}, so even out the batches, as by grouping sequence lengths"
        )
    else:
        advice = (
            "look for uneven batches, such as sequence lengths, and for pauses such as garbage collection"
        )
    gain = speedup(evidence)
    faster = phrases.gain(gain, how, "the steps")
    text = (
        f"the slowest rank {'keeps' if evidence.active else 'kept'} changing {phrases.when(evidence)} "
        f"({cost}){faster}: {advice}"
    )
    return phrases.finding(
        "imbalance", evidence, text, severity=severity_of(job, evidence), phase=phase, speedup=gain
    )
