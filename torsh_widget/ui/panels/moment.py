"""The headline figures as they were at a step that the user clicked."""

import numpy as np

from ... import names, wording
from ...analysis import timing
from ...analysis.progress import RECENT_STEPS
from ...history.points import Points
from ..quantities import Logged
from ..scene import Scene
from .learning import loss_metric, validation_metric


def figures_at(scene: Scene, step: int) -> dict[str, str]:
    history, first = scene.history, step - RECENT_STEPS + 1

    def newest(metric: str | None) -> float | None:
        if metric is None or (span := history.span(metric)) is None:
            return None
        reach = 1
        while not len((points := Logged(metric).read(history, step - reach + 1, step).mean).steps):
            if step - reach < span[0]:
                return None
            reach *= 8
        return float(points.values[-1])

    def mean(points: Points) -> float | None:
        values = points.values[np.isfinite(points.values)]
        return float(values.mean()) if len(values) else None

    figures = {
        names.loss_label(loss_metric(history)): (newest(loss_metric(history)), wording.number),
        "val loss": (newest(validation_metric(history)), wording.number),
        "samples/s": (mean(Logged(names.THROUGHPUT).read(history, first, step).mean), wording.number),
        "step time": (
            mean(Logged(names.STEP_TIME).read(history, first, step).mean),
            lambda milliseconds: wording.duration(milliseconds / 1000),
        ),
        "balance": (mean(timing.balance(history, first, step)), "{:.0%}".format),
    }
    return {label: show(value) for label, (value, show) in figures.items() if value is not None}
