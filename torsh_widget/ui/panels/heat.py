"""Which rank holds it back, and since when? A heat map of ranks by steps."""

import math

import numpy as np

from ... import names, wording
from ...analysis import timing
from ...history.buckets import Columns, Summary, bucket_means, bucket_width
from ...history.points import Floats
from ...history.store import History
from ..scene import Content, Scene
from .curves import marks, step_axis
from .speed import NO_STEPS

_MOST_COLUMNS = 128
_MOST_ROWS = 32


class HeatPanel:
    kind = "heat"

    def __init__(self, *, choosable: bool) -> None:
        self._choosable = choosable
        self._metric: str | None = None
        self._ranks_a_row = 1
        self._summary = Summary(self._cells, _MOST_COLUMNS)

    def _cells(self, history: History, first: int, width: int) -> Columns:
        """A row of several ranks shows their highest value, so that one slow rank stays visible."""
        steps, ranks, values = [np.empty(0, np.int64)], [np.empty(0, np.int64)], [np.empty(0)]
        for rank in history.ranks:
            metric = self._metric
            points = (
                timing.own_time(history, rank, first)
                if metric is None
                else history.points(metric, rank, first)
            )
            means = bucket_means(points, width)
            steps.append(means.steps)
            ranks.append(np.full(len(means.steps), rank))
            values.append(means.values)
        step, rank_of, value = np.concatenate(steps), np.concatenate(ranks), np.concatenate(values)
        row = rank_of // self._ranks_a_row
        order = np.lexsort((-value, row, step))
        is_first = (np.diff(step[order], prepend=step[order][:1] - 1) != 0) | (
            np.diff(row[order], prepend=-1) != 0
        )
        kept = order[is_first]
        return {"step": step[kept], "rank": rank_of[kept], "value": value[kept]}

    def content(self, scene: Scene) -> Content | None:
        if not scene.has_several_ranks:
            return None
        history = scene.history
        chosen = scene.choices.heat_metric if self._choosable else None
        self._metric = chosen if chosen in history.metrics else None
        own = "Own time" if timing.sees_waits(history) else "Step time"
        content = Content(f"{own} by rank")
        content.data = {"own": own, "metrics": sorted(history.metrics) if self._choosable else None}
        if self._metric is None and names.STEP_TIME not in history.metrics:
            content.empty = NO_STEPS
            return content

        rank_count = max(scene.live.world, history.ranks[-1] + 1)
        group = self._ranks_a_row = bucket_width(0, rank_count - 1, _MOST_ROWS)
        cells = self._summary.columns(history, (self._metric, group))
        width, row = self._summary.width, cells["rank"] // group
        low, high = _colour_range(cells["value"], row)
        rows = math.ceil(rank_count / group)
        tick_gap = bucket_width(0, rank_count - 1, 8)
        content.note = f"highest of each {group} ranks" if group > 1 else ""
        content.sources = marks(scene, ("straggler", "imbalance"), -0.5 + rows * group * 0.03)
        content.sources["cells"] = {
            **cells,
            "x": cells["step"] + (width - 1) / 2,
            "y": row * group + (group - 1) / 2,
        }
        content.properties = {
            "x": step_axis(scene),
            "y": {"start": rows * group - 0.5, "end": -0.5},
            "rank_ticks": {"ticks": list(range(0, rank_count, tick_gap))},
            "colours": {"low": low, "high": high},
            "cell": {"width": {"value": width}, "height": {"value": group * (0.9 if rows <= 16 else 1)}},
        }
        unit = " ms" if self._metric is None or self._metric.endswith("_ms") else ""
        content.data |= {"scale": [wording.number(low), wording.number(high) + unit], "group": group}
        return content


def _colour_range(values: Floats, rows: np.ndarray) -> tuple[float, float]:
    """Wide enough that noise stays quiet, and not stretched by one slow warm-up step."""
    if not len(values):
        return 0.0, 1.0
    high = max(float(np.quantile(values[rows == row], 0.9)) for row in np.unique(rows))
    low = min(float(np.quantile(values, 0.05)), high - abs(high) / 2)
    return (low, high + (high - low) * 0.1) if high > low else (low, low + 1)
