"""Which module ran an operation of the graph? One forward with hooks shows it, and others are like it."""

import sys
from bisect import bisect_left, bisect_right
from itertools import pairwise
from threading import get_ident
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import Module
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from ..hooks import ModuleHook
from .graph import COMPILED, Graph, operation
from .layout import Layout, is_stock


class _Stretch(NamedTuple):
    """From one call or return of a module to the next."""

    first: int  # the number of the first operation that it can have
    module: str | None  # the innermost that was running, or None outside the model
    returned: str | None  # the one whose return began it


class CompilerWatch:
    """Hooks would make the compiler trace a model again, so one that may be compiled is not recorded."""

    def __init__(self) -> None:
        self._frames = _compiled_frames()
        self._is_compiled = not hasattr(torch._C._autograd, "_get_sequence_nr")

    def look_at(self, roots: list[Tensor]) -> None:
        """For a model that was compiled before the watch began."""
        if self._frames and not self._is_compiled:
            self._is_compiled = COMPILED in map(operation, Graph(root.grad_fn for root in roots).operations)

    @property
    def allows_hooks(self) -> bool:
        return not self._is_compiled and _compiled_frames() <= self._frames


def _compiled_frames() -> int:
    return int(getattr(sys.modules.get("torch._dynamo.convert_frame"), "FRAME_COUNTER", 0))


class Recording:
    """Global hooks, since a hook on a module itself turns off the fast path of PyTorch's transformer."""

    def __init__(self, layout: Layout) -> None:
        self.stretches: list[_Stretch] = []
        self.parameters: dict[int, tuple[str, str]] = {}  # by id: under FSDP, those of the gathered ones
        self._names, self._thread = layout.names_by_id(), get_ident()
        self._running: list[str] = []
        self._hooks: list[Any] = []

    def start(self, called: Module) -> None:
        """From within the model's own hook, so its call has begun."""
        self._hooks = [
            register_module_forward_pre_hook(ModuleHook(self._enter)),
            register_module_forward_hook(ModuleHook(self._leave)),
        ]
        self._running = [self._names.get(id(called), "")]
        self._mark(None)

    def stop(self) -> None:
        if self._hooks:
            while self._hooks:
                self._hooks.pop().remove()
            self._running = []
            self._mark(None)

    def _mark(self, returned: str | None) -> None:
        module = self._running[-1] if self._running else None
        self.stretches.append(_Stretch(torch._C._autograd._get_sequence_nr(), module, returned))

    def _enter(self, module: Module, _: object) -> None:
        if id(module) in self._names and get_ident() == self._thread:
            self._running.append(self._names[id(module)])
            self._mark(None)

    def _leave(self, module: Module, *_: object) -> None:
        if (name := self._names.get(id(module))) is not None and get_ident() == self._thread:
            self.parameters |= {id(tensor): (name, key) for key, tensor in module._parameters.items()}
            if len(self._running) > 1 and self._running[-1] == name:
                self._running.pop()
                self._mark(name)


class ModuleMap:
    def __init__(self, recording: Recording, graph: Graph) -> None:
        self.parameters = recording.parameters
        self._operations = [operation(node) for node in graph.operations]
        numbers = [node._sequence_nr() for node in graph.operations]
        self._stretches = [_Stretch(0, None, None)]
        self._stretches += [
            one._replace(first=bisect_left(numbers, one.first)) for one in recording.stretches
        ]
        self._firsts = [one.first for one in self._stretches]

    def modules_of(self, operations: list[str], place: int, layout: Layout) -> list[str | None] | None:
        """Those that may have run the operation at `place` of another graph. None if it is too unlike."""
        whole = self._among(self._operations, operations, place, layout)
        # A graph that ends at the model's output lacks the loss.
        return whole or self._among(self._operations[: self._firsts[-1]], operations, place, layout)

    def _among(
        self, own: list[str], operations: list[str], place: int, layout: Layout
    ) -> list[str | None] | None:
        same_start = _alike(own, operations)
        same_end = _alike(own[same_start:][::-1], operations[same_start:][::-1])
        if place < same_start:
            return [self._owner(place, layout)]
        if len(operations) - place <= same_end:
            return [self._owner(len(own) - len(operations) + place, layout)]
        if replaced := range(same_start, len(own) - same_end):
            owners = {self._owner(one, layout) for one in replaced}
            return list(owners) if len(owners) == 1 else None
        # The graph has operations that the recorded one lacks, as from a branch that is seldom taken.
        stretches = self._around(same_start)
        hooked = [one.returned for one in stretches if _has_hooks(one.returned, layout)]
        written = [one.module for one in stretches if _is_hand_written(one.module, layout)]
        inner = [name for name in written if not any(_holds(name, other, layout) for other in written)]
        returned = [one.returned for one in stretches if one.returned][:1]
        return list(dict.fromkeys(hooked or inner or returned)) or None

    def idle_before(self, operations: list[str], place: int) -> list[str]:
        """The modules that ran just before an operation and left none in the graph, as frozen ones do."""
        if self._operations[: place + 1] != operations[: place + 1]:
            return []
        stretches = self._around(place)[1:]
        pairs = pairwise(stretches)
        return [
            str(one.module) for one, then in pairs if one.returned is None and then.returned == one.module
        ]

    def _around(self, place: int) -> list[_Stretch]:
        """Those that ran between the operation before this one and this one."""
        return self._stretches[
            max(bisect_left(self._firsts, place) - 1, 0) : bisect_right(self._firsts, place)
        ]

    def _owner(self, place: int, layout: Layout) -> str | None:
        stretch = self._stretches[bisect_right(self._firsts, place) - 1]
        # A module's own hooks run after the global ones, and a `Sequential` computes nothing.
        is_of_hook = (
            _has_hooks(stretch.returned, layout) or layout.kinds.get(stretch.module or "") is nn.Sequential
        )
        return stretch.returned if is_of_hook and stretch.returned else stretch.module


def _alike(one: list[str], other: list[str]) -> int:
    """How many operations they begin with in common."""
    differences = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def _module(name: str | None, layout: Layout) -> Module | None:
    return layout.modules[name]() if name is not None and name in layout.modules else None


def _has_hooks(name: str | None, layout: Layout) -> bool:
    """Of the user's own. The model itself has those of the watch."""
    hooks = getattr(_module(name, layout), "_forward_hooks", {}).values()
    return any(
        not str(getattr(hook, "__module__", "")).startswith(("torch.", "torsh_widget.")) for hook in hooks
    )


def _is_hand_written(name: str | None, layout: Layout) -> bool:
    if name is None or name not in layout.kinds:
        return True
    return not is_stock(layout.kinds[name]) or "forward" in getattr(_module(name, layout), "__dict__", ())


def _holds(outer: str | None, inner: str | None, layout: Layout) -> bool:
    return inner is not None and outer != inner and (outer is None or outer in layout.ancestry(inner))
