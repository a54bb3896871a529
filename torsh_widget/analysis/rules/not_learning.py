"""Has the loss failed to fall, for longer than a warm-up explains?"""

import math
from typing import Literal, NamedTuple

from ... import metric_names as names, wording
from ...history.points import Floats
from ..engine import phrases
from ..engine.checks import Check, check
from ..engine.curve import Curve, median, noise
from ..engine.episodes import Evidence
from ..engine.extent import epochs_done, planned_steps
from ..engine.rule import Job
from ..engine.training_curves import TrainingCurves
from ..finding import Finding

_LEAST_VALUES = 8
_LEAST_EPOCHS = 8
_NOISE_MARGIN = 3.5
_MEDIAN_ERROR = 1.25  # a median's standard error over a mean's
_LOW = 0.6  # under ln 2, a classifier already does better than chance
_CLASSES = 2, 3, 4, 5, 10, 100, 1000
_COMMON_CLASSES = 2, 10, 100, 1000
_LEAST_EVALUATIONS = 4
_ROUNDING = 2e-6  # of a sum of float32 in another order
_RISEN = 1.15
_TOKENS_A_STEP = 4096
_LONGEST_WARM_UP = 30_000  # steps


class _Level(NamedTuple):
    value: float
    error: float

    def fall_to(self, later: "_Level") -> float:
        """The share by which the loss fell, or 0 if noise explains it."""
        fall = self.value - later.value
        return fall / self.value if fall > _NOISE_MARGIN * math.hypot(self.error, later.error) else 0.0


def findings(curves: TrainingCurves, job: Job) -> list[Finding]:
    if (verdict := _verdict(curves, job)) not in ("flat", "frozen"):
        return []
    curve, schedule = curves.main, curves.schedule
    advice = "check the learning rate, that the optimizer steps, and that the labels match the inputs"
    if verdict == "frozen":
        other = curves.validation
        evidence = (
            f"{phrases.loss(str(other.metric))} has stayed at {wording.number(other.lowest)} through "
            f"{other.count:,} evaluations, as if the weights never changed"
        )
        advice = "check that the optimizer holds the model's parameters and steps, and its learning rate"
    else:
        began, now = _began_at(curve), _level(curve, 0.75, 1).value
        evidence = (
            f"{phrases.loss(str(curve.metric))} began at about {wording.number(began)} and by step "
            f"{curve.last_step:,} is at {wording.number(now)}"
        )
        if classes := _chance(now) or _stuck_at_chance(curve):
            evidence += f", which is {'' if _chance(now) else 'about '}chance for {classes:,} classes"
        if now > _RISEN * began or began > 2 * now:
            advice = "the first updates may have damaged it, so lower the learning rate"
    if schedule.metric is not None and not schedule.peak:
        advice = f"{schedule.metric!r} has been 0 throughout, so check the learning rate and its schedule"
    steps = Evidence(curve.first_step, curve.last_step, {}, active=job.is_running)
    return [phrases.finding("not_learning", steps, f"the model is not learning, as {evidence}: {advice}")]


def _began_at(curve: Curve) -> float:
    """The first eighth of the run, unless the very first values stand clear of that."""
    early, first = _level(curve, 0, 0.125), min(_starts(curve)[:2], key=lambda start: start.error)
    if _stuck_at_chance(curve) and curve.head.values[0] > 2 * early.value:
        return float(curve.head.values[0])
    return first.value if first.fall_to(early) or early.fall_to(first) else early.value


def checked(curves: TrainingCurves, job: Job) -> Check:
    verdict = _verdict(curves, job)
    found = check(
        "failure to learn",
        "not_learning",
        has_data=any(job.history.role(role) for role in (names.LOSS, names.VALIDATION_LOSS)),
        has_enough=verdict != "unknown" and curves.in_attempt(curves.main) >= _LEAST_VALUES,
        limits=(job.limits.not_learning_share, job.limits.not_learning_steps),
    )
    if not curves.must_fall(job.history):
        return found.excused("need not fall")
    return found.excused("may be trained") if verdict == "level" else found


