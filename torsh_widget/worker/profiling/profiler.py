"""The thread that samples the training thread."""

import os
import sys
import threading
from contextlib import suppress

from ...protocol.profile import AWAITING_LOADER_WORKERS, BETWEEN_STEPS, IN_STEP, MAY_AWAIT_DEVICE
from ..health.frames import Call, calls_of
from ..health.pauses import Pauses
from ..launcher import is_set
from ..outbox import Outbox, clock
from ..steps.sample import Sample
from ..steps.timer import StepTimer
from . import loader_workers
from .lines import awaits_loader_workers, line_of
from .pacer import Pacer
from .windows import WindowBuilder

_SWITCH = "TORSH_WIDGET_PROFILE"
_BETWEEN_READS = 0.25  # of what the loader's workers have sent
_MOST_OF_WORKERS = 50_000
_LONGEST_WAIT = 1.0


def may_sample() -> bool:
    """Without a GIL, reading another thread's frames can crash the process."""
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    return has_gil and (is_set(_SWITCH) or not os.environ.get(_SWITCH, "").strip())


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
        if self._running is None and may_sample():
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
        timer, windows = self._timer, WindowBuilder(self._outbox, self._world)
        try:
            loader_workers.received()  # from before its time
            before = read_at = clock()
            while pacer.wait():
                calls, phase, step, now = (
                    calls_of(timer.activity.thread),
                    timer.activity.phases[-1:],
                    timer.step,
                    clock(),
                )
                if step is None:
                    pacer.born += now - before
                elif (
                    sample := self._sample(calls, phase[0] if phase else None, now, now - before)
                ) and windows.add(step, sample):
                    pacer.look_closer()  # the pace has changed
                if now - read_at > _BETWEEN_READS:
                    windows.of_workers += loader_workers.received()
                    del windows.of_workers[:-_MOST_OF_WORKERS]
                    read_at = now
                before = now
            windows.of_workers += loader_workers.received()
            windows.finish(timer.step)
        except Exception as error:
            self._outbox.warner.unexpected("sampling lines", error)

    def _sample(self, calls: list[Call], phase: str | None, now: float, seconds: float) -> Sample | None:
        sample, watched = Sample(now, seconds, "", phase, IN_STEP), self._timer.watched
        if watched is not None:
            watched.place_sample(sample)
        if (watched is None or sample.kind == BETWEEN_STEPS) and self._pauses.current():
            return None
        if (where := line_of(calls)) is None:
            return None
        sample.where = where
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
