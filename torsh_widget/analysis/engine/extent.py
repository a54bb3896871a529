"""How long a run is meant to be, and how many epochs it has done."""

import math

from ... import metric_names as names
from ...history.store import History

_ASKED = 8  # ranks, which all have one plan


def plan(history: History) -> tuple[int, int, float]:
    """The newest training's total steps, total epochs and steps to an epoch. Each is 0 if not known."""
    plans = [stream.plan for launch in history.attempt_index.trainings[-1:] for stream in launch[:_ASKED]]
    return (
        max((one.total_steps or 0 for one in plans), default=0),
        max((one.total_epochs or 0 for one in plans), default=0),
        max((one.epoch_steps or 0.0 for one in plans), default=0.0),
    )


def planned_steps(history: History, until: int) -> float | None:
    """With only a total of epochs, it goes by how long those up to a step took."""
    steps, epochs, epoch_steps = plan(history)
    if steps or not epochs:
        return steps or None
    if epoch_steps:
        return epochs * epoch_steps
    done, span = epochs_done(history, until), history.span(names.EPOCH)
    # The epoch under way counts as whole, so that the estimate is never too long.
    return epochs * (until - span[0]) / (done + 1) if span and done >= 1 else None


def epochs_done(history: History, until: int) -> float:
    """Between the first step that has an epoch and this one."""
    if not (spans := history.spans(names.EPOCH)) or not (span := history.span(names.EPOCH, until=until)):
        return 0.0
    first, last = (history.points(names.EPOCH, min(spans), step, step).values for step in span)
    done = float(last[0] - first[0]) if len(first) and len(last) else 0.0
    return done if math.isfinite(done) else 0.0
