"""Has the loss climbed and stayed up, and what moved first?"""

import math

import numpy as np

from ... import metric_names as names, wording
from ..engine import overshoot, phrases
from ..engine.chance_climbs import may_be_chance
from ..engine.checks import Check, check
from ..engine.climbs import (
    Climb,
    climb_from,
    find_blow_up,
    find_climb,
    find_onset,
    find_wild_climb,
    good_level,
    has_exploded,
    is_grave,
    least_that_matters,
)
from ..engine.episodes import Evidence
from ..engine.first_mover import restarts_at, what_moved_first
from ..engine.jumps import Jump
from ..engine.rule import Job
from ..engine.training_curves import TrainingCurves
from ..finding import Finding, Severity
from ..first_layer import first_layer
from .loss_spikes import is_damage
from .overfitting import is_beyond_overfitting

_LEAST_VALUES = 5
_LOOK_BACK = 50  # values before a jump, in which the loss may have begun to rise
_MOST_OVER = 8
_LEAST_LIVE = 20  # values: before these, a loss that overshot may well be about to come back
_WILD_NOISE, _ABOVE_SWINGS = 0.5, 3


def findings(curves: TrainingCurves, job: Job) -> list[Finding]:
    if job.limits.divergence_share == math.inf or curves.is_contest(job.history):
        return []
    climbs = [climb for climb in _climbs(curves, job) if not _is_chance(curves, climb)]
    if all(climb.is_over for climb in climbs) and (climb := _above_start(curves, job)):
        climbs = [climb, *(one for one in climbs if one.last_step < climb.first_step)]
    return [describe(climb, job) for climb in climbs]


def _climbs(curves: TrainingCurves, job: Job) -> list[Climb]:
    jumps = [jump for jump in curves.jumps.found if is_damage(jump) and _matters(curves, job, jump)]
    going = _of_training(curves, job, next((jump for jump in jumps if not jump.is_back), None))
    climbs = [climb] if (climb := going or _of_validation(curves, job)) else []
    for jump in [jump for jump in jumps if jump.is_back][-_MOST_OVER:]:
        is_apart = all(jump.last_step < one.first_step or one.last_step < jump.first_step for one in climbs)
        if is_apart and (climb := _of_jump(curves, job, jump)):
            climbs.append(climb)
    return [climb for climb in climbs if not _is_a_usual_swing(curves, climb)]


def _above_start(curves: TrainingCurves, job: Job) -> Climb | None:
    """A loss that went far above its start and has not got over it, however widely it swings."""
    if not curves.must_fall(job.history) or (job.is_running and curves.main.count < _LEAST_LIVE):
        return None
    for found in curves.overshoots:
        if found.is_back:
            continue
        # One evaluation may be a mishap, which the next would show.
        if (
            found.metric == curves.validation.metric
            and job.is_running
            and found.first_step == found.last_step
        ):
            continue
        steps = found.good_step, found.first_step, curves.main.last_step
        peak = found.peak if not found.is_up or found.peak > 2 * found.level else None
        climb = Climb(found.metric, *steps, found.start, found.level, peak=peak)
        if not (_has_validation_improved(curves, climb) or _is_chance(curves, climb)):
            return climb
    return None


def _is_chance(curves: TrainingCurves, climb: Climb) -> bool:
    """An evaluation is over the same data each time, so only the training loss has easy batches."""
    is_of_batches = climb.metric == curves.loss.metric and curves.loss.lowest >= 0
    return is_of_batches and may_be_chance(curves.loss, climb)


def _is_a_usual_swing(curves: TrainingCurves, climb: Climb) -> bool:
    """With a sample or two a batch, a few easy ones in a row look like a level that the loss then leaves."""
    loss = curves.loss
    if climb.metric != loss.metric or loss.noise < _WILD_NOISE:
        return False
    earlier = loss.cells.values[: max(len(loss.between(-np.inf, climb.good_step)), 3)][-_LOOK_BACK:]
    return climb.level <= _ABOVE_SWINGS * float(np.quantile(earlier, 0.75))


def checked(curves: TrainingCurves, job: Job) -> Check:
    has_data = any(job.history.role(role) for role in (names.LOSS, names.VALIDATION_LOSS))
    has_enough = curves.in_attempt(curves.main) >= _LEAST_VALUES
    limits = [job.limits.divergence_share]
    found = check("divergence", "divergence", has_data=has_data, has_enough=has_enough, limits=limits)
    if not curves.must_fall(job.history):
        return found.excused("need not fall")
    if found.coverage == "checked" and curves.loss.is_whole:
        is_in_doubt = any(_is_chance(curves, climb) for climb in _climbs(curves, job))
        found = found.excused("too early") if is_in_doubt else found
    is_unsettled = any(map(overshoot.is_unsettled, (curves.loss, curves.validation)))
    is_unsettled |= not all(found.is_back for found in curves.overshoots)
    return found.excused("erratic") if is_unsettled else found


