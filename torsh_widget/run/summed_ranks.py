"""Of how many ranks a throughput is the sum. Any subset of them may publish."""

from collections.abc import Collection

from .. import metric_names as names
from ..analysis.figures import Figures
from ..analysis.stages import all_stages
from ..history.points import LAST
from ..history.restarts import first_step_of
from ..history.spans import Span
from ..history.store import History


def figure_shortfall(history: History, figures: Figures, step: int | None = None) -> str:
    """Such as "1 of 2 ranks", or nothing if `samples_per_second`, now or at this step, is that of all."""
    index = history.attempt_index
    if not figures.rates:
        return ""
    count, world = _counted(history, index.training_at(LAST if step is None else step), figures.rates)
    return _some(count, world) if count < world else ""


def curve_shortfall(history: History, steps: Span) -> str:
    """The same for the curve over these steps, whose attempts may differ."""
    index, counts, later_start = history.attempt_index, set(), LAST + 1
    for place, launch in reversed(list(enumerate(index.trainings))):
        if (start := first_step_of(launch)) is None or start >= later_start:
            continue
        if start <= steps[1] and steps[0] < later_start:
            rated = {one.rank for one in index.training_ranks[place] if names.THROUGHPUT in one.by_metric}
            counts.add(_counted(history, place, rated))
        later_start = start
    counts = {(count, world) for count, world in counts if count}
    if not (short := [(count, world) for count, world in counts if count < world]):
        return ""
    return ("as few as " if len(counts) > 1 else "") + _some(*min(short))


def _counted(history: History, training: int, rated: Collection[int]) -> tuple[int, int]:
    """How many ranks a sum speaks for, and of how many. One stage of a pipeline sees all its samples."""
    own = history.attempt_index.training_ranks[training]
    world = max((attempt.stream.world for attempt in own), default=0)
    if len(rated) < world == len(ranks := {attempt.rank for attempt in own}):
        stage_of = dict(zip(history.ranks, all_stages(history)[training].of_ranks, strict=True))
        counting = {stage_of.get(rank) for rank in rated}
        if all(rank in rated or stage_of[rank] not in (None, *counting) for rank in ranks):
            return world, world
    return len(rated), world


def _some(count: int, world: int) -> str:
    return f"{count:,} of {world:,} ranks"
