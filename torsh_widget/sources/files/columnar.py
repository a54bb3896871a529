"""Parquet files and DataFrames."""

import re
from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ... import metric_names as names
from ...errors import FormatError
from ...wording import well_formed
from .. import spellings
from ..json_values import as_float
from .number_parser import is_empty, number
from .reader import CELLS_A_GROUP, Column, ParseReport, Progress, RowGroup, StartOver, Unfinished

_INDEX = re.compile(r"__index_level_\d+__|Unnamed: \d+")


class DataFrameReader:
    def __init__(self, table: pd.DataFrame, report: ParseReport) -> None:
        if levels := [name for name in table.index.names if name is not None and name not in table.columns]:
            table = table.reset_index(levels)
        elif isinstance(table.index, pd.DatetimeIndex) and "timestamp" not in table.columns:
            table = table.reset_index(names="timestamp")
        elif table.index.dtype.kind in "iu" and not any(map(spellings.is_step_like, map(str, table.columns))):
            is_default = table.index.equals(pd.RangeIndex(len(table)))
            has_counter = is_default and spellings.other_counters(map(str, table.columns))
            if table.index.is_monotonic_increasing and not has_counter:
                table = table.reset_index(names="step")
        self._table = table
        self._report = report
        report.unit = "row"

    def row_groups(self, is_final: bool) -> Iterator[RowGroup]:
        table = self._table
        self._report.check_width(table.shape[1], 1)
        loss = names.find_role(names.LOSS, map(str, table.columns))
        logged_nan = _diverged(table, loss) if loss and loss in table and table.columns.is_unique else None
        size = _rows_a_group(table.shape[1])
        for start in range(0, len(table), size):
            group = _row_group(table.iloc[start : start + size], start, self._report)
            if loss is not None and logged_nan is not None:
                values = table[loss].iloc[start : start + size].to_numpy(np.float64)
                rows = np.flatnonzero(~np.isnan(values) | logged_nan[start : start + size])
                group.numbers[loss] = Column(rows, values[rows])
            self._report.progress = Progress(start + size, len(table))
            yield group


def _diverged(table: pd.DataFrame, loss: str) -> np.ndarray | None:
    """The rows where NaN is the loss's value. In NumPy's floats it is also pandas' mark for an empty cell."""
    if not isinstance(table[loss].dtype, np.dtype) or table[loss].dtype.kind != "f":
        return None
    filled, has_loss = table.notna().to_numpy(), table[loss].notna().to_numpy()
    is_evaluation = filled[:, ~filled[has_loss].any(axis=0)].any(axis=1)
    training = has_loss[~is_evaluation]
    if not training[:1].any():
        return None
    is_logged_each_step = training[:2].all() or not training[1:].any() or training.mean() > 0.5
    return np.asarray(~is_evaluation & filled.any(axis=1)) if is_logged_each_step else None


class ParquetReader:
    def __init__(self, path: Path, report: ParseReport) -> None:
        self._path = path
        self._report = report
        self._read: tuple[int, int] | None = None
        report.unit = "row"

    def row_groups(self, is_final: bool) -> Iterator[RowGroup]:
        status = self._path.stat()
        if self._read is not None:
            if self._read != (status.st_size, status.st_mtime_ns):
                raise StartOver
            return
        import pyarrow as arrow
        from pyarrow import parquet

        try:
            with self._path.open("rb") as source:
                file, start = parquet.ParquetFile(source), 0
                self._report.check_width(len(file.schema), 1)
                self._read = status.st_size, status.st_mtime_ns
                for batch in file.iter_batches(_rows_a_group(len(file.schema)), use_threads=False):
                    # Arrow's types keep a null apart from a NaN.
                    columns = [pd.Series(pd.arrays.ArrowExtensionArray(column)) for column in batch.columns]
                    table = pd.DataFrame(dict(enumerate(columns))).set_axis(batch.schema.names, axis=1)
                    group = _row_group(table, start, self._report)
                    for name, column in zip(_names(table), batch.columns, strict=True):
                        if name is not None and arrow.types.is_floating(column.type):
                            rows = np.flatnonzero(column.is_valid().to_numpy(zero_copy_only=False))
                            values = column.to_numpy(zero_copy_only=False)[rows]
                            group.numbers[name] = Column(rows, values.astype(np.float64))
                    start += len(table)
                    self._report.progress = Progress(start, file.metadata.num_rows)
                    yield group
        except (arrow.ArrowException, OSError) as error:
            raise Unfinished(f"{self._path} is a damaged or half-written Parquet file: {error}") from None


def _rows_a_group(columns: int) -> int:
    return max(CELLS_A_GROUP // max(columns, 1), 1000)


def _names(table: pd.DataFrame) -> list[str | None]:
    labels = [
        well_formed("/".join(filter(None, map(str, n))) if isinstance(n, tuple) else str(n)) for n in table
    ]
    if spellings.is_exported(labels):
        return list(labels)
    return [None if _INDEX.fullmatch(label) else label.strip() for label in labels]


def _row_group(table: pd.DataFrame, start: int, report: ParseReport) -> RowGroup:
    lines = range(start + 1, start + 1 + len(table))
    group = RowGroup(lines, is_exact=spellings.is_exported(map(str, table)))
    taken = set()
    for name, (_, cells) in zip(_names(table), table.items(), strict=True):
        if name is None:
            continue
        if name in taken:
            raise FormatError(f"{report.label} has two columns named {name!r}. Rename one of them.")
        taken.add(name)
        rows = np.flatnonzero(cells.notna().to_numpy(bool))
        cells = cells.iloc[rows]
        if cells.dtype.kind in "iuf":
            group.numbers[name] = Column(rows, cells.to_numpy(np.float64))
        elif cells.dtype.kind == "M":
            moments = pd.DatetimeIndex(cells).as_unit("us")
            group.numbers[name] = Column(rows, moments.to_numpy("datetime64[us]").astype(np.int64) / 1e6)
        elif cells.dtype.kind in "OU":
            read = dict(zip(rows.tolist(), map(_cell, cells), strict=True))
            numbers = {row: cell for row, cell in read.items() if isinstance(cell, float)}
            group.numbers[name] = Column.of(numbers)
            group.texts[name] = {row: cell for row, cell in read.items() if isinstance(cell, str)}
    return group


def _cell(value: Any) -> float | str | None:
    if isinstance(value, Real) and not isinstance(value, bool):
        return as_float(value)
    text = well_formed(str(value))
    if is_empty(text):
        return None
    parsed = None if isinstance(value, str) and "," in text else number(text)
    return text if parsed is None else parsed