def describe(climb: Climb, job: Job) -> Finding:
    """The finding's one sentence."""
    before, level = wording.number(climb.before), wording.number(climb.level)
    if climb.is_over:
        how = f"climbed from about {before} to {level} at step {climb.first_step:,}"
        outcome = f"stayed up until step {climb.last_step:,}"
    elif climb.peak is not None:
        how = f"blew up from about {before} to {wording.number(climb.peak)} from step {climb.first_step:,} on"
        outcome = f"has come back only to {level}"
    else:
        how, outcome = (
            f"has climbed from about {before} to {level} since step {climb.first_step:,}",
            "stays up",
        )
    layer = first_layer(job.history, climb.good_step, climb.first_step, job.limits.layer_ratio)
    logged = phrases.as_logged(job.history, climb.metric, climb.good_step)
    resume = phrases.resume(climb.good_step, layer.step if layer else None, logged)
    advice = "lower the learning rate or clip gradients"
    if restarts_at(job.history, climb):
        advice = "check that the weights, the optimizer and the schedule are all restored"
    advice = f"if that recurs, {advice}" if climb.is_over else f"{resume}, and {advice}"
    evidence = Evidence(climb.first_step, climb.last_step, {}, active=job.is_running and not climb.is_over)
    text = f"{phrases.loss(climb.metric)} {how} and {outcome}{what_moved_first(job.history, climb)}"
    text += f"; {layer.clause}: {advice}" if layer else f": {advice}"
    severity: Severity = "warning" if climb.is_over else "error"
    return phrases.finding(
        "divergence", evidence, text, severity=severity, where=layer.layer if layer else None
    )


def _matters(curves: TrainingCurves, job: Job, jump: Jump) -> bool:
    loss = curves.loss
    level = jump.peak if jump.is_back else jump.latest
    if jump.first_step < loss.first_step or _is_of_a_cycle(curves, jump.before, level):
        return False
    if not curves.must_fall(job.history):  # with no scale, only a loss that is worse than ever has diverged
        return level > float(loss.head.values.max())
    is_large = jump.peak - jump.before >= job.limits.divergence_share * jump.before
    return is_large and level - jump.before >= least_that_matters(loss)


def _is_of_a_cycle(curves: TrainingCurves, before: float, level: float) -> bool:
    return curves.schedule.is_cyclic and not is_grave(curves.main, before, level)


def _of_jump(curves: TrainingCurves, job: Job, jump: Jump) -> Climb | None:
    loss = curves.loss
    gap = (jump.last_step - jump.first_step) // (jump.length - 1)
    level = jump.peak if jump.is_back else loss.latest(min(jump.length, 5))
    if not jump.is_back and curves.must_fall(job.history) and has_exploded(loss, jump.before):
        return climb_from(job.history, loss, min(jump.before, float(loss.levels.min())), level)
    good = good_level(loss, jump.before, jump.peak)
    onset = find_onset(job.history, loss, jump.first_step - _LOOK_BACK * gap, jump.first_step, good)
    return onset and Climb(str(loss.metric), *onset, jump.last_step, jump.before, level, jump.is_back)


def _of_training(curves: TrainingCurves, job: Job, jump: Jump | None) -> Climb | None:
    climb = None
    if curves.must_fall(job.history):
        share = job.limits.divergence_share
        climb = find_climb(job.history, curves.loss, share) or find_blow_up(curves.loss, share)
        climb = climb or find_wild_climb(job.history, curves.loss, share)
    if climb and _is_of_a_cycle(curves, climb.before, climb.level):
        climb = None
    # A jump knows its level best, unless a climb was well under way.
    if jump and not (climb and climb.first_step < jump.first_step and jump.before > 1.25 * climb.before):
        climb = _of_jump(curves, job, jump) or climb
    if climb is None or _has_validation_improved(curves, climb):
        return None
    return climb._replace(last_step=curves.main.last_step)


def _has_validation_improved(curves: TrainingCurves, climb: Climb) -> bool:
    """Then the training's data got harder, as in a curriculum, or the model has got over it."""
    validation = curves.validation
    if len(after := validation.between(climb.first_step, np.inf)) < 2:
        return False
    # An evaluation from long before the climb says nothing of how good the model had become.
    before = validation.between((curves.loss.first_step + climb.good_step) / 2, climb.good_step)
    return bool(after[-2:].max() <= (before.min() if len(before) else climb.before))


def _of_validation(curves: TrainingCurves, job: Job) -> Climb | None:
    if not curves.must_fall(job.history):
        return None
    climb = find_climb(job.history, curves.validation, job.limits.divergence_share)
    if climb is None or _is_of_a_cycle(curves, climb.before, climb.level):
        return None
    return climb if is_beyond_overfitting(curves, climb) else None
