"""Joining suspect observations into episodes, so that a trouble opens once and ends once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import Self

from ...history.grid import Flags
from ...history.points import Steps
from .windows import Indices

_MOST_ENDED = 100


class Evidence(NamedTuple):
    """What a rule has seen of one episode, as sums that can be added across pages."""

    first_step: int
    last_step: int
    sums: dict[str, float]
    first_detail: Any = None  # what the rule keeps from the first step for its message, such as a value
    peak: float = 0.0
    column: int = 0  # a rank's place among the ranks, or 0 for the whole job
    active: bool = False

    @classmethod
    def between(
        cls, ends: Steps, sums: dict[str, float], first_detail: Any = None, peak: float = 0.0
    ) -> Self:
        """`ends` are the first and the last step."""
        return cls(int(ends[0]), int(ends[1]), sums, first_detail, peak)

    def then(self, later: "Evidence") -> "Evidence":
        sums = self.sums | {name: self.sums.get(name, 0.0) + value for name, value in later.sums.items()}
        return self._replace(last_step=later.last_step, sums=sums, peak=max(self.peak, later.peak))


class Episode(NamedTuple):
    evidence: Evidence
    weight: int
    held_at: int  # the last observation that kept it going


@dataclass(frozen=True)
class Episodes:
    """Joins a rule's observations into episodes, each of which can become one finding.

    An observation is a step, or a window of steps, that has data. The rule gives each a weight and a flag:

    - The weight is above 0 where the trouble is seen. An episode is reported once its weights add up to
      `enough`.
    - The flag `holds` is true where the trouble is nearly seen. That adds no weight, but keeps an open
      episode going, so that a trouble close to its threshold does not come and go.

    An episode ends after more than `patience` observations in a row with neither.
    """

    enough: int
    patience: int
    seen: int = 0
    going: Mapping[int, Episode] = field(default_factory=dict)
    ended: tuple[Episode, ...] = ()

    def advanced(
        self, weights: Indices, holds: Flags, evidence_of: Callable[[int, Indices], Evidence]
    ) -> Self:
        """Add observations. The arrays have a row for each, and may have a column for each rank.

        `evidence_of(column, indices)` must sum up the observations at those indices.
        """
        if not len(weights):
            return self
        weights = weights.reshape(len(weights), -1)
        holds = holds.reshape(weights.shape) | (weights > 0)
        seen = self.seen + len(weights)
        going, ended = {}, list(self.ended)
        for column in sorted({*self.going, *np.flatnonzero(weights.any(axis=0)).tolist()}):
            for episode in self._of_column(column, weights[:, column], holds[:, column], evidence_of):
                if seen - 1 - episode.held_at <= self.patience:
                    going[column] = episode
                elif episode.weight >= self.enough:
                    ended.append(episode)
        if weights.shape[1] == 1:  # of a trouble that keeps coming back, the first and last episodes stay
            del ended[_MOST_ENDED // 2 : -_MOST_ENDED // 2]
        return replace(self, seen=seen, going=going, ended=tuple(ended))

    def broken_off(self) -> Self:
        """With no episode going on, as at a restart."""
        over = (episode for episode in self.going.values() if episode.weight >= self.enough)
        return replace(self, going={}, ended=(*self.ended, *over))

    def _of_column(
        self, column: int, weights: Indices, holds: Flags, evidence_of: Callable[[int, Indices], Evidence]
    ) -> list[Episode]:
        held = np.flatnonzero(holds)
        earlier = self.going.get(column)
        episodes = []
        if earlier and (not len(held) or self.seen + held[0] - earlier.held_at > self.patience + 1):
            episodes, earlier = [earlier], None
        if not len(held):
            return episodes
        starts = np.flatnonzero(np.diff(held, prepend=-self.patience - 2) > self.patience + 1)
        stops = np.append(starts[1:], len(held))
        sums = np.add.reduceat(weights[held], starts)
        matters = sums >= self.enough
        matters[[0, -1]] = True  # these may join an episode of another page
        for start, stop, weight in zip(starts[matters], stops[matters], sums[matters].tolist(), strict=True):
            run = held[start:stop]
            held_at = self.seen + int(run[-1])
            evidence = evidence_of(column, run[weights[run] > 0]) if weight else None
            if earlier:
                evidence = earlier.evidence.then(evidence) if evidence else earlier.evidence
                weight, earlier = weight + earlier.weight, None
            if evidence:
                episodes.append(Episode(evidence._replace(column=column), weight, held_at))
        return episodes

    def counted(self, is_running: bool) -> list[Evidence]:
        """The evidence of the episodes that weigh enough, the oldest first."""
        found = [episode.evidence for episode in self.ended]
        found += [
            e.evidence._replace(active=is_running) for e in self.going.values() if e.weight >= self.enough
        ]
        return sorted(found, key=lambda evidence: (evidence.first_step, evidence.column))


def speedup(evidence: Evidence) -> float | None:
    taken, time_if_fixed = evidence.sums["taken"], evidence.sums["time_if_fixed"]
    return round(max(taken / time_if_fixed, 1.0), 3) if time_if_fixed > 0 else None


def per_step(evidence: Evidence, name: str) -> float:
    return evidence.sums[name] / max(evidence.sums["steps"], 1)
