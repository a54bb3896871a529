"""All the runs of a screen, of which only some need be open and drawn."""

from collections.abc import Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

from msgspec.structs import replace

from ..run.condition import condition
from ..run.labels import run_id, run_labels
from ..run.notices import Notice
from ..run.state import RunState
from ..run.sweep.row import RunRow, row_of


class Listing(NamedTuple):
    rows: Sequence[RunRow]  # an open run's own state overrules a row that is live
    keys: Sequence[str]  # the row of each state that is given with it
    places: Mapping[str, int] = MappingProxyType({})  # in the palette, where not that in `rows`
    sweep: str = ""  # the pattern or place that the runs are from, unless each was given by itself
    notices: Sequence[Notice] = ()  # of the list itself
    opening: int = 0  # runs that are about to be opened
    unread: int = 0  # further runs, which have no row yet
    is_growing: bool = False  # runs have come during a cell, and the list was not read since that ended

    @property
    def is_of_sweep(self) -> bool:
        return bool(self.sweep) and len(self.rows) > 1


def unread_row(key: str, name: str = "") -> RunRow:
    """Stands for a run that is open. With no name, it takes the run's own."""
    return RunRow(key, name, "waiting", is_live=True)


def listing_of(states: Sequence[RunState]) -> Listing:
    ids = [str(run_id(state)) for state in states]
    keys = [key if key not in ids[:at] else f"{key}.{at}" for at, key in enumerate(ids)]
    return Listing(list(map(unread_row, keys)), keys)


def names_in(listing: Listing, states: Sequence[RunState]) -> dict[str, str]:
    """By key, in the order of the rows. No two are alike."""
    names = {row.key: row.name for row in listing.rows}
    unnamed = {key: state for key, state in zip(listing.keys, states, strict=True) if not names[key]}
    names |= zip(unnamed, run_labels(list(unnamed.values())), strict=True)
    taken: set[str] = set()
    for key, name in names.items():
        number = 1
        while names[key] in taken:
            number += 1
            names[key] = f"{name} ({number})"
        taken.add(names[key])
    return names


def rows_now(listing: Listing, states: Sequence[RunState], *, with_findings: bool = True) -> list[RunRow]:
    names, open_runs = names_in(listing, states), dict(zip(listing.keys, states, strict=True))
    rows = []
    for row in listing.rows:
        name, state = names[row.key], open_runs.get(row.key)
        if state is None or not row.is_live:
            rows.append(row if name == row.name else replace(row, name=name))
        elif with_findings:
            rows.append(state.once(("row", row.key, name), partial(row_of, state, row.key, name)))
        else:
            live = state.liveness()
            rows.append(RunRow(row.key, name, live.status, condition(state).word, not live.has_ended))
    return rows
