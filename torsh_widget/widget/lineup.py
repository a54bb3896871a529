"""The rows of a Monitor's runs, and those of the runs that are open, as a dashboard takes them."""

import itertools
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..dashboard.listing import Listing, unread_row
from ..run.labels import run_id
from ..run.notices import Notice
from ..run.opening import awaited
from ..run.run import Run, state_of
from ..run.state import RunState
from ..run.sweep.row import RunRow
from .chosen import Chosen
from .sweep import Sweep


class Lineup(NamedTuple):
    states: list[RunState]
    listing: Listing

    def with_open(self, runs: Mapping[str, Run]) -> "Lineup":
        """With these runs open too, by the keys of their rows."""
        states = dict(zip(self.listing.keys, self.states, strict=True))
        states |= {key: state_of(run) for key, run in runs.items()}
        keys = [row.key for row in self.listing.rows if row.key in states]
        return Lineup([states[key] for key in keys], self.listing._replace(keys=keys))


class LineupMaker:
    """Remembers what must stay the same from one lineup to the next."""

    def __init__(self, chosen: Chosen) -> None:
        self._chosen = chosen
        self._stand_in: tuple[str, Run] | None = None
        self._places: dict[str, int] = {}

    def make(self, *, opening: int, is_growing: bool) -> tuple[Lineup, dict[str, Run]]:
        """Also the open runs, by the keys of their rows."""
        sweeps, (rows, runs) = self._chosen.sweeps, self._rows_and_runs()
        if is_waiting := not runs:
            run = self.stand_in()
            key = str(run_id(state_of(run)))
            rows, runs = {key: unread_row(key)}, {key: run}
        runs = {key: runs[key] for key in rows if key in runs}
        listing = Listing(
            list(rows.values()),
            list(runs),
            self._placed(rows),
            ", ".join(sweep.title for sweep in sweeps),
            [notice for sweep in sweeps if (notice := _notice_of(sweep, is_waiting=is_waiting))],
            opening,
            sum(sweep.listed.unread for sweep in sweeps),
            is_growing,
        )
        return Lineup(list(map(state_of, runs.values())), listing), runs

    def _rows_and_runs(self) -> tuple[dict[str, RunRow], dict[str, Run]]:
        sweeps, known = self._chosen.sweeps, self._chosen.known()
        listed = {run for key, run in known.items() if any(key in sweep.rows for sweep in sweeps)}
        rows: dict[str, RunRow] = {}
        runs: dict[str, Run] = {}
        for source in self._chosen.all:
            if isinstance(source, Sweep):
                for key, row in source.rows.items():
                    if key in known:
                        rows[key], runs[key] = unread_row(key, row.name), known[key]
                    elif key not in self._chosen.removed:
                        rows.setdefault(key, row)
                        if key in source.runs:
                            runs.setdefault(key, source.runs[key])
            elif source not in listed:
                key = str(run_id(state_of(source)))
                key += f".{len(rows)}" if key in rows else ""
                rows[key], runs[key] = unread_row(key, self._name_of_attempt(source)), source
        return rows, runs

    def _name_of_attempt(self, run: Run) -> str:
        picked = next((number for (_, number), other in self._chosen.attempts.items() if other is run), None)
        return "" if picked is None else f"{run.name} (attempt {picked})"

    def _placed(self, keys: Collection[str]) -> dict[str, int]:
        """A run keeps its place in the palette, and a new one takes the first that is free."""
        places = {key: place for key, place in self._places.items() if key in keys}
        taken = set(places.values())
        free = (place for place in itertools.count() if place not in taken)
        self._places = places | {key: next(free) for key in keys if key not in places}
        return self._places

    def stand_in(self) -> Run:
        """Stands in for the runs of a sweep while there are none."""
        sweeps = self._chosen.sweeps
        title = ", ".join(sweep.title for sweep in sweeps)
        are_empty = all(sweep.is_empty for sweep in sweeps)
        text = " ".join(sweep.awaited for sweep in sweeps) if are_empty else "Looking for the runs…"
        if self._stand_in is None or self._stand_in[0] != text:
            self._stand_in = text, awaited(title, text)
        return self._stand_in[1]


def _notice_of(sweep: Sweep, *, is_waiting: bool) -> Notice | None:
    if sweep.listed.problem:
        return Notice("warning", sweep.listed.problem)
    return Notice("info", sweep.awaited) if sweep.is_empty and not is_waiting else None
