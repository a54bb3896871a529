"""How long a rank's steps spent at each line."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .points import FIRST, LAST
from .storage.profile_table import Place, ProfileTable
from .store import History


class Spent(NamedTuple):
    milliseconds: float = 0.0
    samples: float = 0.0

    def plus(self, other: "Spent") -> "Spent":
        return Spent(self.milliseconds + other.milliseconds, self.samples + other.samples)


class LineSums(NamedTuple):
    steps: float  # that were sampled
    spent: dict[Place, Spent]  # in all of them


def line_sums(history: History, rank: int, first: int, last: int, least_share: float = 0.0) -> LineSums:
    """Over an inclusive range of steps, without what was superseded.

    A window counts by the share of its steps that is in the range, and not at all below `least_share`.
    """
    steps = 0.0
    spent: dict[Place, Spent] = defaultdict(Spent)
    for table, until in _tables(history, rank):
        key = first, min(last, until), least_share
        if (sums := table.recall(key)) is None:
            sums = table.remember(key, _sums(table, *key))
        steps += sums.steps
        for place, more in sums.spent.items():
            spent[place] = spent[place].plus(more)
    return LineSums(steps, dict(spent))


def sampled_span(history: History, rank: int) -> tuple[int, int] | None:
    """The first step of a rank's first window, and the last of its last."""
    return whole_windows(history, rank, FIRST, LAST)


def whole_windows(history: History, rank: int, first: int, last: int) -> tuple[int, int] | None:
    """The steps of the windows that reach into a range."""
    spans = []
    for table, until in _tables(history, rank):
        if first <= until and (starts := table.rows.bounds(FIRST, min(last, until))):
            end = int(table.rows.read_columns(None, starts[1], starts[1]).values[:, 0].max())
            if end >= first:
                spans.append(((table.rows.bounds(FIRST, first) or starts[::-1])[1], min(end, until)))
    return (min(span[0] for span in spans), max(span[1] for span in spans)) if spans else None


def longest_window(history: History, rank: int) -> int:
    """In steps."""
    return max((table.longest + 1 for table, _ in _tables(history, rank)), default=0)


def count_windows(history: History) -> int:
    return sum([stream.profile.windows for stream in history.streams.values() if stream.profile])


def _tables(history: History, rank: int) -> list[tuple[ProfileTable, int]]:
    """Each with its last step that counts."""
    return [
        (table, min(attempt.superseded_from - 1, LAST))
        for attempt in history.attempts(rank)
        if attempt.stream.rank == rank and (table := attempt.stream.profile) is not None
    ]


def _sums(table: ProfileTable, first: int, last: int, least_share: float) -> LineSums:
    starts, _, values = table.rows.read_columns(None, max(first - table.longest, FIRST), last)
    ends = values[:, 0].astype(np.int64)
    inside = np.minimum(ends, last) - np.maximum(starts, first) + 1
    share = inside / (ends - starts + 1)
    rows = np.flatnonzero((inside > 0) & (share >= least_share))
    # In the order of steps, so that the sums do not depend on the order in which frames came.
    rows = rows[np.argsort(starts[rows], kind="stable")]
    places = values[rows, 1].astype(np.intp)
    microseconds, samples = (np.bincount(places, values[rows, column] * share[rows]) for column in (2, 3))
    spent = {
        table.places[at]: Spent(microseconds[at].item() / 1000, samples[at].item())
        for at in np.unique(places)
    }
    begins_window = np.diff(starts[rows], prepend=FIRST - 1) != 0
    return LineSums(
        float((values[rows, 4] * share[rows])[begins_window].sum()), dict(sorted(spent.items(), key=repr))
    )
