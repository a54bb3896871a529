"""What a watch does around the calls that are no work of the model's: waits, fetches and saving."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from threading import get_ident
from typing import Any

import torch
from torch.utils.data import DataLoader

from ...protocol.time_use import CHECKPOINTS
from ...worker.interface import WarnOnce, WatchedSteps
from .calls import HookedCall
from .inputs import InputCounter
from .learning.checks import LearningChecks
from .patches import Call
from .stalls import StallWatch
from .step_norms import StepNorms


def harmless(method: Callable[..., None]) -> Callable[..., None]:
    """A fault in measuring ends the watch, not the job."""

    @wraps(method)
    def guarded(self: "WrappedCalls", *args: Any) -> None:
        if self._active:
            try:
                # While a CUDA graph is captured, no work is done.
                if not (self._on_cuda and torch.cuda.is_current_stream_capturing()):
                    method(self, *args)
            except Exception as error:
                self._warner.unexpected("watch()", error)
                self._stop()

    return guarded


class WrappedCalls(ABC):
    """A base of `Watcher`, which sets these attributes."""

    in_backward: int
    _active: bool
    _on_cuda: bool
    _warner: WarnOnce
    _steps: WatchedSteps
    _calls: list[HookedCall]
    _norms: StepNorms
    _inputs: InputCounter
    _checks: LearningChecks
    _stalls: StallWatch

    @abstractmethod
    def _stop(self) -> None: ...

    @harmless
    def _enter(self, phase: str) -> None:
        self._steps.enter_phase(phase)

    @harmless
    def _leave(self) -> None:
        self._steps.leave_phase()

    @harmless
    def interlude(self, *_: Any) -> None:
        self._begin_interlude()

    def _begin_interlude(self) -> bool:
        """False unless this is the training thread, and it is not at work."""
        return self._steps.activity.thread == get_ident() and self._steps.interlude()

    @harmless
    def _before_state(self, *_: Any) -> None:
        self._stalls.follow()
        if self._begin_interlude():
            self._steps.between.begin_reading_state()

    @harmless
    def _after_state(self, *_: Any) -> None:
        if self._begin_interlude():
            self._steps.between.end_reading_state()

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        """A validation or a checkpoint, unless it is part of a step's work or of fetching a batch."""
        undo: list[Callable[[], None]] = []
        self._begin_activity(activity, undo)
        try:
            yield
        finally:
            self._end_activity(undo)

    @harmless
    def _begin_activity(self, activity: str, undo: list[Callable[[], None]]) -> None:
        if "data" not in self._steps.activity.phases and self._begin_interlude():
            undo.append(partial(self._steps.between.end, self._steps.between.begin(activity)))

    @harmless
    def _end_activity(self, undo: list[Callable[[], None]]) -> None:
        if undo:
            self._steps.interlude()
            undo.pop()()

    def wait(self, run: Call, args: Any, kwargs: Any) -> Any:
        if not self._steps.sees_waits:
            return run(*args, **kwargs)
        self._enter("wait")
        try:
            return run(*args, **kwargs)
        finally:
            self._leave()

    def exchange(self, run: Call, args: Any, kwargs: Any) -> Any:
        if self._norms.due:
            self._note_exchange(args)
        return self.wait(run, args, kwargs)

    @harmless
    def _note_exchange(self, args: Any) -> None:
        self._norms.note_exchange(*args)

    def wait_for_stream(self, run: Call, args: Any, kwargs: Any) -> Any:
        """FSDP communicates on side streams. The rank waits only where the main stream waits for them."""
        if (self.in_backward or self._calls) and args[0] == getattr(
            self._steps.activity.stopwatch, "stream", None
        ):
            return self.wait(run, args, kwargs)
        return run(*args, **kwargs)

    def fetch(self, run: Call, args: Any, kwargs: Any) -> Any:
        if isinstance(args[0], DataLoader):
            run = partial(self._steps.pass_starts.open, run)
        elif self._steps.pass_starts.under_way:
            run = partial(self._steps.pass_starts.fetch, run)
        if (phases := self._steps.activity.phases) and phases[-1] == "data":
            batch = run(*args, **kwargs)
            self._inputs.note_fetch(args[0], batch, is_timed_by_loop=True)
            self._checks.note_fetch(args[0], batch)
            return batch
        self._enter("data")
        try:
            batch = run(*args, **kwargs)
            self._inputs.note_fetch(args[0], batch, is_timed_by_loop=False)
            self._checks.note_fetch(args[0], batch)
            return batch
        except StopIteration:
            self._inputs.end_pass()
            self._steps.loader_ran_out = True
            self._end_pass()
            raise
        finally:
            self._leave()

    @harmless
    def _end_pass(self) -> None:
        if self._begin_interlude():
            self._steps.between.end_pass()

    def save(self, run: Call, args: Any, kwargs: Any) -> Any:
        with self.timing(CHECKPOINTS):
            return run(*args, **kwargs)