def _verdict(curves: TrainingCurves, job: Job) -> Literal["fallen", "flat", "frozen", "level", "unknown"]:
    """A loss that is "level" has not fallen, and may have had no need to."""
    curve, share = curves.main, job.limits.not_learning_share
    if math.inf in (share, job.limits.not_learning_steps) or not curves.must_fall(job.history):
        return "unknown"
    if _is_frozen(curves, job):
        return "frozen"
    if curve.count < _LEAST_VALUES:
        return "unknown"
    if _stuck_at_chance(curve) and not _is_gathering_pace(curve) and _has_had_time(curves, job):
        return "flat"
    if _has_fallen(curve, share):
        return "unknown" if _stuck_at_chance(curve) else "fallen"
    # The first evaluation may be of an untrained batch norm, and far off.
    other = curves.validation
    if other is not curve and other.count >= _LEAST_VALUES and _has_fallen(other, share, skip=1):
        return "fallen"
    if not _has_had_time(curves, job) or _is_gathering_pace(curve):
        return "unknown"
    if _may_be_trained(curve):
        return "level"
    return "flat" if _is_surely_flat(curve, share) else "unknown"


def _is_frozen(curves: TrainingCurves, job: Job) -> bool:
    """Whether every evaluation gave the same, while the training loss did not clearly fall."""
    loss, other = curves.loss, curves.validation
    if other.count < _LEAST_EVALUATIONS or other.lowest == round(other.lowest, 1):  # a placeholder
        return False
    if max(other.cells.values.max(), other.tail.values.max()) > other.lowest * (1 + _ROUNDING):
        return False
    # A loop may log its latest evaluation again at each step.
    is_new_each_time = 2 * other.count <= loss.count or epochs_done(job.history, other.last_step) >= 3
    if curves.schedule.is_warming_up or not (is_new_each_time or (loss.count and not job.is_running)):
        return False
    return loss.count < 2 or not _level(loss, 0, 0.125).fall_to(_level(loss, 0.5, 1)) > 0.1


def _stuck_at_chance(curve: Curve) -> int | None:
    """The number of classes, if the loss began at chance or blew up at once, and has stayed just above it.

    Too high a rate does that, and the blow-up may lie within the first value, if that is a mean.
    """
    late, (first, *rest) = _level(curve, 0.5, 1), curve.head.values[:4]
    for classes in _COMMON_CLASSES:
        chance = math.log(classes)
        if abs(first / chance - 1) < 0.015 or first > 2 * chance:
            is_level = max(late.value, min(rest, default=math.inf)) < 1.05 * chance
            if (
                is_level
                and min(late.value, _level(curve, 0.9, 1).value) > 0.99 * chance < 1.02 * curve.levels.min()
            ):
                return classes
    return None


def _is_surely_flat(curve: Curve, share: float) -> bool:
    """Whether the loss is steady enough that a fall would have shown."""
    starts, late = _starts(curve), _level(curve, 0.5, 1)
    early, end = _level(curve, 0, 0.125), _level(curve, 0.75, 1)
    began = min(early.value, _began_at(curve))
    if end.value < (1 - 2 * share) * began and not _chance(end.value):
        return False
    if curve.levels.min() < (1 - 15 * share) * min(start.value for start in starts):
        return False
    fall, doubt = began - late.value, 2 * math.hypot(early.error, late.error)
    least = share * early.value
    if _chance(late.value):
        return fall + doubt < 20 * least
    return fall < 2 * least and fall + doubt < 4 * least


def _level(curve: Curve, start: float, end: float) -> _Level:
    """Of a part of the run, given as shares of its steps."""
    span = curve.last_step - curve.first_step
    values = curve.between(curve.first_step + start * span, curve.first_step + end * span)
    return _of(values if len(values) else curve.cells.values[-1:], curve.noise)


def _of(values: Floats, spread: float) -> _Level:
    value = median(values)
    return _Level(value, abs(value) * spread * min(_MEDIAN_ERROR / math.sqrt(len(values)), 1))


