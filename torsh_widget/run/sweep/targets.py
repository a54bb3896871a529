"""What a user may give for some runs, taken apart. Nothing here reads a run or opens a socket."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import translate
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ...errors import TorshWidgetError
from ...transport.addresses import is_address
from ..catalogue import TABLE_MARK
from ..run import Run
from .places import Place, read_mark

MOST_TARGETS = 100_000
_DEEPEST = 8
_OF_A_ROW = ("config.", "last.", "best.", "summary.")


class Named(NamedTuple):
    """A run's name, or else a path or a pattern."""

    text: str
    home: str | None = None  # the folder or the relay that a table was made of
    is_row: bool = False  # of a table, so it is never a pattern


class Workers(NamedTuple):
    addresses: tuple[str, ...]


Target = Named | Path | Place | Workers | Run | pd.DataFrame  # the last is a log


def taken_apart(targets: Iterable[Any]) -> list[Target]:
    found: list[Target] = []
    for target in targets:
        for one in _targets_in(target, 0):
            found.append(one)
            if len(found) > MOST_TARGETS:
                raise TorshWidgetError(f"Up to {MOST_TARGETS:,} runs can be given one by one. Use a pattern.")
    return found


def _targets_in(target: Any, depth: int) -> Iterator[Target]:
    if isinstance(target, Run) or (isinstance(target, pd.DataFrame) and not is_table_of_runs(target)):
        yield target
    elif isinstance(target, str) and target:
        yield Named(str(target))
    elif isinstance(target, os.PathLike):
        yield Path(os.path.expanduser(target)).absolute()
    elif isinstance(target, pd.DataFrame):
        yield from _rows(target, target if "name" in target else target.reset_index())
    elif isinstance(target, pd.Series):
        yield from _series(target)
    elif isinstance(target, tuple) and "name" in getattr(target, "_fields", ()):  # from `itertuples`
        yield from _rows(None, pd.DataFrame([target]))
    elif are_workers(target):
        yield Workers(tuple(target))
    elif isinstance(target, Iterable) and not isinstance(target, str | bytes | Mapping) and depth < _DEEPEST:
        for one in sorted(target, key=str) if isinstance(target, set | frozenset) else target:
            yield from _targets_in(one, depth + 1)
    else:
        raise TorshWidgetError(
            "Runs are given by name, by a pattern such as 'sweep/*', by a path or an address, as a Run, or "
            f"as rows of runs() or compare(), not by {target!r:.60}."
        )


def are_workers(target: object) -> bool:
    """A list of addresses is one job, unless they name a relay's runs."""
    if not isinstance(target, list | tuple) or not target:
        return False
    return all(is_address(one) and not one.partition("://")[2].partition("/")[2] for one in target)


def is_table_of_runs(table: pd.DataFrame) -> bool:
    """Any other DataFrame is a log. Joining two tables loses their mark, and their columns then tell."""
    columns = {column for column in table.columns if isinstance(column, str)}
    if "name" not in columns and table.index.name != "name":
        return TABLE_MARK in table.attrs and "step" not in columns
    if TABLE_MARK in table.attrs or ("status" in columns and not columns.isdisjoint({"folder", "verdict"})):
        return True
    return "step" not in columns and any(column.startswith(_OF_A_ROW) for column in columns)


def _series(series: "pd.Series[Any]") -> Iterator[Target]:
    if series.name not in ("name", "folder") and "name" in series.index:
        yield from _rows(series, series.to_frame().T)
    elif isinstance(series.name, str) and "status" in series.index:  # a row of a table indexed by name
        yield from _rows(series, pd.DataFrame({"name": [series.name]}))
    elif series.index.name == "name" and series.name != "name":  # as the best of each, by name
        yield from _rows(series, series.index.to_frame(index=False))
    else:
        yield from _rows(series, pd.DataFrame({"name": series.to_list()}))


def _rows(marked: object, table: pd.DataFrame) -> Iterator[Target]:
    if "name" not in table and "folder" not in table:
        raise TorshWidgetError("These rows do not say which runs they are. Keep the column 'name'.")
    home, places = read_mark(marked)
    names = table["name" if "name" in table else "folder"].to_list()
    for name, folder in zip(names, table.get("folder", [None] * len(names)), strict=True):
        if not isinstance(name, str) or not name:
            raise TorshWidgetError(f"A run's name is a string, not {name!r:.60}.")
        if isinstance(folder, str) and os.path.isabs(folder):
            yield Place(folder, name)
        elif is_address(folder):
            yield Named(str(folder), is_row=True)
        else:
            yield places.get(name) or Named(name, home, is_row=True)


def is_pattern(text: str) -> bool:
    return "*" in text or "?" in text or re.search(r"\[.+\]", text, re.DOTALL) is not None


def matcher(pattern: str) -> re.Pattern[str]:
    """As in a shell, but `*` also spans slashes, and brackets may stand for themselves, as in `lr[0.1]/*`."""
    return re.compile("|".join(map(translate, (pattern, pattern.replace("[", "[[]")))))
