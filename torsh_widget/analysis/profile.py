"""A rank's milliseconds a step by line, and those of several ranks together."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from .. import wording
from ..history.profile import Spent, line_sums
from ..history.storage.profile_table import Place
from ..history.store import History
from .stages import peers_of

MOST_RANKS = 8  # that are read for one side of a comparison

_WHERE = re.compile(r"(.*):(\d{1,9}) in (.*)", re.DOTALL)


class Line(NamedTuple):
    path: str
    number: int
    function: str


def parsed(where: str) -> Line | None:
    """None for what stands in for a line, such as garbage collection."""
    found = _WHERE.fullmatch(where)
    return None if found is None else Line(found[1], int(found[2]), found[3])


class Profile(NamedTuple):
    steps: float  # summed over its ranks
    spent: dict[Place, Spent]  # milliseconds a step, and samples in all

    @classmethod
    def of(
        cls, history: History, ranks: Iterable[int], steps: tuple[int, int], least_share: float = 0.0
    ) -> "Profile":
        """The mean of these ranks."""
        sums = [line_sums(history, rank, *steps, least_share) for rank in ranks]
        count = sum(one.steps for one in sums)
        spent: dict[Place, Spent] = defaultdict(Spent)
        for one in sums:
            for place, (milliseconds, samples) in one.spent.items():
                spent[place] = spent[place].plus(Spent(milliseconds / count, samples))
        return cls(count, dict(spent))

    def by_line(self, counts: Callable[[Place], bool] = lambda place: True) -> dict[str, Spent]:
        lines: dict[str, Spent] = defaultdict(Spent)
        for place, spent in self.spent.items():
            if counts(place):
                lines[place.where] = lines[place.where].plus(spent)
        return dict(lines)

    def total(self, counts: Callable[[Place], bool] = lambda place: True) -> Spent:
        return summed(self.by_line(counts).values())


def summed(parts: Iterable[Spent]) -> Spent:
    return Spent(*map(sum, zip(*parts, strict=True)))


def some_of(ranks: Collection[int]) -> list[int]:
    """Evenly spaced, so that a wide job costs no more than a narrow one."""
    return sorted(ranks)[:: max(-(-len(ranks) // MOST_RANKS), 1)]


def peers_beside(history: History, ranks: Collection[int], step: int) -> list[int]:
    """Some of the other ranks that do the same work."""
    return some_of(set(peers_of(history, min(ranks), step)).difference(ranks))


def roughly(milliseconds: float) -> str:
    """Samples give no third digit."""
    rounded = float(f"{milliseconds:.2g}")
    return f"{rounded:g} ms" if 0.1 <= rounded < 10 else wording.duration(rounded / 1000)
