"""A table for the page: whole, or one page of it in the order asked for. See `static/media_table.js`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...protocol.media import Cell, TableContent

ROWS_A_PAGE = 50
_MOST_COLUMNS = 200
_CHARS_A_PAGE = 500_000
_EXACT_IN_PAGE = 1 << 53


class Rows(NamedTuple):
    sort: tuple[int, bool] | None
    first: int


def table_for_page(table: TableContent, rows: Rows | None) -> dict[str, Any]:
    count = len(table.cells[0]) if table.cells else 0
    columns = table.cells[:_MOST_COLUMNS]
    first, longest = 0, None
    sort = rows.sort if rows and rows.sort and rows.sort[0] < len(columns) else None
    if rows is not None:
        order: Sequence[int] = range(count)
        if sort is not None:
            order = _order(columns[sort[0]], descends=sort[1])
        first = min(rows.first, max(count - 1, 0)) // ROWS_A_PAGE * ROWS_A_PAGE
        order = order[first : first + ROWS_A_PAGE]
        columns = [[column[row] for row in order] for column in columns]
        longest = _CHARS_A_PAGE // max(len(order) * len(columns), 1)
    dtypes = dict(enumerate(table.dtypes))
    return {
        "columns": table.columns[:_MOST_COLUMNS],
        "cells": [
            [_cell(cell, dtypes.get(at, ""), longest) for cell in column] for at, column in enumerate(columns)
        ],
        "index_columns": table.index_columns,
        "row_count": count,
        "column_count": len(table.columns),
        "rows_a_page": ROWS_A_PAGE,
        "page": None if rows is None else {"sort": sort, "first": first},
        "is_cut": rows is not None or len(columns) < len(table.columns),
    }


def _order(column: list[Cell], *, descends: bool) -> list[int]:
    """Numbers, then texts, then NaN, then what is absent, whichever the direction."""
    numbers: dict[int, float] = {}
    texts: dict[int, str] = {}
    nans, absent = [], []
    for row, cell in enumerate(column):
        if cell is None:
            absent.append(row)
        elif isinstance(cell, str):
            texts[row] = cell.lower()
        elif math.isnan(cell):
            nans.append(row)
        else:
            numbers[row] = cell
    return [
        *sorted(numbers, key=numbers.__getitem__, reverse=descends),
        *sorted(texts, key=texts.__getitem__, reverse=descends),
        *nans,
        *absent,
    ]


def _cell(cell: Cell, dtype: str, longest: int | None) -> Cell | list[str]:
    """A number that JSON or a float64 cannot hold goes as its text in a list."""
    if isinstance(cell, str):
        return cell if longest is None or len(cell) <= longest else f"{cell[:longest]}…"
    if isinstance(cell, int):
        return cell if abs(cell) < _EXACT_IN_PAGE else [str(cell)]
    if cell is None:
        return None
    if not math.isfinite(cell):
        return ["NaN" if math.isnan(cell) else "Infinity" if cell > 0 else "-Infinity"]
    # As a float64, the float32 0.1 is 0.10000000149011612.
    return float(str(np.float32(cell))) if dtype.lower() == "float32" else cell
