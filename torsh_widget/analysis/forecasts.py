"""What one worker's heartbeats say of the room that is left for it, and of what is taking that room."""

import math
from bisect import bisect_left
from operator import attrgetter
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary, proxy

import numpy as np

from .. import metric_names as names
from ..history.points import Floats
from ..history.stream import Stream
from ..protocol.content import Heartbeat
from .engine.trend import Trend, floor_of, peaks_above_now, steady_growth, sure_reach

Resource = Literal["memory", "address space", "GPU memory", "disk"]
Taker = Literal["process", "loader", "unknown"]

REACH = 20  # nothing is foretold further than this many times the growth that was seen
_MANY_RISES = 16  # of a disk: files that pile up so long are trusted to go on, however large the disk
LEAST_STEPS, LEAST_SECONDS = 10, 8.0
LEAST_MB = 16
_SHARERS = 8  # ranks of a host, each of which may have only its part of the growth
_RISES = 8  # more than jobs usually keep of checkpoints in rotation
_LEAST_REACH = 1.0
_FEW_STAIRS, FEW_STAIRS_REACH = 3, 2 / 3
_DYING_SECONDS = 1.5  # a process that ends gives its memory back
_WRITE_LAG = 2  # readings after a write in which a file system may count it
_STREAMS_A_SECOND = 32  # of a large job, that are judged anew
_LONGEST_ROUND = 15  # seconds, in a long job


class Gauge(NamedTuple):
    """A figure that shows what one taker uses of a resource."""

    resource: Resource
    taker: Taker
    left: str
    used: str | None = None  # where None, the use is what has gone from `left`


GAUGES = (
    Gauge("memory", "process", names.MEMORY_LEFT, names.HELD_MEMORY),
    Gauge("memory", "loader", names.MEMORY_LEFT, names.LOADER_MEMORY),
    Gauge("memory", "unknown", names.MEMORY_LEFT),
    Gauge("address space", "process", names.ADDRESS_SPACE_LEFT),
    Gauge("address space", "loader", names.LOADER_ADDRESS_SPACE_LEFT),
    Gauge("GPU memory", "process", names.GPU_MEMORY_LEFT, names.GPU_TENSOR_PEAK),
    Gauge("GPU memory", "unknown", names.GPU_MEMORY_LEFT),
    Gauge("disk", "unknown", names.DISK_LEFT),
)


class Growth(NamedTuple):
    """A steady growth in one gauge of one worker. Sizes are in MB."""

    stream: Stream
    gauge: Gauge
    first_step: int
    step: int  # of the last reading
    size: float
    slope: float  # a step, lately
    mean_slope: float
    seconds: float  # that it has lasted
    seconds_a_step: float
    age: float  # seconds since the worker's first step
    left: float
    left_at_peaks: float
    share: float  # the most that it has been of what was left, so room that a neighbour frees changes nothing
    limit: float | None  # the cgroup's
    reach: float  # how many times its size it is trusted to grow further
    written: float  # the share of it that this worker's writes account for


_Known = WeakKeyDictionary[Stream, tuple[tuple[int, int, bool], list[Growth]]]
_known: _Known = WeakKeyDictionary()
_known_in_hindsight: _Known = WeakKeyDictionary()


