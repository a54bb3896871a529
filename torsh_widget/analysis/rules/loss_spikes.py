"""Has the loss jumped far beyond its own noise, for a short while?"""

import math

from ... import metric_names as names, wording
from ..engine import phrases
from ..engine.checks import Check, check
from ..engine.climbs import is_grave, lasting_values, least_that_matters
from ..engine.episodes import Evidence
from ..engine.jumps import Jump
from ..engine.overshoot import Overshoot, is_unsettled
from ..engine.rule import Job
from ..engine.training_curves import TrainingCurves
from ..finding import Finding
from ..first_layer import first_layer

_LASTING = 2  # values that follow another of the spike: then it is more than a hard batch
_LONG, _HIGH = 8, 5  # so many values and times the level are more too, however the loss wavered meanwhile
_MOST_PLACED = 3  # of the latest spikes, whose layers are looked up
_LONGEST_SPIKE = 100  # values, or a quarter of those before it
_SETTLING = 0.01  # of the run
_UNJUDGED = 30  # first values
_RECENT = 10  # values, for which a spike that is over still counts as going on


def is_damage(jump: Jump) -> bool:
    """Whether the loss stayed up for too long to call it a spike."""
    if jump.is_back:
        return jump.length >= max(_LONGEST_SPIKE, jump.place // 4)
    is_sinking = jump.latest - jump.before < (jump.peak - jump.before) / 2
    return jump.length >= max(
        lasting_values(jump.place), min(_LONGEST_SPIKE, jump.place // 4) if is_sinking else 0
    )


def findings(curves: TrainingCurves, job: Job) -> list[Finding]:
    spikes = [jump for jump in curves.jumps.found if not is_damage(jump)]
    is_contest = bool(spikes) and curves.is_contest(job.history)
    found = [_describe(curves, job, jump, is_contest) for jump in spikes]
    if not (leaps := _unnoticed_leaps(curves, job, found)):
        return found
    apart = [one for one in found if not leaps.first_step <= (one.first_step or 0) <= leaps.last_step]
    return [*apart, _describe_leaps(curves, leaps)]


def _unnoticed_leaps(curves: TrainingCurves, job: Job, spikes: list[Finding]) -> Overshoot | None:
    """Leaps far above the start that are over, and came too early or too often to stand out as jumps."""
    if math.inf in (job.limits.spike_share, job.limits.spike_spreads) or not curves.must_fall(job.history):
        return None
    told = [(one.first_step or 0, one.last_step or 0) for one in spikes if one.severity != "info"]
    told += [(jump.first_step, jump.last_step) for jump in curves.jumps.found if is_damage(jump)]
    for leaps in curves.overshoots:
        is_over = leaps.is_back or leaps.level <= leaps.start
        if is_over and not any(first <= leaps.last_step and leaps.first_step <= last for first, last in told):
            return leaps
    return None


def _describe_leaps(curves: TrainingCurves, leaps: Overshoot) -> Finding:
    start, peak, level = map(wording.number, (leaps.start, leaps.peak, leaps.level))
    return phrases.finding(
        "loss_spike",
        Evidence(leaps.first_step, leaps.last_step, {}, active=False),
        f"{phrases.loss(leaps.metric)} began at {start}, reached {peak} between steps "
        f"{leaps.first_step:,} and {leaps.last_step:,}, and has come back to {level}: "
        "lower the learning rate, warm it up or clip gradients",
        severity="info" if _is_early(curves, leaps.last_step) else "warning",
    )


def checked(curves: TrainingCurves, job: Job) -> Check:
    has_data = job.history.role(names.LOSS) is not None
    limits = job.limits.spike_share, job.limits.spike_spreads
    # Damage that no rule names is still no reason to say that the loss never jumped.
    is_clear = not any(is_damage(jump) and jump.last_step >= curves.began for jump in curves.jumps.found)
    found = check(
        "loss spikes", "loss_spike", has_data=has_data, has_enough=curves.jumps.knows_noise, limits=limits
    )
    if (loss := curves.loss).count:  # nor are leaps before the noise was known, or that passed for noise
        has_leapt = loss.head.values[:_UNJUDGED].max() > _HIGH * abs(loss.head.values[0]) > 0
        if has_leapt or (curves.must_fall(job.history) and (curves.overshoots or is_unsettled(loss))):
            return found.excused("erratic")
    return found if is_clear else found._replace(coverage="left out")


def _is_early(curves: TrainingCurves, step: int) -> bool:
    first = curves.main.first_step
    return step - first < _SETTLING * (curves.main.last_step - first)


def _is_harmless(curves: TrainingCurves, jump: Jump) -> bool:
    """Near zero, at a warm restart and while a long run settles, a healthy loss jumps too."""
    loss = curves.loss
    is_early = _is_early(curves, jump.last_step)
    is_cycle = curves.schedule.is_cyclic and not is_grave(loss, jump.before, jump.peak)
    return is_early or is_cycle or jump.peak - jump.before < least_that_matters(loss)


def _describe(curves: TrainingCurves, job: Job, jump: Jump, is_contest: bool) -> Finding:
    is_long = jump.following >= _LASTING or (jump.length >= _LONG and jump.peak > _HIGH * jump.before)
    lasts = is_long and not is_contest and not _is_harmless(curves, jump)
    is_recent = not jump.is_back or curves.jumps.seen - jump.place - jump.length <= _RECENT
    evidence = Evidence(jump.first_step, jump.last_step, {})
    if not lasts:
        advice = f"check the {'batches at those steps' if jump.length > 1 else 'batch at that step'}"
    elif jump.is_back:
        advice = "it came back, but if that recurs, lower the learning rate or clip gradients"
    else:
        advice = "if it stays up, go back to a checkpoint and lower the learning rate or clip gradients"
    usual, peak = wording.number(jump.before), wording.number(jump.peak)
    is_placed = lasts and jump in curves.jumps.found[-_MOST_PLACED:]
    layer = (
        first_layer(job.history, jump.first_step - 1, jump.first_step, job.limits.layer_ratio)
        if is_placed
        else None
    )
    return phrases.finding(
        "loss_spike",
        evidence._replace(active=job.is_running and is_recent),
        f"the loss jumped from about {usual} to {peak} {phrases.when(evidence)}"
        f"{f'; {layer.clause}' if layer else ''}: {advice}",
        where=layer.layer if layer else None,
        severity="warning" if lasts else "info",
    )
