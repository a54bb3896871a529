"""Finding out whether a column of text with no usual name holds labels."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np

from .. import spellings
from .reader import RowGroup
from .reshape import is_evaluation_split, is_training_split

# A duration, a date or a size, which changes as a job goes on.
_MEASUREMENT = re.compile(r"\d+[:/-]\d\d[\d:/.,TZ +-]*|[\d.,]+ ?([KMGT]i?B|[mµu]?s|s/it|it/s|min|h)")

Position = tuple[float, float]  # an epoch and a step


@dataclass
class _Curve:
    """Counts how the labels share the positions of one metric."""

    first: Position
    latest: Position
    furthest: Position
    reached: dict[str, Position] = field(default_factory=dict)  # by label
    begin_together: bool = False
    new: int = 0  # rows at a position that is new to their label
    shared: int = 0  # those of them at a position that another label has reached
    ties: int = 0  # those of them at the position of the row before
    repeated: int = 0  # rows that their own label has been at, which it does not explain

    def add(self, label: str, now: Position) -> None:
        if label in self.reached and now <= self.reached[label]:
            self.repeated += 1
        else:
            self.new += 1
            if self.reached and now <= self.furthest:
                self.shared += 1
                self.ties += 1 if now == self.latest else 0
                self.begin_together |= label not in self.reached and now <= self.first
            self.reached[label] = now
        self.latest, self.furthest = now, max(self.furthest, now)

    def is_explained(self, has_steps: bool) -> bool:
        """A label that takes over in mid-curve, as a new host's name does, is only a resume."""
        labels = self.reached
        if any(map(is_training_split, labels)) and any(map(is_evaluation_split, labels)):
            return True
        is_few = self.new + self.repeated >= 2 * len(labels) - 1
        explains_most = self.repeated <= self.shared or (has_steps and 3 * self.shared >= self.new)
        return is_few and explains_most and (self.begin_together or self.ties > 1)


class UnlistedColumn:
    """Follows one column of text. It holds labels if it has few values, and they explain repeated steps."""

    def __init__(self) -> None:
        self._curves: dict[Hashable, _Curve] = {}

    def explains_repeats(self, group: RowGroup, labels: Mapping[int, str], owners: list[Hashable]) -> bool:
        """`owners` tells the rows apart that a rank or another label already keeps apart."""
        step, epoch = spellings.position_columns(group.numbers)
        if (step is None and epoch is None) or _MEASUREMENT.fullmatch(next(iter(labels.values()), "")):
            return False
        steps, epochs = group.spread(step or epoch), group.spread(epoch or step)
        positions = list(zip(np.where(np.isnan(epochs), steps, epochs).tolist(), steps.tolist(), strict=True))
        together = defaultdict(list)
        for metric in spellings.metrics_among(group.numbers):
            together[group.numbers[metric].rows.tobytes()].append(metric)
        for metric in map(min, together.values()):
            rows = group.numbers[metric].rows
            for row in rows[~np.isnan(steps[rows])].tolist():
                if row in labels:
                    key, now = (metric, owners[row]), positions[row]
                    if key not in self._curves:
                        self._curves[key] = _Curve(now, now, now)
                    self._curves[key].add(labels[row], now)
        return any(curve.is_explained(step is not None) for curve in self._curves.values())
