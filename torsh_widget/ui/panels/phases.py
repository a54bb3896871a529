"""Where does each rank's step go? One stacked bar a rank."""

from ... import names, wording
from ...analysis import timing
from .. import theme
from ..scene import Content, Scene
from .speed import NO_STEPS

RECENT_STEPS = 50
_MOST_BARS = 8
_REST = "other"


class PhasesPanel:
    kind = "bars"

    def content(self, scene: Scene) -> Content:
        history = scene.history
        title = "Where each rank's step goes" if scene.has_several_ranks else "Where the step goes"
        span = history.span(names.STEP_TIME)
        if span is None:
            return Content(title, empty=NO_STEPS)
        if not timing.phases(history) and names.COMPUTE_TIME not in history.metrics:
            return Content(title, empty=("No phase is timed.", "tw.watch(pub, model, optimizer)"))

        first = span[1] - RECENT_STEPS + 1
        timed = {
            rank: means
            for rank in history.ranks
            if (means := timing.phase_means(history, rank, first, span[1]))
        }
        if not timed:
            return Content(title, empty=NO_STEPS)
        own = {
            rank: sum(phases.values()) + rest - phases.get("wait", 0)
            for rank, (phases, rest) in timed.items()
        }
        shown = _worth_showing(own, scene.choices.rank)
        order = list(dict.fromkeys(phase for phases, _ in timed.values() for phase in phases))
        colours = theme.phase_colours(order)
        # Waits go last, so that the ranks' own work lines up from the left.
        legend = [(phase, colours[phase]) for phase in order if phase != "wait"] + [
            (_REST, theme.UNEXPLAINED)
        ]
        legend += [("wait", colours["wait"])] * ("wait" in order)

        bars = []
        for rank in shown:
            phases, rest = timed[rank]
            values = [phases[phase] for phase in order if phase != "wait"] + [rest]
            values += [phases["wait"]] if "wait" in phases else []
            bars.append({"rank": rank, "values": values, "total": wording.duration(sum(values) / 1000)})
        note = f"last {wording.count(min(RECENT_STEPS, span[1] - span[0] + 1), 'step')}"
        if len(shown) < len(timed):
            note = f"slowest, median and fastest of {len(timed):,}"
        return Content(title, note=note, legend=legend, data=bars)


def _worth_showing(own_times: dict[int, float], highlighted: int | None) -> list[int]:
    if len(own_times) <= _MOST_BARS:
        return sorted(own_times)
    slowest_first = sorted(own_times, key=lambda rank: -own_times[rank])
    wanted = [highlighted, slowest_first[len(slowest_first) // 2], slowest_first[-1], *slowest_first]
    chosen = [rank for rank in dict.fromkeys(wanted) if rank in own_times][:_MOST_BARS]
    return [rank for rank in slowest_first if rank in chosen]
