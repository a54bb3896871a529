"""Names for runs that were given none."""

import hashlib
import itertools
import os
import secrets
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from ..protocol import folders
from ..protocol.endpoint import Marks
from . import launcher
from .stored_workers import StoredWorker, stored_workers

_used: dict[tuple[Path, str, int], int] = {}  # the last ordinal of this process, by root, stem and rank


def generated_name(root: Path, rank: int, world: int) -> str:
    """A name that every rank of this job arrives at by itself, and that replaces no other run.

    Each call gives another name, so that the ranks' second runs meet under one name too.
    """
    script = Path(sys.argv[0] if sys.argv else "").stem
    if not script or script.startswith(("-", "__", "ipykernel")):
        script = "run"
    if world == 1:
        return f"{script}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    stem = f"{script}-{hashlib.sha256(os.fsencode(launcher.job_identity())).hexdigest()[:8]}"
    marks = launcher.launch_marks(world)
    for ordinal in itertools.count(_used.get((root, stem, rank), 0) + 1):
        name = stem if ordinal == 1 else f"{stem}-{ordinal}"
        if not _is_another_run(stored_workers(folders.run_folder(root, name)), rank, world, marks):
            break
    _used[root, stem, rank] = ordinal
    return name


def unused_name(root: Path, wanted: str, rank: int, world: int) -> str:
    """The first of `wanted`, `wanted-2` and so on that no other job has. Every rank arrives at it alone."""
    for ordinal in itertools.count(_used.get((root, wanted, rank), 0) + 1 if world > 1 else 1):
        name = wanted if ordinal == 1 else f"{wanted}-{ordinal}"
        folder = folders.run_folder(root, name)
        if _take(folder) if world == 1 else coming_attempt(folder, rank, world) == 0:
            break
    _used[root, wanted, rank] = ordinal
    return name


def coming_attempt(folder: Path, rank: int, world: int) -> int:
    """The attempt that a Publisher of this process would belong to."""
    with suppress(OSError):
        return folders.next_attempt(folder, rank, world, launcher.launch_mark(), launcher.launch_marks(world))
    return 0


def _take(folder: Path) -> bool:
    """Of the trials that start together, only one can make the folder."""
    with suppress(OSError):  # the journal reports a disk that cannot be used
        folders.make_root(folder.parent)
        try:
            folder.mkdir()
        except FileExistsError:
            return False
    return True


def _is_another_run(workers: list[StoredWorker], rank: int, world: int, marks: Marks) -> bool:
    """Whether these workers are of an earlier job with the same identity, and not of this one."""
    if not workers:
        return False
    latest = [worker for worker in workers if worker.name.attempt == workers[-1].name.attempt]
    has_rank = any(worker.name.rank == rank for worker in latest)
    is_foreign = any(worker.name.world != world or worker.is_of_another_launch(marks) for worker in latest)
    if launcher.is_elastic():
        # A torchrun that is new to the run may replace a failed host, but has no part in a finished job.
        agent = marks.get(launcher.agent_key())
        is_known = any(w.endpoint and agent in w.endpoint.marks.values() for w in workers)
        if is_known or (agent is None and launcher.has_restarted()):
            return False
        return (has_rank or is_foreign) and all(worker.has_finished for worker in latest)
    if launcher.is_requeued():
        launch = launcher.launch_mark()
        if all(worker.endpoint and worker.endpoint.launch != launch for worker in latest):
            return False
    if is_foreign:
        return True
    own = [worker for worker in workers if worker.name.rank == rank]
    if own and own[-1].has_finished:
        return True
    began = psutil.Process().create_time()
    if own:  # a rank that failed and is started again alone goes back to its job
        others = (worker for worker in workers if worker.name.rank != rank)
        return _is_running(own[-1], began) or not any(_is_running(worker, began) for worker in others)
    # This rank may be missing only because it died early, and took the others with it.
    return all(not (w.has_finished or _is_running(w, began)) and w.written_at() < began - 1 for w in latest)


def _is_running(worker: StoredWorker, since: float) -> bool:
    return worker.may_be_running and (worker.has_process or worker.written_at() > since)
