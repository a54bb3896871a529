"""Where did the run's time go? One bar for all of it, whatever steps are in view."""

from ... import wording
from ...analysis import rank_time as parts, timing
from ...analysis.rank_time import Part
from ...analysis.time_spent import MOST_RANKS, ROLLOUTS, TimeSpent, read_ahead
from ...run.time_spent import time_spent_of
from .. import theme
from ..scene import Content, Scene

_MOST_IN_LEGEND = 6
_WORTH_A_WORD = 0.15  # of the time since the first step
_WORTH_A_WORD_UNNAMED = 0.25  # of the run


def _hatched(colour: str) -> str:
    return f"repeating-linear-gradient(135deg, {colour} 0 2px, transparent 2px 4px)"


# A wait has the colour that it has in the ranks' bars. Hatching is time in which no job ran.
_LOOKS = {
    parts.START_UP: ("#b4a884", "until the first step, with its compilation"),
    parts.TRAINING: (theme.BLUE, "the steps, less their waits and your phases"),
    parts.DATA: (theme.ORANGE, "within steps"),
    parts.RANKS: (theme.WAIT, "within steps"),
    parts.COLLECTION: (theme.RED, "within steps and between them"),
    parts.RECOMPILATION: ("#78549c", "after the first step"),
    ROLLOUTS: (theme.SKY, "acting between updates, without gradients"),
    parts.INFERENCE: (theme.SKY, "forwards without gradients, between steps"),
    parts.VALIDATION: (theme.GREEN, "between steps"),
    parts.CHECKPOINTS: (theme.PURPLE, "between steps"),
    parts.PAUSED: (_hatched(theme.GREY + "55"), "the Publisher was open and not in use"),
    parts.DOWNTIME: (_hatched(theme.GREY), "between attempts"),
    parts.REDONE: ("#c03c78", "steps that a restart superseded"),
    parts.OTHER: (theme.UNEXPLAINED, "not measured. pub.phase() gives it a name"),
}


def _spent(scene: Scene) -> TimeSpent | None:
    """Sums of a part of the history would call the rest of its time unmeasured."""
    view = scene.views[0]
    return None if view.state.lacks_past or view.summaries.puts_off(read_ahead) else time_spent_of(view.state)


def time_spent(scene: Scene) -> Content | None:
    if (spent := _spent(scene)) is None or spent.seconds.keys() <= {parts.OTHER}:
        return None
    whole, labels = sum(spent.seconds.values()), spent.labels
    phases = [*timing.work_phases(scene.history), *(part.name for part in spent.seconds if part.is_phase)]
    colours = theme.phase_colours(list(dict.fromkeys(phases)))
    named = sorted(spent.seconds, key=spent.seconds.__getitem__, reverse=True)[:_MOST_IN_LEGEND]
    pieces, legend = [], []
    for part, seconds in spent.seconds.items():
        colour, meaning = (colours[part.name], "your phase") if part.is_phase else _LOOKS[part]
        share = wording.percent(seconds / whole)
        tip = f"{labels[part]}: {wording.duration(seconds)}, {share}\n{meaning}"
        pieces.append({"share": seconds / whole, "colour": colour, "tip": tip})
        if part in named and seconds / whole >= 0.01:
            legend.append((f"{labels[part]} {share}", colour))
    index = scene.history.attempt_index
    attempts = len(index.launches) - len(index.reopenings)
    note = wording.duration(whole) + (f" over {attempts:,} attempts" if attempts > 1 else "")
    stopped = sum(spent.seconds.get(part, 0.0) for part in (parts.PAUSED, parts.DOWNTIME))
    if (ran := wording.duration(whole - stopped)) != wording.duration(whole):  # which is what the header says
        note += f", of which it ran {ran}"
    note += f"; by {MOST_RANKS} of the ranks" if spent.is_sampled else ""
    return Content("Where the time went", note=note, legend=legend, data=pieces)


def left_out_of_steps(scene: Scene) -> str:
    """What bars of steps do not show, if that is much."""
    if (spent := _spent(scene)) is None:
        return ""
    stopped = sum(spent.seconds.get(part, 0.0) for part in (parts.START_UP, parts.PAUSED, parts.DOWNTIME))
    between: dict[Part, float] = {
        part: seconds for part, seconds in spent.between_steps.items() if part in spent.seconds
    }
    running, seconds = sum(spent.seconds.values()) - stopped, sum(between.values())
    if seconds < max(_WORTH_A_WORD * running, 0.5):
        return ""
    main = sorted((part for part in between if between[part] >= seconds / 4), key=lambda part: -between[part])
    main = main[:2] or list(between)
    is_named = len(main) <= 2 and parts.OTHER not in main
    what = wording.joined([spent.labels[part] for part in main], "and") if is_named else "time outside steps"
    share = sum(spent.seconds[part] for part in main) / sum(spent.seconds.values())
    if not is_named and share < _WORTH_A_WORD_UNNAMED:
        return ""
    return f"leaves out {what} ({wording.percent(share)} of the run)"
