"""Where a run of a set is stored, and how a table remembers that for each of its rows."""

import json
import os
import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import pandas as pd

from ...errors import RunNotFoundError
from ..catalogue import TABLE_MARK, target_of
from ..run import Run, state_of

_HELD = "held in memory:"
_held: WeakValueDictionary[str, Run] = WeakValueDictionary()
_held_at: WeakKeyDictionary[Run, str] = WeakKeyDictionary()


class Place(NamedTuple):
    where: str  # a path, or a relay's address with the run's name
    name: str  # until the run gives its own
    attempt: int | None = None
    is_log: bool = False
    without: tuple[str, ...] = ()  # the folders under a log's that hold other runs
    relay_folder: str | None = None

    @property
    def key(self) -> str:
        return self.where if self.attempt is None else f"{self.where}//attempt {self.attempt}"

    @property
    def is_held(self) -> bool:
        """The run is stored nowhere, and only a `Run` of this process has it."""
        return self.where.startswith(_HELD)


def place_of(run: Run) -> Place:
    state = state_of(run)
    report = state.report
    if report.relay is not None and report.relay_folder is not None:
        return Place(
            f"{report.relay[0]}/{state.name}", state.name, state.attempt, relay_folder=report.relay_folder
        )
    if report.relay is None and os.path.isabs(report.origin):
        return Place(target_of(state), state.name, state.attempt, is_log=report.route == "log")
    where = _held_at.setdefault(run, _HELD + secrets.token_hex(8))
    _held[where] = run
    return Place(where, state.name, state.attempt)


def run_held_at(place: Place) -> Run:
    if (run := _held.get(place.where)) is None:
        raise RunNotFoundError(
            f"The run {place.name!r} is not stored, so its row does not lead to it. Give the run itself."
        )
    return run


def mark(table: pd.DataFrame, home: str, places: Mapping[str, Place]) -> None:
    """`places` has the rows whose names do not lead to their runs from `home`.

    pandas copies `attrs` at every operation and writes them to Parquet, so this is one string.
    """
    table.attrs[TABLE_MARK] = json.dumps({"dir": home, "places": places})


def read_mark(rows: Any) -> tuple[str | None, dict[str, Place]]:
    try:
        marked = json.loads(rows.attrs[TABLE_MARK])
        places = {name: Place(*fields) for name, fields in marked.get("places", {}).items()}
        return marked["dir"], {name: p._replace(without=tuple(p.without)) for name, p in places.items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        return None, {}
