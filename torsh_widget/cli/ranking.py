"""Runs, or groups of them, in order: what `compare` prints in any of its forms."""

import difflib
import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..dashboard.main_result import claims_of, main_result
from ..errors import TorshWidgetError
from ..run.sweep.row import RunRow
from ..run.sweep.table import cells_of, columns_of, hashable, order_of, setting_named

FIXED = ("name", "status", "verdict", "tags", "state")
_RESULTS = ("summary", "last", "best")


class Spread(NamedTuple):
    mean: float | None
    std: float | None  # of a sample, so one run has none
    number: int  # of runs that have the value, and not NaN


class Line(NamedTuple):
    """A run, or a group of runs whose results are `Spread`s."""

    rows: Sequence[RunRow]
    cells: dict[str, Any]

    def number(self, column: str) -> float | None:
        value = self.cells.get(column)
        value = value.mean if isinstance(value, Spread) else value
        return value if _is_number(value) else None


class Ranking:
    def __init__(
        self, rows: Sequence[RunRow], group_by: Sequence[str], sort: str | None, reverse: bool
    ) -> None:
        self.rows, self.columns = rows, columns_of(rows)
        self._settings = {name for row in rows for name in row.config}
        self.lines = [
            Line([row], {name: getattr(row, name) for name in FIXED} | cells)
            for row, cells in zip(rows, cells_of(rows), strict=True)
        ]
        self.grouped_by = list(dict.fromkeys(self._setting(name) for name in group_by))
        main = main_result(rows)
        self.main = main and f"{main.kind}.{main.name}"
        self.order = self.main if sort is None else self.column(sort)
        if self.grouped_by:
            self.lines = self._groups()
            if sort is not None and not any(self.order in line.cells for line in self.lines):
                raise TorshWidgetError(
                    f"Groups are sorted by a result or by a setting of --group-by, not {sort!r}."
                )
        if self.order is not None:
            # Under "status" the printed table has each run's state.
            self._sort("state" if self.order == "status" and not self.grouped_by else self.order, reverse)
        # The best is that of the result that was asked for. With no direction it has none.
        self.judged_by = self.order if self.order and self.order.partition(".")[0] in _RESULTS else self.main

    def column(self, name: str) -> str:
        """A setting or a metric may be given without its prefix."""
        if name in (*FIXED, *self.columns):
            return name
        if f"config.{name}" in self.columns:
            return f"config.{name}"
        if kinds := [kind for kind in _RESULTS if f"{kind}.{name}" in self.columns]:
            return min((f"{kind}.{name}" for kind in kinds), key=self.weakness)
        if (setting := setting_named(name, self._settings)) is not None:
            return f"config.{setting}"
        raise TorshWidgetError(f"No run has {name!r:.100}. {_hint(name, [*FIXED, *self.columns])}")

    def _setting(self, name: str) -> str:
        if name in FIXED[1:] and name not in self._settings:
            return name
        if (setting := setting_named(name, self._settings)) is not None:
            return f"config.{setting}"
        settings = [column for column in self.columns if column.startswith("config.")]
        raise TorshWidgetError(f"No run has the setting {name!r:.100}. {_hint(name, settings)}")

    def end(self, column: str) -> str | None:
        """Which end is best, if the runs know it and agree."""
        kind, _, name = column.partition(".")
        ends = {row.best_end[name] for row in self.rows if kind in _RESULTS and name in row.best_end}
        return ends.pop() if len(ends) == 1 else None

    def weakness(self, column: str) -> float:
        """The lower, the more a result tells. It is infinite for what was only measured."""
        kind, _, name = column.partition(".")
        row = next((row for row in self.rows if name in getattr(row, kind)), None)
        return math.inf if row is None else claims_of(row).get((kind, name), math.inf)

    def best(self, column: str) -> float | None:
        values = [value for line in self.lines if (value := line.number(column)) is not None]
        end, finite = self.end(column), list(filter(math.isfinite, values))
        return (min if end == "min" else max)(finite) if end and finite else None

    def _groups(self) -> list[Line]:
        groups: dict[tuple[Any, ...], list[Line]] = {}
        for line in self.lines:
            values = (hashable(line.cells.get(column)) for column in self.grouped_by)
            groups.setdefault(tuple((order_of(v), isinstance(v, bool)) for v in values), []).append(line)
        results = [
            column
            for column in self.columns
            if not column.startswith("config.")
            and any(type(line.cells.get(column)) in (int, float) for line in self.lines)
        ]
        return [
            Line(
                [line.rows[0] for line in lines],
                {column: lines[0].cells.get(column) for column in self.grouped_by}
                | {column: _spread([line.number(column) for line in lines]) for column in results},
            )
            for lines in groups.values()
        ]

    def _sort(self, column: str, reverse: bool) -> None:
        """The best first, or else the least. What has no value is last either way."""
        end = self.end(column)

        def value_of(line: Line) -> Any:
            value = line.cells.get(column)
            value = value.mean if isinstance(value, Spread) else hashable(value)
            is_unfit = isinstance(value, float) and (math.isnan(value) or (end and math.isinf(value)))
            return None if is_unfit or value == "" else value

        known = [line for line in self.lines if value_of(line) is not None]
        known.sort(key=lambda line: order_of(value_of(line)), reverse=(end == "max") != reverse)
        self.lines = known + [line for line in self.lines if value_of(line) is None]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and value == value


def _spread(values: list[float | None]) -> Spread:
    known = [value for value in values if value is not None]
    if not all(map(math.isfinite, known)):
        return Spread(sum(known), None, len(known))
    try:
        std = statistics.stdev(known) if len(known) > 1 else None
    except OverflowError:
        std = math.inf
    return Spread(float(statistics.mean(known)) if known else None, std, len(known))


def _hint(name: str, columns: list[str]) -> str:
    plain = {column.partition(".")[2] or column: column for column in columns}
    near = difflib.get_close_matches(name[:200], [*plain, *columns], 1)
    if near or not plain:
        return f"Did you mean {near[0]!r}?" if near else "They have none."
    return f"They have {', '.join(map(repr, list(plain)[:10]))}{' and more' if len(plain) > 10 else ''}."
