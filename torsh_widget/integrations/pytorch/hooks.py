"""Hooks that saving, copying and compiling do not trip over."""

import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial, wraps
from importlib import import_module
from types import CodeType
from typing import Any

import torch

from .torch_names import is_compiling, is_tracing, without_compiler


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which `torch.compile` calls rather than traces."""
    return without_compiler(function)


class ModuleHook:
    def __init__(self, action: Callable[..., None]) -> None:
        self._action = action if _HOOKS_RUN_UNCOMPILED else uncompiled(action)

    def __call__(self, *arguments: Any) -> None:
        # It would break a compiled graph, and its work would become part of a traced one.
        if not (is_compiling() or is_tracing()):
            self._action(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a standard function that does nothing, so a saved model loads without this package."""
        return getattr, (nullcontext, "__exit__")


def leave_out_of_copies(hooks: "OrderedDict[int, Any]") -> None:
    """A copied or saved module then has none of ours, which `torch.jit.script` and safe loading refuse."""
    vars(hooks)["__reduce_ex__"] = partial(_without_ours, weakref.ref(hooks))


def with_hooks_off(script: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that compiles a module with TorchScript, which would try to compile our hooks too."""

    @wraps(script)
    def call(*args: Any, **kwargs: Any) -> Any:
        with _taken_off(args[0]) if args and isinstance(args[0], torch.nn.Module) else nullcontext():
            return script(*args, **kwargs)

    return call


@contextmanager
def _taken_off(model: torch.nn.Module) -> Iterator[None]:
    every = [hooks for one in model.modules() for hooks in (one._forward_pre_hooks, one._forward_hooks)]
    before = [
        (hooks, hooks.copy()) for hooks in every if any(isinstance(h, ModuleHook) for h in hooks.values())
    ]
    for hooks, had in before:
        for key in [key for key, hook in had.items() if isinstance(hook, ModuleHook)]:
            del hooks[key]
    try:
        yield
    finally:
        for hooks, had in before:
            hooks.clear()
            hooks.update(had)


def _without_ours(hooks: Callable[[], Any], protocol: int) -> tuple[Any, ...]:
    others = [(key, hook) for key, hook in hooks().items() if not isinstance(hook, ModuleHook)]
    return OrderedDict, (), None, None, iter(others)


def optimizer_hook(action: Callable[..., None]) -> Callable[..., None]:
    """It runs within a compiled step too. Outside one, it skips what `uncompiled` costs."""
    outside_graph = uncompiled(action)

    def hook(*arguments: Any) -> None:
        (outside_graph if is_compiling() else action)(*arguments)

    return hook if runs_uncompiled(hook.__code__) else outside_graph


def runs_uncompiled(code: CodeType) -> bool:
    """Have the compiler leave a function and all it calls alone, unless it meets it within a graph.

    Unlike `uncompiled`, this costs nothing a call. False if this PyTorch cannot do it.
    """
    try:
        frames = import_module("torch._dynamo.eval_frame")
        skip = frames.FrameAction.SKIP
        frames.set_code_exec_strategy(code, frames.FrameExecStrategy(skip, skip))
    except (ImportError, AttributeError, TypeError):
        return False
    return True


# Otherwise the compiler makes an empty graph of the hook alone, and a compiled model's forward goes untimed.
_HOOKS_RUN_UNCOMPILED = runs_uncompiled(ModuleHook.__call__.__code__)
