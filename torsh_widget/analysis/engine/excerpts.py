"""Short ranges of a metric's exact values, for a rule that has found something and needs the detail."""

import numpy as np

from ...history.epoch_steps import counts_epochs, grid_by_training_step
from ...history.points import Points
from ...history.store import History
from ...history.summary_store import Watermark

_MOST_EXCERPTS = 32


class _Excerpts:
    def __init__(self) -> None:
        self.watermark = Watermark()
        self.kept: dict[tuple[str, int, int], Points] = {}


def excerpt(history: History, metric: str, first: int, last: int) -> Points:
    """The finite means over ranks. They are kept until their steps change, so a refresh reads none again."""
    store = history.summary("excerpts", _Excerpts)
    changed = history.summaries.peek(store.watermark)
    store.kept = {key: points for key, points in [*store.kept.items()][-_MOST_EXCERPTS:] if key[2] < changed}
    history.changed_from(store.watermark)
    if (key := (metric, first, last)) not in store.kept:
        if metric in counts_epochs(history):
            points = grid_by_training_step(history, metric, first, last).combined().mean
        else:
            points = history.across_ranks(metric, first, last).mean
        store.kept[key] = points.take(np.isfinite(points.values))
    return store.kept[key]
