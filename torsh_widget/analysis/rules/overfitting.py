"""Has the validation loss turned upwards, while the training loss has not?"""

import math

import numpy as np

from ... import metric_names as names, wording
from ...history.epoch_steps import said_to_count_epochs, stated_epoch, steps_in_doubt
from ..engine import phrases
from ..engine.checks import Check, check
from ..engine.climbs import Climb, is_grave
from ..engine.curve import median
from ..engine.episodes import Evidence
from ..engine.rule import Job
from ..engine.training_curves import TrainingCurves
from ..finding import Finding

_LEAST_VALUES = 5
_LEAST_AFTER = 3  # evaluations
_NOISE_MARGIN = 4.5
_SINCE_BEST = 0.15  # of the run
_LEAST_OF_START = 0.002  # a loss near zero may rise by any share, and be none the worse
_SHARED_RISE = 0.5  # of the validation loss's rise
_LEAP = 5.0  # from one evaluation to the next


def findings(curves: TrainingCurves, job: Job) -> list[Finding]:
    validation = curves.validation
    if not curves.must_fall(job.history):
        return []
    share = job.limits.overfitting_share
    if (level := _risen_to(curves, share) or _turned_up_to(curves, share)) is None:
        return []
    step, best = validation.lowest_step, validation.lowest
    training = _training_since(curves, int(validation.cells.lasts[validation.levels.argmin()]))
    if training is None:
        # With nothing to compare with, a cycle of the rate or a leap is as likely a cause.
        if curves.schedule.is_cyclic:
            return []
        beside, verdict = "with no training loss to compare", "the model is probably overfitting"
    elif _rose_together(curves, training[0], share):
        return []
    elif _has_fallen(curves, *training):
        before, now = phrases.told_apart(*training)
        beside, verdict = f"while the training loss fell from {before} to {now}", "the model is overfitting"
    elif _has_converged(curves, *training):
        now = wording.number(training[1])
        beside, verdict = f"while the training loss stayed near {now}", "the model is overfitting"
    else:
        return []
    # The header shows the last value. If that one is far from the rise, the level is named as what it is.
    last = float(validation.tail.values[-1])
    is_typical = last - best >= (level - best) / 2
    lowest, latest = phrases.told_apart(best, last if is_typical else level)
    latest += "" if is_typical else f" (the median of its last {_LEAST_AFTER} values)"
    when = checkpoint = f"step {step:,}"
    if (epoch := stated_epoch(job.history, str(validation.metric), step)) is not None:
        if validation.metric in said_to_count_epochs(job.history):
            when, checkpoint = f"epoch {epoch:,}, step {step:,}", f"epoch {epoch:,}"
        else:  # it may as well count evaluations
            lowest += f", logged with step={epoch}"
            checkpoint = f"the evaluation logged with step={epoch}"
    elif validation.metric in steps_in_doubt(job.history):
        when, checkpoint = f"its own step {step:,}", f"the evaluation logged with step={step}"
        beside, verdict = "(its steps may count epochs or the like)", "the model is probably overfitting"
    text = (
        f"{verdict}, as {phrases.loss(str(validation.metric))} was best at {when} ({lowest}) and has "
        f"risen to {latest} {beside}: keep the checkpoint of {checkpoint}, and stop there, regularise or "
        "add data"
    )
    return [
        phrases.finding("overfitting", Evidence(step, validation.last_step, {}, active=job.is_running), text)
    ]


def checked(curves: TrainingCurves, job: Job) -> Check:
    has_data = job.history.role(names.VALIDATION_LOSS) is not None
    validation, limits = curves.validation, [job.limits.overfitting_share]
    has_enough = validation.count >= _LEAST_VALUES and curves.in_attempt(validation) > 0
    if has_enough:  # a rise that is too short or too noisy for a verdict is still a sign
        best = float(validation.levels.min())
        least = max(limits[0] * best, _LEAST_OF_START * float(validation.levels[0]))
        has_enough = (
            validation.tail.values[-2:].min() - best < least / 2 or validation.latest(1) - best < least
        )
    found = check("overfitting", "overfitting", has_data=has_data, has_enough=has_enough, limits=limits)
    return found if curves.must_fall(job.history) else found.excused("need not fall")