def _starts(curve: Curve) -> list[_Level]:
    """The start over several lengths, since a loss may do all its falling in a few steps."""
    head, spread = curve.head.values, noise(curve.head.values)
    levels = [_of(head[:size], spread) for size in (1, 3, 9, 27) if 4 * size <= curve.count]
    starts: list[_Level] = []
    for level in (*levels, _level(curve, 0, 0.125)):
        # A loss that rose at first has not learnt by coming back.
        has_risen = any(level.value - one.value > 2 * math.hypot(level.error, one.error) for one in starts)
        if not starts or not (has_risen or level.value > 2 * starts[0].value):
            starts.append(level)
    return starts


def _has_fallen(curve: Curve, share: float, skip: int = 0) -> bool:
    starts = [start for start in _starts(curve)[skip:] if start.value > 0]
    late, end = _level(curve, 0.5, 1), _level(curve, 0.9, 1)
    # To come down to chance from a little above it, a model needs to learn nothing about its inputs.
    if _chance(late.value) and _chance(end.value) and curve.start < 1.25 * late.value:
        return False
    best = float(curve.levels.min())
    lows = end, _Level(best, best * curve.noise)
    return any(
        start.fall_to(late) >= share or any(start.fall_to(low) >= 10 * share for low in lows)
        for start in starts
    )


def _chance(loss: float, tolerance: float = 0.006) -> int | None:
    """The number of classes, of the usual ones, for which this is the cross entropy of a guess."""
    return next((count for count in _CLASSES if abs(loss / math.log(count) - 1) < tolerance), None)


def _is_gathering_pace(curve: Curve) -> bool:
    """As in a warm-up, it falls faster and faster, however little so far."""
    if curve.last_step - curve.first_step > _LONGEST_WARM_UP and not _counts_tokens(curve):
        return False
    first, middle, last = _starts(curve)[-1], _level(curve, 0.4, 0.6), _level(curve, 0.8, 1)
    if min(first.value, middle.value) <= 0 or middle.fall_to(first):
        return False
    return middle.fall_to(last) > 1.5 * first.fall_to(middle)


def _may_be_trained(curve: Curve) -> bool:
    """A resumed log and a fine-tune can begin where the loss ends. A round constant is a placeholder."""
    first_gap = int(curve.head.firsts[1]) - curve.first_step
    is_resumed = curve.first_step > max(2 * first_gap, 0.02 * curve.last_step)
    is_placeholder = curve.lowest == median(curve.cells.values) == round(curve.lowest, 1)
    return is_resumed or curve.start < _LOW or (is_placeholder and not _chance(curve.lowest))


def _counts_tokens(curve: Curve) -> bool:
    """Nobody logs so rarely, or every so many whole sequences, unless the steps are tokens."""
    return curve.gap >= _TOKENS_A_STEP and (curve.gap % 128 == 0 or curve.gap >= 50 * _TOKENS_A_STEP)


def _has_had_time(curves: TrainingCurves, job: Job) -> bool:
    curve, schedule, least = curves.main, curves.schedule, job.limits.not_learning_steps
    later = curve.between((curve.first_step + curve.last_step) / 2, curve.last_step)
    if schedule.is_warming_up or len(later) < _LEAST_VALUES // 2:
        return False
    steps = curve.last_step - curve.first_step + curve.gap
    total = planned_steps(job.history, curve.last_step)
    if total and steps < min(0.1 * total, 10 * least * curve.gap):
        return False
    is_half_done = bool(total and 2 * steps >= total)
    if curves.is_by_epoch or epochs_done(job.history, curve.last_step) >= _LEAST_EPOCHS:
        return True
    if is_half_done or (schedule.metric and not schedule.peak):
        return steps >= least / 2
    if _counts_tokens(curve):
        steps = curve.count
    if _chance(_level(curve, 0.5, 1).value, 0.03):
        return steps >= (least / 2 if schedule.metric else least)  # with a rate, a warm-up would have shown
    # Away from chance, the model may have been trained before, and be learning slowly.
    return not (total and job.is_running) and steps >= 2 * least
