"""`compare`: many runs as one DataFrame."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...errors import TorshWidgetError
from ...protocol import folders
from ...protocol.folders import PathLike
from .places import Place, mark
from .row import RunRow
from .run_set import read_once

_EXACT_AS_FLOAT = 2**53


def compare(*targets: Any, dir: PathLike | None = None, key: str | None = None) -> pd.DataFrame:
    """One row for each run: `name`, `status`, `verdict`, `tags`, `config.*`, `last.*`, `best.*`, `summary.*`.

    A target is a run's name, a pattern such as "sweep/*", a path, a folder of runs or of other tools' logs, a
    relay's address, a `Run`, rows of `runs()` or `compare()`, or a list of these. With none, it is every run.
    If the screen has another word for some run's status, such as "pruned", a column `state` has those words.
    If some run cannot be read, or not whole, a last column `problem` says why.
    """
    home, found = read_once(targets, dir, key)
    table = table_of([row for row, _ in found])
    mark(table, home, {row.name: place for row, place in found if not _is_at_home(row.name, place, home)})
    return table


def _is_at_home(name: str, place: Place, home: str) -> bool:
    own = name if place.relay_folder else folders.folder_name(name)
    return place.key == f"{home}/{own}" and not place.is_log


def cells_of(rows: Sequence[RunRow]) -> list[dict[str, Any]]:
    """Each row's settings and results by their columns. What a run lacks is left out."""
    parts = ("config", "last", "best", "summary")
    return [{f"{p}.{name}": v for p in parts for name, v in getattr(row, p).items()} for row in rows]


def setting_named(name: str, known: Collection[str]) -> str | None:
    """With or without "config.". A nested one may go by its last parts, if no other has the same."""
    bare = name.removeprefix("config.")
    if exact := [spelling for spelling in (name, bare) if spelling in known]:
        return exact[0]
    nested = sorted(setting for setting in known if setting.endswith(f".{bare}"))
    if len(nested) > 1:
        raise TorshWidgetError(
            f"{name!r:.100} could be {' or '.join(map(repr, nested))}: give the whole name."
        )
    return nested[0] if nested else None


def columns_of(rows: Sequence[RunRow]) -> list[str]:
    """Settings in the jobs' own order. Of the metrics, the jobs' own come before those that were measured."""

    def united(names: Iterable[Iterable[str]]) -> list[str]:
        return list(dict.fromkeys(name for own in names for name in own))

    metrics = united([*(row.logged for row in rows), *(row.last for row in rows)])
    with_best = set(united(row.best for row in rows)) | set(united(row.best_end for row in rows))
    return [
        *(f"config.{name}" for name in united(row.config for row in rows)),
        *(f"last.{name}" for name in metrics),
        *(f"best.{name}" for name in metrics if name in with_best),
        *(f"summary.{name}" for name in united(row.summary for row in rows)),
    ]


def table_of(rows: Sequence[RunRow]) -> pd.DataFrame:
    columns: dict[str, Any] = {
        name: pd.Series([getattr(row, name) for row in rows], dtype=str)
        for name in ("name", "status", "verdict")
    }
    columns["tags"] = _objects([list(row.tags) for row in rows])
    cells = cells_of(rows)
    for name in columns_of(rows):
        if name.startswith(("last.", "best.")):
            columns[name] = np.array([own.get(name, np.nan) for own in cells], np.float64)
        else:
            columns[name] = _column([hashable(own.get(name)) for own in cells])
    if any(row.state != row.status for row in rows):
        columns["state"] = pd.Series([row.state for row in rows], dtype=str)
    if any(row.problem for row in rows):
        columns["problem"] = pd.Series([row.problem for row in rows], dtype=str)
    return pd.DataFrame(columns)


def hashable(value: Any) -> Any:
    """A list as a tuple, and a mapping within one as JSON, so that runs can be grouped by it."""
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value))
    return json.dumps(value, ensure_ascii=False, default=repr) if isinstance(value, Mapping) else value


def order_of(value: Any) -> tuple[Any, ...]:
    """Sorts values of any kinds: numbers, then text, then lists."""
    if isinstance(value, int | float):
        return (0, value) if value == value else (1,)
    if isinstance(value, tuple):
        return 3, tuple(map(order_of, value))
    return (4,) if value is None else (2, str(value))


def _column(values: list[Any]) -> Any:
    """In the plainest type that holds every value exactly. None is a value that a run lacks."""
    known = [value for value in values if value is not None]
    kinds, is_full = set(map(type, known)), len(known) == len(values)
    largest = max((abs(value) for value in known if type(value) is int), default=0)
    if kinds == {bool}:
        return np.array(values) if is_full else pd.array(values, "boolean")
    if kinds == {int} and largest < 2**63:
        return np.array(values, np.int64) if is_full else pd.array(values, "Int64")
    if float in kinds and kinds <= {int, float} and largest <= _EXACT_AS_FLOAT:
        return np.array([np.nan if value is None else value for value in values], np.float64)
    if kinds == {str}:
        return pd.Series(values)
    try:
        sorted(known)
    except TypeError:  # as "auto" among numbers, which pandas sorts only as categories
        return _categories(values)
    return _objects(values)


def _categories(values: list[Any]) -> pd.Categorical:
    ordered = sorted(dict.fromkeys(v for v in values if v is not None and v == v), key=order_of)
    codes = {value: code for code, value in enumerate(ordered)}
    kind = pd.CategoricalDtype(pd.Index(ordered, dtype=object, tupleize_cols=False), ordered=True)
    return pd.Categorical.from_codes([codes.get(value, -1) for value in values], dtype=kind)


def _objects(values: list[Any]) -> "pd.Series[Any]":
    return pd.Series(np.fromiter(values, object, len(values)), dtype=object)
