"""Most rows of a large CSV are as a program wrote them. Arrow reads those with no look at each cell."""

import csv
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .iso_times import IsoTimes
from .reader import Column, Integers
from .tail import LineBatch

# A column that has more than plain numbers or times is left as text.
Parsed = Column | IsoTimes | Sequence[str]


class PlainRows(NamedTuple):
    columns: list[Parsed]
    shortest_end: int  # of the cells in the last column


def plain_rows(batch: LineBatch, names: list[str]) -> PlainRows | None:
    """None unless each line is surely a row of data, with a cell for each name and no quotes or padding."""
    if not batch.text.isascii() or '"' in batch.text or not batch.is_whole:
        return None
    if (table := _split(batch, len(names))) is None:
        return None
    columns: list[Parsed] = []
    all_rows, is_data = np.arange(batch.height), np.zeros(batch.height, bool)
    may_misread_nan = "(" in batch.text  # Arrow takes `nan(1)` for a number, and `float` does not
    for name, cells in zip(names, table, strict=True):
        if cells.nbytes >= csv.field_size_limit() and _sizes(cells).max() >= csv.field_size_limit():
            return None
        numbers = _numbers(cells, all_rows)
        if numbers is not None and not (may_misread_nan and np.isnan(numbers.values).any()):
            columns.append(numbers)
            # A number under a word shows that the row is not blank, and is no header.
            if not name[:1].isdigit() and not is_data.all():
                is_data[numbers.rows[np.isfinite(numbers.values)]] = True
        elif (times := IsoTimes.of(cells)) is not None:
            columns.append(times)
        else:
            texts = cells.fill_null("").to_numpy(zero_copy_only=False).tolist()
            if any(text != text.strip() or (not columns and text.startswith("#")) for text in set(texts)):
                return None
            columns.append(texts)
    return PlainRows(columns, int(_sizes(table[-1]).min())) if is_data.all() else None


def _split(batch: LineBatch, width: int) -> list[Any] | None:
    """An array of strings for each column, in which an empty cell is null. None if a line is not so wide."""
    import pyarrow as pa
    import pyarrow.csv

    places = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(batch.data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(batch.data) + 1, column_names=places),
            pyarrow.csv.ParseOptions(quote_char=False, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(places, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.combine_chunks().to_batches()[0].columns) if len(table) == batch.height else None


def _numbers(cells: Any, all_rows: Integers) -> Column | None:
    """Arrow rounds as `float` does, and refuses all but the plain spellings of a number."""
    import pyarrow as pa

    if cells.null_count == len(cells):
        return Column.of({})
    try:
        # A cast goes on past a cell that it refuses, and pays dearly for each.
        if cells[0].is_valid:
            float(cells[0].as_py())
        values = np.frombuffer(cells.cast(pa.float64()).buffers()[1], np.float64, len(cells))
    except ValueError:
        return None
    if not cells.null_count:
        return Column(all_rows, values)
    rows = np.flatnonzero(_sizes(cells) > 0)
    return Column(rows, values[rows])


def _sizes(cells: Any) -> Integers:
    offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)
    return offsets[1:] - offsets[:-1]
