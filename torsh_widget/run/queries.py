"""A run's history as pandas objects."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..analysis.profile import Profile
from ..history.columns import AttemptRange, columns_of
from ..history.grid import Flags
from ..history.layers import FIGURES, layer_samples
from ..history.points import Floats, Points, combine
from ..history.store import History, raw_points
from ..history.summaries.logged import Logged
from ..history.summaries.thinning import thinned

_KEY_COLUMNS: dict[str, type] = {"step": np.int64, "rank": np.int64, "timestamp": np.float64}
_ATTEMPT_COLUMNS: dict[str, type] = {"attempt": np.int64, "superseded": np.bool_}


def series(
    history: History, metric: str, rank: int | None, steps: tuple[int, int], most: int | None
) -> "pd.Series[float]":
    quantity = Logged(metric, rank)
    if most is None or (span := history.span(metric)) is None:
        points = quantity.read(history, *steps).mean
    else:
        points = thinned(history, quantity, (max(steps[0], span[0]), min(steps[1], span[1])), most)
    return pd.Series(points.values, index=pd.Index(points.steps, name="step"), name=metric)


def layers(history: History, steps: tuple[int, int]) -> pd.DataFrame:
    """By step, then by rank, then in the model's order."""
    keys, names, values = [np.empty((0, 2), np.int64)], [np.empty(0, object)], [np.empty((0, len(FIGURES)))]
    for one in layer_samples(history, *steps):
        own = np.stack([one.steps, np.full_like(one.steps, one.rank)], axis=1)
        keys.append(own.repeat(len(one.layers), axis=0))
        names.append(np.tile(np.array(one.layers, object), len(one.steps)))
        values.append(one.values.reshape(-1, len(FIGURES)))
    frame = pd.DataFrame(np.concatenate(keys), columns=["step", "rank"])
    frame["layer"] = pd.Series(np.concatenate(names), dtype=str)
    frame[list(FIGURES)] = np.concatenate(values)
    return frame.sort_values(["step", "rank"], kind="stable", ignore_index=True)


class MetricTable(NamedTuple):
    frame: pd.DataFrame
    is_logged: Flags  # rows by metrics, since the frame has NaN for what is absent too


def table(
    history: History, metrics: Sequence[str], ranks: Sequence[int], steps: tuple[int, int], superseded: bool
) -> MetricTable:
    kinds = _KEY_COLUMNS | _ATTEMPT_COLUMNS
    keys: dict[str, list[np.ndarray]] = {name: [np.empty(0, kind)] for name, kind in kinds.items()}
    values, logged = [np.empty((len(metrics), 0))], [np.empty((len(metrics), 0), bool)]
    for part in _parts(history, ranks, steps, superseded):
        columns, (attempt, first, _) = columns_of(part, metrics), part[0]
        own = columns.steps, attempt.rank, _times(part).at(columns.steps)
        extras = history.attempt_number(attempt.stream), first >= attempt.superseded_from
        for pieces, piece in zip(keys.values(), (*own, *extras), strict=True):
            pieces.append(np.full(len(columns.steps), piece))
        values.append(columns.values)
        logged.append(columns.logged)

    whole = {name: np.concatenate(pieces) for name, pieces in keys.items()}
    order = np.lexsort((whole["attempt"], whole["rank"], whole["step"]))
    reserved = {*_KEY_COLUMNS, *(_ATTEMPT_COLUMNS if superseded else ())}
    labels = [f"{name} (metric)" if name in reserved else name for name in metrics]
    frame = pd.DataFrame(np.hstack(values).take(order, axis=1).T, columns=labels, copy=False)
    for place, name in enumerate(_KEY_COLUMNS):
        frame.insert(
            place, name, timestamps(whole[name][order]) if name == "timestamp" else whole[name][order]
        )
    for name in _ATTEMPT_COLUMNS if superseded else ():
        frame[name] = whole[name][order]
    frame.columns = pd.Index(list(frame.columns))  # of text, also where there is no metric
    return MetricTable(frame, np.hstack(logged).take(order, axis=1).T)


def profile(history: History, ranks: Sequence[int], steps: tuple[int, int]) -> pd.DataFrame:
    rows = [
        (rank, where, spent.milliseconds)
        for rank in ranks
        for where, spent in sorted(
            Profile.of(history, [rank], steps).by_line().items(), key=lambda line: -line[1][0]
        )
    ]
    types = {"rank": np.int64, "where": str, "ms_per_step": np.float64}
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _parts(
    history: History, ranks: Sequence[int], steps: tuple[int, int], superseded: bool
) -> Iterator[list[AttemptRange]]:
    """Each is one rank's rows from some of its attempts, within a range of steps."""
    first, last = steps
    for rank in ranks:
        attempts = history.attempts(rank)
        current = [AttemptRange(one, first, min(last, one.superseded_from - 1)) for one in attempts]
        if superseded:
            yield from ([piece] for piece in current)
            yield from ([AttemptRange(one, max(first, one.superseded_from), last)] for one in attempts)
        elif current:
            yield current


def _times(part: list[AttemptRange]) -> Points:
    times = combine(
        raw.points for attempt, first, last in part for raw in raw_points(attempt, None, first, last)
    )
    return Points(times.steps, times.low, times.low)  # a late point does not move its step's time


def timestamps(seconds: Floats) -> pd.DatetimeIndex:
    known = np.abs(seconds) < 9e9  # what pandas can hold
    microseconds = np.round(np.where(known, seconds, 0) * 1e6).astype("datetime64[us]")
    return pd.DatetimeIndex(np.where(known, microseconds, np.datetime64("NaT", "us")), tz="UTC")
