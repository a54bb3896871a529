"""Whether the use of something grows steadily enough to say where it is heading.

It judges the floor: at each step, the least that was in use from then on. Whatever was given back, such as
a spike or a checkpoint that was replaced, is not in the floor.
"""

from typing import NamedTuple

import numpy as np

from ...history.points import Floats

_LADDER = 0.85 ** np.arange(40)  # the shares of the whole growth that are tried, from the top down
_TOP = 0.98  # the last mark is a little low, so that a trickle after the last stair does not move it
_UNEVEN = 2.5  # a slope that is further from the median is a jump or a rest
_MOST_SLOWING, _NOISE = 0.3, 0.1  # of the slope
_PATIENCE = 1.5  # times the longest wait between two marks
_LATE_SHARE = 0.1  # of the steps, in which a jump may hide the trend


class Trend(NamedTuple):
    first: int  # the places of the readings at which it began and last rose
    last: int
    growth: float
    slope: float  # a step, lately


def floor_of(used: Floats) -> Floats:
    return np.minimum.accumulate(used[::-1])[::-1]


def steady_growth(steps: Floats, used: Floats, least: float, left: float, marks: int = 6) -> Trend | None:
    """Growth by at least `least`, in at least `marks` rises, that still goes on. The steps must rise."""
    floor = floor_of(used)
    if len(steps) <= marks or floor[-1] - floor[0] < least:
        return None
    trend = _up_to_the_end(steps, floor, least, left, marks)
    if trend is None:
        stop = int(steps.searchsorted(steps[-1] - _LATE_SHARE * (steps[-1] - steps[0]), "right"))
        trend = _up_to_the_end(steps[:stop], floor[:stop], least, left, marks)
        if trend is None or floor[-1] - floor[stop - 1] < trend.slope * (steps[-1] - steps[stop - 1]):
            return None
    return None if _has_been_there(steps, used, floor[trend.last], trend) else trend


def peaks_above_now(steps: Floats, used: Floats, trend: Trend) -> float:
    """How far above the newest reading the peaks that recur would reach by now. They meet a limit first."""
    excess = (used - trend.slope * steps)[trend.first :]
    recent = excess[len(excess) // 3 :]
    return max(min(float(part.max()) for part in np.array_split(recent, 2)) - float(excess[-1]), 0.0)


def _up_to_the_end(steps: Floats, floor: Floats, least: float, left: float, marks: int) -> Trend | None:
    """The largest growth that passes evenly spaced marks at an even pace."""
    growths = (floor[-1] - floor[0]) * _LADDER
    growths = growths[growths >= least]
    places = floor.searchsorted(floor[-1] - growths[:, None] * (1 - _TOP * np.arange(1, marks + 1) / marks))
    is_gradual = (places[:, 1:] > places[:, :-1]).all(axis=1)
    for growth, at in zip(growths[is_gradual].tolist(), places[is_gradual], strict=True):
        waits = np.diff(steps[at])
        slopes = (np.diff(floor[at]) / waits).tolist()
        usual = _middle(slopes)
        if sum(not usual / _UNEVEN <= slope <= usual * _UNEVEN for slope in slopes) > (marks > 3):
            continue
        half = len(slopes) // 2
        early, late = _middle(slopes[:-half]), _middle(slopes[half:])
        # A cache slows as it fills. At this rate of slowing, it would stop before it had taken what is left.
        is_levelling = late < early * (1 - min(max(growth / 3 / max(left, 1), _NOISE), _MOST_SLOWING))
        has_stopped = steps[-1] - steps[at[-1]] > _PATIENCE * waits[half:].max()
        if is_levelling or has_stopped:
            return None
        # It began one wait before the first mark, unless it was still level then.
        rose = floor.searchsorted(floor[-1] - growth + 1e-6)
        first = min(max(rose, steps.searchsorted(steps[at[0]] - waits[0])), at[0])
        return Trend(int(first), int(at[-1]), growth, late)
    return None


def _middle(values: list[float]) -> float:
    return sorted(values)[(len(values) - 1) // 2]


def _has_been_there(steps: Floats, used: Floats, top: float, trend: Trend) -> bool:
    """Whether it climbed as high before and came down, as what is emptied after each epoch does."""
    earlier = used[: trend.first]
    if not len(earlier) or earlier.max() < top - trend.growth / 6:
        return False
    steps_high = np.diff(steps[: trend.first + 1])[earlier > top - trend.growth / 2].sum()
    return bool(steps_high > (steps[trend.last] - steps[trend.first]) / 4)
