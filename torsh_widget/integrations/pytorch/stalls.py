"""The stalls that PyTorch has no hook on a model for: compilation, and other ways to save than its own."""

import sys
import weakref
from contextlib import suppress
from threading import get_ident
from typing import Any

from ... import metric_names as names
from ...worker.interface import WatchedSteps, clock
from ..interception import Interception
from .patches import Call

# The public functions call these, so it does not matter how those were imported.
_SAVERS = {
    "safetensors.torch": "serialize_file",
    "torch.distributed.checkpoint.state_dict_saver": "_save_state_dict",
}


class StallWatch:
    def __init__(self, steps: WatchedSteps, save: weakref.WeakMethod[Call]) -> None:
        self._save = save
        self._steps, self._between = steps, steps.between
        self._savers: dict[str, Interception] = {}

    def follow(self) -> None:
        """Call it now and then. A saver may be imported late, and resetting the compiler drops callbacks."""
        for module, function in _SAVERS.items():
            if module not in self._savers and hasattr(owner := sys.modules.get(module), function):
                self._savers[module] = Interception(owner, function, self._around_saver)
        for callbacks, own in self._compiler_callbacks():
            if own not in callbacks:
                callbacks.append(own)

    def close(self) -> None:
        self._steps.pass_starts.end()
        while self._savers:
            self._savers.popitem()[1].remove()
        for callbacks, own in self._compiler_callbacks():
            with suppress(ValueError):
                callbacks.remove(own)

    def _around_saver(self, run: Call, /, *args: Any, **kwargs: Any) -> Any:
        return run(*args, **kwargs) if (save := self._save()) is None else save(run, args, kwargs)

    def _compiler_callbacks(self) -> list[tuple[list[Call], Call]]:
        handler = getattr(sys.modules.get("torch._dynamo"), "callback_handler", None)
        own = {"start_callbacks": self._before_compiling, "end_callbacks": self._after_compiling}
        return [(getattr(handler, name), call) for name, call in own.items() if hasattr(handler, name)]

    def _before_compiling(self, *_: Any) -> None:
        # A backward pass may be compiled on autograd's own thread.
        if self._steps.activity.thread == get_ident() or "backward" in self._steps.activity.phases:
            self._between.compiles_since = clock()

    def _after_compiling(self, *_: Any) -> None:
        between = self._between
        began, between.compiles_since = between.compiles_since, None
        if began is None:
            return
        if self._steps.is_in_first_step:
            between.compiling += clock() - began
        else:
            seconds, phases = clock() - began, self._steps.activity.phases
            between.stalls.add(names.COMPILE_PAUSE, seconds, between.stalls.line())
            self._steps.note_stall(names.COMPILE_PAUSE, seconds, phases[-1] if phases else None)
