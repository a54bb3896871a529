"""What a worker says of itself about once a second."""

import math
import sys

from ...protocol.content import GRADIENT_SYNC, Heartbeat
from ..outbox import Outbox, clock
from ..steps.timer import StepTimer
from .blocking_calls import blocking_call
from .pauses import Pause, Pauses
from .signs_of_work import SignsOfWork
from .stacks import user_stack
from .system import SystemSampler

_IDLE_FOR_STACK = 2.0
# Binary fractions end in zeros, which a journal does not store.
_TICKS_A_SECOND, _PARTS_OF_A_UNIT = 1024, 16


class HeartbeatSampler:
    def __init__(self, timer: StepTimer, outbox: Outbox, pauses: Pauses) -> None:
        self._pauses = pauses
        self._timer = timer
        self._outbox = outbox
        self._system = SystemSampler(outbox.warner)
        self._work = SignsOfWork()
        self._told_pause: Pause | None = None

    @property
    def is_outdated(self) -> bool:
        """Whether a pause has begun or ended since the last sample."""
        return self._pauses.current() != self._told_pause

    def sample(self) -> Heartbeat:
        last_progress = self._timer.activity.last_progress
        now = clock()
        idle, pause = now - last_progress, self._pauses.current()
        self._told_pause, is_at_work = pause, not pause or self._pauses.is_cell_running
        heartbeat = Heartbeat(
            time=in_ticks(now + self._outbox.unix_offset),
            step=self._timer.step,
            idle=in_ticks(idle),
            phase=None if pause else self._timer.activity.phase,
            system={name: in_parts(figure) for name, figure in self._system.sample().items()},
            dropped=self._outbox.dropped,
            is_paused=pause is not None,
            cell_error=pause.outcome.error if pause and pause.outcome else None,
            paused_seconds=self._pauses.seconds(),
            paused_after=self._pauses.after_step,
        )
        busy_until = 0.0 if pause else self._work.busy_until(last_progress, now)
        if idle > _IDLE_FOR_STACK and is_at_work:
            heartbeat.stack = user_stack(self._timer.activity.thread)
            if not pause:
                heartbeat.busy_until = in_ticks(busy_until)
                self._add_blocking_call(heartbeat, is_busy=busy_until == idle)
        return heartbeat

    def _add_blocking_call(self, heartbeat: Heartbeat, *, is_busy: bool) -> None:
        activity, watched = self._timer.activity, self._timer.watched
        collective, heartbeat.awaits_workers = blocking_call(activity.thread)
        if watched is not None and watched.sees_waits:
            # The phase is the device's, which may be stuck in earlier work while the thread has run on.
            is_timed = collective == GRADIENT_SYNC or activity.phases[-1:] == ["wait"]
            heartbeat.collective = "" if is_timed and heartbeat.phase != "wait" else collective
        elif not is_busy or collective not in ("", GRADIENT_SYNC):
            heartbeat.collective = collective
        elif not _uses_cuda():  # there, any call that spins may be waiting for a collective
            heartbeat.collective = ""


def _uses_cuda() -> bool:
    is_initialized = getattr(sys.modules.get("torch.cuda"), "is_initialized", None)
    return bool(is_initialized and is_initialized())


def in_ticks(seconds: float) -> float:
    return math.ceil(seconds * _TICKS_A_SECOND) / _TICKS_A_SECOND


def in_parts(figure: float) -> float:
    return round(figure * _PARTS_OF_A_UNIT, 0) / _PARTS_OF_A_UNIT
