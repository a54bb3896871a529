"""Seeing which modules the loop itself calls, for a short while after an optimizer has appeared.

A global forward hook would do, but `torch.compile` warns of one and compiles it.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import wraps
from importlib import import_module
from typing import Any, cast

import torch
from torch.nn import Module

from ...integrations.pytorch.hooks import uncompiled
from ...integrations.pytorch.torch_names import is_compiling, is_tracing

_MOST_CALLS = 300  # each changes a class twice, which costs Python its caches


class Scout:
    def __init__(self, sight: Callable[[Module], None]) -> None:
        """`sight` is given each outermost module that is called with gradients, before its hooks run."""
        self._calls_left = self._depth = 0
        self._lock = threading.RLock()
        original: Any = Module._call_impl
        self._original = original

        # Within a compiled function, the compiler would take up each function of ours that is called.
        @uncompiled
        def enter(module: Module) -> None:
            self._settle(1)
            if self._calls_left and torch.is_grad_enabled():
                self._calls_left -= 1
                sight(module)

        leave = uncompiled(lambda: self._settle(-1))

        @wraps(original)
        def call(module: Module, /, *args: Any, **kwargs: Any) -> Any:
            if (
                is_compiling()
                or is_tracing()
                or not (torch.is_grad_enabled() or hasattr(module, "_orig_mod"))
            ):
                return original(module, *args, **kwargs)
            try:
                enter(module)
                return original(module, *args, **kwargs)
            finally:
                leave()

        self._call = cast(Any, call)
        with suppress(ImportError, AttributeError):  # it is compiled no more than what it stands in for
            import_module("torch._dynamo.eval_frame").skip_code(self._call.__code__)

    @property
    def is_looking(self) -> bool:
        return self._calls_left > 0

    def look(self) -> None:
        self._calls_left = _MOST_CALLS
        self._settle(0)

    def stop(self) -> None:
        self._calls_left = 0
        self._settle(0)

    def looking_away(self) -> AbstractContextManager[None]:
        """Within it, modules and the compiler find PyTorch as it is."""
        return self._away() if self._calls_left else nullcontext()

    @contextmanager
    def _away(self) -> Iterator[None]:
        self._settle(1)
        try:
            yield
        finally:
            self._settle(-1)

    def _settle(self, deeper: int) -> None:
        with self._lock:
            self._depth += deeper
            wanted = self._call if self._calls_left and not self._depth else self._original
            # If another library has wrapped it since, that stays.
            if Module._call_impl is not wanted and Module._call_impl in (self._call, self._original):
                Module._call_impl = wanted  # type: ignore[method-assign]
