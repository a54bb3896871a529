"""Wrappers around the PyTorch calls that have no hook: backward, collectives, loaders and saving.

They are in place while any watch is, pass every argument and result through, and tell only the watch whose
model the calling thread trains.
"""

import os
import pkgutil
import threading
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, Protocol

import torch
from torch.utils.hooks import RemovableHandle

from . import saved_hooks
from .hooks import runs_uncompiled, uncompiled, with_hooks_off
from .optimizer_hooks import announcing, unhooked_kinds
from .torch_names import GradScaler, before_any_optimizer, is_compiling

Call = Callable[..., Any]

BACKWARD = "torch.autograd:backward"
BUFFER_BROADCAST = "torch.distributed:_broadcast_coalesced"
COLLECTIVE_WAIT = "torch.distributed:Work.wait"
BUCKET_REBUILD = "torch.distributed:Reducer._rebuild_buckets"
STREAM_WAIT = "torch.cuda:Stream.wait_event"
LOADER_FETCH = "torch.utils.data.dataloader:_BaseDataLoaderIter.__next__"

# Patching the group's methods also catches `from torch.distributed import all_reduce`.
# PyTorch's versions spell some of them differently, so none is required.
_COLLECTIVES = """
    broadcast barrier monitored_barrier gather scatter send recv alltoall alltoall_base all_to_all_single
"""
# A loop can average its gradients with these.
_EXCHANGES = """
    allreduce allreduce_coalesced reduce reduce_scatter _reduce_scatter_base reduce_scatter_single
    allgather allgather_coalesced _allgather_base all_gather_single
"""
_AROUND = {
    BACKWARD: "backward",
    BUFFER_BROADCAST: "wait",
    COLLECTIVE_WAIT: "wait",
    **{f"torch.distributed:ProcessGroup.{name}": "wait" for name in _COLLECTIVES.split()},
    **{f"torch.distributed:ProcessGroup.{name}": "exchange" for name in _EXCHANGES.split()},
    BUCKET_REBUILD: "wait",
    "torch.distributed._functional_collectives:AsyncCollectiveTensor.trigger_wait": "wait",
    "torch.distributed._functional_collectives:AsyncCollectiveTensor.wait": "wait",
    LOADER_FETCH: "fetch",
    "torch.utils.data:DataLoader.__iter__": "fetch",
    "torch.serialization:_save": "save",
}


class Observer(Protocol):
    """A watch. It also has the methods that `_AROUND` names, which are given each call to make."""

    in_backward: int

    def note_scaler(self, scaler: Any, loss: object) -> None: ...

    def note_optimizer(self, optimizer: Any) -> None: ...


_lock = threading.RLock()
_watchers: weakref.WeakSet[Observer] = weakref.WeakSet()
_of_thread: dict[int, weakref.ref[Observer]] = {}
_installed: dict[str, tuple[Any, str, Any, Call]] = {}  # the owner, the name, what was there, the wrapper
_optimizer_hooks: list[RemovableHandle] = []
_before_updates: list[Call] = []
_is_kept = False
on_scaling: list[Callable[[object], None]] = []  # each is given the loss, also where no watch is

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_of_thread.clear)


def attach(watcher: Observer, *, streams: bool = False) -> None:
    with _lock:
        _watchers.add(watcher)
        weakref.finalize(watcher, _restore_if_unused).atexit = False
        claim_thread(watcher, threading.get_ident())
        _install_all(streams)


def keep_installed() -> None:
    """For the rest of the process, so that a watch can begin within a call that is wrapped or hooked."""
    global _is_kept
    _is_kept = True
    _install_all(streams=False)


def _install_all(streams: bool) -> None:
    with _lock:
        for target, method in _AROUND.items():
            _install(target, _around, method)
        _install("torch.jit._recursive:create_script_module", with_hooks_off)
        follow_scalers()
        follow_unhooked_optimizers()
        if not saved_hooks.PYTORCH_TELLS:
            _install(saved_hooks.ENTRY, saved_hooks.noting_use)
        if not _optimizer_hooks:
            _optimizer_hooks.append(before_any_optimizer(_before_any_optimizer))
        if streams:
            _install(STREAM_WAIT, _around, "wait_for_stream")


