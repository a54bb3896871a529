"""The runs that this process records, from the first until it exits."""

import atexit
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..worker import exits, launcher
from ..worker.publisher import Publisher
from . import endings, launch
from .boot.sitecustomize import say
from .recording import Recording
from .wrapping import harmless

_FALSE_START = 3  # steps, within which a script may yet make its own Publisher
_MOST_RUNS, _WITHIN_SECONDS = 100, 60.0


class _Making(threading.local):
    is_ours = False


class Process:
    def __init__(self) -> None:
        self.has_stood_down = launcher.is_disabled()
        self.has_optimizer = False
        self.on_begin: list[Callable[[], None]] = []
        self.on_exit: list[Callable[[BaseException | None], None]] = []
        self._making = _Making()
        self._forget_runs()
        atexit.register(self._exit)  # the worker's own handler is older, so it runs after this one
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_runs)

    def _forget_runs(self) -> None:
        self._recordings: list[Recording] = []  # those that are open, and the latest
        self._began: deque[float] = deque(maxlen=_MOST_RUNS)

    @property
    def may_record(self) -> bool:
        loading = sys.modules.get("torch.utils.data._utils.worker")
        return not self.has_stood_down and getattr(loading, "_worker_info", None) is None

    @property
    def is_in_fit(self) -> bool:
        return any(one.is_fit and one.is_open for one in self._recordings)

    def latest(self) -> Recording | None:
        """That of the calling thread, if it has one."""
        own = [one for one in self._recordings if one.thread is threading.current_thread()]
        return next(reversed(own or self._recordings), None)

    @contextmanager
    def making_publisher(self) -> Iterator[None]:
        self._making.is_ours = True
        try:
            yield
        finally:
            self._making.is_ours = False

    def may_begin(self, world: int) -> bool:
        """If so, the run that this thread had is ended."""
        self.look_for_peers_publisher(world)
        if len(self._began) == _MOST_RUNS and time.monotonic() - self._began[0] < _WITHIN_SECONDS:
            self.stand_down(
                f"{_MOST_RUNS} trainings began within a minute, as a loop within a loop makes them"
            )
        if not self.may_record:
            return False
        self._began.append(time.monotonic())
        for one in self._recordings:
            if one.thread is threading.current_thread() or not one.thread.is_alive():
                one.end(None)
        return True

    def add(self, recording: Recording) -> None:
        self._recordings = [*(one for one in self._recordings if one.is_open), recording]
        endings.hide_own_frames()
        for listener in self.on_begin:
            listener()

    def reopen(self, ended: Recording) -> Recording:
        """For what comes after a fit, such as a test's result. It supersedes nothing."""
        rank, world = ended.worker.place
        with self.making_publisher():
            pub = Publisher(ended.name, rank=rank, world_size=world, start_step=max(ended.steps_done - 1, 0))
        recording = Recording(pub)
        recording.names, recording.has_failed = ended.names, ended.has_failed
        recording.steps_before = ended.steps_done
        recording.worker.follow_training()
        self._recordings = [*(one for one in self._recordings if one.is_open), recording]
        return recording

    def look_for_peers_publisher(self, world: int) -> None:
        if world > 1 and launch.has_peer_with_own_publisher():
            self.stand_down(None)

    def note_publisher(self) -> None:
        """One is about to start."""
        if self._making.is_ours or not self.may_record:
            return
        launch.note_own_publisher()
        is_first = launcher.rank_and_world()[0] == 0
        self.stand_down("the script has a Publisher of its own, under the name that it gives" * is_first)

    def stand_down(self, reason: str | None) -> None:
        if self.has_stood_down:
            return
        self.has_stood_down = True
        if reason:
            say(f"{reason}, so `torsh-widget run` adds nothing from here on.")
        for one in self._recordings:
            is_false_start = one.is_open and one.steps_before is None and one.own_steps <= _FALSE_START
            one.end(None)
            if is_false_start:
                one.worker.withdraw()

    @harmless
    def _exit(self) -> None:
        if not self.may_record:
            return
        error = exits.fatal_error()
        for listener in self.on_exit:
            listener(error)
        if error is not None:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        rank, world = launcher.rank_and_world()
        if (latest := self.latest()) is None and self.has_optimizer and self.may_begin(world):
            with self.making_publisher():  # or a Monitor would wait for ever for a job that died early
                self._recordings.append(Recording(Publisher(launch.claim_name(rank, world))))
        elif latest is not None and not (latest.is_open or latest.has_failed or latest.worker.has_failed):
            self.reopen(latest)
        for one in self._recordings:
            one.end(error)


process = Process()
