"""JSON documents that hold whole curves: TensorBoard's download and Sacred's `metrics.json`."""

import heapq
import math
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

from ...errors import FormatError
from .. import spellings
from ..json_values import as_float
from .iso_times import iso_seconds

_DOWNLOAD_COLUMNS = ("Wall time", "Step", "Value")  # as in TensorBoard's CSV
_POINTS_TO_JUDGE = 10


def is_download(document: list[Any]) -> bool:
    return any(map(_is_point, document[:_POINTS_TO_JUDGE]))


def _is_point(point: Any) -> bool:
    if not (isinstance(point, list) and len(point) == len(_DOWNLOAD_COLUMNS)):
        return False
    try:
        return spellings.units_a_second(as_float(point[0])) is not None
    except (TypeError, ValueError):
        return False


def download_records(document: list[Any]) -> list[Any]:
    """What is no point is passed on as it is, to be counted as skipped."""
    return [
        dict(zip(_DOWNLOAD_COLUMNS, point, strict=True))
        if isinstance(point, list) and len(point) == len(_DOWNLOAD_COLUMNS)
        else point
        for point in document
    ]


def is_sacred(document: dict[str, Any]) -> bool:
    return any(map(_is_curve, document.values()))


def _is_curve(curve: Any) -> bool:
    return isinstance(curve, dict) and all(isinstance(curve.get(key), list) for key in ("steps", "values"))


def sacred_records(document: dict[str, Any], path: Path) -> list[dict[str, Any]]:
    """In the order of logging, so that a restart falls at the same moment in every metric."""
    curves = [_points(name, curve, path) for name, curve in document.items() if _is_curve(curve)]
    return list(heapq.merge(*curves, key=itemgetter("timestamp")))


def _points(name: str, curve: dict[str, Any], path: Path) -> Iterator[dict[str, Any]]:
    steps, values, times = curve["steps"], curve["values"], curve.get("timestamps")
    if len(steps) != len(values):
        raise FormatError(f"{path}: {name!r} has {len(steps):,} steps but {len(values):,} values.")
    times = times if isinstance(times, list) and len(times) == len(steps) else [None] * len(steps)
    name = f"{name} (metric)" if name in spellings.EXPORTED_KEYS else name
    for step, value, time in zip(steps, values, times, strict=True):
        yield {"step": _unwrapped(step), "rank": 0, "timestamp": _seconds(time), name: _unwrapped(value)}


def _unwrapped(value: Any) -> Any:
    """Sacred writes a NumPy scalar as an object with its type and its value."""
    return value["value"] if isinstance(value, dict) and "value" in value else value


def _seconds(time: Any) -> float:
    try:
        return iso_seconds(time)
    except (TypeError, ValueError):
        return -math.inf
