"""Which frames of a stream have arrived."""

from bisect import bisect_right
from dataclasses import dataclass, field


@dataclass
class FrameNumbers:
    """A set of integers from 0 up, kept as ranges, so that a stream with no gap takes two numbers."""

    edges: list[int] = field(default_factory=list)  # start, stop, start, stop, ...

    def __contains__(self, number: int) -> bool:
        return bisect_right(self.edges, number) % 2 == 1

    def __len__(self) -> int:
        return sum(self.edges[1::2]) - sum(self.edges[::2])

    @property
    def stop(self) -> int:
        """One more than the highest number."""
        return self.edges[-1] if self.edges else 0

    def add(self, first: int, last: int) -> None:
        if self.edges and first == self.edges[-1]:
            self.edges[-1] = last + 1
            return
        low, high = bisect_right(self.edges, first - 1), bisect_right(self.edges, last + 1)
        # An end that falls inside a run is no edge.
        self.edges[low:high] = [edge for edge, at in ((first, low), (last + 1, high)) if at % 2 == 0]

    def stretch_with(self, number: int) -> tuple[int, int]:
        """The first and last of the consecutive numbers that include this one."""
        index = bisect_right(self.edges, number)
        return self.edges[index - 1], self.edges[index] - 1

    def has_any(self, first: int, last: int) -> bool:
        return first in self or bisect_right(self.edges, first) != bisect_right(self.edges, last)

    def first_gap(self, count: int, start: int = 0) -> tuple[int, int]:
        """The first and last of the lowest missing numbers from `start` up to `count`, or last < first."""
        index = bisect_right(self.edges, start := max(start, 0))
        edges = self.edges[index : index + 2] if index % 2 else [start, *self.edges[index : index + 1]]
        return edges[0], min([count, *edges[1:]]) - 1
