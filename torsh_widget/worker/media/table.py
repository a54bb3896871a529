"""Logged tables."""

import dataclasses
import struct
from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...protocol.limits import MAX_ITEM_BYTES, MAX_TABLE_CELLS
from ...protocol.media import TableContent
from ..values.flatten import as_text
from ..values.media import Context, Refusal, check_room, library_of
from .base import Item, encode, let_others_run
from .cells import CellTaker, plain_cell
from .snapshots import Snapshot, snapshot, unsplit_array

_CELLS_AT_ONCE = 512  # the GIL is held for so many
_ARRAY_16, _ARRAY_32 = 0xDC, 0xDD  # how MessagePack begins a list of over 15 items


class Table(Item):
    """A table for `Publisher.log`: a DataFrame, a list of dicts, a dict of columns, or rows and `columns`."""

    _kind = "table"

    def __init__(self, frame: Any, columns: Sequence[str] | None = None) -> None:
        super().__init__(lambda: _TakenTable(frame, columns))


class _ArrayColumn(NamedTuple):
    array: Snapshot
    place: int | None = None  # within an array of rows


class _TakenTable:
    def __init__(self, data: Any, columns: Any) -> None:
        self._names: list[str] = []
        self._columns: list[Any] = []  # lists, pandas' arrays and `_ArrayColumn`s
        self._dtypes: list[str] = []
        self._index_columns = self._rows = 0
        self._is_ragged = False
        self._cells = CellTaker()
        if isinstance(columns, str | bytes):
            raise Refusal(f"columns={columns!r:.40} is no list of names")
        self._add(data, None if columns is None else list(columns))
        self.nbytes = self._cells.nbytes

    def _add(self, data: Any, names: list[Any] | None) -> None:
        libraries = library_of(data)
        if "pandas" in libraries:
            frame = data if hasattr(data, "iloc") and data.ndim == 2 else data.to_frame()
            self._add_frame(frame if names is None else frame[names])
        elif libraries & {"polars", "pyarrow"}:
            _check_size(*data.shape)
            self._add(data.to_pydict() if "pyarrow" in libraries else data.to_dict(as_series=False), names)
        elif isinstance(data, Mapping):
            self._add_mapping(data if names is None else {name: data[name] for name in names})
        elif getattr(getattr(data, "dtype", None), "names", None):
            self._add({name: data[name] for name in data.dtype.names}, names)
        elif _is_array(data) and len(data.shape) == 2:
            _check_size(*data.shape)
            self._cells.arrays.append(array := snapshot(unsplit_array(data)))
            self._cells.nbytes, self._rows = array.nbytes, data.shape[0]
            self._add_named([_ArrayColumn(array, place) for place in range(data.shape[1])], names)
        elif isinstance(data, Iterable) and not isinstance(data, str | bytes):
            self._add_rows(_bounded(data), names)
        else:
            raise Refusal(
                f"tw.Table takes a DataFrame, rows or a dict of columns, not a {type(data).__name__}"
            )

    def _add_frame(self, frame: Any) -> None:
        index = frame.index
        only_counts = index.names == [None] and index.dtype.kind in "iu" and _counts_rows(index)
        levels = [] if only_counts or (index.names == [None] and not len(index)) else range(index.nlevels)
        _check_size(len(frame), len(levels) + frame.shape[1])
        self._index_columns = len(levels)
        for level in levels:
            unnamed = "index" if len(levels) == 1 else f"level_{level}"
            name = unnamed if index.names[level] is None else index.names[level]
            self._add_series(name, index.get_level_values(level))
        for name, series in frame.items():
            self._add_series(name, series)

    def _add_series(self, name: object, series: Any) -> None:
        self._dtypes.append(str(series.dtype))
        if series.dtype == object:
            self._add_column(name, series.tolist())
            return
        self._names.append(_column_name(name))
        self._columns.append(series.array.copy())
        self._rows = len(series)
        self._cells.nbytes += series.array.nbytes

    def _add_mapping(self, columns: Mapping[Any, Any]) -> None:
        """A dict of single values is one row, and a dict of dicts has their keys as its index."""
        if columns and all(isinstance(column, Mapping) for column in columns.values()):
            index = list(dict.fromkeys(chain.from_iterable(columns.values())))
            _check_size(len(index), len(columns) + 1)
            self._index_columns = 1
            self._add_column("index", index)
            for name, column in columns.items():
                self._add_column(name, [column.get(key) for key in index])
            return
        is_row = not all(map(_is_sequence, columns.values()))
        if is_row and any(map(_is_sequence, columns.values())):
            rows = max(len(column) for column in columns.values() if _is_sequence(column))
            _check_size(rows, len(columns))
            columns = {name: one if _is_sequence(one) else [one] * rows for name, one in columns.items()}
        elif is_row:
            columns = {name: [cell] for name, cell in columns.items()}
        lengths = set(map(len, columns.values()))
        _check_size(max(lengths, default=0), len(columns))
        self._is_ragged = len(lengths) > 1
        for name, column in columns.items():
            if _is_array(column) and len(column.shape) == 1:
                self._cells.arrays.append(array := snapshot(unsplit_array(column)))
                self._cells.nbytes += array.nbytes
                self._rows = max(self._rows, len(column))
                self._add_column(name, _ArrayColumn(array))
            else:
                self._add_column(name, list(column))

    def _add_rows(self, rows: list[Any], names: list[Any] | None) -> None:
        if not set(map(type, rows)) <= {list, tuple, dict}:
            rows = [_as_row(row) for row in rows]
        if rows and all(isinstance(row, dict) for row in rows):
            names = list(dict.fromkeys(chain.from_iterable(rows))) if names is None else names
            _check_size(len(rows), len(names))
            for name in names:
                self._add_column(name, [row.get(name) for row in rows])
            return
        if any(isinstance(row, dict) for row in rows):
            raise Refusal("some of its rows are dicts and some are not. Make them all of one kind")
        widths = set(map(len, rows))
        _check_size(len(rows), max(widths, default=0))
        self._is_ragged = len(widths) > 1
        self._add_named([list(column) for column in zip_longest(*rows)], names)

    def _add_named(self, columns: list[Any], names: list[Any] | None) -> None:
        self._is_ragged |= bool(columns) and names is not None and len(names) != len(columns)
        for place in range(max(len(columns), len(names or ()))):
            name = names[place] if names is not None and place < len(names) else place
            self._add_column(name, columns[place] if place < len(columns) else [])
        _check_size(self._rows, len(self._columns))

    def _add_column(self, name: object, column: list[Any] | _ArrayColumn) -> None:
        self._names.append(_column_name(name))
        if isinstance(column, list):
            column = self._cells.column(self._names[-1], column)
            self._rows = max(self._rows, len(column))
        self._columns.append(column)

    def ready(self) -> bool:
        return all(array.ready() for array in self._cells.arrays)

    def encode(self, context: Context) -> bytes:
        if self._is_ragged:
            doubt = "has rows or columns of unequal length, so the cells that they lack are left empty"
            context.warn("ragged", f"{doubt}. Give each row one cell for each column")
        if self._cells.picture_column is not None:
            context.warn(
                "picture in a cell",
                f"has a picture or a large array in its column {self._cells.picture_column!r:.80}, "
                "and a cell holds only a number or text. Log them beside the table, as in "
                "[tw.Image(x, caption=label), ...]",
            )
        cells, room = [], MAX_ITEM_BYTES
        for column in self._columns:
            cells.append(self._encoded(column, room))
            room -= len(cells[-1])
        fields = msgspec.to_builtins(TableContent([], [], self._dtypes, self._index_columns))
        return encode(fields | {"columns": self._names, "cells": cells})

    def _encoded(self, column: Any, room: int) -> msgspec.Raw:
        """In pieces, since one call for a whole column would keep the training thread waiting."""
        if isinstance(column, _ArrayColumn):
            column = column.array.read() if column.place is None else column.array.read()[:, column.place]
        is_text = str(getattr(column, "dtype", "")).startswith(("str", "category"))
        encoded = bytearray(struct.pack(">BI", _ARRAY_32, self._rows))
        for start in range(0, self._rows, _CELLS_AT_ONCE):
            piece = column[start : start + _CELLS_AT_ONCE]
            cells = [*map(plain_cell, piece if isinstance(piece, list) else piece.tolist())]
            if is_text:  # pandas has NaN for what such a column lacks
                cells = [None if cell != cell else cell for cell in cells]
            cells += [None] * (min(self._rows - start, _CELLS_AT_ONCE) - len(cells))
            packed = encode(cells)
            encoded += packed[3 if packed[0] == _ARRAY_16 else 1 :]
            if len(encoded) > room:
                raise Refusal(f"it takes over {MAX_ITEM_BYTES >> 20} MB. Log fewer rows, or shorter texts")
            let_others_run()
        return msgspec.Raw(encoded)


