"""Whether the use of something grows steadily enough to say where it is heading.

It judges the floor: at each step, the least that was in use from then on. Whatever was given back, such as
a spike or a checkpoint that was replaced, is not in the floor.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...history.points import Floats

_LADDER = 0.85 ** np.arange(40)  # the shares of the whole growth that are tried, from the top down
_TOP = 0.98  # the last mark is a little low, so that a trickle after the last stair does not move it
_UNEVEN = 2.5  # a slope that is further from the median is a jump or a rest
_MOST_SLOWING = 0.3  # of the slope
_FIT_POINTS, _DOUBT = 64, 2.0  # standard errors by which a curve may bend unseen
_FITTED = (0.0, 1.0), (0.25, 1.0), (0.1, 0.8)  # of a trend: start-up or a chance dip bends only some
_PATIENCE = 1.5  # times the longest wait between two marks
_LATE_SHARE = 0.1  # of the steps, in which a jump may hide the trend


class Trend(NamedTuple):
    first: int  # the places of the readings at which it began and last rose
    last: int
    growth: float
    slope: float  # a step, lately


def floor_of(used: Floats) -> Floats:
    return np.minimum.accumulate(used[::-1])[::-1]


def steady_growth(steps: Floats, used: Floats, least: float, marks: int) -> Trend | None:
    """Growth by at least `least`, in at least `marks` rises, that still goes on. The steps must rise."""
    floor = floor_of(used)
    if len(steps) <= marks or floor[-1] - floor[0] < least:
        return None
    trend = _up_to_the_end(steps, floor, least, marks)
    if trend is None:
        stop = int(steps.searchsorted(steps[-1] - _LATE_SHARE * (steps[-1] - steps[0]), "right"))
        trend = _up_to_the_end(steps[:stop], floor[:stop], least, marks)
        if trend is None or floor[-1] - floor[stop - 1] < trend.slope * (steps[-1] - steps[stop - 1]):
            return None
    return None if _has_been_there(steps, used, floor[trend.last], trend) else trend


def sure_reach(steps: Floats, floor: Floats, trend: Trend, is_new: NDArray[np.bool_]) -> float:
    """How much further it will surely grow, if it keeps slowing as it may have so far.

    A cache slows as it fills: its slope falls in proportion to what it holds, down to zero. Readings
    that are not new are left out, as a line that is repeated in places would look bent.
    """
    first, length = steps[trend.first], steps[trend.last] - steps[trend.first]
    count = min(trend.last - trend.first + 1, _FIT_POINTS)
    parts = (first + length * np.linspace(start, stop, count) for start, stop in _FITTED)
    levels = (_final_level(np.asarray(np.interp(part, steps[is_new], floor[is_new]))) for part in parts)
    return max(levels) - float(floor[trend.last])


def _final_level(y: Floats) -> float:
    """From a parabola through evenly spaced values."""
    x = np.linspace(-1, 1, len(y))
    bow = x * x - (x * x).mean()
    slope, bend = float(x @ y / (x @ x)), float(bow @ y / (bow @ bow))
    scatter = float((y - y.mean() - slope * x - bend * bow).std())
    slowing = 2 * (_DOUBT * scatter / math.sqrt(bow @ bow) - bend)
    return math.inf if slowing <= 0 else float(y[-1]) + max(slope - slowing, 0) * slope / slowing


def peaks_above_now(steps: Floats, used: Floats, trend: Trend) -> float:
    """How far above the newest reading the peaks that recur would reach by now. They meet a limit first."""
    excess = (used - trend.slope * steps)[trend.first :]
    recent = excess[len(excess) // 3 :]
    return max(min(float(part.max()) for part in np.array_split(recent, 2)) - float(excess[-1]), 0.0)


def _up_to_the_end(steps: Floats, floor: Floats, least: float, marks: int) -> Trend | None:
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
        if late < early * (1 - _MOST_SLOWING) or steps[-1] - steps[at[-1]] > _PATIENCE * waits[half:].max():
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
