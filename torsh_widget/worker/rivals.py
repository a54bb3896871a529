"""Telling a job that another one is running under its name."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from ..protocol.endpoint import Marks
from ..protocol.folders import JournalName
from .stored_workers import StoredWorker, stored_workers
from .warn_once import WarnOnce

_LOOK_AGAIN_AFTER = 3.0  # seconds, in which a live worker writes several heartbeats
_MOST_ATTEMPTS = 64

_open_streams: set[int] = set()  # of this process


def warn_of_rival(warner: WarnOnce) -> None:
    warner.warn(
        "rival",
        "another job is running under this run's name. Each is recorded as an attempt of its own, and the "
        "later one hides the earlier: run.attempts lists them, and tw.load(name, attempt=n) opens one. To "
        "keep both in view, give each job its own name",
        in_run=True,
    )


def _may_be_open(worker: StoredWorker) -> bool:
    """A journal on a full disk has no goodbye, though this process has closed its Publisher."""
    is_here = worker.has_process and worker.endpoint is not None and worker.endpoint.pid == os.getpid()
    return worker.name.stream in _open_streams if is_here else worker.may_be_running


class RivalWatch:
    """Looks in the run's folder for another job that is alive. It is made before this worker's journal."""

    def __init__(self, folder: Path, me: JournalName, marks: Marks, warner: WarnOnce) -> None:
        self._warner, self._stream = warner, me.stream
        _open_streams.add(me.stream)
        self._timer: threading.Timer | None = None
        # One worker speaks for each attempt, so that a large job reads few files. Its own rank is the best.
        speakers: dict[int, StoredWorker] = {}
        for worker in stored_workers(folder):
            if 0 < abs(me.attempt - worker.name.attempt) <= _MOST_ATTEMPTS and (
                worker.name.attempt not in speakers or worker.name.rank == me.rank
            ):
                speakers[worker.name.attempt] = worker
        rivals = [
            worker
            for worker in speakers.values()
            if (worker.name.rank == me.rank or worker.is_of_another_launch(marks)) and _may_be_open(worker)
        ]
        if any(worker.has_process for worker in rivals):
            warn_of_rival(warner)
        elif unseen := [(worker, worker.written_at()) for worker in rivals if worker.endpoint]:
            # A worker on another host that was killed a moment ago looks the same, but writes no more.
            self._timer = threading.Timer(_LOOK_AGAIN_AFTER, self._look_again, [unseen])
            self._timer.name, self._timer.daemon = "torsh_widget rivals", True
            with suppress(RuntimeError):  # the process may have no more threads
                self._timer.start()

    def _look_again(self, unseen: list[tuple[StoredWorker, float]]) -> None:
        for worker, written_at in unseen:
            now = StoredWorker(worker.name, worker.folder)
            if now.written_at() > written_at and now.may_be_running:
                warn_of_rival(self._warner)

    def stop(self) -> None:
        _open_streams.discard(self._stream)
        if self._timer is not None:
            self._timer.cancel()
