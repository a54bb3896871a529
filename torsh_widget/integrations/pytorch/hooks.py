"""Module hooks that saving, copying and compiling a model do not trip over."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from importlib import import_module
from typing import Any

import torch
from torch.compiler import is_compiling


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which `torch.compile` calls rather than traces."""
    wrapped: Callable[..., Any] = torch.compiler.disable(function)  # type: ignore[no-untyped-call]
    return wrapped


class ModuleHook:
    def __init__(self, action: Callable[..., None]) -> None:
        self._action = uncompiled(action)

    def __call__(self, *arguments: Any) -> None:
        # Inside a traced graph it does nothing, so that it never breaks one.
        if not is_compiling():
            self._action(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a standard function that does nothing, so a saved model loads without this package."""
        return getattr, (nullcontext, "__exit__")


# Where the compiler meets the hook outside a graph, it would make a graph of the hook alone.
with suppress(ImportError, AttributeError):
    import_module("torch._dynamo.eval_frame").skip_code(ModuleHook.__call__.__code__)
