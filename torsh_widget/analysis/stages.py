"""Which ranks do the same work, as in a pipeline."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from ..history.points import LAST, Floats, Steps
from ..history.restarts import RankAttempt
from ..history.spans import attempt_span
from ..history.store import History, raw_points
from ..protocol.limits import MAX_RANKS

# In order of precedence. The last may be a stage of a curriculum, which is the same on all ranks.
_SPELLINGS = (
    re.compile(r"(train)?(pipeline|pipe|pp)(model)?(parallel)?(stage|rank)(id|idx|index)?"),
    re.compile(r"stage(id|idx|index)?"),
)

Reduce = Callable[[Floats], Floats]  # along the last axis


@dataclass(frozen=True)
class Stages:
    """The stage of each of a history's ranks in one attempt. The ranks that have none are peers too."""

    of_ranks: tuple[int | None, ...]

    @cached_property
    def numbers(self) -> list[int | None]:
        """The columns of a table of steps by stages."""
        return sorted(set(self.of_ranks), key=lambda stage: -1 if stage is None else stage)

    @cached_property
    def are_several(self) -> bool:
        return len(self.numbers) > 1

    @cached_property
    def places(self) -> NDArray[np.intp]:
        """For each rank, its stage's place in `numbers`."""
        place_of = {stage: place for place, stage in enumerate(self.numbers)}
        return np.array([place_of[stage] for stage in self.of_ranks], np.intp)

    @cached_property
    def _by_size(self) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Stages with as many ranks are reduced at once. This gives their places, and their ranks' places."""
        sizes, in_order = np.bincount(self.places), np.argsort(self.places, kind="stable")
        starts = np.cumsum(sizes) - sizes
        alike = ((size, np.flatnonzero(sizes == size)) for size in np.unique(sizes))
        return [(stages, in_order[starts[stages, None] + np.arange(size)]) for size, stages in alike]

    def each(self, reduce: Reduce, values: Floats) -> Floats:
        """From steps by ranks to steps by stages."""
        if not self.are_several:
            return reduce(values)[:, None]
        reduced = np.empty((len(values), len(self.numbers)))
        for stages, ranks in self._by_size:
            reduced[:, stages] = reduce(values[:, ranks])
        return reduced

    def spread(self, by_stage: Floats) -> Floats:
        """From steps by stages to steps by ranks."""
        if self.are_several:
            return by_stage[:, self.places]
        return np.broadcast_to(by_stage, (len(by_stage), len(self.of_ranks)))

    def among_peers(self, reduce: Reduce, values: Floats) -> Floats:
        """For each step and rank, a figure of the values in its stage."""
        return self.spread(self.each(reduce, values))


@dataclass
class _Known:
    version: int = -1
    stages: tuple[Stages, ...] = ()
    logged: dict[tuple[int, int, str, int], int | None] = field(default_factory=dict)


def all_stages(history: History) -> tuple[Stages, ...]:
    """Those of each attempt that trained. A summary that depends on stages has this in its key."""
    known = history.summary("stages of ranks", _Known)
    if known.version != history.version:
        known.stages, known.version = _found(history, known), history.version
    return known.stages


def stages_at(history: History, step: int = LAST) -> Stages:
    return all_stages(history)[history.attempt_index.training_at(step)]


def peers_of(history: History, rank: int, step: int = LAST) -> list[int]:
    """The other ranks that do this one's work at a step."""
    stage_of = dict(zip(history.ranks, stages_at(history, step).of_ranks, strict=True))
    return [other for other, stage in stage_of.items() if other != rank and stage == stage_of.get(rank)]


def by_attempt(
    history: History, steps: Steps, values: Floats, figure: Callable[[Stages, Floats], Floats]
) -> Floats:
    """A figure of each row of steps by ranks. A restart may have put the ranks into other stages."""
    if len(set(every := all_stages(history))) == 1 or not len(steps):
        return figure(every[0], values)
    cuts = np.unique([0, *steps.searchsorted(history.restart_steps()), len(steps)])
    parts = zip(steps[cuts[:-1]].tolist(), np.split(values, cuts[1:-1]), strict=True)
    return np.concatenate([figure(stages_at(history, first), part) for first, part in parts])


def _found(history: History, known: _Known) -> tuple[Stages, ...]:
    columns = sorted((place, name) for name in history.metrics if (place := _precedence(name)) is not None)
    found, stage_of = [], dict[int, int | None]()
    for attempts in history.attempt_index.training_ranks or [[]]:
        # A restart of only some ranks leaves the others where they were.
        world = max((one.stream.world for one in attempts), default=0)
        kept = {rank: stage for rank, stage in stage_of.items() if rank < world}
        stage_of = kept | {one.rank: one.stream.plan.stage for one in attempts}
        unstated = [one for one in attempts if one.stream.plan.stage is None]
        for _, column in columns:
            with_logged = stage_of | {one.rank: _logged(one, column, known) for one in unstated}
            if len(set(with_logged.values()) - {None}) > 1:
                stage_of = with_logged
                break
        found.append(Stages(tuple(map(stage_of.get, history.ranks))))
    return tuple(found)


@lru_cache(maxsize=1 << 14)
def _precedence(name: str) -> int | None:
    letters = re.sub(r"[\W_]", "", name.lower())
    return next((place for place, spelling in enumerate(_SPELLINGS) if spelling.fullmatch(letters)), None)


def _logged(attempt: RankAttempt, column: str, known: _Known) -> int | None:
    """The first value that a rank logged, if that can be a stage."""
    if (span := attempt_span(attempt, column)) is None:
        return None
    if (key := (attempt.stream.id, attempt.rank, column, span[0])) not in known.logged:
        parts = raw_points(attempt, column, span[0], span[0])
        values = np.concatenate([part.points.values for part in parts])
        value = float(values.min())
        known.logged[key] = int(value) if value.is_integer() and 0 <= value < MAX_RANKS else None
    return known.logged[key]
