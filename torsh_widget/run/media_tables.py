"""A logged table as a DataFrame again."""

import re
from contextlib import suppress
from typing import Any

import pandas as pd

from ..protocol.media import Cell, TableContent

# Only these are passed on to pandas, since a name such as U999999999 asks for any amount of memory.
_PLAIN = re.compile(
    r"object|category|str|string|bool|boolean|(u?int|U?Int)(8|16|32|64)|[fF]loat(16|32|64)|period\[[\w-]{1,12}\]"
    r"|(string|large_string|bool|u?int(8|16|32|64)|float|double)\[pyarrow\]"
)
_MOMENTS = re.compile(r"datetime64\[(s|ms|us|ns)(?:, ([\w/+:-]{1,64}))?\]")
_DURATIONS = re.compile(r"timedelta64\[(s|ms|us|ns)\]")


def frame_of(table: TableContent) -> pd.DataFrame:
    dtypes = table.dtypes if len(table.dtypes) == len(table.cells) else [""] * len(table.cells)
    columns = [_column(cells, dtype) for cells, dtype in zip(table.cells, dtypes, strict=True)]
    levels = min(table.index_columns, len(columns))
    frame = pd.DataFrame(dict(enumerate(columns[levels:])), index=range(len(columns[0]) if columns else 0))
    frame.columns = pd.Index(table.columns[levels:])
    if levels == 1:
        frame.index = pd.Index(
            columns[0], dtype=columns[0].dtype, name=_level_name(table.columns[0], "index")
        )
    elif levels:
        names = [_level_name(name, f"level_{level}") for level, name in enumerate(table.columns[:levels])]
        frame.index = pd.MultiIndex.from_arrays(columns[:levels], names=names)
    return frame


def _level_name(name: str, stand_in: str) -> str | None:
    """A level with no name is stored under the one that `reset_index` gives it."""
    return None if name == stand_in else name


def _column(cells: list[Cell], dtype: Any) -> "pd.Series[Any]":
    """Cells that their dtype cannot hold, and those of any other dtype, stay as they were stored."""
    kinds = set(map(type, cells))
    with suppress(ValueError, TypeError, OverflowError, KeyError):
        if _PLAIN.fullmatch(dtype):
            return pd.Series(cells, dtype=dtype)
        stored: Any = pd.Series(cells, dtype=object)
        is_text = kinds <= {str, type(None)}
        if is_text and (match := _MOMENTS.fullmatch(dtype)):
            moments = pd.to_datetime(stored, format="ISO8601", utc=True).dt.tz_convert(match[2])
            return pd.Series(moments.dt.as_unit(match[1]))
        if is_text and _DURATIONS.fullmatch(dtype):
            return pd.Series(pd.to_timedelta(stored).astype(dtype))
    is_rounded = len(kinds) > 1 and any(isinstance(cell, int) and abs(cell) > 1 << 53 for cell in cells)
    return pd.Series(cells, dtype=object if is_rounded else None)
