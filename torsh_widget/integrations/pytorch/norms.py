"""The gradient's norm on this rank, before and after ranks have averaged it."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from ... import names
from .models import is_distributed_tensor


class Norms:
    """Only reads gradients, and leaves its results on their device."""

    def __init__(self, every: int) -> None:
        self.due = every > 0
        self.scaler: Any = None  # the GradScaler that scaled this step's loss
        self._every = every
        self._steps = 0
        self._local: dict[int, Tensor] = {}
        self._totals: dict[str, Tensor] = {}
        self._hooks: list[RemovableHandle] = []

    def catch_local(self, parameters: Iterable[Tensor]) -> None:
        """Take each gradient's norm as it arrives, since DDP and FSDP may then overwrite or free it."""
        self._hooks += [
            parameter.register_post_accumulate_grad_hook(self._note_local)
            for parameter in parameters
            if parameter.requires_grad
        ]

    def _note_local(self, parameter: Tensor) -> None:
        if parameter.grad is not None:
            self._local[id(parameter)] = _norm(parameter.grad)

    def release(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()

    def total_local(self) -> None:
        self.release()
        self._total([names.NORM_BEFORE], list(self._local.values()), scaled=True)

    def measure(self, metrics: list[str], parameters: Iterable[Tensor], *, scaled: bool = True) -> None:
        gradients = (parameter.grad for parameter in parameters)
        self._total(metrics, [_norm(grad) for grad in gradients if grad is not None], scaled=scaled)

    def _total(self, metrics: list[str], norms: list[Tensor], *, scaled: bool) -> None:
        if not norms:
            return
        device = norms[0].device
        total = torch.linalg.vector_norm(torch.stack([norm.to(device, non_blocking=True) for norm in norms]))
        if scaled and self.scaler is not None:
            total = total / self.scaler.scale(torch.ones_like(total))
        self._totals.update(dict.fromkeys(metrics, total))

    def end_step(self) -> dict[str, Tensor]:
        """The step's norms. Counting steps, not time, makes all ranks sample the same ones."""
        totals, self._totals, self._local, self.scaler = self._totals, {}, {}, None
        self._steps += 1
        self.due = self._every > 0 and self._steps % self._every == 0
        return totals


def _norm(gradient: Any) -> Tensor:
    gradient = gradient.detach()
    if is_distributed_tensor(gradient):
        gradient = gradient.to_local()
    if gradient.is_sparse:
        gradient = gradient.coalesce().values()
    # Half precision would overflow.
    wider = torch.float32 if gradient.element_size() < 4 else None
    norm: Tensor = torch.linalg.vector_norm(gradient, dtype=wider)
    return norm


def parameters_behind(nodes: Iterable[Any]) -> Iterator[Tensor]:
    """The parameters that a backward from these nodes reaches. Under FSDP they are the gathered ones."""
    seen = set(nodes)
    waiting = list(seen)
    while waiting:
        node = waiting.pop()
        if isinstance(leaf := getattr(node, "variable", None), torch.nn.Parameter):
            yield leaf
        for earlier, _ in node.next_functions:
            if earlier is not None and earlier not in seen:
                seen.add(earlier)
                waiting.append(earlier)
