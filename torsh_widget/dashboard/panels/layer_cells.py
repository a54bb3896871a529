"""The values behind the map of layers. The page picks and colours them, so that it can without the kernel."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...history.buckets import Columns, bucket_width
from ...history.layers import layer_span
from ...history.points import Floats, Steps
from ...history.summaries.layer_buckets import LayerBuckets, layers_of, with_neighbours
from ...history.summary_store import Watermark
from ..scene import Content, RunView, Scene
from .layer_choice import calm_until, sampled_view

_MOST_CELLS, _TIMES_IN_REPORT = 1 << 15, 4  # layers times columns
_LEAST_COLUMNS, _MOST_COLUMNS = 32, 512
_VIEWS_KEPT = 4  # viewers of one run may each have zoomed elsewhere
_OF_RANKS = "count", "first_step", "last_step"
_NAN, _INFINITE = 1, 2  # see `static/layer_cells.js`


@dataclass
class Cells:
    buckets: Columns  # only their steps and counts
    data: dict[str, Any]  # for the page
    spacing: int  # how many steps apart the samples usually are at most, in the whole run


@dataclass
class _Kept:
    """Most refreshes bring rows but no sample, and then the cells are as they were."""

    summary: LayerBuckets
    watermark: Watermark = field(default_factory=Watermark)
    cells: dict[object, Cells] = field(default_factory=dict)


def cells_in_view(scene: Scene, view: RunView) -> Cells:
    history, layers = view.history, layers_of(view.history)
    span = layer_span(history) or (0, 0)
    kept = history.summary(layers, lambda: _Kept(LayerBuckets(layers)))
    if history.changed_from(kept.watermark) <= span[1]:
        kept.cells.clear()
    most = min(max(_MOST_CELLS // sum(layers.sizes), _LEAST_COLUMNS), _MOST_COLUMNS)
    most *= _TIMES_IN_REPORT if scene.is_report else 1
    first, last = max(view.steps[0], span[0]), min(view.steps[1], span[1])
    width, until = bucket_width(min(first, last), last, most), calm_until(scene, view)
    steps = with_neighbours(history, (min(first, last), last))
    if (key := (steps, width, most, until)) not in kept.cells:
        buckets = kept.summary.buckets(history, span, *steps, width)
        # Samples come in bursts, so that many may share a bucket although all would fit.
        if width > 1 and buckets["count"].max(axis=1).sum() <= most:
            buckets, width = kept.summary.buckets(history, span, *steps, 1), 1
        usual = kept.summary.usual(history, span, until)
        data = _for_page(buckets, width) | {"usual": _packed(usual), "layers": layers._asdict()}
        light = {name: buckets[name] for name in _OF_RANKS}
        cells = Cells(
            light, data, _spacing(kept.summary.buckets(history, span, *span, bucket_width(*span, most)))
        )
        kept.cells = dict([*kept.cells.items(), (key, cells)][-_VIEWS_KEPT:])
    return kept.cells[key]


def _spacing(buckets: Columns) -> int:
    """The second longest distance between samples, as the longest may be where the sampling stopped."""
    spacing = 1
    for first, last in by_rank(buckets):
        gaps = np.sort(first[1:] - last[:-1])
        spacing = max([spacing, *gaps[-2:][:1].tolist()])
    return spacing


def by_rank(buckets: Columns) -> list[tuple[Steps, Steps]]:
    """The first and the last step of each bucket in which a rank has samples."""
    columns = zip(buckets["count"].T, buckets["first_step"].T, buckets["last_step"].T, strict=True)
    return [(first[count > 0], last[count > 0]) for count, first, last in columns]


def _for_page(buckets: Columns, width: int) -> dict[str, Any]:
    """What would tell nothing is left out: the extremes of single samples, and "bad" in a sound run."""
    is_bad = buckets["bad"] != 0
    arrays = {"high": buckets["high"]}
    if is_bad.any():
        arrays["bad"] = np.where(np.isnan(buckets["bad"]), _NAN, _INFINITE * is_bad).astype(np.uint8)
    if width > 1:
        arrays["low"] = buckets["low"]
        kind = np.min_scalar_type(width - 1) if width <= 1 << 32 else np.dtype(np.float64)
        for name in list(arrays):
            arrays[f"{name}_offset"] = (buckets[f"{name}_step"] - buckets["step"][:, None, None]).astype(kind)
    of_ranks = {name: list(buckets[name].T) for name in _OF_RANKS}
    packed = {name: _packed(array) for name, array in arrays.items()}
    return of_ranks | {"step": buckets["step"], "width": width, "arrays": packed}


def _packed(array: Floats) -> tuple[str, bytes]:
    """Norms are measured in float32. Only a ratio of two can lie beyond its range."""
    if array.dtype == np.float64:
        limits = np.finfo(np.float32)
        if not ((array > limits.max) | ((array > 0) & (array < limits.tiny))).any():
            array = array.astype(np.float32)
    return array.dtype.name, array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def layer_cells(scene: Scene) -> Content | None:
    """A part of its own, which is sent again only when there is a new sample."""
    view = sampled_view(scene)
    return None if view is None else Content("", data=cells_in_view(scene, view).data)