def growths(stream: Stream, has_ended: bool, *, in_hindsight: bool = False) -> list[Growth]:
    """As of its newest heartbeat. A large or long job is judged in rounds, which take the ranks in turn.

    To explain a death in hindsight takes fewer rises than to foretell one.
    """
    heartbeats = stream.heartbeats
    if not heartbeats:
        return []
    stop, newest = len(heartbeats), heartbeats[-1].time
    period = max(stream.world // _STREAMS_A_SECOND, min((newest - heartbeats[0].time) // 60, _LONGEST_ROUND))
    if has_ended or period > 1:
        edge = newest - (_DYING_SECONDS if has_ended else (newest - stream.rank) % period)
        stop = bisect_left(heartbeats, edge, key=attrgetter("time"))
    basis = stop, stream.heartbeat_log.revision, has_ended
    cache = _known_in_hindsight if in_hindsight else _known
    if (known := cache.get(stream)) is None or known[0] != basis:
        known = cache[stream] = basis, _growths(stream, _one_a_step(heartbeats[:stop]), in_hindsight)
    return known[1]


def _one_a_step(heartbeats: list[Heartbeat]) -> list[tuple[int, Heartbeat]]:
    """The first of each step, so that neither a pause nor a long write counts as growth."""
    chosen: list[tuple[int, Heartbeat]] = []
    for heartbeat in heartbeats:
        if (step := heartbeat.step) is not None and heartbeat.system:
            if chosen and step < chosen[-1][0]:
                chosen = []
            if not chosen or step > chosen[-1][0]:
                chosen.append((step, heartbeat))
    return chosen


def _growths(stream: Stream, heartbeats: list[tuple[int, Heartbeat]], in_hindsight: bool) -> list[Growth]:
    found = (_growth(stream, gauge, heartbeats, in_hindsight) for gauge in GAUGES if heartbeats)
    return [growth for growth in found if growth]


def _until_full(
    heartbeats: list[tuple[int, Heartbeat]], gauge: Gauge, crumbs: float
) -> list[tuple[int, Heartbeat]]:
    """What is full can grow no more, and has not levelled off."""
    stop = len(heartbeats)
    while stop and heartbeats[stop - 1][1].system.get(gauge.left, math.inf) <= crumbs:
        stop -= 1
    return heartbeats if stop == len(heartbeats) else heartbeats[: stop + 1]


def _tries(gauge: Gauge, left: float, world: int) -> list[tuple[float, int]]:
    """The least size and the number of rises of the growths to look for. Large ones come first.

    Small ones are looked for where they may be the job's own: they rule out an all-clear.
    """
    least = max(LEAST_MB, left / REACH)
    if gauge.resource == "disk":  # it may hold only a few checkpoints
        few = max(LEAST_MB, left / FEW_STAIRS_REACH)
        return [(least, _RISES), (few, _FEW_STAIRS), (LEAST_MB, _RISES), (LEAST_MB, _FEW_STAIRS)]
    if gauge.taker == "unknown":
        return [(least, _RISES)]
    sharers = min(world, _SHARERS) if gauge.resource == "memory" else 1
    return [(least / sharers, _RISES), (LEAST_MB, _RISES)]


def _growth(
    stream: Stream, gauge: Gauge, heartbeats: list[tuple[int, Heartbeat]], in_hindsight: bool
) -> Growth | None:
    heartbeats = _until_full(heartbeats, gauge, LEAST_MB if in_hindsight else 0)
    figure, (step, newest) = gauge.used or gauge.left, heartbeats[-1]
    if figure not in newest.system or (left := newest.system.get(gauge.left)) is None:
        return None
    values = [heartbeat.system[figure] for _, heartbeat in heartbeats if figure in heartbeat.system]
    tries = _tries(gauge, left, stream.world) + ([(LEAST_MB, _FEW_STAIRS)] if in_hindsight else [])
    if (values[-1] - min(values) if gauge.used else max(values) - left) < min(tries)[0]:
        return None
    readings = [one for one in heartbeats if figure in one[1].system]
    steps, used = np.array([one[0] for one in readings], float), np.array(values) * (1 if gauge.used else -1)
    for least, rises in tries:
        if (trend := steady_growth(steps, used, least, rises)) is not None:
            break
    else:
        return None
    lefts = np.array([heartbeat.system.get(gauge.left, left) for _, heartbeat in readings])
    floor, written = floor_of(used), 0.0
    if gauge.resource == "disk":
        written, writes = _written(readings, floor, trend)
        reach = FEW_STAIRS_REACH if rises < _RISES else math.inf if writes >= _MANY_RISES else REACH
    else:
        # Heartbeats repeat the last reading until the next is due.
        is_new = np.append(True, (np.diff(used) != 0) | (np.diff(lefts) != 0))
        reach = min(max(sure_reach(steps, floor, trend, is_new) / trend.growth, _LEAST_REACH), REACH)
    grown = floor - floor[-1] + trend.growth
    first_step, first = readings[trend.first]
    seconds = _worked(newest) - _worked(first)
    if step - first_step < LEAST_STEPS or seconds <= 0:
        return None
    return Growth(
        stream=proxy(stream),  # or the cache would keep it alive
        gauge=gauge,
        first_step=first_step,
        step=step,
        size=trend.growth,
        slope=trend.slope,
        mean_slope=float((floor[trend.last] - floor[trend.first]) / (steps[trend.last] - first_step)),
        seconds=seconds,
        seconds_a_step=seconds / (step - first_step),
        age=_worked(newest) - _worked(heartbeats[0][1]),
        left=left,
        left_at_peaks=max(left - peaks_above_now(steps, used, trend), 0.0),
        share=float((grown / np.maximum(lefts, 1)).max()),
        limit=newest.system.get(names.MEMORY_LIMIT),
        reach=reach,
        written=written,
    )


def _worked(heartbeat: Heartbeat) -> float:
    return heartbeat.time - heartbeat.paused_seconds


def _written(readings: list[tuple[int, Heartbeat]], floor: Floats, trend: Trend) -> tuple[float, int]:
    """The share of a disk's growth that a worker wrote, and in how many rises.

    Only what it wrote as the disk filled counts: it may have written as much in files that it replaced.
    """
    written = np.array([heartbeat.system.get(names.DISK_WRITTEN, math.nan) for _, heartbeat in readings])
    places = np.arange(trend.first + 1, trend.last + 1)
    rises = np.diff(floor[trend.first : trend.last + 1])
    lately = written[places] - written[np.maximum(places - 1 - _WRITE_LAG, 0)]
    own = min(float(np.minimum(rises, lately).sum()), float(written[trend.last] - written[trend.first]))
    if math.isnan(own):
        return 0.0, 0
    # Neither a log's trickle nor the tail of a write is a rise of its own.
    kept = np.minimum(rises, lately)
    usual = float(kept @ kept) / max(float(kept.sum()), 1.0)
    return own / float(rises.sum()), int((kept > usual / 2).sum())
