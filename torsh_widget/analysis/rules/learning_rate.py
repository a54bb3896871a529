"""Has the learning rate collapsed with much of the run to go, as when a scheduler is stepped each batch?"""

import math

import numpy as np

from ... import metric_names as names, wording
from ..engine import phrases
from ..engine.checks import Check, check
from ..engine.curve import Curve, median
from ..engine.episodes import Evidence
from ..engine.excerpts import excerpt
from ..engine.extent import epochs_done, plan, planned_steps
from ..engine.rule import Job
from ..engine.training_curves import TrainingCurves
from ..finding import Finding

_LEAST_VALUES = 5
_DEEP = 0.101  # of the rate that counts as collapsed
_NOTHING = 1e-12  # far under where `ReduceLROnPlateau` stops cutting
_HELD_STEPS = 200
_COSINE_EPOCHS = range(3, 2001)
_EACH_BATCH = "if the scheduler counts epochs, step it once an epoch and not after each batch"


def findings(curves: TrainingCurves, job: Job) -> list[Finding]:
    schedule = curves.schedule
    if job.limits.learning_rate_ratio == math.inf or not schedule.peak > 0:
        return []
    if (found := _collapse(curves, job) or _cosine_by_batch(curves, job)) is None:
        return []
    evidence = Evidence(found[0], schedule.last_step, {}, active=job.is_running)
    return [phrases.finding("learning_rate", evidence, found[1])]


def checked(curves: TrainingCurves, job: Job) -> Check:
    schedule = curves.schedule
    return check(
        "a collapsed learning rate",
        "learning_rate",
        has_data=job.history.role(names.LEARNING_RATE) is not None,
        # A rate that has just fallen, or has never risen, is not yet known to be fine.
        has_enough=schedule.peak > 0 and schedule.last_step > curves.began and not _is_in_doubt(curves, job),
        limits=[job.limits.learning_rate_ratio],
    )


def _is_in_doubt(curves: TrainingCurves, job: Job) -> bool:
    if curves.schedule.low_from is None or not job.is_running:
        return False
    total = planned_steps(job.history, curves.schedule.last_step)
    return not (total and 2 * curves.schedule.low_from > total) and not _had_converged(curves, job)


def _collapse(curves: TrainingCurves, job: Job) -> tuple[int, str] | None:
    schedule = curves.schedule
    step, last = schedule.low_from, schedule.last_step
    # A rate that is low only briefly may be at the foot of a cycle.
    if step is None or schedule.low_values < _LEAST_VALUES or last - step < (step - schedule.first_step) / 2:
        return None
    total = planned_steps(job.history, last)
    left = schedule.latest / schedule.peak
    # Step decay has its second cut by a tenth well into the run, and its third near the end.
    if step > max(total or 0, last) * (0.5 if left <= _DEEP / job.limits.learning_rate_ratio else 0.25):
        return None
    if _is_only_rounded(curves, step) or (schedule.latest > _NOTHING and _had_converged(curves, job)):
        return None
    if total and total > last:
        to_go = f"with {wording.percent(1 - step / total)} of the run to go"
    else:
        to_go = f"and has stayed there for {wording.percent(1 - step / last)} of the run"
    return step, (
        f"the learning rate fell from {wording.number(schedule.peak)} to "
        f"{100 / job.limits.learning_rate_ratio:.3g}% of that or less by step {step:,}, {to_go} (it is now "
        f"{wording.number(schedule.latest)}): check the schedule's length, and {_EACH_BATCH}"
    )


def _had_converged(curves: TrainingCurves, job: Job) -> bool:
    """Whether the loss had levelled off before the rate was cut, as `ReduceLROnPlateau` has it."""
    schedule, curve = curves.schedule, curves.main
    if epochs_done(job.history, schedule.last_step) >= 1 > epochs_done(job.history, schedule.low_from or 0):
        return False
    if not curve.count:
        return False
    first, last = curve.first_step, schedule.high_until
    if first > max(2 * curve.gap, 0.02 * curve.last_step):  # the log of a resumed run lacks the fall
        return True
    cells = curve.head if curve.head.lasts[-1] >= last else curve.cells
    values = cells.values[: cells.firsts.searchsorted(last, "right")]
    if len(values) < 4:  # too few cells are of that time, so the values are read
        values = excerpt(job.history, str(curve.metric), first, last).values
    if (part := len(values) // 4) < 1:  # with so few values, a loss that did most of its falling will do
        return curve.level_at(schedule.low_from or last) < curve.start / 2
    earlier, later = median(values[-2 * part : -part]), median(values[-part:])
    fall = curve.start - later
    if fall > 0.2 * abs(curve.start):
        return earlier - later < 0.1 * fall
    return curves.is_by_epoch or last - first >= _HELD_STEPS


def _is_only_rounded(curves: TrainingCurves, step: int) -> bool:
    """A console may print a small rate as 0.0000. The loss then goes on falling."""
    peak, loss = curves.schedule.peak, curves.main
    if curves.schedule.latest or not loss.count or peak > 1e-3 or round(peak, 4) != peak:
        return False
    return _has_fallen_since(loss, step)


def _has_fallen_since(curve: Curve, step: int) -> bool:
    return bool(curve.levels[-1] < curve.level_at(step) * (1 - max(0.05, 4 * curve.noise)))


def _cosine_by_batch(curves: TrainingCurves, job: Job) -> tuple[int, str] | None:
    """PyTorch's cosine schedule rises again after `T_max` steps. It is a mistake if that is the epochs."""
    schedule, epochs = curves.schedule, plan(job.history)[1]
    first = schedule.first_step
    if epochs not in _COSINE_EPOCHS or not schedule.has_come_back or schedule.last_step < first + 4 * epochs:
        return None
    steps, rates, _ = excerpt(job.history, str(schedule.metric), first, first + 4 * epochs)
    if len(steps) < _LEAST_VALUES or not np.ptp(rates) > rates.max() / 2:
        return None
    for offset in (0, 1, -1):  # the rate may be logged before or after the scheduler's step
        wave = (1 + np.cos(math.pi * (steps + offset) / epochs)) / 2
        if np.ptp(wave) < 0.5:
            continue
        fitted = np.polyval(np.polyfit(wave, rates, 1), wave)
        if rates[wave.argmax()] > rates[wave.argmin()] and np.abs(fitted - rates).max() < 0.005 * rates.max():
            return epochs, (
                f"the learning rate follows a cosine that falls from {wording.number(float(rates.max()))} to "
                f"its lowest in {epochs:,} steps and rises again, though the run has {epochs:,} epochs: "
                f"{_EACH_BATCH}"
            )
    return None
