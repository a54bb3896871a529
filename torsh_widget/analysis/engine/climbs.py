"""Whether a loss stands well above its best, and since which step."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...history.points import Floats
from ...history.store import History
from .curve import Curve, median, noise, smoothed
from .excerpts import excerpt

_NOISE_MARGIN = 4.5
_LEAST_OF_START = 0.03  # a loss near zero may double, and be none the worse
_LASTING_VALUES = 20
_RECENT_CELLS = 15
_LEAST_WILD = 8  # cells in half of a curve
_USUAL_NOISE, _LEAP = 3, 3
_ABOVE_USUAL = 1.4
_BLOW_UP = 6  # times the share that makes a climb
_EXPLOSION = 10  # times the loss's start


class Climb(NamedTuple):
    metric: str
    good_step: int  # the last one at which the loss was as before
    first_step: int
    last_step: int
    before: float
    level: float
    is_over: bool = False
    peak: float | None = None  # of a blow-up, from which the loss came back no further than to its start


def least_rise(curve: Curve, best: float, share: float) -> float:
    """What counts as a climb: a share of the best level, or less where that undoes much of the progress."""
    of_progress = max(0.8 * share * (curve.start - best), share / 2 * best)
    has_fallen = curve.start - best > share / 2 * best
    return max(min(share * best, of_progress) if has_fallen else share * best, least_that_matters(curve))


def least_that_matters(curve: Curve) -> float:
    return _LEAST_OF_START * abs(curve.start)


def is_grave(curve: Curve, best: float, level: float) -> bool:
    """Whether most of the progress is undone."""
    return level - best >= 0.6 * (curve.start - best)


def lasting_values(earlier: int) -> int:
    """For how many values a loss must be up to have stayed up, after so many earlier ones."""
    return 3 if earlier < 30 else min(max(earlier // 20, 5), _LASTING_VALUES)


def find_climb(history: History, curve: Curve, share: float) -> Climb | None:
    """The climb that the curve ends in, if it has stayed up."""
    if curve.count < 3:
        return None
    for best, error, place in lows(curve):
        if (level := _level_above(curve, best, error, place, share)) is not None:
            return climb_from(history, curve, best, level)
    return None


def find_wild_climb(history: History, curve: Curve, share: float) -> Climb | None:
    """A loss that fell well, and has swung far above that for most of the run. Its swings hide the climb."""
    cells, size = curve.cells.values, max(curve.window, 3)
    half = len(cells) // 2
    if half < _LEAST_WILD or len(cells) - half < size:
        return None
    stretches = sliding_window_view(cells[: len(cells) - half], size)
    stretch = stretches[stretches.max(axis=1).argmin()]
    best, later = median(stretch), np.sort(cells[-half:])
    level = min(median(later), median(cells[-max(half // 2, 5) :]))
    is_far = level - best >= max(1.6 * share * best, (curve.start - best) / 5, least_that_matters(curve))
    if curve.start < 2 * best or not is_far or later[half // 8] <= stretch.max():
        return None
    return climb_from(history, curve, best, level)


def find_blow_up(curve: Curve, share: float) -> Climb | None:
    """Far too high a rate blows the loss up at once, and it then sinks back to chance as the units die."""
    if curve.count < _LASTING_VALUES:
        return None
    first, level = float(curve.head.values[0]), float(curve.levels[-1])
    high = first * max(1 + _BLOW_UP * share, np.exp(_NOISE_MARGIN * noise(curve.tail.values)))
    if min(level, curve.levels.min()) < 0.75 * first:
        return None
    values = curve.head.values
    blown = np.flatnonzero(np.minimum(np.minimum(values[:-2], values[1:-1]), values[2:]) > high)
    if not len(blown):
        return None
    good = int(np.flatnonzero(values[: blown[0]] <= 1.1 * first)[-1])
    steps = int(curve.head.firsts[good]), int(curve.head.firsts[good + 1]), curve.last_step
    return Climb(str(curve.metric), *steps, first, level, peak=float(values.max()))


def lows(curve: Curve) -> list[tuple[float, float, int]]:
    """The best levels, each with its error as a share of it, and its cell."""
    place = int(curve.levels.argmin())
    found = [(float(curve.levels[place]), curve.noise / np.sqrt(curve.window), place)]
    # Smoothing hides a start from which the loss rose at once.
    if 2 * (first := float(curve.head.values[0])) < median(curve.cells.values) and first < found[0][0]:
        found.insert(0 if 1.5 * first < found[0][0] else 1, (first, noise(curve.head.values), 0))
    return found


def has_exploded(curve: Curve, level: float) -> bool:
    """Whether a level is so far above the loss's start that it is no good one, however long it lasted."""
    return not curve.begins_at_zero and level > _EXPLOSION * float(curve.head.values[0])


def sound_level(curve: Curve, low: float) -> float:
    """What the loss climbed from. If it rose at once, even its lowest smoothed level is part of the climb."""
    first, opening = float(curve.head.values[0]), curve.levels[: curve.window + 1]
    has_only_risen = 2 * first < low and opening[0] <= low < opening[-1] / 2 and not curve.begins_at_zero
    return first if has_only_risen or has_exploded(curve, low) else low


