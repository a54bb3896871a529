"""Whether a loss went far above its start, as it does with far too high a learning rate.

Such a loss swings so widely that its own noise hides every climb and jump, so its start is the measure here.
"""

from typing import NamedTuple

import numpy as np

from .curve import Cells, Curve, median, noise, smoothed

_LEAST_VALUES = 5
_ABOVE, _TWICE, _FAR, _LEAP = 1.5, 2.0, 3.0, 10.0  # times the start
_LEARNT = 0.75  # of the start
_NO_WORSE = 1.1
_STEADY = 1.6  # the highest of the first three values over the lowest
_LASTING = 3  # values in a row, or leaps apart
_LONG = 8  # values
_CHANCES = np.log([2, 3, 10, 100, 1000])  # the cross entropy of a guess
_QUIET = 50  # values
# A start between these shares of chance is likely an untrained classifier's, so has at most this much luck.
_GUESSES = (0.96, 1.04, 8.0), (0.87, 1.27, 20.0)
_LATEST = 20  # values
_EVALUATION_LEAP = 5.0


class Overshoot(NamedTuple):
    """The stretch from the first value that was far above the start to the last one."""

    metric: str
    good_step: int
    first_step: int
    last_step: int
    start: float
    peak: float
    level: float  # where the loss is now
    is_up: bool  # still far above its start
    is_back: bool  # the harm is undone


def of_training(curve: Curve) -> Overshoot | None:
    """If the loss ends far above its start, was there for long, or leapt there again and again."""
    if curve.count < _LEAST_VALUES:
        return None
    kept, start, level = _kept(curve), _start(curve), _level(curve)
    values, luck = kept.values, _luck(curve)
    far = start * max(_FAR, luck)
    up = start * max(_TWICE, luck) if curve.count >= 4 * _LONG and luck == 1 else far
    is_far, is_leap = values > far, values > start * max(_LEAP, _FAR * luck)
    is_up, is_back = level > up, level < _LEARNT * start
    was_far = smoothed(values, _LASTING) > far
    if is_back:  # a model that has learnt meets hard batches too, so lone leaps do not count
        is_sure = was_far.sum() >= _LONG and is_leap.any()
    else:
        is_sure = is_up or was_far.sum() >= _LONG or is_leap.sum() >= _LASTING
    if not is_sure:
        return None
    is_high = values > up if is_up else is_far
    if is_back:
        is_high = is_far & np.convolve(was_far, np.ones(_LASTING, bool), "same")
    elif was_far.sum() < _LONG and level < _NO_WORSE * start:  # lone leaps that did no harm
        is_high, is_back = is_leap, True
    return _overshoot(curve, kept, is_high, level, is_up, is_back)


def of_validation(curve: Curve, training: Curve) -> Overshoot | None:
    """If evaluations leapt to far above the start of both losses: twice, or at the end."""
    if curve.count < 2:
        return None
    kept = _kept(curve)
    values, began = kept.values, _start(training) if training.count else 0.0
    far = _EVALUATION_LEAP * max(float(values[0]), began)
    is_far = values > far
    # Overfitting can take it as high, but only little by little.
    leaps = is_far[1:] & (values[1:] > _EVALUATION_LEAP * values[:-1])
    if not leaps.any() or not (is_far[-1] or is_far.sum() >= 2):
        return None
    return _overshoot(curve, kept, is_far, float(values[-1]), bool(is_far[-1]), not is_far[-1])


def is_unsettled(curve: Curve) -> bool:
    """Whether the loss is above its start, or went far above it and has not learnt since, if only by luck."""
    if curve.count < 2:
        return False
    start, level, values = _start(curve), _level(curve), _kept(curve).values
    if level < _LEARNT * start:
        return bool(curve.tail.values[-2:].min() > _LEAP * start) or _has_relapsed(values, start)
    was_far = smoothed(values, _LASTING).max() > _FAR * start or values.max() > _LEAP * start
    return bool(level > _ABOVE * start or was_far)


def _has_relapsed(values: np.ndarray, start: float) -> bool:
    """Whether it fell to a tenth of its start, and was then well above the start for some time."""
    smooth = smoothed(values, _LASTING)
    has_fallen = np.minimum.accumulate(smooth) < start / _LEAP
    return bool((has_fallen & (smooth > _ABOVE * start)).sum() >= _LONG)


def starts_at_chance(curve: Curve) -> bool:
    """Whether its first value is an untrained classifier's, and so no easy batch."""
    low, high, _ = _GUESSES[0]
    shares = curve.head.values[0] / _CHANCES
    return bool(((low < shares) & (shares < high)).any())


def _overshoot(
    curve: Curve, kept: Cells, is_far: np.ndarray, level: float, is_up: bool, is_back: bool
) -> Overshoot:
    first, last = np.flatnonzero(is_far)[[0, -1]]
    start = float(kept.values[0])
    good = int(np.flatnonzero(kept.values[:first] <= 1.1 * start)[-1])
    steps = int(kept.lasts[good]), int(kept.firsts[good + 1]), int(kept.lasts[last])
    peak = float(kept.values[first : last + 1].max())
    return Overshoot(str(curve.metric), *steps, start, peak, level, is_up, is_back)


def _kept(curve: Curve) -> Cells:
    """The whole curve, as finely as it is kept: single values at both ends, cells and highs between."""
    head, cells, tail = curve.head, curve.cells, curve.tail
    between = slice(
        cells.firsts.searchsorted(head.lasts[-1], "right"), cells.lasts.searchsorted(tail.firsts[0])
    )
    after_head = slice(tail.firsts.searchsorted(head.lasts[-1], "right"), None)
    kept = head.then(cells.part(between)).then(tail.part(after_head))
    places = kept.firsts.searchsorted(curve.highs.firsts, "right") - 1
    is_within = curve.highs.firsts <= kept.lasts[places]
    np.maximum.at(kept.values, places[is_within], curve.highs.values[is_within])
    return kept


def _start(curve: Curve) -> float:
    """The first value, or the first three if those are a little higher. Any later one may have blown up."""
    first, opening = float(curve.head.values[0]), curve.head.values[:3]
    return max(first, median(opening)) if opening.max() < _FAR * first else first


def _level(curve: Curve) -> float:
    return curve.latest(min(max(curve.count // 4, _LEAST_VALUES), _LATEST))


def _luck(curve: Curve) -> float:
    """How many times too low the start may be, as a batch of a few easy samples."""
    opening = curve.head.values[:3]
    if opening.max() < _STEADY * opening.min():
        return 1.0
    # The fewer the samples, the longer the tail of easy batches, so this outgrows the noise.
    spread = min(noise(curve.head.values[1:]), 2.0)
    if curve.count >= 2 * _QUIET:  # small batches stay noisy, and a blow-up may not
        spread = min(spread, noise(curve.tail.values[-_QUIET:]))
    luck = float(np.exp(2 * spread * (1 + spread)))
    shares = opening[0] / _CHANCES
    return min([luck, *(most for low, high, most in _GUESSES if ((low < shares) & (shares < high)).any())])
