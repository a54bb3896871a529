"""Which run a writer's folder stands for. Writers in `train/` and `val/` share one."""

import os
import threading
import weakref
from pathlib import Path
from typing import Any

from ...metric_names import is_split, is_training_split
from ...worker.interface import (
    Publisher,
    WorkerHandle,
    is_disabled,
    plain_config,
    publisher_options,
    unused_name,
)
from ..trackers.advice import in_terms_of_a_writer
from ..trackers.aliases import add_alias, find_run
from ..trackers.syncing import Sync, sync_for, syncs
from .course import Course
from .trials import Trial, Trials

_RERUN_ADVICE = (
    "To resume, go on from the last global_step, or pass purge_step=. To keep both in view, use another "
    "log_dir"
)

writers: "weakref.WeakSet[Seat]" = weakref.WeakSet()
_runs: "weakref.WeakValueDictionary[tuple[int, Path, str], _FolderRun]" = weakref.WeakValueDictionary()
_courses: dict[tuple[int, Path, str], Course] = {}  # these outlast their writers
_lock = threading.RLock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def _alias(folder: str) -> str:
    return f"log_dir {folder}"


def _publisher(folder: str, wanted: str) -> Publisher:
    """Two projects may each have a `runs/exp`, so the whole path says which run it is."""
    if is_disabled():
        return Publisher(wanted)
    me = publisher_options(None, {})
    root = me.folder
    found = find_run(root, _alias(folder))
    pub = Publisher(found.name if found else unused_name(root, wanted, me.rank, me.world))
    WorkerHandle(pub).expect_no_other_ranks()
    WorkerHandle(pub).advise_on_rerun(_RERUN_ADVICE)
    WorkerHandle(pub).warner.reword = in_terms_of_a_writer
    add_alias(root, pub.name, _alias(folder))
    return pub


class _FolderRun:
    """Only writers refer to it, so it ends once they are all gone."""

    def __init__(self, root: Path, folder: str, name: str) -> None:
        self.folder, self.name = folder, name
        self._pub: Publisher | None = None
        self._sync: Sync | None = None  # the wandb run whose Publisher that is
        self.seats: weakref.WeakSet[Seat] = weakref.WeakSet()
        self.written: set[str] = set()  # the folders whose writers have been in this attempt
        self._course = _courses.setdefault((os.getpid(), root, folder), Course())
        self.trials = Trials(folder, self._course)

    @property
    def pub(self) -> Publisher | None:
        return self._pub if self._sync is None or self._sync in syncs else None

    def open(self) -> Publisher:
        if (pub := self.pub) is None:
            self._sync = sync_for(self.folder)
            if self._sync is None or (pub := self._sync.publisher()) is None:
                self._sync, pub = None, _publisher(self.folder, self.name)
            self._pub, self.written = pub, set()
            steps = WorkerHandle(pub).tracker_steps()
            steps.states_steps, steps.has_one_axis = True, False
            self._course.awaits_loss = True
            self.trials.note_attempt(pub)
        return pub

    def log(self, pub: Publisher, values: dict[str, Any], step: int | None) -> None:
        self.trials.note_tags(pub, values)
        if step is not None:
            self._course.note(pub, values, step)
        pub.log(values, step=step)

    def fail_unopened(self, error: BaseException) -> None:
        """Or the job would leave no trace, and the last attempt would speak for it."""
        if not self.written and sync_for(self.folder) is None:
            self.written.add(self.folder)
            WorkerHandle(_publisher(self.folder, self.name)).close(error)

    def close(self) -> None:
        pub, self._pub = self._pub, None
        self.trials.note_end()
        if pub is not None and self._sync is None:
            self._course.note_end(pub)
            pub.close()


class Seat:
    """One writer's part in a run. It is taken at the first value, so a rank that logs nothing has none."""

    def __init__(self, log_dir: str, purge_step: int | None) -> None:
        self._folder = log_dir.rstrip("/") if "://" in log_dir else os.path.abspath(log_dir)
        self._cwd = os.getcwd()
        self._purge_step = purge_step
        self._run: _FolderRun | None = None
        self._prefix = ""
        self.is_taken = False
        self._is_unused = True

    def __getstate__(self) -> dict[str, Any]:
        """The purge is the original's to do."""
        return vars(self) | {"_run": None, "is_taken": False, "_purge_step": None, "_is_unused": False}

    def _is_part_of_parent(self, root: Path) -> bool:
        """A lone `runs/test` is an experiment of that name, and no test split."""
        parent, last = os.path.split(self._folder)
        if not is_split(last):
            return False
        others = {seat._folder for seat in writers} - {self._folder}
        has_company = parent in others or any(
            os.path.dirname(other) == parent and is_split(os.path.basename(other)) for other in others
        )
        return is_training_split(last) or has_company or find_run(root, _alias(parent)) is not None

    def _name_of(self, folder: str) -> str:
        path = Path(folder)
        if path.is_relative_to(self._cwd):
            return path.relative_to(self._cwd).as_posix() if path != Path(self._cwd) else path.name or "runs"
        return path.as_posix().replace(":/", "/").lstrip("/") or "runs"

    def _find_run(self) -> _FolderRun:
        root, folder = publisher_options(None, {}).folder, self._folder
        if self._is_part_of_parent(root):
            folder, split = os.path.split(folder)
            self._prefix = f"{split}/"
        return _runs.setdefault((os.getpid(), root, folder), _FolderRun(root, folder, self._name_of(folder)))

    def _take(self) -> tuple[_FolderRun, Publisher]:
        if (run := self._run) is not None and self.is_taken and (pub := run.pub) is not None:
            return run, pub
        with _lock:
            run = self._run = self._run or self._find_run()
            purge, self._purge_step = self._purge_step, None
            if self._prefix and not is_training_split(self._prefix[:-1]):
                purge = None  # the training's restart covers its validation
            if purge is not None and self._folder in run.written:
                run.close()
            pub = run.open()
            if purge is not None:
                WorkerHandle(pub).supersede_from(purge)
            run.seats.add(self)
            run.written.add(self._folder)
            self.is_taken, self._is_unused = True, False
            return run, pub

    def record(self, values: dict[str, Any], step: int | None) -> None:
        run, pub = self._take()
        if self._prefix:
            values = {f"{self._prefix}{tag}": value for tag, value in values.items()}
        run.log(pub, values, step)

    def record_trial(self, settings: dict[str, Any], results: dict[str, Any], name: str | None) -> None:
        with _lock:
            run = self._run = self._run or self._find_run()
            self._is_unused = False
            results = {f"{self._prefix}{tag}": value for tag, value in results.items()}
            run.trials.record(
                Trial(plain_config(settings), plain_config(results), name), lambda: self._take()[1]
            )

    def flush(self) -> None:
        if self._run is not None and (pub := self._run.pub) is not None:
            pub.flush()

    def fail_if_unused(self, error: BaseException) -> None:
        """Only on rank 0, since another may never have been meant to log."""
        with _lock:
            if self._is_unused and publisher_options(None, {}).rank == 0:
                self._is_unused, run = False, self._find_run()
                for seat in list(writers):
                    if seat._is_unused and seat._find_run() is run:
                        seat._is_unused = False
                run.fail_unopened(error)

    def leave(self) -> None:
        with _lock:
            self.is_taken = self._is_unused = False
            if (run := self._run) is not None:
                run.seats.discard(self)
                if not run.seats:
                    run.close()
