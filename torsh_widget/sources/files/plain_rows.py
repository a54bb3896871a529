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
    all_rows = np.arange(batch.height)
    may_misread_nan = "(" in batch.text  # Arrow takes `nan(1)` for a number, and `float` does not
    for cells in table:
        if (sizes := _sizes(cells)).max() >= csv.field_size_limit():
            return None
        numbers = _numbers(cells, (sizes > 0).nonzero()[0] if cells.null_count else all_rows)
        if numbers is not None and not (may_misread_nan and np.isnan(numbers.values).any()):
            columns.append(numbers)
        elif (times := IsoTimes.of(cells)) is not None:
            columns.append(times)
        else:
            texts = cells.fill_null("").to_numpy(zero_copy_only=False).tolist()
            if any(text != text.strip() or (not columns and text.startswith("#")) for text in set(texts)):
                return None
            columns.append(texts)
    return PlainRows(columns, int(sizes.min())) if _are_all_data(columns, names, batch.height) else None


def _are_all_data(columns: list[Parsed], names: list[str], height: int) -> bool:
    """A number under a word shows that a row is not blank, and is no header."""
    under_words = [
        c for c, name in zip(columns, names, strict=True) if isinstance(c, Column) and not name[:1].isdigit()
    ]
    is_data = np.zeros(height, bool)
    for rows, values in sorted(under_words, key=lambda column: -len(column.rows)):
        is_data[rows[np.isfinite(values)]] = True
        if is_data.all():
            return True
    return False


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
    return (
        [column.chunk(0) for column in table.columns]
        if len(table.column(0).chunk(0)) == batch.height
        else None
    )


def _numbers(cells: Any, rows: Integers) -> Column | None:
    """Of the rows that are not empty. Arrow rounds as `float` does, and takes only plain spellings."""
    import pyarrow as pa

    if not len(rows):
        return Column.of({})
    try:
        # A cast goes on past a cell that it refuses, and pays dearly for each.
        float(cells[rows.item(0)].as_py())
        values = np.frombuffer(cells.cast(pa.float64()).buffers()[1], np.float64, len(cells))
    except ValueError:
        return None
    return Column(rows, values[rows] if cells.null_count else values)


def _sizes(cells: Any) -> Integers:
    offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)
    return offsets[1:] - offsets[:-1]
