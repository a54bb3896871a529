"""Stretches of the clock that are accounted for, so that no time counts twice."""

from collections.abc import Iterable

Stretch = tuple[float, float]  # its start and its end

_MOST = 128
_KEPT_EXACT = _MOST // 4  # at each end


def joined(stretches: Iterable[Stretch], start: float, end: float) -> list[Stretch]:
    """What they cover between two moments, in order and without overlap."""
    found: list[Stretch] = []
    for first, last in sorted(one for one in stretches if one[1] > start and one[0] < end):
        if found and first <= found[-1][1]:
            found[-1] = found[-1][0], max(found[-1][1], min(last, end))
        else:
            found.append((max(first, start), min(last, end)))
    return found


def length(stretches: Iterable[Stretch]) -> float:
    return sum(last - first for first, last in stretches)


class Stretches(list[Stretch]):
    """Any thread may add and read."""

    def add(self, start: float, end: float) -> None:
        self.append((start, end))
        if (count := len(self)) > _MOST:
            # What is still under way began early or late, so only the sum of the middle matters.
            each = joined(self[:count], 0.0, float("inf"))
            if middle := each[_KEPT_EXACT:-_KEPT_EXACT]:
                each[_KEPT_EXACT:-_KEPT_EXACT] = [(middle[0][0], middle[0][0] + length(middle))]
            self[:count] = each

    def left(self, start: float, end: float) -> float:
        """The seconds between two moments that none covers."""
        return max(end - start - (length(joined(self[:], start, end)) if self else 0.0), 0.0)
