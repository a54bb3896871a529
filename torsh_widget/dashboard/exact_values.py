"""Every value behind a plot, where the plot itself is drawn from summaries. See `static/plot_values.js`."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from .. import metric_names as names
from ..analysis.stages import all_stages
from ..errors import TorshWidgetError
from ..history.buckets import Columns
from ..history.epoch_steps import ByTrainingStep
from ..history.layers import FIGURES, layer_samples, layer_span
from ..history.points import NO_POINTS, Floats, Steps
from ..history.repeats import may_repeat, values_averaged
from ..history.store import History
from ..history.summaries.layer_buckets import parts_of
from ..history.summaries.layer_figure import LayerFigure
from ..history.summaries.logged import Logged
from ..history.summaries.pyramid import joined
from ..history.summaries.reader import Quantity
from .against import as_drawn, view_against
from .dashboard import Dashboard
from .panels.learning import superseded_attempts
from .panels.system import every_heartbeat
from .quantities import BalancePercent, ByRank, StepsASecond
from .scene import RunView, Scene
from .source import OWN_TIME, Source

MOST_VALUES = 1_000_000  # a spreadsheet has little more rows


class TooManyValuesError(TorshWidgetError):
    pass


class Request(msgspec.Struct):
    sources: list[Source]
    window: tuple[int, int] | None
    x_axis: str
    smoothing: float = 0.0
    layers: list[tuple[int, str]] = []  # of the map, by rank and name


class Series(NamedTuple):
    """Its columns are "step", "x" and "value", and perhaps "smooth", "low", "high" and "averaged"."""

    source: Source
    columns: Columns


class Allowance:
    """Ends a reading as soon as it has passed the limit."""

    def __init__(self, most: float) -> None:
        self._most, self._taken = most, 0

    def take(self, count: int) -> None:
        self._taken += count
        if self._taken > self._most:
            raise TooManyValuesError(f"over {self._most:,} values are in view")


def answer(dashboard: Dashboard, message: dict[str, Any], reply: Callable[..., None]) -> None:
    """A first reply goes out at once, so that the page can tell a long reading from a busy kernel."""
    reply([])
    try:
        request = msgspec.convert(message, Request)
        dashboard.choose({"window": request.window, "x_axis": request.x_axis})
        with dashboard.scene() as scene:
            described, buffer = _packed(scene, request)
            lacks_past = scene.lacks_past
    except TooManyValuesError as error:
        reply([], problem=f"{error}. Zoom in, or use run.export")
    except Exception as error:  # the page is waiting, and has its own points to fall back on
        reply([], problem=f"the kernel could not read them ({error})")
    else:
        reply([buffer], series=described, lacks_past=lacks_past)


def _packed(scene: Scene, request: Request) -> tuple[list[dict[str, Any]], bytes]:
    """What each series is, and one buffer of float64 with their columns in that order."""
    views, allowance = {view.key: view for view in scene.views}, Allowance(MOST_VALUES)
    described, arrays = [], bytearray()
    for asked, source in enumerate(request.sources):
        if source.run not in views:
            raise TorshWidgetError(f"the run {source.run_name!r} is no longer open")
        for own, columns in _series(scene, views[source.run], source, request, allowance):
            layout = {"asked": asked, "columns": list(columns), "length": len(columns["step"])}
            described.append(layout | {"source": msgspec.to_builtins(own)})
            arrays += np.array(list(columns.values()), "<f8").tobytes()
    return described, bytes(arrays)


def _series(
    scene: Scene, view: RunView, source: Source, request: Request, allowance: Allowance
) -> list[Series]:
    view = view_against(scene, view, source.against)
    match source.kind:
        case "by_rank":
            found = _by_rank(view, source, allowance)
        case "layers":
            found = _layers(view, source, request.layers, allowance)
        case "superseded":
            found = _superseded(view, source, allowance)
        case "system":
            columns = every_heartbeat(scene.led_by(view), source.rank or 0, source.metric)
            allowance.take(len(columns["step"]))
            return [Series(source, columns)]
        case _:
            return [Series(source, curve_values(view, source, request.smoothing, allowance))]
    return list(found)


def quantity_of(source: Source, history: History) -> Quantity:
    match source.kind:
        case "steps_a_second":
            return StepsASecond()
        case "balance":
            return BalancePercent(names.BALANCE in history.metrics, all_stages(history))
        case "layer":
            return LayerFigure(source.rank or 0, source.layer or "", source.metric)
        case _:
            return Logged(source.metric, source.rank)


def curve_values(view: RunView, source: Source, smoothing: float, allowance: Allowance) -> Columns:
    """A mean over ranks comes with their least and greatest value."""
    history, quantity = view.history, quantity_of(source, view.history)
    if isinstance(quantity, Logged):
        quantity = as_drawn(view, quantity)
    parts = []
    for ranks in (quantity.read(history, *piece) for piece in history.pieces(*view.steps)):
        allowance.take(len(ranks.steps))
        parts.append({"step": ranks.steps, "value": ranks.mean.values, "low": ranks.low, "high": ranks.high})
    columns = joined(
        [dict.fromkeys(("value", "low", "high"), np.empty(0)) | {"step": NO_POINTS.steps}, *parts]
    )
    if source.meaning != "mean over ranks":
        del columns["low"], columns["high"]
    if source.kind == "logged" and source.rank is not None and not isinstance(quantity, ByTrainingStep):
        whose = history, source.metric, source.rank
        if parts and may_repeat(*whose, *view.steps):
            counts = [values_averaged(*whose, part["step"].astype(np.int64)) for part in parts]
            columns["averaged"] = np.concatenate(counts)
    if smoothing:
        finite, columns["smooth"] = np.isfinite(columns["value"]), np.full(len(columns["step"]), math.nan)
        columns["smooth"][finite] = view.summaries.smoothed(quantity, smoothing, columns["step"][finite])
    if view.axis.gaps:
        columns["attempt"] = view.axis.attempt(columns["step"])
    if view.axis.against:
        return {name: one for name, one in view.axis.against.placed(columns).items() if name != "unplaced"}
    if view.axis.guessed:
        columns["is_guess"] = view.axis.is_guess(columns["step"])
    return columns | {"x": view.axis.x(columns["step"])}


def _placed(view: RunView, parts: Sequence[tuple[Steps | Floats, Floats]]) -> Columns:
    steps, values = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = steps.argsort(kind="stable")
    return {"step": steps[order], "value": values[order], "x": view.axis.x(steps[order])}


def _by_rank(view: RunView, source: Source, allowance: Allowance) -> Iterator[Series]:
    history, quantity = view.history, ByRank(None if source.meaning == OWN_TIME else source.metric)
    grids = []
    for piece in history.pieces(*view.steps):
        grids.append(grid := quantity.read(history, *piece))
        allowance.take(int(grid.logged.sum()))
    for at, rank in enumerate(history.ranks if grids else ()):
        parts = [(steps[logged[:, at]], values[logged[:, at], at]) for steps, values, logged in grids]
        yield Series(msgspec.structs.replace(source, rank=rank), _placed(view, parts))


def _layers(
    view: RunView, source: Source, wanted: Sequence[tuple[int, str]], allowance: Allowance
) -> Iterator[Series]:
    parts: dict[tuple[int, str], list[Any]] = {layer: [] for layer in wanted}
    figure = FIGURES.index(source.metric)
    for steps in parts_of(view.steps, layer_span(view.history) or (0, -1)):
        for samples in layer_samples(view.history, *steps):
            for at, layer in enumerate(samples.layers):
                if (samples.rank, layer) in parts:
                    measured = samples.measured[:, at, figure]
                    allowance.take(int(measured.sum()))
                    parts[samples.rank, layer].append(
                        (samples.steps[measured], samples.values[measured, at, figure])
                    )
    for (rank, layer), own in parts.items():
        if own:
            yield Series(msgspec.structs.replace(source, rank=rank, layer=layer), _placed(view, own))


def _superseded(view: RunView, source: Source, allowance: Allowance) -> Iterator[Series]:
    for attempt, columns in superseded_attempts(view, source.metric).items():
        allowance.take(len(columns["step"]))
        yield Series(msgspec.structs.replace(source, meaning=f"superseded, of attempt {attempt}"), columns)
