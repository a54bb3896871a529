"""Rows that take turns, as where Lightning writes the learning rate and the loss in rows of their own."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .reader import Floats, Integers

_FIRST_ROUNDS = 3  # in which a restart or a new epoch reaches every kind of row


class Turns(NamedTuple):
    """Whole rounds of rows, each like the round before at a later step. One more round follows them."""

    start: int
    stop: int
    period: int  # the rows in a round


def find_turns(
    is_plain: NDArray[np.bool_], has_loss: NDArray[np.bool_], steps: Integers, keys: list[Integers | Floats]
) -> list[Turns]:
    """The inner rounds of each stretch in which steps rise evenly and `keys` repeat from round to round."""
    losses = np.flatnonzero(has_loss)
    if len(losses) <= _FIRST_ROUNDS or len(losses) == len(steps):
        return []
    if (period := int(np.bincount(losses[1:] - losses[:-1]).argmax())) < 2:
        return []
    strides = steps[period:] - steps[:-period]
    repeats = is_plain[period:] & is_plain[:-period] & (strides > 0)
    repeats &= steps[period:] >= steps[period - 1 : -1]
    for key in keys:
        repeats &= key[period:] == key[:-period]
    goes_on = np.concatenate([[False], repeats[1:] & repeats[:-1] & (strides[1:] == strides[:-1]), [False]])
    firsts, lasts = np.flatnonzero(goes_on[1:] != goes_on[:-1]).reshape(-1, 2).T
    starts = firsts + _FIRST_ROUNDS * period
    rounds = (lasts + 1 - starts) // period
    found = zip(starts[rounds > 0].tolist(), rounds[rounds > 0].tolist(), strict=True)
    return [Turns(start, start + count * period, period) for start, count in found]
