"""What `backward()` was called on, gathered until an update applies it."""

import linecache
import re
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from ...integrations.pytorch.learning.layout import Entry
from ..frames import loops_frame, module_of, stack
from .scaling import Scaling, has_loss_scale, scaling_of, without_scale

Value = float | Tensor  # a tensor if it is on a device

_MOST_SEARCHES = 8  # an engine that sums gradients elsewhere leaves none to find
_CALL = re.compile(r"(\w+)\W*(?:[/*][^()]*\)|\.mean\(\)|\.sum\(\))?\.backward\(|backward\(\s*(?:\w+\.)*(\w+)")


class Site(NamedTuple):
    """A call of `backward`."""

    code: CodeType | None
    line: int
    variable: str  # empty if the line does not show one
    kind: str  # what its value is, if that is no plain loss


@dataclass
class Calls:
    """Those of one site."""

    total: Value
    scalings: list[Scaling] = field(default_factory=list)  # one for each call
    share_a_forward: bool = False


class Backwards:
    def __init__(self) -> None:
        self.calls: dict[Site, Calls] = {}
        self.count = 0  # since the last update, also of those that were cleared
        self._unscaled: Tensor | None = None
        self._graph_mark = -1  # operations with a lower number came before the last backward

    def note_scaling(self, loss: object) -> None:
        self._unscaled = loss if isinstance(loss, Tensor) else None

    def add(self, given: Any) -> None:
        unscaled, self._unscaled = self._unscaled, None
        roots = [one for one in (given if isinstance(given, list | tuple) else [given]) if _is_readable(one)]
        self.count += 1
        if not roots or (roots[0].numel() != 1 and _is_in_pipeline()):
            return
        kind, root = "", roots[0]
        if any(one.numel() != 1 for one in roots):
            kind, value, scaling = "backward_mean", _value(root.detach().float().mean()), Scaling()
        elif len(roots) > 1:
            value, scaling = _sum(map(_value, roots)), Scaling(is_unclear=True)
        elif unscaled is not None and (found := without_scale(root, unscaled)) is not None:
            value, scaling = _value(unscaled) * found, scaling_of(unscaled).after(found)
        else:
            value, scaling = _value(root), scaling_of(root)
            kind = "scaled_loss" if unscaled is not None or has_loss_scale(scaling) else ""
        frame = loops_frame()
        code, line = (frame.f_code, frame.f_lineno) if frame else (None, 0)
        site = Site(code, line, _variable(code.co_filename, line) if code else "", kind)
        if (calls := self.calls.get(site)) is None:
            calls = self.calls[site] = Calls(value)
        else:
            calls.total = _sum([calls.total, value])
            calls.share_a_forward |= (
                root.grad_fn is not None and root.grad_fn._sequence_nr() < self._graph_mark
            )
        calls.scalings.append(scaling)
        self._graph_mark = getattr(torch._C._autograd, "_get_sequence_nr", lambda: -1)()

    def take(self) -> dict[Site, Calls]:
        calls, self.calls = self.calls, {}
        return calls


class GradientProbe:
    """Tells by one parameter whether a model's gradients were cleared since the last backward."""

    def __init__(self) -> None:
        self._entry: Entry | None = None
        self._had_gradient = False
        self._searches = 0

    def note(self, models: list[Module]) -> None:
        """Call it after a backward. Of several models, one is cleared while the other's loss is pending."""
        if len(models) == 1 and not self._has_gradient() and self._searches < _MOST_SEARCHES:
            self._searches += 1
            for owner in models[0].modules():
                if keys := [key for key, one in owner._parameters.items() if _has_gradient(one)]:
                    self._entry = Entry("", keys[0], weakref.ref(owner))
                    break
        self._had_gradient = len(models) == 1 and self._has_gradient()

    @property
    def are_gone(self) -> bool:
        return self._had_gradient and not self._has_gradient()

    def _has_gradient(self) -> bool:
        return self._entry is not None and _has_gradient(self._entry.tensor())


def _has_gradient(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.is_leaf and tensor.grad is not None


def merged(parts: list[Calls]) -> Calls:
    scalings = [scaling for part in parts for scaling in part.scalings]
    return Calls(_sum(part.total for part in parts), scalings, any(part.share_a_forward for part in parts))


def _is_readable(root: object) -> bool:
    """A part of a distributed tensor is not the loss."""
    if (
        not isinstance(root, Tensor)
        or root.is_complex()
        or root.is_meta
        or root.is_nested
        or not root.numel()
    ):
        return False
    return all(placement.is_replicate() for placement in getattr(root, "placements", ()))


def _is_in_pipeline() -> bool:
    """A stage's output is no loss."""
    return any(module_of(frame).startswith("torch.distributed.pipelining") for frame in stack())


def _value(tensor: Tensor) -> Value:
    """A copy, since loops go on to average or multiply their loss in place."""
    plain: Tensor = getattr(tensor, "_local_tensor", tensor).detach()
    if plain.device.type == "cpu":
        return float(plain)
    return plain.reshape(()).to(torch.promote_types(plain.dtype, torch.float32), copy=True)


def _sum(values: Iterable[Value]) -> Value:
    total, *others = values
    for value in others:
        total = total + value
    return total


@lru_cache(maxsize=256)
def _variable(path: str, line: int) -> str:
    match = _CALL.search(linecache.getline(path, line)[:300])
    if match is None:
        return ""
    # In `accelerator.backward(loss)`, the loss is the argument.
    argument = re.search(r"backward\(\s*(?:\w+\.)*(\w*(?i:loss|err)\w*)\s*[),/]", match.string)
    return argument[1] if argument else match[1] or match[2]