def _level_above(curve: Curve, best: float, error: float, place: int, share: float) -> float | None:
    """The latest level, if the curve's end is clearly above a best one."""
    least, newest = best + least_rise(curve, best, share), curve.tail.values
    if not median(newest[-lasting_values(curve.count) :]) > (best + least) / 2:
        return None
    after = curve.cells.values[place + 1 :]
    fewest = max(3 if curve.waiting else lasting_values(curve.count), curve.window)
    # A loss gets noisier as it falls, so its latest noise counts too.
    recent = max(curve.noise, noise(curve.cells.values[-_RECENT_CELLS:]))
    ends = [(after[-size:], recent) for size in (fewest, 2 * fewest, 4 * fewest) if size <= len(after)]
    if curve.waiting and is_grave(curve, best, median(newest[-_LASTING_VALUES:])):  # cells would take long
        ends.append((newest[-_LASTING_VALUES:], noise(newest)))
    exploded = _EXPLOSION * max(best, curve.head.values[0])
    if len(after) >= 2 and curve.count < 12 and after[-2:].min() > exploded:
        return float(after[-1])
    for values, spread in ends:
        level, low = median(values), float(np.sort(values)[len(values) // 4 if len(values) > 7 else 0])
        doubt = _NOISE_MARGIN * np.hypot(error, spread / np.sqrt(len(values)))
        if len(values) < min(4 * fewest, _LASTING_VALUES) and _is_habit(curve, low, len(values)):
            continue
        if level < (1 + share) * best:  # so small a rise must be clearer
            is_brief = len(values) < min(2 * fewest, curve.count // 3)
            doubt = np.inf if is_brief else max(doubt, _NOISE_MARGIN * curve.noise)
        if _was_luck(curve, place, level):
            continue
        if level >= least and low > (best + least) / 2 and np.log(np.divide(level, best)) > doubt:
            return curve.latest(min(len(values), _LASTING_VALUES))
    return None


def _was_luck(curve: Curve, place: int, level: float) -> bool:
    """Whether the best cell was a few easy batches, among others that were about as high as this level."""
    reach, cells = 2 * max(curve.window, 2), curve.cells.values
    before, after = cells[max(place - reach, 0) : place + 1], cells[place : place + reach + 1]
    if not place or level >= _ABOVE_USUAL * min(median(before), median(after)):
        return False
    # A loss that was falling steadily was also as high a short while ago.
    wavering = (before / np.minimum.accumulate(before)).max()
    return not level > max(_ABOVE_USUAL, wavering**3) * np.sort(before)[1]


def _is_habit(curve: Curve, level: float, latest: int) -> bool:
    """Whether the loss often went as high before its latest cells, as it does with mixup's hard batches."""
    is_high = curve.cells.values[-latest - 2 * _LASTING_VALUES : -latest] >= level
    return int((is_high[1:] & ~is_high[:-1]).sum()) >= 4


def climb_from(history: History, curve: Curve, best: float, level: float) -> Climb | None:
    """A climb to the curve's end, with the exact step at which the loss left its best level."""
    cells, last, best = curve.cells, len(curve.cells.values) - 1, sound_level(curve, best)
    good = good_level(curve, best, level)
    place = int(np.flatnonzero(curve.levels <= good).max(initial=0))
    reach = curve.window // 2 + 1
    if place + reach <= last:
        steps = int(cells.firsts[max(place - reach, 0)]), int(cells.lasts[place + reach])
    elif (smoothed(curve.tail.values, curve.window) <= good).any():
        steps = int(curve.tail.firsts[0]), curve.last_step
    else:
        steps = int(cells.firsts[max(place - reach, 0)]), int(curve.tail.firsts[1])
    if (onset := find_onset(history, curve, *steps, good)) is None:
        return None
    return Climb(str(curve.metric), *onset, curve.last_step, best, level)


def good_level(curve: Curve, best: float, level: float) -> float:
    """Up to here a loss is as good as at its best."""
    return best + min(max(0.1, 2 * curve.noise) * abs(best) or np.inf, (level - best) / 3)


def _before_leap(values: Floats, place: int, good: float) -> int:
    """A noisy loss is often a little above its good level. If it leaps from there, the leap is the onset."""
    usual = good * np.exp(_USUAL_NOISE * noise(values[: place + 1]))
    beyond = place + 1 + np.flatnonzero(values[place + 1 :] > usual)
    is_leap = len(beyond) and values[beyond[0]] > _LEAP * values[place : beyond[0]].max()
    return int(beyond[0]) - 1 if is_leap else place


def find_onset(history: History, curve: Curve, first: int, last: int, good: float) -> tuple[int, int] | None:
    """Within a range of steps, the last at which the loss was good, and the one after it."""
    steps, values, _ = excerpt(history, str(curve.metric), first, last)
    if len(steps) < 2:
        return None
    is_good = values <= good
    settled = np.flatnonzero(is_good & (smoothed(values, min(curve.window, 5)) <= good))
    place = int(settled[-1] if len(settled) else np.flatnonzero(is_good)[-1] if is_good.any() else 0)
    while place + 1 < len(steps) and is_good[place + 1]:
        place += 1
    place = min(_before_leap(values, place, good), len(steps) - 2)
    return int(steps[place]), int(steps[place + 1])
