"""Telling from their numbers alone which of many heartbeats a log would drop, so that they need no decoding.

It mirrors `HeartbeatLog._thin`, and a log that is given only the others ends up the same.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .grid import Flags
from .heartbeats import LONGEST_PAUSES, pace
from .points import Floats, Steps, group_starts


class HeartbeatColumns(NamedTuple):
    """Of heartbeats that follow each other in one stream."""

    times: Floats
    idles: Floats
    steps: Steps
    stacks: NDArray[np.intp]  # a number for each distinct stack, and 0 for none


def may_be_kept(heartbeats: HeartbeatColumns, newest: float, world: int) -> Flags:
    """False for those that a log is sure to drop once it has one of the time `newest`."""
    times, (a_doubling, a_round) = heartbeats.times, pace(world)
    is_kept, gaps = np.ones(len(times), bool), np.diff(times)
    if not (gaps > 0).all():
        return is_kept
    # The log keeps the first in each of its cells of time, which are whole multiples of these.
    age = np.maximum((newest - 4 * a_round - times) / (a_doubling + 1), 1)
    width = np.ldexp(0.5, np.frexp(age)[1])
    cells = np.floor(times / width) * width
    is_kept[1:-1] = ((cells[1:] != cells[:-1]) | (width[1:] < 2))[:-1] | (gaps[1:] > a_round)
    if not (has_stack := heartbeats.stacks > 0).any():
        return is_kept
    # How long one has stood still follows from those before it, back to the last with no stack.
    spells = np.cumsum(~has_stack)
    is_kept[_longest_pauses(heartbeats, has_stack & (spells > 0) & (width > 1))] = True
    is_in_spell = has_stack | np.append(has_stack[1:], False)
    is_kept |= is_in_spell & np.isin(spells, spells[is_kept & is_in_spell], kind="table")
    return is_kept


def _longest_pauses(heartbeats: HeartbeatColumns, is_judged: Flags) -> NDArray[np.intp]:
    """Those of the judged ones that may be among the log's longest."""
    _, idles, steps, stacks = heartbeats
    goes_on = np.append(False, (idles[1:] > idles[:-1]) & (idles[:-1] >= 0) & (stacks[:-1] > 0))
    stays = goes_on & (stacks == np.roll(stacks, 1))
    arrived = np.maximum.accumulate(np.where(stays, 0, np.arange(len(idles))))
    lengths = idles - np.where(goes_on[arrived], idles[arrived - 1], 0.0)
    judged = np.flatnonzero(is_judged)
    longest_first = judged[lengths[judged].argsort(kind="stable")[::-1]]
    # Those of one step may be one pause to the log, so each step counts once.
    order = steps[longest_first].argsort(kind="stable")
    places = np.sort(order[group_starts(steps[longest_first][order])])
    return longest_first[: places[LONGEST_PAUSES - 1] + 1] if len(places) > LONGEST_PAUSES else judged
