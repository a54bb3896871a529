"""A table's cells: taken so that they cannot change, and later made plain."""

import datetime
from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ...protocol.media import Cell
from ..values.flatten import as_text, is_missing
from ..values.media import Media, QueueFull, contents_of, library_of
from .snapshots import Snapshot, size_of, snapshot, unsplit_array
from .text import TakenText, plain_text

_FIXED = frozenset({str, int, float, bool, type(None), bytes, datetime.datetime, datetime.date})
_MOST_ELEMENTS = 10_000  # of an array in a cell
_DEEPEST = 8
_CELL_BYTES = 16


class _Nested(NamedTuple):
    """A list or a dict whose arrays may still be on their way from a device."""

    parts: list[Any] | tuple[Any, ...] | dict[str, Any]


class CellTaker:
    """Takes the cells of one table."""

    def __init__(self) -> None:
        self.arrays: list[Snapshot] = []
        self.nbytes = 0
        self.picture_column: str | None = None
        self._column = ""

    def column(self, name: str, cells: list[Any]) -> list[Any]:
        """`cells` must be the caller's own list."""
        self._column, kinds = name, set(map(type, cells))
        if not kinds <= _FIXED:
            cells = [cell if type(cell) in _FIXED else self._taken(cell, 0) for cell in cells]
        self.nbytes += _CELL_BYTES * len(cells)
        if kinds == {str}:
            self.nbytes += sum(map(len, cells))
        elif not kinds <= {int, float, bool, type(None)}:
            self.nbytes += sum(len(cell) for cell in cells if type(cell) in (str, bytes))
        return cells

    def _taken(self, cell: Any, depth: int) -> Any:
        try:
            return cell if type(cell) in _FIXED else self._copied(cell, depth)
        except QueueFull:
            raise
        except Exception:  # any object's own code may run here
            return f"<{type(cell).__name__}>"

    def _copied(self, cell: Any, depth: int) -> Any:
        if is_missing(cell):
            return None
        if isinstance(cell, np.generic | str | int | float | datetime.date | datetime.timedelta):
            return cell
        if isinstance(cell, Media) and isinstance(text := contents_of(cell)[1], TakenText):
            return text.given
        if isinstance(cell, Media) or library_of(cell) & {"PIL", "matplotlib"}:
            return self._left_out(f"<{type(cell).__name__}>")
        if isinstance(cell, list | tuple | Mapping):
            return self._nested(cell, depth + 1) if depth < _DEEPEST else "…"
        if not (hasattr(cell, "shape") and hasattr(cell, "dtype")):
            return as_text(cell)
        if isinstance(cell, np.ndarray) and cell.dtype.kind not in "biuf":
            return self._taken(cell.tolist(), depth + 1) if cell.size <= _MOST_ELEMENTS else as_text(cell)
        if size_of(cell) > _MOST_ELEMENTS or sum(size > 8 for size in cell.shape) > 1:
            return self._left_out(f"<{type(cell).__name__} of shape {tuple(cell.shape)}>")
        self.arrays.append(array := snapshot(unsplit_array(cell)))
        self.nbytes += array.nbytes
        return array

    def _nested(self, cell: Any, depth: int) -> _Nested:
        self.nbytes += _CELL_BYTES * len(cell)
        if isinstance(cell, Mapping):
            return _Nested({as_text(key): self._taken(part, depth) for key, part in cell.items()})
        parts = [self._taken(part, depth) for part in cell]
        return _Nested(parts if isinstance(cell, list) else tuple(parts))

    def _left_out(self, text: str) -> str:
        if self.picture_column is None:
            self.picture_column = self._column
        return text


def plain_cell(cell: Any) -> Cell:
    """Numbers stay exact. What a frame has no type for becomes text."""
    if cell is None or type(cell) in (float, bool):
        return cell
    if isinstance(cell, str | bytes):
        return plain_text(cell)
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return None if np.isnat(cell) else str(cell)
    if isinstance(cell, np.bool_):
        return bool(cell)
    if isinstance(cell, Integral):
        whole = int(cell)
        return (
            whole
            if -(1 << 63) <= whole < 1 << 64
            else hex(whole)
            if whole.bit_length() > 9999
            else str(whole)
        )
    if isinstance(cell, float | np.floating):
        return float(cell)
    if is_missing(cell):
        return None
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    if isinstance(cell, Snapshot) and (array := cell.read()).size == 1:
        return plain_cell(array.item())
    return as_text(_as_lists(cell) if isinstance(cell, Snapshot | _Nested) else cell)


def _as_lists(cell: Any) -> Any:
    if isinstance(cell, Snapshot):
        return cell.read().tolist()
    if not isinstance(cell, _Nested):
        return plain_cell(cell)
    if isinstance(cell.parts, dict):
        return {key: _as_lists(part) for key, part in cell.parts.items()}
    return type(cell.parts)(map(_as_lists, cell.parts))
