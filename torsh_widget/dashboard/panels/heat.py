"""Which rank holds it back, and since when? A heat map of ranks by steps."""

import math

import numpy as np

from ... import metric_names as names, wording
from ...analysis import timing
from ...analysis.broken_steps import Broken, watched_metrics
from ...history.buckets import Columns, bucket_width
from ...history.points import Floats
from ...history.summaries.logged import Logged
from .. import theme
from ..quantities import ByRank
from ..scene import Content, Scene
from ..source import OWN_TIME, Source
from .curves import EXACT_BUCKETS, marks
from .heat_cells import by_ends_of_steps, cells_of, placed
from .rank_styles import rank_colours
from .speed import NO_STEPS, unmeasured

_MOST_COLUMNS = 128
_MOST_ROWS = 32


def _broken_metrics(scene: Scene, shown: str | None) -> tuple[str, ...]:
    """Those of the loss, the gradient norms and the map's own metric that are not finite somewhere in view.

    The line plots' summaries tell, so a healthy run needs none by rank.
    """
    view = scene.views[0]
    watched = [name for kind in watched_metrics(scene.history) for name in kind]
    return tuple(
        name
        for name in dict.fromkeys([*watched, shown] if shown else watched)
        if not np.isfinite(
            view.summaries.buckets(Logged(name), view.steps, EXACT_BUCKETS * scene.detail)[0]["bad"]
        ).all()
    )


def _with_blanks(cells: Columns, broken: Columns, group: int) -> Columns:
    """A broken cell that has no finite value is added as NaN, so that it too has a tooltip."""
    places = [
        zip(one["step"].tolist(), (one["rank"] // group).tolist(), strict=True) for one in (cells, broken)
    ]
    known = set(places[0])
    is_blank = np.array([place not in known for place in places[1]], bool)
    blanks = broken | {"value": np.full(len(is_blank), np.nan)}
    return {name: np.concatenate([column, blanks[name][is_blank]]) for name, column in cells.items()}


def heat_map(scene: Scene, *, choosable: bool) -> Content | None:
    if not scene.has_several_ranks:
        return None
    history, chosen = scene.history, scene.choices.heat_metric
    metric = chosen if choosable and chosen in history.metrics else None
    own, default = ("Own time", None) if timing.sees_waits(history) else ("Step time", names.STEP_TIME)
    content = Content(f"{own} by rank")
    if metric is not None:
        content.title = f"{metric} by rank"
    if metric is None and names.STEP_TIME not in history.metrics:
        return Content(content.title, empty=unmeasured(scene, NO_STEPS)) if choosable else None

    rank_count = max(scene.live.world, history.ranks[-1] + 1)
    group = bucket_width(0, rank_count - 1, _MOST_ROWS)
    width = bucket_width(*scene.views[0].steps, _MOST_COLUMNS * min(scene.detail, 4))
    cells, rows = (
        cells_of(scene.views[0], ByRank(metric or default), group, width),
        math.ceil(rank_count / group),
    )
    low, high = _colour_range(cells["value"], cells["rank"] // group)
    content.note = f"highest of each {group} ranks" if group > 1 else ""
    content.sources = marks(scene, ("straggler", "imbalance", "stage_imbalance"))
    broken = {name: column[:0] for name, column in cells.items()}
    if culprits := _broken_metrics(scene, metric):
        shares = cells_of(scene.views[0], Broken(culprits), group, width)
        broken = {name: column[shares["value"] > 0] for name, column in shares.items()}
        cells = _with_blanks(cells, broken, group)
    axis = by_ends_of_steps(scene.views[0], width)
    content.sources["cells"] = placed(axis, cells, group)
    content.sources["broken"] = placed(axis, broken, group)
    content.legend = [("NaN", theme.RED)] if len(broken["step"]) else []
    content.properties = {
        "y": {"start": rows * group - 0.5, "end": -0.5},
        "rank_ticks": {"ticks": list(range(0, rank_count, bucket_width(0, rank_count - 1, 8)))},
        "colours": {"low": low, "high": high},
        "cell": {"height": {"value": group * (0.9 if rows <= 16 else 1)}},
        "broken_cell": {"height": {"value": group * (0.4 if rows <= 16 else 1)}},
    }
    unit = " ms" if metric is None or metric.endswith("_ms") else ""
    scale = [wording.number(low), wording.number(high) + unit]
    view, shown = scene.views[0], metric or default
    is_whole = (
        group == 1 and not culprits and not scene.lacks_past and bool((cells["step"] == cells["last"]).all())
    )
    content.source = Source(
        "by_rank",
        view.key,
        view.label,
        shown or "own_time_ms",
        meaning="logged" if shown else OWN_TIME,
        is_whole=is_whole,
        window=scene.choices.window,
    )
    content.data = {
        "own": own,
        "choosable": choosable,
        "scale": scale,
        "group": group,
        "colours": rank_colours(scene),
        # What a tooltip needs, to say what a cell is.
        "name": metric or own.lower(),
        "unit": unit,
        "rank_count": rank_count,
        "broken": " or ".join(culprits),
    }
    return content


def _colour_range(values: Floats, rows: np.ndarray) -> tuple[float, float]:
    """Wide enough that an even job stays pale, and not stretched by one slow warm-up step."""
    if not len(values):
        return 0.0, 1.0
    in_order = values[np.lexsort((values, rows))]
    sizes = np.unique(rows, return_counts=True)[1]
    high = float(in_order[np.cumsum(sizes) - 1 - sizes // 10].max())
    low = min(float(np.sort(values)[len(values) // 20]), high)
    reach = max(high - low, abs(low) * 0.75) or 1.0
    return low - min(reach, abs(low)) * 0.1, low + reach * 1.1
