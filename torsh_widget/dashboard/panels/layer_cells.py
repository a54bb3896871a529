"""The values behind the map of layers. The page picks and colours them, so that it can without the kernel."""

import zlib
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...history.buckets import Columns, bucket_width
from ...history.layers import layer_span
from ...history.points import Floats, Steps
from ...history.spans import Span
from ...history.store import History
from ...history.summaries.layer_buckets import LayerBuckets, layers_of, neighbours
from ...history.summaries.pyramid import joined
from ...history.summary_store import Watermark
from ..scene import Content, Panel, RunView, Scene
from .layer_choice import calm_until, sampled_view

_MOST_CELLS, _TIMES_IN_REPORT = 1 << 15, 4  # layers times columns
_LEAST_COLUMNS, _MOST_COLUMNS = 32, 512
# The arrays go to the page in slices, of which a new sample changes only the last. Sending them whole would
# use up the bytes that `widget/pacing.py` allows while a cell runs.
_SLICES = 16
_VIEWS_KEPT = 4  # viewers of one run may each have zoomed elsewhere
_OF_RANKS = "count", "first_step", "last_step"
_NAN, _INFINITE = 1, 2  # see `static/layer_cells.js`


class Cells(NamedTuple):
    steps: list[tuple[Steps, Steps]]  # for each rank, the first and last step of each bucket that it sampled
    spacing: int  # how many steps apart the samples usually are at most, in the whole run
    contents: dict[str, Any]  # tells the page what the slices hold
    slices: list[dict[str, bytes]]


class _Request(NamedTuple):
    steps: Span
    neighbours: tuple[int, ...]
    most_columns: int
    calm_until: int


@dataclass
class _Kept:
    """Most refreshes bring rows but no sample, and then the cells are as they were."""

    summary: LayerBuckets
    watermark: Watermark = field(default_factory=Watermark)
    cells: dict[_Request, Cells] = field(default_factory=dict)


def cells_in_view(scene: Scene, view: RunView) -> Cells:
    question = f"layers in {view.steps}, {scene.is_report}, {scene.with_findings}"
    return view.state.once(question, lambda: _kept_cells(scene, view))


def _kept_cells(scene: Scene, view: RunView) -> Cells:
    history, layers = view.history, layers_of(view.history)
    span = layer_span(history) or (0, 0)
    kept = history.summary(layers, lambda: _Kept(LayerBuckets(layers)))
    if history.changed_from(kept.watermark) <= span[1]:
        kept.cells.clear()
    most = min(max(_MOST_CELLS // sum(layers.sizes), _LEAST_COLUMNS), _MOST_COLUMNS)
    most *= _TIMES_IN_REPORT if scene.is_report else 1
    first, last = (min(max(step, span[0]), span[1]) for step in view.steps)
    request = _Request((first, last), neighbours(history, (first, last)), most, calm_until(scene, view))
    if request not in kept.cells:
        cells = _cells(history, kept.summary, span, request)
        kept.cells = dict([*kept.cells.items(), (request, cells)][-_VIEWS_KEPT:])
    return kept.cells[request]


def _cells(history: History, summary: LayerBuckets, span: Span, request: _Request) -> Cells:
    read, most = partial(summary.buckets, history, span), request.most_columns
    width = bucket_width(*request.steps, most)
    buckets = read(*request.steps, width)
    # Samples come in bursts, so that many may share a bucket although all would fit.
    is_few = width > 1 and buckets["count"].max(axis=1).sum() <= most
    if is_few and len((singles := read(*request.steps, 1))["step"]) <= most:
        buckets, width = singles, 1
    first, last = (step // width for step in request.steps)
    beside = sorted({step // width for step in request.neighbours})
    buckets = joined(
        [
            *(read(at * width, at * width, width) for at in beside if at < first),
            buckets,
            *(read(at * width, at * width, width) for at in beside if at > last),
        ]
    )
    arrays, usual = _arrays(buckets, width), _narrowed(summary.usual(history, span, request.calm_until))
    size = (most + len(beside)) // _SLICES + 1
    slices = [
        {name: array[at * size : (at + 1) * size].tobytes() for name, array in arrays.items()}
        for at in range(_SLICES)
    ]
    contents = {name: list(buckets[name].T) for name in _OF_RANKS} | {
        "layers": summary.layers._asdict(),
        "step": buckets["step"],
        "width": width,
        "types": {name: array.dtype.name for name, array in (arrays | {"usual": usual}).items()},
        "usual": usual.tobytes(),
        "slices": _SLICES,
        # The page redraws when this part changes, so it must change with the slices.
        "checksum": [zlib.crc32(np.ascontiguousarray(array).data) for array in arrays.values()],
    }
    return Cells(_by_rank(buckets), _spacing(read(*span, bucket_width(*span, most))), contents, slices)


def _spacing(buckets: Columns) -> int:
    """The second longest distance between samples, as the longest may be where the sampling stopped."""
    spacing = 1
    for first, last in _by_rank(buckets):
        gaps = np.sort(first[1:] - last[:-1])
        spacing = max([spacing, *gaps[-2:][:1].tolist()])
    return spacing


def _by_rank(buckets: Columns) -> list[tuple[Steps, Steps]]:
    columns = zip(*(buckets[name].T for name in _OF_RANKS), strict=True)
    return [(first[count > 0], last[count > 0]) for count, first, last in columns]


def _arrays(buckets: Columns, width: int) -> Columns:
    """What would tell nothing is left out: the extremes of single samples, and "bad" in a sound run."""
    is_bad = buckets["bad"] != 0
    arrays = {name: _narrowed(buckets[name]) for name in (("high", "low") if width > 1 else ("high",))}
    if is_bad.any():
        arrays["bad"] = np.select([np.isnan(buckets["bad"]), is_bad], [_NAN, _INFINITE]).astype("u1")
    if width > 1:
        kind = np.min_scalar_type(width - 1).newbyteorder("<") if width <= 1 << 32 else np.dtype("<f8")
        for name in list(arrays):
            arrays[f"{name}_offset"] = (buckets[f"{name}_step"] - buckets["step"][:, None, None]).astype(kind)
    return arrays


def _narrowed(values: Floats) -> np.ndarray:
    """Norms are measured in float32, but a ratio of two can lie beyond its range."""
    limits = np.finfo(np.float32)
    is_beyond = (values > limits.max) | ((values > 0) & (values < limits.tiny))
    return values.astype("<f8" if is_beyond.any() else "<f4")


def _part(number: int | None, scene: Scene) -> Content | None:
    if (view := sampled_view(scene)) is None:
        return None
    cells = cells_in_view(scene, view)
    return Content("", data=cells.contents if number is None else cells.slices[number])


PARTS = {"layer_cells": Panel("data", partial(_part, None))} | {
    f"layer_cells:{number}": Panel("data", partial(_part, number)) for number in range(_SLICES)
}