def is_beyond_overfitting(curves: TrainingCurves, climb: Climb) -> bool:
    """Whether a climb of the validation loss is too sudden or too high for overfitting to explain."""
    validation = curves.validation
    values = validation.between(climb.good_step, np.inf)
    if (np.minimum(values[1:-1], values[2:]) > _LEAP * np.maximum(values[:-2], climb.before)).any():
        return True
    training = _training_since(curves, climb.good_step)
    if training is None:
        return climb.level >= 2 * climb.before or is_grave(validation, climb.before, climb.level)
    is_no_worse = training[1] <= min(training[0], curves.loss.start / 2)
    return not (is_no_worse or _has_fallen(curves, *training) or _has_converged(curves, *training))


def _rose_together(curves: TrainingCurves, before: float, share: float) -> bool:
    """Whether the training loss was up from `before` whenever the validation loss was, as after a spike.

    Each evaluation is set against the training loss of its time, which may have recovered since.
    """
    loss, validation = curves.loss, curves.validation
    place = int(validation.levels.argmin())
    best = float(validation.levels[place])
    rises = validation.cells.values[place + 1 :] - best
    beside = np.array([loss.level_at(step) for step in validation.cells.lasts[place + 1 :]]) - before
    is_shared = beside > np.maximum(_SHARED_RISE * rises, before * loss.noise / math.sqrt(loss.window))
    is_up = rises >= max(share * best, _LEAST_OF_START * float(validation.levels[0]))
    shared, alone = int((is_up & is_shared).sum()), int((is_up & ~is_shared).sum())
    return shared > alone and alone < _LEAST_AFTER * validation.window


def _has_fallen(curves: TrainingCurves, before: float, now: float) -> bool:
    return now < before * (1 - max(0.02, curves.loss.noise))


def _has_converged(curves: TrainingCurves, before: float, now: float) -> bool:
    """The training loss has learnt much and is no higher than it was."""
    loss = curves.loss
    return now < loss.start / 4 and now <= before * (1.02 + loss.noise) + _LEAST_OF_START * loss.start


def _risen_to(curves: TrainingCurves, share: float) -> float | None:
    """The validation loss's latest level, if that has been clearly above its best for a while."""
    validation = curves.validation
    if validation.count < _LEAST_VALUES:
        return None
    place, cells = int(validation.levels.argmin()), validation.cells
    best, after = float(validation.levels[place]), cells.values[place + 1 :]
    if len(after) < _LEAST_AFTER:
        return None
    if validation.last_step - cells.lasts[place] < _SINCE_BEST * (validation.last_step - cells.firsts[0]):
        return None
    end = after[-max(_LEAST_AFTER, 2 * validation.window - 1) :]
    level, low = median(end), float(np.sort(end)[len(end) // 4])
    if level < median(after[: len(after) // 3]):  # it leapt, and is on its way back down
        return None
    error = best * validation.noise * math.sqrt(1 / validation.window + 1 / len(end))
    least = max(share * best, _NOISE_MARGIN * error, _LEAST_OF_START * float(validation.levels[0]))
    latest = median(validation.tail.values[-_LEAST_AFTER:])
    return latest if level - best >= least and min(low, latest) - best >= least / 2 else None


def _turned_up_to(curves: TrainingCurves, share: float) -> float | None:
    """The last of a few evaluations, as of a fine-tune's epochs, if they fell and then rose with no waver."""
    validation = curves.validation
    if not _LEAST_VALUES - 1 <= validation.count < 2 * _LEAST_VALUES or curves.main is not curves.loss:
        return None
    values = validation.head.values
    place, changes = int(values.argmin()), np.diff(values)
    is_steady = len(changes) - place >= 2 and (changes[:place] < 0).all() and (changes[place:] > 0).all()
    is_clear = 1 + 1.5 * share < values[-1] / max(values[place], _LEAST_OF_START * values[0]) < 2
    return float(values[-1]) if is_steady and is_clear else None


def _training_since(curves: TrainingCurves, step: int) -> tuple[float, float] | None:
    """The training loss's level at a step and now, if it is logged that far."""
    loss = curves.loss
    if curves.main is not loss or loss.count < _LEAST_AFTER or loss.last_step <= step:
        return None
    return loss.level_at(step), median(loss.cells.values[-2 * loss.window + 1 :])
