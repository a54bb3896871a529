"""What do the processes use? One figure over the time of all attempts, a line a rank."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from ... import metric_names as names, wording
from ...analysis.figures import memory_in_use
from ...analysis.finding import Finding
from ...analysis.rules.memory import leaked_metric
from ...analysis.rules.running_out import short_resource
from ...analysis.throttling import reasons_in_words
from ...history.buckets import Columns, bucket_width
from ...history.points import LAST
from ...history.restarts import AttemptIndex, first_step_of
from ...history.stream import Stream
from .. import theme
from ..scene import AWAITS_HISTORY, Content, Panel, Scene
from ..source import Source
from .curves import Curve, draw
from .rank_choice import ranks_in_system
from .rank_styles import rank_colours

_MOST_POINTS, _FEWEST_POINTS = 300, 4  # of one attempt of one rank
_POINTS_A_CURVE = 600
_DECIMALS = {names.MEMORY_LEFT: 3, names.DISK_LEFT: 3}  # these are in GB
_LIMITS = names.MEMORY_LEFT, names.ADDRESS_SPACE_LEFT, names.LOADER_ADDRESS_SPACE_LEFT
# What the findings that are marked on a figure are about: a metric that leaks or a resource that runs out.
_MARKED = {
    names.MEMORY: (names.MEMORY, names.STEP_MEMORY, names.LOADER_MEMORY),
    names.LOADER_MEMORY: (names.LOADER_MEMORY,),
    names.GPU_MEMORY: (names.GPU_MEMORY, names.STEP_MEMORY, "GPU memory"),
    names.MEMORY_LEFT: ("memory", "address space"),
    names.DISK_LEFT: ("disk",),
}

_Starts = dict[int, tuple[Stream, float]]
_System = Mapping[str, float]

# What is drawn for these figures, given that a heartbeat has them.
_DERIVED: dict[str, Callable[[_System], float | None]] = {
    names.MEMORY: memory_in_use,
    names.MEMORY_LEFT: lambda system: min(system[name] for name in _LIMITS if name in system) / 1024,
    names.DISK_LEFT: lambda system: system[names.DISK_LEFT] / 1024,
    names.GPU_THROTTLING: lambda system: float(bool(reasons_in_words([system[names.GPU_THROTTLING]]))),
}


def system_panel(figure: str, title: str, unit: str, *, always: bool = False) -> Panel:
    return Panel("lines", partial(_content, figure, title, unit, always), first_run_only=True)


def _content(figure: str, title: str, unit: str, always: bool, scene: Scene) -> Content | None:
    if scene.views[0].state.lacks_past:
        return Content(title, empty=AWAITS_HISTORY) if always else None
    index, colours, wanted = scene.history.attempt_index, rank_colours(scene), ranks_in_system(scene)
    starts = _launch_starts(index)
    columns = {rank: _of_rank(scene, rank, figure, starts) for rank in sorted(wanted)}
    measured = {rank: points for rank, points in columns.items() if points is not None}
    source = partial(
        Source, "system", scene.views[0].key, scene.views[0].label, figure, meaning=f"at a heartbeat, {unit}"
    )
    curves = [
        Curve(f"rank {rank}", colours[rank], points, source=source(rank)) for rank, points in measured.items()
    ]
    if not scene.has_several_ranks:
        curves = [curve._replace(label="", colour=scene.views[0].colour) for curve in curves]
    if not curves:
        return Content(title, empty=("This was not measured.", "")) if always else None
    content, ranks = Content(title, note=unit + _remark(scene, figure, measured)), len(index.ranks)
    if len(curves) < ranks:
        content.note += f"; {len(curves)} of {ranks:,} ranks"
    if scene.choices.window is not None:
        content.note += "; not zoomed"
    draw(content, curves, from_zero=True, unit=unit)
    if chosen := measured.keys() & scene.choices.ranks:
        for rank, drawn in zip(measured, content.data["curves"], strict=True):
            drawn["faint"] = rank not in chosen
    content.sources["restarts"] = _restarts(scene, starts)
    content.sources["findings"] = _onsets(scene, figure, measured)
    ends = [*(curve.columns["x"][-1] for curve in curves), *content.sources["restarts"]["x"]]
    content.data["seconds"] = max(10.0, *ends)
    return content


def _remark(scene: Scene, figure: str, measured: dict[int, Columns]) -> str:
    streams = [attempt.stream for rank in measured for attempt in scene.history.attempts(rank)]
    if figure == names.GPU_THROTTLING:
        masks = (beat.system.get(figure, 0.0) for stream in streams for beat in stream.heartbeats)
        return f", by {wording.joined(reasons, 'or')}" if (reasons := reasons_in_words(masks)) else ""
    known = {name for stream in streams for name in stream.system}
    if figure == names.MEMORY and names.LOADER_MEMORY in known:
        return ", with DataLoader workers"
    if figure == names.MEMORY_LEFT and not known.isdisjoint((names.MEMORY_LIMIT, *_LIMITS[1:])):
        return ", under a limit"
    return ""


def _launch_starts(index: AttemptIndex) -> _Starts:
    """By attempt, the worker that began first on its lowest rank's host, and its seconds after attempt 0.

    The wait before a reopening is no time of the job's, so that one follows on from what came before it.
    """
    starts: _Starts = {}
    seconds, end, previous, reopenings = 0.0, 0.0, None, index.reopenings
    for number, launch in zip(index.numbers, index.launches, strict=True):
        if not (heard := [stream for stream in launch if stream.heartbeat]):
            continue
        host = _host(min(heard, key=attrgetter("rank")))
        first = min((stream for stream in heard if _host(stream) == host), key=_began)
        seconds += 0.0 if previous is None else max(_began(first) - _began(previous), 0.0)
        start = min(seconds, end) if number in reopenings else seconds
        starts[number], previous = (first, start), first
        end = max(end, start + first.heartbeats[-1].time - _began(first))
    return starts


def _host(stream: Stream) -> str:
    return stream.hello.host if stream.hello else ""


def _began(stream: Stream) -> float:
    return stream.heartbeats[0].time if stream.started is None else stream.started


def _restarts(scene: Scene, starts: _Starts) -> Columns:
    index = scene.history.attempt_index
    restarts = starts.keys() - index.reopenings
    later = [launch for launch in index.trainings[1:] if index.number_of[launch[0]] in restarts]
    steps = (first_step_of(launch) for launch in later)
    return {
        "x": np.array([starts[index.number_of[launch[0]]][1] for launch in later]),
        "step": np.array([math.nan if step is None else step for step in steps]),
    }


def _onsets(scene: Scene, figure: str, measured: dict[int, Columns]) -> Columns:
    """Where each leak or shortage began, on the curve of one of its ranks."""
    marks: dict[str, Any] = {"x": [], "step": [], "text": []}
    for found in scene.views[0].state.judgement().found if scene.with_findings else ():
        leak = found.finding
        if _subject(leak) not in _MARKED.get(figure, ()):
            continue
        for points in [measured[rank] for rank in leak.ranks or measured if rank in measured][:1]:
            since = (points["attempt"] == found.attempt) & (points["step"] >= (leak.first_step or 0))
            if since.any():
                marks["x"].append(points["x"][since][0])
                marks["step"].append(leak.first_step)
                marks["text"].append(leak.kind.replace("_", " "))
    marks["colour"] = [theme.ORANGE] * len(marks["x"])
    return marks


def _subject(finding: Finding) -> str | None:
    return leaked_metric(finding) or short_resource(finding)


def every_heartbeat(scene: Scene, rank: int, figure: str) -> Columns:
    """One rank's curve, neither thinned nor rounded."""
    points = _of_rank(scene, rank, figure, _launch_starts(scene.history.attempt_index), is_exact=True)
    return points or dict.fromkeys(("x", "step", "value"), np.empty(0))


