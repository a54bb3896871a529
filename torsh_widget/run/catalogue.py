"""The catalogue of runs: which ones a folder or a relay has, and how each stands."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd

from ..errors import FormatError
from ..protocol import folders
from ..protocol.folders import PathLike
from ..sources.folder.reader import FolderReader
from ..sources.relay.questions import call, folders_on
from ..sources.relay.route import previews_on_relay
from ..sources.sink import Sink
from ..transport.addresses import check_address, is_address
from ..transport.keys import stated_secret
from .condition import condition
from .queries import timestamps
from .row_cache import RowCache, folder_stamp, is_settled
from .start_up import absent_ranks
from .state import RunState

TABLE_MARK = "torsh_widget.runs"  # in the `attrs` of a table of runs, where it says which folder they are in


class StoredRun(NamedTuple):
    name: str
    status: str
    steps: int | None
    total_steps: int | None
    loss: float | None
    ranks: int | None
    started: float | None
    folder: str
    problem: str
    condition: str  # the status as the terminal words it
    absent_ranks: int


class ListedRun(NamedTuple):
    """A run that has not been read, and the `target` and `key` with which `attach` opens it."""

    name: str
    target: str | Path
    key: str | None = None


def runs(dir: PathLike | None = None, *, key: str | None = None) -> pd.DataFrame:
    """The runs in a folder or on the relay at an address, newest first, with their status and progress."""
    table = pd.DataFrame(stored_runs(dir, key), columns=StoredRun._fields).drop(
        columns=["condition", "absent_ranks"]
    )
    table["started"] = timestamps(table["started"].to_numpy(np.float64, na_value=np.nan))
    home = check_address(str(dir)) if is_address(dir) else str(folders.checked_root(dir))
    table.attrs[TABLE_MARK] = json.dumps({"dir": home})
    return table.astype({"steps": "Int64", "total_steps": "Int64", "ranks": "Int64", "loss": "float64"})


def stored_runs(dir: PathLike | None, key: str | None = None) -> list[StoredRun]:
    if is_address(dir):  # the relay's order, since its workers' clocks may differ
        address = check_address(str(dir))
        states = (RunState(sink) for _, sink in previews_on_relay(address, stated_secret(key)))
        return [_describe(state, f"{address}/{state.name}", []) for state in states]
    root = folders.checked_root(dir)
    cache = RowCache(str(root), StoredRun)
    try:
        found = [_stored_run(path, cache) for path in folders.run_folders(root, unreadable=True)]
    finally:  # a long first listing that is interrupted was not in vain
        cache.save(os.path.exists)
    return sorted(found, key=lambda run: run.started or 0.0, reverse=True)


def _stored_run(folder: Path, cache: RowCache[StoredRun]) -> StoredRun:
    place, stamp = str(folder), None
    with suppress(OSError):  # reading it tells why
        stamp = folder_stamp(place)
    if stamp is not None and (known := cache.get(place, stamp)) is not None:
        return known
    state = read_folder(folder, is_brief=True)
    described = _describe(state, place, state.losses())
    if stamp is not None and is_settled(state):
        cache.put(place, stamp, described)
    return described


def runs_beside(states: Sequence[RunState], default_root: Path) -> Mapping[str, ListedRun | None]:
    """The runs on the relay or in the folder that these came from, by a lasting id, the newest first."""
    for state in states:
        if state.report.relay is not None:
            address, key = state.report.relay
            with closing(call(address, stated_secret(key))) as client:
                return {unquote(folder): relay_run(address, folder, key) for folder in folders_on(client)}
    return runs_in(next((state.report.root for state in states if state.report.root), default_root))


def runs_in(root: Path) -> Mapping[str, ListedRun | None]:
    return {
        folder.name: ListedRun(folders.run_name(folder.name), folder) for folder in folders.run_folders(root)
    }


def relay_run(address: str, folder: str, key: str | None) -> ListedRun | None:
    """None if the name was too long for its folder, which then does not give it back."""
    name = folders.run_name(folder)
    return ListedRun(name, f"{address}/{name}", key) if unquote(folders.folder_name(name)) == name else None


def target_of(state: RunState) -> str:
    """The `target` with which this run is listed."""
    report = state.report
    return report.origin if report.relay is None else f"{report.relay[0]}/{report.label}"


def _describe(state: RunState, place: str, losses: list[str]) -> StoredRun:
    with state.held():
        live, now = state.liveness(), state.progress()
        status, word = ("unreadable",) * 2 if state.report.error else (live.status, condition(state).word)
        absent = len(absent_ranks(state))
    problem = str(state.report.error or " ".join(losses))
    # What is on record before an attempt's first step is an earlier attempt's.
    steps, loss = (now.steps_done, now.loss) if now.has_begun else (None, None)
    figures = steps, now.total_steps, loss, live.world or None, now.started
    return StoredRun(state.name, status, *figures, place, problem, word, absent)


def folder_reader(folder: Path, *, is_brief: bool = False) -> FolderReader:
    sink = Sink(unquote(folder.name))
    sink.report.origin = str(folder)
    sink.report.route, sink.report.waiting_for = "journal", "No worker has written a whole frame yet."
    return FolderReader(sink, lambda: folder, is_brief=is_brief)


def read_folder(folder: Path, *, is_brief: bool = False, attempt: int | None = None) -> RunState:
    reader = folder_reader(folder, is_brief=is_brief)
    state = RunState(reader.sink, attempt)
    reader.read()
    state.save = reader.save
    reader.sink.freeze()
    note_if_unreadable(state, reader.sink)
    return state


def note_if_unreadable(state: RunState, sink: Sink) -> None:
    if not sink.history.streams and sink.report.error is None and (losses := state.losses()):
        sink.report.error = FormatError(f"No frame of {sink.report.origin} can be read. {' '.join(losses)}")
