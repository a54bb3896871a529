"""Writing a run's history to a file that loads back equal."""

import json
import math
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import TorshWidgetError
from ..history.media import count_media
from ..history.points import FIRST, LAST
from ..sources import spellings
from . import queries
from .queries import MetricTable
from .state import RunState

_CELLS_AT_ONCE = 1 << 21
_NOT_FINITE = {"nan": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'}


def _rows(part: MetricTable) -> Iterator[tuple[int, int, str | None, list[float], list[bool]]]:
    table = part.frame
    moments = np.datetime_as_string(pd.DatetimeIndex(table["timestamp"]).to_numpy("datetime64[us]"))
    times = [None if moment == "NaT" else f"{moment}Z" for moment in moments.tolist()]
    values = table.iloc[:, len(spellings.EXPORTED_KEYS) :].to_numpy(np.float64).tolist()
    steps, ranks = table["step"].tolist(), table["rank"].tolist()
    return zip(steps, ranks, times, values, part.is_logged.tolist(), strict=True)


def export(state: RunState, path: str | os.PathLike[str]) -> None:
    try:
        target = Path(os.path.realpath(os.path.expanduser(path)))
        suffix = Path(path).suffix.lower()
    except (TypeError, ValueError):
        raise TorshWidgetError(f"export needs the path of a file, not {path!r:.60}.") from None
    if suffix not in _WRITERS:
        raise TorshWidgetError(f"Cannot tell a format from {path}. End the name in {', '.join(_WRITERS)}.")
    with state.held():
        metrics = sorted(state.history.metrics)
        if not metrics:
            hint = " It has only media, which run.media(name) gives." if count_media(state.history) else ""
            raise TorshWidgetError(f"The run {state.name!r} has no metrics to export yet.{hint}")
        labels = list(queries.table(state.history, metrics, [], (0, 0), False).frame.columns)
    if len(set(labels)) < len(labels):
        repeated = next(label for label in labels if labels.count(label) > 1)
        raise TorshWidgetError(f"Cannot export: two metrics would share the column {repeated!r}.")
    # A failure halfway must not cost the file that was there before.
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        _WRITERS[suffix](draft, labels, _parts(state, metrics))
        draft.replace(target)
    except OSError as error:
        raise TorshWidgetError(
            f"Cannot write {path}: {os.strerror(error.errno) if error.errno else error}."
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _parts(state: RunState, metrics: list[str]) -> Iterator[MetricTable]:
    """A range of steps at a time, so that memory stays small and a live run is fed in between."""
    history = state.history
    with state.held():
        first, last = history.span() or (LAST, FIRST)
        width = narrowest = max(_CELLS_AT_ONCE // (len(metrics) * len(history.ranks)), 1)
    while first <= last:
        with state.held():
            part = queries.table(
                history, metrics, history.ranks, (first, min(first + width - 1, last)), False
            )
        first += width
        width = 2 * width if part.frame.size < _CELLS_AT_ONCE // 4 else max(width // 2, narrowest)
        if len(part.frame):
            yield part


def _write_csv(path: Path, labels: list[str], parts: Iterator[MetricTable]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(spellings.quoted(spellings.escape(label)) for label in labels) + "\n")
        for part in parts:
            for step, rank, time, values, is_logged in _rows(part):
                cells = (
                    _csv_number(v) if logged else "" for v, logged in zip(values, is_logged, strict=True)
                )
                file.write(f"{step},{rank},{time or ''},{','.join(cells)}\n")


def _csv_number(value: float) -> str:
    """A spreadsheet takes -inf for a formula. This number is too large for anything but infinity."""
    return "-1e999" if value == -math.inf else repr(value)


def _write_json_lines(path: Path, labels: list[str], parts: Iterator[MetricTable]) -> None:
    keys = [json.dumps(label) for label in labels[len(spellings.EXPORTED_KEYS) :]]
    with path.open("w", encoding="utf-8", newline="") as file:
        for part in parts:
            for step, rank, time, values, is_logged in _rows(part):
                cells = "".join(
                    f", {key}: {_NOT_FINITE.get(text, text)}"
                    for key, text, logged in zip(keys, map(repr, values), is_logged, strict=True)
                    if logged
                )
                file.write(f'{{"step": {step}, "rank": {rank}, "timestamp": {json.dumps(time)}{cells}}}\n')


def _write_parquet(path: Path, labels: list[str], parts: Iterator[MetricTable]) -> None:
    import pyarrow as arrow
    from pyarrow import parquet

    keys = len(spellings.EXPORTED_KEYS)
    key_kinds = [arrow.int64(), arrow.int64(), arrow.timestamp("us", "UTC")]
    kinds = key_kinds + [arrow.float64()] * (len(labels) - keys)
    schema = arrow.schema(zip(labels, kinds, strict=True))
    with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        for table, is_logged in parts:
            arrays: list[Any] = [arrow.array(table[key]) for key in spellings.EXPORTED_KEYS]
            values = table.iloc[:, keys:].to_numpy(np.float64)
            arrays += [
                arrow.array(column, mask=~mask) for column, mask in zip(values.T, is_logged.T, strict=True)
            ]
            writer.write_table(arrow.Table.from_arrays(arrays, schema=schema))


_WRITERS: dict[str, Callable[[Path, list[str], Iterator[MetricTable]], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}