def _of_rank(
    scene: Scene, rank: int, figure: str, starts: _Starts, *, is_exact: bool = False
) -> Columns | None:
    parts = list(_attempts(scene, rank, figure, starts, is_exact))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]} if parts else None


def _attempts(scene: Scene, rank: int, figure: str, starts: _Starts, is_exact: bool) -> Iterator[Columns]:
    """Clocks of two hosts need not agree, so a worker on another counts from its attempt's start."""
    streams = [attempt.stream for attempt in scene.history.attempts(rank)]
    streams = [stream for stream in streams if stream.rank == rank and stream.heartbeat]
    most = min(max(_POINTS_A_CURVE // max(len(streams), 1), _FEWEST_POINTS), _MOST_POINTS)
    end = 0.0
    for stream in streams:
        number = scene.history.attempt_index.number_of[stream]
        first, start = starts[number]
        start += _began(stream) - _began(first) if _host(stream) == _host(first) else 0.0
        points = _over_time(stream, figure, LAST if is_exact else most)
        if not is_exact:
            points["value"] = points["value"].round(_DECIMALS.get(figure, 1))
        if len(points["x"]):
            points["x"] += max(start, end)
            end = points["x"][-1]
            yield points | {"attempt": np.full(len(points["x"]), number)}


def _over_time(stream: Stream, figure: str, most: int) -> Columns:
    """In seconds since the worker began."""
    heartbeats, began = stream.heartbeats, _began(stream)
    if len(heartbeats) > most:  # old ones are sparser, so they are picked by time
        oldest, newest = heartbeats[0].time, len(heartbeats) - 1
        seconds = int(min(heartbeats[-1].time - oldest, LAST))
        marks = range(0, seconds, bucket_width(0, seconds, most))
        rows = {bisect_left(heartbeats, oldest + mark, key=attrgetter("time")) for mark in marks}
        # The very last may be from after a crash, when the memory had been given back.
        heartbeats = [heartbeats[row] for row in sorted({*rows, newest - 1, newest})]
    heartbeats = [heartbeat for heartbeat in heartbeats if figure in heartbeat.system]
    value = _DERIVED.get(figure, itemgetter(figure))
    return {
        "x": np.array([max(heartbeat.time - began, 0.0) for heartbeat in heartbeats]),
        "step": np.array(
            [math.nan if heartbeat.step is None else heartbeat.step for heartbeat in heartbeats]
        ),
        "value": np.array([value(heartbeat.system) for heartbeat in heartbeats], float),
    }
