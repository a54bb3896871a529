"""Where does each rank's step go? One stacked bar a rank."""

from collections.abc import Sequence

from ... import names, wording
from ...analysis import timing
from .. import theme
from ..scene import Content, Scene
from .speed import NO_STEPS

RECENT_STEPS = 50
_MOST_BARS = 8


def recent_note(scene: Scene, last: int) -> str:
    steps = wording.count(min(RECENT_STEPS, last - scene.layers[0].run.span[0] + 1), "step")
    return f"last {steps}" if scene.choices.step is None else f"{steps} up to {last:,}"


def phases(scene: Scene) -> Content | None:
    history = scene.history
    title = "Where each rank's step goes" if scene.has_several_ranks else "Where the step goes"
    last = scene.last_step(names.STEP_TIME)
    if last is None:
        return None  # the throughput panel says what would time the steps
    if not timing.phases(history) and names.COMPUTE_TIME not in history.metrics:
        return Content(title, empty=("No phase is timed.", "tw.watch(pub, model, optimizer)"))
    means = {rank: timing.phase_means(history, rank, last - RECENT_STEPS + 1, last) for rank in history.ranks}
    timed = {rank: found for rank, found in means.items() if found is not None}
    if not timed:
        return Content(title, empty=NO_STEPS)

    order = list(next(iter(timed.values()))[0])
    work, waits = [phase for phase in order if phase != "wait"], ["wait"] * ("wait" in order)
    colours = theme.phase_colours(order)
    # Waits go last, so that the ranks' own work lines up from the left.
    legend = [(phase, colours[phase]) for phase in work] + [("other", theme.UNEXPLAINED)]
    legend += [(phase, colours[phase]) for phase in waits]
    own = {rank: [*map(spent.__getitem__, work), rest] for rank, (spent, rest) in timed.items()}
    bars = []
    for rank in _worth_showing({rank: sum(times) for rank, times in own.items()}, scene.choices.ranks):
        values = own[rank] + [timed[rank][0][phase] for phase in waits]
        bars.append({"rank": rank, "values": values, "total": wording.duration(sum(values) / 1000)})
    is_all = len(bars) == len(timed)
    note = recent_note(scene, last) if is_all else f"slowest, median and fastest of {len(timed):,}"
    return Content(title, note=note, legend=legend, data=bars)


def _worth_showing(own_times: dict[int, float], chosen: Sequence[int]) -> list[int]:
    if len(own_times) <= _MOST_BARS:
        return sorted(own_times)
    slowest_first = sorted(own_times, key=lambda rank: -own_times[rank])
    wanted = [
        slowest_first[0],
        *chosen,
        slowest_first[len(own_times) // 2],
        slowest_first[-1],
        *slowest_first,
    ]
    shown = [rank for rank in dict.fromkeys(wanted) if rank in own_times][:_MOST_BARS]
    return [rank for rank in slowest_first if rank in shown]
