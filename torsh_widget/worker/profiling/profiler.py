"""The thread that samples the training thread."""

import sys
import threading
from contextlib import suppress

from ...protocol.profile import (
    AWAITING_LOADER_WORKERS,
    BETWEEN_STEPS,
    COLLECTION,
    IN_STEP,
    MAY_AWAIT_DEVICE,
    OTHER_MODULE,
)
from ..health.frames import Call, calls_of
from ..health.garbage import was_collecting
from ..health.pauses import Pauses
from ..launcher import is_on
from ..outbox import Outbox, clock
from ..steps.sample import Sample
from ..steps.timer import StepTimer
from . import loader_workers
from .lines import awaits_loader_workers, line_of, runs_a_module
from .pacer import Pacer
from .windows import Position, WindowBuilder

_SWITCH = "TORSH_WIDGET_PROFILE"
_BETWEEN_READS = 0.25  # of what the loader's workers have sent
_MOST_OF_WORKERS = 50_000
_LONGEST_WAIT = 1.0


def may_sample() -> bool:
    """Without a GIL, reading another thread's frames can crash the process."""
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    return has_gil and is_on(_SWITCH)


class LineProfiler:
    """Finds the training thread's line at random moments. That thread does nothing for it."""

    def __init__(self, timer: StepTimer, outbox: Outbox, world: int, pauses: Pauses) -> None:
        self._timer, self._outbox, self._pauses, self._world = timer, outbox, pauses, world
        self._running: tuple[Pacer, threading.Thread] | None = None

    @property
    def age(self) -> float | None:
        """Seconds for which it has sampled at one pace. None while it is not sampling."""
        return None if (running := self._running) is None else clock() - running[0].born

    def start(self, age: float = 0.0) -> None:
        self.stop()
        if may_sample():
            pacer = Pacer(age)
            thread = threading.Thread(
                target=self._run, args=(pacer,), name="torsh_widget sampler", daemon=True
            )
            with suppress(RuntimeError, MemoryError):  # the sender has warned if there are no threads
                thread.start()
                self._running = pacer, thread

    def stop(self) -> None:
        """Queue the last window. Safe to repeat, and from any thread."""
        running, self._running = self._running, None
        if running is not None:
            running[0].stop()
            if running[1] is not threading.current_thread():
                running[1].join(_LONGEST_WAIT)

    def _run(self, pacer: Pacer) -> None:
        try:
            if (start := self._await_second_step(pacer)) is not None:
                self._sample_from(start, pacer)
        except Exception as error:
            self._outbox.warner.unexpected("sampling lines", error)

    def _await_second_step(self, pacer: Pacer) -> Position | None:
        """The first also sets things up, and may yet be given another number."""
        age = clock() - pacer.born
        while pacer.wait():
            pacer.born = clock() - age
            loader_workers.received()
            if (now := self._position()) is not None and now.begun > 1:
                return now
        return None

    def _position(self) -> Position | None:
        if (step := self._timer.step) is None:
            return None
        watched = self._timer.watched
        return Position(step, step + 1 if watched is None else watched.begun, clock())

    def _sample_from(self, now: Position, pacer: Pacer) -> None:
        windows, activity = WindowBuilder(self._outbox, self._world, now), self._timer.activity
        watched, read_at = self._timer.watched, now.at
        while pacer.wait() and self._timer.watched is watched:
            calls, phase = calls_of(activity.thread), next(iter(activity.phases[-1:]), None)
            before, now = now, self._position() or now
            sample = self._sample(calls, phase, now.at, now.at - before.at)
            if sample is not None:
                if was_collecting(pacer.due):
                    sample.where = COLLECTION
                if windows.add(now, sample):
                    pacer.look_closer()  # the pace has changed
            if now.at - read_at > _BETWEEN_READS:
                windows.of_workers += loader_workers.received()
                del windows.of_workers[:-_MOST_OF_WORKERS]
                read_at = now.at
        windows.of_workers += loader_workers.received()
        windows.finish((self._timer.watched is watched and self._position()) or now)

    def _sample(self, calls: list[Call], phase: str | None, now: float, seconds: float) -> Sample | None:
        sample, watched = Sample(now, seconds, "", phase, IN_STEP), self._timer.watched
        if watched is not None:
            watched.place_sample(sample)
        if (watched is None or sample.kind == BETWEEN_STEPS) and self._pauses.current():
            return None
        if (where := line_of(calls)) is None:
            return None
        sample.where = where
        if phase is None and runs_a_module(calls):
            sample.phase = OTHER_MODULE
        if sample.kind == IN_STEP:
            if phase == "data" and awaits_loader_workers(calls):
                sample.kind = AWAITING_LOADER_WORKERS
            elif self._may_await_device(phase):
                sample.kind = MAY_AWAIT_DEVICE
        return sample

    def _may_await_device(self, phase: str | None) -> bool:
        """Any call may block until a device has caught up, unless the device is known to have done so."""
        if (watched := self._timer.watched) is None:
            return phase != "data"
        if not watched.has_device:
            return False
        return phase not in ("data", None) or not self._timer.activity.stopwatch.has_caught_up()
