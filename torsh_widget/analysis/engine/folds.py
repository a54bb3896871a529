"""Where a job begins another training within one attempt, as for each fold of a cross-validation."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from typing_extensions import Self

from ... import metric_names as names
from ...history.points import Floats, Steps
from .curve import median
from .page import Page

_COUNTER = re.compile(r"((train|cv)_)?(k_?)?(fold|trial|seed)(_(id|idx|index|num|number))?")
_RECENT = 3  # values
_MOVED = 1.25  # times; a loss that stayed nearer to its start shows no new one
_ABOVE_START = 2


@lru_cache(maxsize=8)
def _counter_among(metrics: tuple[str, ...]) -> str | None:
    return min((name for name in metrics if _COUNTER.fullmatch(names.spelling(name))), default=None)


@dataclass(frozen=True)
class Folds:
    """One begins where the epoch goes back or the fold's number changes, if the loss starts over too."""

    start: float | None = None  # the first loss of the fold under way
    recent: tuple[float, ...] = ()
    epoch: float = np.nan
    number: float = np.nan
    is_due: bool = False  # the epoch or the number has said so since the last loss

    def advanced(self, page: Page) -> tuple[Self, list[int]]:
        """With the first step of each fold that begins on this page."""
        steps, losses = page.mean(page.role(names.LOSS))
        at_epochs, by_epochs, epoch = _changes(
            page, names.EPOCH, np.nan if page.begins_attempt else self.epoch
        )
        counter = _counter_among(tuple(page.history.metrics))
        at_numbers, by_numbers, number = _changes(page, counter, self.number)
        signs = np.concatenate([at_epochs[by_epochs < 0], at_numbers[by_numbers != 0]])
        places = set(steps.searchsorted(signs).tolist()) | ({0} if self.is_due else set())
        start = float(losses[0]) if self.start is None and len(losses) else self.start
        values, begins = np.concatenate([self.recent, losses]), []
        for place in sorted(places - {len(steps)}):
            before = values[: len(self.recent) + place][-_RECENT:]
            if start and len(before) == _RECENT and _is_back_at(start, median(before), losses[place]):
                start = float(losses[place])
                begins.append(int(steps[place]))
        recent = tuple(values[-_RECENT:].tolist())
        return type(self)(start, recent, epoch, number, len(steps) in places), begins


def _changes(page: Page, metric: str | None, before: float) -> tuple[Steps, Floats, float]:
    """A metric's steps, how much it changed at each, and its last value."""
    steps, values = page.of_one_rank(metric)
    return steps, np.diff(values, prepend=before), float(values[-1]) if len(values) else before


def _is_back_at(start: float, level: float, loss: float) -> bool:
    if level * _MOVED < start:
        return (level + start) / 2 < loss < _ABOVE_START * start
    return level > _MOVED * start and start / _ABOVE_START < loss < min(
        (level + start) / 2, _ABOVE_START * start
    )
