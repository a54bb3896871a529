"""The gradient's norm on this rank, before and after the ranks have averaged it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils.hooks import RemovableHandle

from ... import metric_names as names
from .models import Parallelism
from .torch_names import foreach_norm

_PLAIN = (Tensor, torch.nn.Parameter)
_HALVES = (torch.float16, torch.bfloat16) if torch.__version__ >= "2.4" else ()  # earlier ones cannot widen
_ORDINARY = set(product(_PLAIN, (torch.float32, *_HALVES), [torch.strided]))


class Norms:
    """Measures one model's gradient norms, and leaves the results on their device.

    Only ranks that are known to be replicas have a norm after synchronisation.
    """

    def __init__(self) -> None:
        self.scaler: Any = None  # the GradScaler that scaled this step's loss
        self.is_stage = False  # of a pipeline
        self.is_one_graph = False  # no backward runs within another, where DDP might end early
        self._takes_all_at_once = False
        self.exchanged = 0  # elements that the loop has exchanged with all ranks since its backward began
        self.totals: dict[str, Tensor] = {}
        self._local: dict[int, Tensor] = {}
        self._hooks: list[RemovableHandle] = []
        self._failure: Exception | None = None

    def before_backward(self, model: Module, parallelism: Parallelism, roots: list[Any]) -> None:
        """Take each local norm as its gradient arrives, if DDP or FSDP may then overwrite or free it."""
        self.exchanged = 0
        self._takes_all_at_once = parallelism.keeps_own_gradients and bool(roots) and self.is_one_graph
        if self._takes_all_at_once or not parallelism.several or (self._hooks and not parallelism.fsdp):
            return
        parameters: Iterable[Any] = _parameters_behind(roots) if parallelism.fsdp else model.parameters()
        self._hooks += [
            parameter.register_post_accumulate_grad_hook(self._note_local)
            for parameter in parameters
            if parameter.requires_grad
        ]

    def before_synchronisation(self, model: Module) -> None:
        """Once the graph is done, all norms together cost a fraction of what a hook for each does."""
        if self._takes_all_at_once:
            self._local = dict(enumerate(_norms(model)))

    def _note_local(self, parameter: Tensor) -> None:
        try:
            if parameter.grad is not None:
                self._local[id(parameter)] = norm_of(parameter.grad)
        except Exception as error:  # raised here, it would end the user's backward
            self._failure = error

    def release(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()

    def after_backward(self, model: Module, parallelism: Parallelism) -> None:
        """This comes before any clipping."""
        self.release()
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure
        if not parallelism.several:
            self._total([names.NORM_BEFORE, names.NORM_AFTER], _norms(model))
            return
        self._total([names.NORM_BEFORE], list(self._local.values()))
        if self.is_stage:
            return
        if parallelism.fsdp:
            # The whole norm would take a collective, which hangs a job whose ranks do not all watch.
            self._total([names.NORM_SHARD], _norms(model))
        elif parallelism.ddp and parallelism.replicas in (None, parallelism.ranks):
            self._total([names.NORM_AFTER], _norms(model))

    def before_optimizer(self, model: Module, parallelism: Parallelism, optimizer: object) -> None:
        """A loop that averages gradients itself has done so by now."""
        if not parallelism.sees_waits or parallelism.ddp or parallelism.fsdp or self.is_stage:
            return
        size = sum(parameter.numel() for parameter in model.parameters() if parameter.grad is not None)
        if parallelism.replicas == parallelism.ranks or self.exchanged >= size:
            unscales_itself = getattr(optimizer, "grad_scale", None) is not None
            self._total([names.NORM_AFTER], _norms(model), scaled=unscales_itself)

    def _total(self, metrics: list[str], norms: list[Tensor], *, scaled: bool = True) -> None:
        if not norms:
            return
        total = _norm_of_norms(norms)
        if scaled and self.scaler is not None:
            total = total / self.scaler.scale(torch.ones_like(total))
        self.totals.update(dict.fromkeys(metrics, total))

    def clear(self) -> None:
        self.totals, self._local = {}, {}


def combined(totals: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    """The norms of several models' gradients taken as one."""
    if len(totals) == 1:
        return dict(totals[0])
    metrics = [metric for metric in totals[0] if all(metric in one for one in totals)]
    return {metric: _norm_of_norms([one[metric] for one in totals]) for metric in metrics}


def stacked(norms: Sequence[Tensor]) -> Tensor:
    """Also those of a model that lies on several devices."""
    if len({norm.device for norm in norms}) > 1:
        device = next(norm.device for norm in norms if not norm.is_cpu)
        norms = [norm.to(device, non_blocking=True) for norm in norms]
    return torch.stack(list(norms))


def _norm_of_norms(norms: list[Tensor]) -> Tensor:
    total: Tensor = torch.linalg.vector_norm(stacked(norms))
    return total


def _norms(model: Module) -> list[Tensor]:
    return norms_of(
        [gradient for parameter in model.parameters() if (gradient := parameter.grad) is not None]
    )


def norms_of(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Of this rank's part of each."""
    with torch.no_grad():
        parts = [local_part(tensor) for tensor in tensors]
        if any(map(is_freed, parts)):
            raise RuntimeError("the memory of a parameter or a gradient has been freed")
        kinds = {(type(part), part.dtype, part.layout) for part in parts}
        if foreach_norm is None or not kinds or not kinds <= _ORDINARY:
            return [norm_of(part) for part in parts]
        wider = {"dtype": torch.float32} if _HALVES else {}
        return list(foreach_norm(parts, 2, **wider))  # a few kernels instead of one a tensor


def is_freed(tensor: Tensor) -> bool:
    """FSDP frees the memory of gathered parameters, and leaves the tensors. Reading one kills the process."""
    is_dense = type(tensor) in _PLAIN and tensor.layout is torch.strided
    is_in_memory = is_dense and (tensor.is_cpu or tensor.is_cuda)
    return is_in_memory and tensor.untyped_storage().nbytes() == 0 and tensor.numel() > 0


def local_part(tensor: Any) -> Tensor:
    part: Tensor = tensor if type(tensor) in _PLAIN else getattr(tensor, "_local_tensor", tensor)
    return part


def norm_of(tensor: Tensor) -> Tensor:
    tensor = local_part(tensor)
    if tensor.requires_grad:
        tensor = tensor.detach()
    if tensor.is_sparse:
        tensor = tensor.coalesce().values()
    # Half precision would overflow.
    wider = torch.float32 if tensor.element_size() < 4 else None
    norm: Tensor = torch.linalg.vector_norm(tensor, dtype=wider)
    return norm


def _parameters_behind(nodes: Iterable[Any]) -> Iterator[Tensor]:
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
