"""Where does each rank's step go? One stacked bar a rank."""

from collections.abc import Sequence

import numpy as np

from ... import metric_names as names, wording
from ...analysis import timing
from ...analysis.engine.windows import Indices
from ...analysis.stages import stages_at
from ...history.points import Floats
from ...run.covered_steps import last_steps_taken
from .. import theme
from ..scene import Content, Scene
from ..source import Source
from .rank_choice import named_ranks, steps_note, steps_shown
from .rank_styles import rank_colours
from .time_spent import left_out_of_steps

_MOST_BARS = 8
NO_PHASES = ("No phase is timed.", "tw.watch(pub, model, optimizer)")


def phases(scene: Scene) -> Content | None:
    history, steps = scene.history, steps_shown(scene)
    title = "Where each rank's step goes" if scene.has_several_ranks else "Where the step goes"
    if history.span(names.STEP_TIME) is None:
        return None  # the Overview says what would time the steps
    if not (timing.work_phases(history) or timing.sees_waits(history)):
        return Content(title, empty=NO_PHASES)
    steps = last_steps_taken(history) if steps.is_empty else steps
    spent, rest = timing.phase_means(history, steps.first, steps.last)
    counts = np.array([steps.counts_for(rank) for rank in history.ranks])
    timed, note = np.flatnonzero(counts & ~np.isnan(rest)), steps_note(scene, steps)
    if not len(timed):
        which = "This step was not" if steps.first == steps.last else "None of these steps was"
        return Content(title, note=note, empty=(f"{which} timed.", ""))

    # Waits go last, so that the ranks' own work lines up from the left.
    waits = [spent.pop("wait")] if "wait" in spent else []
    looks = theme.phase_colours(list(timing.work_phases(history)))
    legend = [*((phase, looks[phase]) for phase in spent), ("other", theme.UNEXPLAINED)]
    busy, left_out = [*spent.values(), rest], left_out_of_steps(scene)
    if names.BETWEEN_STEPS in history.metrics:
        # A rank that saves or validates alone would have the shortest bar, while the others wait for it.
        between = timing.between_means(history, steps.first, steps.last)
        if np.ptp(between[timed]) > timing.noise(np.sum([*busy, between], axis=0)[timed]).max():
            legend.append(("between steps", theme.BETWEEN_STEPS))
            busy, left_out = [*busy, between], ""
    legend += [("wait", theme.WAIT)] if waits else []
    columns = {history.ranks[column]: column for column in timed.tolist()}
    wanted, colours = [*named_ranks(scene)[:2], *scene.choices.ranks], rank_colours(scene)
    levels = _levels(np.sum(busy, axis=0)[timed], stages_at(history, steps.last).places[timed])
    bars = []
    for rank in _worth_showing(list(columns), levels, wanted):
        values = [float(times[columns[rank]]) for times in (*busy, *waits)]
        total = wording.duration(sum(values) / 1000)
        bars.append({"rank": rank, "values": values, "total": total, "colour": colours.get(rank)})
    if len(bars) < len(timed):
        note += f"; {len(bars)} of {len(timed):,} ranks" + (", slow ones first" if levels.max() > 0 else "")
    note = "; ".join(filter(None, (note, left_out)))
    view = scene.views[0]
    source = Source("phases", view.key, view.label, "", meaning=steps_note(scene, steps))
    return Content(title, note=note, legend=legend, data=bars, source=source)


def _levels(worked: Floats, stages: Indices) -> Floats:
    """How much slower than its stage's median each rank is, in steps of what is only noise."""
    typical = np.empty(len(worked))
    for stage in np.unique(stages):
        typical[stages == stage] = np.median(worked[stages == stage])
    return np.trunc((worked - typical) / timing.noise(typical))


def _worth_showing(ranks: list[int], levels: Floats, wanted: Sequence[int]) -> list[int]:
    """Those that are clearly slow come first. The others go by number, so that the bars hold still."""
    if len(ranks) <= _MOST_BARS:
        return ranks
    in_order = [ranks[at] for at in np.argsort(-np.maximum(levels, 0), kind="stable")]
    slowest, median, fastest = (ranks[at] for at in (levels.argmax(), abs(levels).argmin(), levels.argmin()))
    present = set(ranks)
    by_interest = dict.fromkeys([slowest, *wanted, median, fastest, *in_order])
    shown = [rank for rank in by_interest if rank in present][:_MOST_BARS]
    return [rank for rank in in_order if rank in shown]
