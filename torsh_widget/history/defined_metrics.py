"""The x axis and the best end of each metric, as the job defined them."""

from fnmatch import fnmatchcase
from typing import TypeVar

from ..protocol.about import End, MetricDefinition
from .best_end import best_end

_Value = TypeVar("_Value")


class DefinedMetrics:
    """A metric's own name comes before any pattern, and a later pattern before an earlier one."""

    def __init__(self, told: list[list[MetricDefinition]]) -> None:
        """`told` has each worker's definitions. In it, and in each of them, the last counts."""
        self.told = told
        newest_first = [one for of_worker in reversed(told) for one in reversed(of_worker)]
        self._axes: dict[str, str] = {}
        self._ends: dict[str, End] = {}
        for one in newest_first:
            if one.x is not None:
                self._axes.setdefault(one.pattern, one.x)
            if one.best is not None:
                self._ends.setdefault(one.pattern, one.best)

    def best_end(self, metric: str) -> End | None:
        """As the job defined it, or else as the name says."""
        return _matching(self._ends, metric) or best_end(metric)

    def x_metric(self, metric: str) -> str | None:
        x = _matching(self._axes, metric)
        return None if x in (metric, "step") else x

    def is_maximised(self, metric: str | None) -> bool:
        """Whether the job said so. It may be named as a loss, as a likelihood can be."""
        return metric is not None and _matching(self._ends, metric) == "max"


def _matching(by_pattern: dict[str, _Value], metric: str) -> _Value | None:
    if metric in by_pattern:
        return by_pattern[metric]
    return next((value for pattern, value in by_pattern.items() if fnmatchcase(metric, pattern)), None)
