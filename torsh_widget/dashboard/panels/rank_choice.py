"""Which ranks and steps the panels of the ranks show, when they cannot show all."""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from statistics import median_low

from ... import metric_names as names
from ...run.covered_steps import Covered, covered_steps
from ...run.notices import notices
from .. import theme
from ..scene import Scene

MOST_CURVES = len(theme.RANKS)
_MOST_SINGLED_OUT = len(theme.SPARE_RANKS)
_SAMPLES = 3
# These change slowly, so the rank that stands out in one of them stays the same.
_STEADY_FIGURES = (names.MEMORY, names.LOADER_MEMORY, names.GPU_MEMORY, names.GPU_TEMPERATURE)
_STANDS_OUT, _AS_HIGH = 1.25, 0.9


def steps_shown(scene: Scene) -> Covered:
    return covered_steps(scene.history, scene.live, scene.choices.step, scene.choices.window)


def steps_note(scene: Scene, steps: Covered) -> str:
    return steps.label_with(", at any zoom" if scene.is_report else "")


def named_ranks(scene: Scene) -> list[int]:
    """A few of those that the banner's findings blame, in its order, then a straggler and a leak."""
    if not scene.with_findings:
        return []
    state = scene.views[0].state
    findings = [notice.found.finding for notice in notices(state, with_findings=True) if notice.found]
    # The banner has room for few, and a job's end makes room for its crash.
    newest_first = state.judgement().found[::-1]
    findings += [
        one.finding for one in newest_first if one.finding.kind == "straggler" and not one.is_earlier
    ][:1]
    findings += [one.finding for one in newest_first if one.finding.kind == "memory_growth"][:1]
    # A finding of many ranks singles out none, so one stands for all.
    blamed = [one.ranks if len(one.ranks) <= _MOST_SINGLED_OUT else one.ranks[:1] for one in findings]
    in_turn = chain.from_iterable(zip_longest(*blamed))
    return list(dict.fromkeys(rank for rank in in_turn if rank is not None))[:_MOST_SINGLED_OUT]


def singled_out(scene: Scene) -> list[int]:
    """The ranks that findings name, then those whose process uses far more than the others'."""
    return scene.views[0].state.once("ranks singled out", lambda: _singled_out(scene))


def _singled_out(scene: Scene) -> list[int]:
    ranks = named_ranks(scene)
    systems = {
        worker.stream.rank: beat.system for worker in scene.live.workers if (beat := worker.stream.heartbeat)
    }
    for figure in _STEADY_FIGURES:
        now = {rank: system[figure] for rank, system in systems.items() if figure in system}
        if now and (highest := max(now.values())) > _STANDS_OUT * median_low(now.values()):
            ranks.append(min(rank for rank, value in now.items() if value >= _AS_HIGH * highest))
    return list(dict.fromkeys(ranks))[:_MOST_SINGLED_OUT]


def chosen_ranks(scene: Scene) -> list[int]:
    """Those of the viewer's that get a curve."""
    present = set(scene.history.ranks)
    return [rank for rank in dict.fromkeys(scene.choices.ranks) if rank in present][:MOST_CURVES]


def with_samples(wanted: Iterable[int], ranks: Sequence[int], count: int) -> list[int]:
    """Adds up to `count` evenly spaced ranks. They do not depend on any value, so they never hop."""
    shown = list(dict.fromkeys(wanted))
    for place in range(count):
        start = place * (len(ranks) - MOST_CURVES) // max(count - 1, 1)
        taken = {rank % MOST_CURVES for rank in shown}
        shown += [rank for rank in ranks[start : start + MOST_CURVES] if rank % MOST_CURVES not in taken][:1]
    return shown


def ranks_for_curves(scene: Scene) -> list[int]:
    """What "per rank" chooses: all, or else those that findings name and a sample of the others."""
    ranks = scene.history.ranks
    if len(ranks) <= MOST_CURVES:
        return ranks
    named = named_ranks(scene)
    return sorted(with_samples(named, ranks, MOST_CURVES - len(named)))


def ranks_in_system(scene: Scene) -> list[int]:
    """The same on all of its plots. Those that keep their own colour in a clash come first."""
    ranks = scene.history.ranks
    if len(ranks) <= MOST_CURVES:
        return ranks
    wanted = list(dict.fromkeys([*singled_out(scene), *chosen_ranks(scene)]))
    return with_samples(wanted, ranks, max(min(_SAMPLES, MOST_CURVES - len(wanted)), 0))