def _check_size(rows: int, columns: int) -> None:
    if max(rows, 1) * max(columns, 1) > MAX_TABLE_CELLS:
        size = f"{rows:,} rows of {columns:,} cells"
        raise Refusal(f"it has {size}, and the limit is {MAX_TABLE_CELLS:,} cells. Log a sample of its rows")
    check_room(8 * rows * columns)


def _bounded(rows: Iterable[Any]) -> list[Any]:
    """An iterator may have no end."""
    if isinstance(rows, Sized):
        _check_size(len(rows), 1)
    taken = list(islice(rows, MAX_TABLE_CELLS + 1))
    if len(taken) > MAX_TABLE_CELLS:
        raise Refusal(f"it has more rows than the limit of {MAX_TABLE_CELLS:,} cells. Log a sample of them")
    return taken


def _counts_rows(index: Any) -> bool:
    return len(index) > MAX_TABLE_CELLS or np.array_equal(index, np.arange(len(index)))


def _is_array(value: Any) -> bool:
    """Of numbers. Any other is taken cell by cell."""
    is_numeric = getattr(getattr(value, "dtype", None), "kind", "f") in "biufV"  # V: bfloat16
    return (
        hasattr(value, "dtype")
        and hasattr(value, "shape")
        and is_numeric
        and "pandas" not in library_of(value)
    )


def _is_sequence(value: Any) -> bool:
    if hasattr(value, "shape"):
        return len(value.shape) > 0
    return (
        isinstance(value, Sized)
        and isinstance(value, Iterable)
        and not isinstance(value, str | bytes | Mapping)
    )


def _as_row(row: Any) -> Sequence[Any] | dict[Any, Any]:
    if dataclasses.is_dataclass(row):
        return {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    if isinstance(row, Mapping) or hasattr(row, "_asdict"):
        return dict(row if isinstance(row, Mapping) else row._asdict())
    return list(row) if _is_sequence(row) else [row]


def _column_name(name: object) -> str:
    """The levels of a MultiIndex are joined as nested dicts are."""
    return "/".join(filter(None, map(as_text, name))) if isinstance(name, tuple) else as_text(name)