def follow_scalers(kind: type[Any] = GradScaler) -> None:
    """Subclasses, such as FSDP's `ShardedGradScaler`, have a `scale` of their own."""
    with _lock:
        _install(f"{kind.__module__}:{kind.__qualname__}.scale", _noting_scaler)
        for subclass in kind.__subclasses__():
            follow_scalers(subclass)


def before_every_update(hook: Call) -> None:
    """For the rest of the process, and also where compiling has dropped the optimizers' hooks."""
    before_any_optimizer(hook)
    _before_updates.append(hook)


def announce_unhooked(optimizer: Any) -> None:
    for hook in (*_before_updates, _before_any_optimizer):
        hook(optimizer, (), {})


def follow_unhooked_optimizers() -> None:
    with _lock:
        for kind in unhooked_kinds():
            _install(f"torch.optim:{kind.__name__}.step", announcing, announce_unhooked)


def detach(watcher: Observer) -> None:
    with _lock:
        _watchers.discard(watcher)
        for thread, claimed in _of_thread.copy().items():
            if claimed() in (watcher, None):
                del _of_thread[thread]
        _restore_if_unused()


def _restore_if_unused() -> None:
    with _lock:
        if not (_is_kept or list(_watchers)):
            for target in list(_installed):
                restore(target)
            while _optimizer_hooks:
                _optimizer_hooks.pop().remove()


def restore(target: str) -> None:
    """If another library has wrapped the wrapper since, it stays, and passes calls through."""
    with _lock:
        if target in _installed:
            owner, name, original, wrapper = _installed[target]
            if vars(owner).get(name) is wrapper:
                setattr(owner, name, original)
                del _installed[target]


def claim_thread(watcher: Observer, thread: int) -> None:
    _of_thread[thread] = weakref.ref(watcher)


def is_installed(target: str) -> bool:
    return target in _installed


def _install(target: str, wrap: Callable[..., Call], *arguments: object) -> None:
    if target in _installed:
        return
    module, _, path = target.partition(":")
    holder, _, name = path.rpartition(".")
    try:
        owner = pkgutil.resolve_name(f"{module}:{holder}")
        original, call = vars(owner)[name], getattr(owner, name)
        wrapper = wrap(call, *arguments)
        setattr(owner, name, wrapper)
    except (ImportError, AttributeError, KeyError, TypeError, ValueError):
        return
    _installed[target] = owner, name, original, wrapper


def _current() -> Observer | None:
    claimed = _of_thread.get(threading.get_ident())
    watcher = None if claimed is None else claimed()
    # A device's backward runs on autograd's own thread, while the training thread stands still.
    if watcher is None and getattr(torch._C, "_current_graph_task_id", lambda: -1)() != -1:
        watchers = (claimed() for claimed in list(_of_thread.values()))
        return next((watcher for watcher in watchers if watcher and watcher.in_backward), None)
    return watcher


def _around(original: Call, method: str) -> Call:
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_compiling() or (watcher := _current()) is None:
            return original(*args, **kwargs)
        return getattr(watcher, method)(original, args, kwargs)

    return wraps(original)(call if runs_uncompiled(call.__code__) else uncompiled(call))


def _before_any_optimizer(optimizer: Any, *_: Any) -> None:
    if not is_compiling() and (watcher := _current()) is not None:
        watcher.note_optimizer(optimizer)


runs_uncompiled(_before_any_optimizer.__code__)


def _noting_scaler(original: Call) -> Call:
    @wraps(original)
    def wrapper(scaler: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_compiling():
            loss = args[0] if args else kwargs.get("outputs")
            for listener in on_scaling:
                listener(loss)
            if (watcher := _current()) is not None:
                watcher.note_scaler(scaler, loss)
        return original(scaler, *args, **kwargs)

    return wrapper
