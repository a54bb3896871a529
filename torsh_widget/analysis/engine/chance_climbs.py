"""Whether noise alone explains a climb of a short curve: a few easy batches, and then the usual ones."""

import numpy as np

from ...history.points import Floats
from .climbs import Climb
from .curve import Curve
from .overshoot import starts_at_chance

_NOISE_MARGIN = 4.5
_EXPLOSION = 20  # times the highest earlier value
_FAR = 3
_STEADY_VALUES = 3


def may_be_chance(curve: Curve, climb: Climb) -> bool:
    """On a logarithmic scale one easy batch looks like a deep low, so the rise is weighed as it is."""
    values = curve.head.values
    place = int(curve.head.firsts.searchsorted(climb.good_step, "right"))
    if not curve.is_whole or not 0 < place < len(values) or len(values) < _STEADY_VALUES:
        return False
    earlier, later = values[:place], values[place:]
    if later.max() > _EXPLOSION * earlier.max() or _had_learnt(earlier):
        return False
    # A loss that diverges may begin to swing as well, which must not pass for its usual noise.
    has_known_start = place >= _STEADY_VALUES or starts_at_chance(curve)
    if has_known_start and max(climb.level, float(np.median(later))) > _FAR * earlier.max():
        return False
    noise = np.abs(np.diff(np.minimum(values, later.max()), 2)).mean() / 2
    counts = np.arange(1, place + 1)
    lows = np.cumsum(earlier[::-1]) / counts  # of each stretch that ends at the last good value
    return not (later.mean() - lows > _NOISE_MARGIN * noise * np.sqrt(1 / counts + 1 / len(later))).any()


def _had_learnt(values: Floats) -> bool:
    """Whether two values in a row were far below the first."""
    return bool((_FAR * np.maximum(values[:-1], values[1:]) < values[0]).any())
