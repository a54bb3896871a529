"""Most rows of a large CSV are as a program wrote them. Arrow reads those with no look at each cell."""

import csv
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .iso_times import IsoTimes
from .reader import Column, Floats
from .tail import LineBatch

# A column that has more than plain numbers or times is left as text.
Parsed = Column | IsoTimes | Sequence[str]


class PlainRows(NamedTuple):
    columns: list[Parsed]
    shortest_end: int  # of the cells in the last column


def plain_rows(batch: LineBatch, delimiter: str, names: list[str]) -> PlainRows | None:
    """None unless each line is surely a row of data, with a cell for each name and no quotes or padding."""
    text = batch.text
    may_have_decimal_commas = delimiter != "," and "," in text
    if not text.isascii() or '"' in text or may_have_decimal_commas or not batch.is_whole:
        return None
    if (table := _split(batch, delimiter, len(names))) is None:
        return None
    offsets = np.array([np.frombuffer(cells.buffers()[1], np.int32, batch.height + 1) for cells in table])
    sizes = offsets[:, 1:] - offsets[:, :-1]
    if sizes.max() >= csv.field_size_limit():
        return None
    is_filled, all_rows = sizes > 0, np.arange(batch.height)
    numbers = _numbers(table, is_filled)
    if "(" in text:  # Arrow takes `nan(1)` for a number, and `float` does not
        numbers = {place: values for place, values in numbers.items() if not np.isnan(values).any()}
    columns: list[Parsed] = []
    for place, cells in enumerate(table):
        if place in numbers and not cells.null_count:
            columns.append(Column(all_rows, numbers[place]))
        elif place in numbers or cells.null_count == batch.height:
            rows = is_filled[place].nonzero()[0]
            columns.append(Column(rows, numbers[place][rows]) if len(rows) else Column.of({}))
        elif (parsed := IsoTimes.of(cells) or _texts(cells, is_first=not place)) is not None:
            columns.append(parsed)
        else:
            return None
    return PlainRows(columns, int(sizes[-1].min())) if _are_all_data(columns, names, batch.height) else None


def _split(batch: LineBatch, delimiter: str, width: int) -> list[Any] | None:
    """An array of strings for each column, in which an empty cell is null. None if a line is not so wide."""
    import pyarrow as pa
    import pyarrow.csv

    places = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(batch.data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(batch.data) + 1, column_names=places),
            pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=False, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(places, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    rows = table.to_batches()[0]
    return list(rows.columns) if len(rows) == batch.height else None


def _numbers(table: list[Any], is_filled: NDArray[np.bool_]) -> dict[int, Floats]:
    """By place, the columns that have plain numbers and nothing else. An empty cell has any value."""
    # A cast goes on past a cell that it refuses, and pays dearly for each. So words are sought first.
    firsts = enumerate(is_filled.argmax(axis=1).tolist())
    places = [place for place, row in firsts if _is_float(table[place][row].as_py() or "")]
    if places and (values := _cast([table[place] for place in places])) is not None:
        return dict(zip(places, values, strict=True))
    return {place: values[0] for place in places if (values := _cast([table[place]])) is not None}


def _is_float(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _cast(columns: list[Any]) -> Floats | None:
    """A row of values for each column. Arrow rounds as `float` does, and takes only plain spellings."""
    import pyarrow as pa

    try:
        values = pa.concat_arrays(columns).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return np.frombuffer(values.buffers()[1], np.float64, len(values)).reshape(len(columns), -1)


def _texts(cells: Any, is_first: bool) -> list[str] | None:
    """None if a cell is padded, or begins a comment."""
    texts: list[str] = cells.fill_null("").to_numpy(zero_copy_only=False).tolist()
    is_odd = any(text != text.strip() or (is_first and text.startswith("#")) for text in set(texts))
    return None if is_odd else texts


def _are_all_data(columns: list[Parsed], names: list[str], height: int) -> bool:
    """A number under a word shows that a row is not blank, and is no header."""
    named = zip(columns, names, strict=True)
    under_words = [column for column, name in named if isinstance(column, Column) and not name[:1].isdigit()]
    is_data = np.zeros(height, bool)
    for rows, values in sorted(under_words, key=lambda column: -len(column.rows)):
        is_data[rows[np.isfinite(values)]] = True
        if is_data.all():
            return True
    return False
