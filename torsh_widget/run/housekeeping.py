"""Renaming and deleting stored runs whose jobs have ended."""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import RunNotFoundError, TorshWidgetError
from ..history.cache.folder import RunCache
from ..protocol import folders, labels, relabelling
from ..protocol.claims import is_being_started
from ..transport.addresses import is_address
from ..worker.stored_workers import StoredWorker, stored_workers
from .catalogue import StoredRun, read_folder
from .condition import condition
from .opening import not_found
from .row_cache import RowCache
from .sweep.row import RunRow

_WATCH_SECONDS = 3.0  # in which a live worker writes several heartbeats
_GLANCE = 0.1
_OWN_FILE = re.compile(
    r"attempt\d+-rank\d+of\d+-[0-9a-f]{16}\.(journal|endpoint|relayed|draft)|attempt\d+\.claim"
    r"|[0-9a-f]{16}\.(media|draft|alias)|\.[0-9a-f]{16}\.part|(ray-checkpoints|saved-weights)\.(json|draft)"
    rf"|{re.escape(labels.FILE)}|{re.escape(relabelling.DRAFT)}"
)


class EndedRun(NamedTuple):
    name: str
    folder: Path
    condition: str
    journals: list[folders.JournalName]
    size: int  # of its own files, in bytes


def ended_runs(names: Sequence[str], root: Path, verb: str) -> list[EndedRun]:
    """The runs of exactly these names. It raises if any is not there, or may still be written."""
    found = {_folder_of(name, root, verb): name for name in names}
    runs = []
    unseen: dict[str, list[StoredWorker]] = {}
    for folder, name in found.items():
        journals, state = folders.journals_in(folder), read_folder(folder, is_brief=True)
        word = "unreadable" if state.report.error else condition(state).word
        if is_being_started(folder):
            raise _is_live(name, verb, "a job is starting under its name")
        for worker in (worker for worker in stored_workers(folder) if worker.may_be_running):
            if worker.has_process and worker.endpoint is not None:
                which = f"process {worker.endpoint.pid} (rank {worker.name.rank})"
                raise _is_live(name, verb, f"{which} still has it open")
            unseen[name] = [*unseen.get(name, []), worker]
        if (status := state.liveness().status) in ("running", "stalled"):
            raise _is_live(name, verb, f"it is {status}")
        size = sum(path.lstat().st_size for path in _own_files(folder))
        runs.append(EndedRun(name, folder, word, journals, size))
    if unseen and (name_in_use := _still_written(unseen)) is not None:
        raise _is_live(name_in_use, verb, "a job on another host is still writing to it")
    return runs


def _is_live(name: str, verb: str, cause: str) -> TorshWidgetError:
    return TorshWidgetError(f"Cannot {verb} the live run {name!r}: {cause}. End the job first.")


def _still_written(unseen: dict[str, list[StoredWorker]]) -> str | None:
    """A file server whose clock is behind makes a live journal look old, until it is seen to grow."""
    before = {name: [worker.written_at() for worker in workers] for name, workers in unseen.items()}
    deadline = time.monotonic() + _WATCH_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_GLANCE)
        for name, workers in unseen.items():
            if [worker.written_at() for worker in workers] != before[name]:
                return name
    return None


def _folder_of(name: str, root: Path, verb: str) -> Path:
    for folder in (root / spelling for spelling in folders.folder_spellings(name)):
        if os.path.islink(folder):
            raise TorshWidgetError(
                f"Cannot {verb} {name!r}: its folder is only a link to {os.readlink(folder)}."
            )
        if os.path.isdir(folder) and folders.journals_in(folder):
            return folder
    if is_address(name):
        raise TorshWidgetError(f"To {verb} a relay's run, give its name and --dir on the relay's host.")
    if os.path.lexists(name):
        raise RunNotFoundError(
            f"There is no run named {name!r} in {root}. To {verb} a run, give its name and not a path."
        )
    raise RunNotFoundError(not_found(name, root))


def _own_files(folder: Path) -> list[Path]:
    """Its journals come first."""
    with os.scandir(folder) as entries:
        own = [e for e in entries if _OWN_FILE.fullmatch(e.name) and not e.is_dir(follow_symlinks=False)]
    return sorted(map(Path, own), key=lambda path: path.suffix != ".journal")


def rename(old: str, new: str, root: Path) -> None:
    target = folders.run_folder(root, new)
    if is_address(new) or folders.run_name(target.name) != new:
        raise TorshWidgetError(
            f"{new!r:.60} cannot be a run's new name: it must be text that fits in 200 bytes, and no address."
        )
    (run,) = ended_runs([old], root, "rename")
    for taken in (root / spelling for spelling in folders.folder_spellings(new)):
        if os.path.lexists(taken):
            raise TorshWidgetError(f"Cannot rename {old!r} to {new!r}: {taken} already exists.")
    _drop_caches(run.folder)
    try:
        run.folder.rename(target)  # this fails too, if a job has just made that folder and written to it
    except OSError as error:
        raise TorshWidgetError(f"Cannot rename {old!r} to {new!r}: {error.strerror}.") from None


def delete(run: EndedRun) -> list[str]:
    """Gives what else its folder holds, which stays."""
    # The user may have taken long to agree.
    if run.folder.is_symlink() or folders.journals_in(run.folder) != run.journals:
        raise TorshWidgetError(f"The run {run.name!r} has changed meanwhile, and was not deleted.")
    if is_being_started(run.folder) or sum(p.lstat().st_size for p in _own_files(run.folder)) != run.size:
        raise TorshWidgetError(f"The run {run.name!r} was written to meanwhile, and was not deleted.")
    _drop_caches(run.folder)
    try:
        for path in _own_files(run.folder):
            path.unlink(missing_ok=True)
        if not (others := sorted(os.listdir(run.folder))):
            run.folder.rmdir()
    except OSError as error:
        raise TorshWidgetError(f"Cannot delete {error.filename}: {error.strerror}.") from None
    return others


def _drop_caches(folder: Path) -> None:
    RunCache(str(folder.resolve()), 0).delete()
    for kind in (StoredRun, RunRow):
        RowCache(str(folder.parent), kind).forget(str(folder))
