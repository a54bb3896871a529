"""Hooks around an optimizer's step, which outlast `torch.compile`.

Up to PyTorch 2.2, compiling anything takes the code that runs hooks out of each of PyTorch's optimizers.
There the watch runs its own hooks by other means, and leaves the user's as PyTorch left them.
"""

import weakref
from collections.abc import Callable
from functools import wraps
from inspect import unwrap
from types import MethodType
from typing import Any

import torch
from torch.optim import Optimizer

from .hooks import optimizer_hook

Call = Callable[..., Any]

_COMPILING_DROPS_HOOKS = torch.__version__ < "2.3"


def hook_steps(optimizer: Optimizer, announce: Call, before: Call, after: Call) -> list[Any]:
    """Gives the handles that remove them. `announce` is the hook that all optimizers share."""
    before, after = optimizer_hook(before), optimizer_hook(after)
    handles: list[Any] = [optimizer.register_step_pre_hook(before), optimizer.register_step_post_hook(after)]
    if _COMPILING_DROPS_HOOKS:
        handles.append(_SpareHooks(optimizer, announce, before, after))
    return handles


def unhooked_kinds() -> list[type[Optimizer]]:
    kinds = vars(torch.optim).values() if _COMPILING_DROPS_HOOKS else ()
    steps = {kind: vars(kind).get("step") for kind in kinds if isinstance(kind, type)}
    return [kind for kind, step in steps.items() if hasattr(step, "hooked") and not _runs_hooks(step)]


def announcing(original: Call, announce: Call) -> Call:
    """For the `step` of one of `unhooked_kinds`. Hooks that `announce` adds still run for that step."""

    @wraps(original)
    def step(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if _spare_hooks(optimizer) is None:
            announce(optimizer)
            if (added := _spare_hooks(optimizer)) is not None:
                return added.around(optimizer, MethodType(original, optimizer), args, kwargs)
        return original(optimizer, *args, **kwargs)

    return step


def _spare_hooks(optimizer: Any) -> "_SpareHooks | None":
    spare = getattr(optimizer.step, "spare_hooks", None)
    return spare if spare is not None and spare.hooks else None


class _SpareHooks:
    """They wrap the optimizer itself, since a scheduler goes past any later wrapper of the class."""

    def __init__(self, optimizer: Any, announce: Call, before: Call, after: Call) -> None:
        self._optimizer, self.hooks = weakref.ref(optimizer), [before, after]
        own = self._own = vars(optimizer).get("step")  # a scheduler's wrapper

        @wraps(own or type(optimizer).step)
        def step(stepped: Any, *args: Any, **kwargs: Any) -> Any:
            run = own or MethodType(type(stepped).step, stepped)
            if not self.hooks or _runs_hooks(run):
                return run(*args, **kwargs)
            announce(stepped)
            return self.around(stepped, run, args, kwargs)

        vars(step)["spare_hooks"], self._step = self, step
        optimizer.step = MethodType(step, optimizer)  # a scheduler that is made later needs a method

    def around(self, optimizer: Any, run: Call, args: Any, kwargs: Any) -> Any:
        for before in self.hooks[:1]:
            before(optimizer)
        result = run(*args, **kwargs)
        for after in self.hooks[1:]:
            after(optimizer)
        return result

    def remove(self) -> None:
        """If something else has wrapped the step since, this stays, and passes calls through."""
        self.hooks = []
        attributes = getattr(self._optimizer(), "__dict__", {})
        if getattr(attributes.get("step"), "__func__", None) is self._step:
            del attributes["step"]
            if self._own is not None:
                attributes["step"] = self._own


def _runs_hooks(step: Any) -> bool:
    return _is_hook_runner(unwrap(step, stop=_is_hook_runner))


def _is_hook_runner(function: Call) -> bool:
    return "_global_optimizer_pre_hooks" in getattr(getattr(function, "__code__", None), "co_names", ())
