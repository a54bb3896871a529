"""How each thread's `Loop` hears of PyTorch's calls, from the first optimizer on."""

import os
import threading
from collections.abc import Callable
from functools import cache, wraps
from time import perf_counter
from typing import Any

import torch
from torch.nn import Module
from torch.optim import Optimizer

from ...integrations.pytorch import patches
from ...integrations.pytorch.hooks import optimizer_hook, runs_uncompiled, uncompiled
from ...integrations.pytorch.torch_names import GradScaler, LoaderIterator, is_compiling
from ..process import process
from ..wrapping import harmless
from . import optimizers
from .loop import Loop
from .scout import Scout


class _Threads(threading.local):
    loop: Loop | None = None
    in_backward = False


_threads = _Threads()


def _loop() -> Loop | None:
    """None while a callback or the script itself records the training."""
    if process.has_stood_down or process.is_in_fit:
        return None
    if _threads.loop is None:
        _threads.loop = Loop(_scout)
    return _threads.loop


def _tell(action: Callable[..., None]) -> Callable[..., None]:
    guarded = harmless(action)

    def tell(*arguments: Any) -> None:
        if (loop := _loop()) is not None:
            guarded(loop, *arguments)

    return tell


@harmless
def _sight(module: Module) -> None:
    if _loop() is None:
        _scout.stop()
    else:
        patches.follow_unhooked_optimizers()
        _note_forward(module)


_scout = Scout(_sight)
_note_forward = _tell(Loop.note_forward)
_before_backward, _after_backward = _tell(Loop.before_backward), _tell(Loop.after_backward)
_before_update = _tell(Loop.before_update)
_before_fetch, _after_fetch = _tell(Loop.before_fetch), _tell(Loop.after_fetch)
_end_pass = _tell(Loop.end_pass)
_before_scaled_update, _after_scaled_update = (
    _tell(Loop.before_scaled_update),
    _tell(Loop.after_scaled_update),
)


@uncompiled
def note_optimizer(optimizer: Optimizer) -> None:
    """It is being made, or given a saved state."""
    if process.may_record:
        process.has_optimizer = True
        optimizers.note(optimizer)
        _install()
        patches.follow_unhooked_optimizers()
        _tell(Loop.note_optimizer)(optimizer)


@cache
def _install() -> None:
    patches.before_every_update(optimizer_hook(_before_update))
    patches.keep_installed()
    _wrap(torch.autograd, "backward", _around_backward)
    if LoaderIterator is not None:
        _wrap(LoaderIterator, "__next__", _around_fetch)
    if hasattr(GradScaler, "step"):
        _wrap(GradScaler, "step", _around_scaled_update)
    _wrap(Optimizer, "zero_grad", _preceded(_tell(Loop.note_clearing)))
    _wrap(torch.serialization, "_save", _preceded(_tell(Loop.note_saving)))
    _wrap(Module, "load_state_dict", _preceded(_tell(Loop.note_loading)))
    patches.on_scaling.append(uncompiled(_tell(Loop.note_scaling)))
    process.on_exit.append(_tell(Loop.conclude))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: setattr(_threads, "loop", None))


def _wrap(owner: object, name: str, around: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    def call(*args: Any, **kwargs: Any) -> Any:
        return original(*args, **kwargs) if is_compiling() else around(original, args, kwargs)

    setattr(owner, name, wraps(original)(call if runs_uncompiled(call.__code__) else uncompiled(call)))


def _preceded(action: Callable[..., None]) -> Callable[..., Any]:
    def around(run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        action(*args[:1])
        return run(*args, **kwargs)

    return around


def _around_backward(run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    # Reentrant checkpointing runs one backward within another, on CUDA on a thread of autograd's.
    if _threads.in_backward or torch._C._current_graph_task_id() != -1:
        return run(*args, **kwargs)
    _before_backward(args[0] if args else kwargs.get("tensors"))
    _threads.in_backward = True
    try:
        with _scout.looking_away():
            result = run(*args, **kwargs)
    finally:
        _threads.in_backward = False
    _after_backward()
    return result


def _around_scaled_update(run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    _before_scaled_update()
    result = run(*args, **kwargs)
    _after_scaled_update()
    return result


def _around_fetch(run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    _before_fetch(args[0])
    began = perf_counter()
    try:
        batch = run(*args, **kwargs)
    except StopIteration:
        _end_pass(args[0])
        raise
    _after_fetch(args[0], batch, perf_counter() - began)
    return batch
