"""A few gradients that any NaN of the backward pass reaches, and that are cheap to read at every step."""

import math
from itertools import islice

from torch import Tensor
from torch.nn import Parameter

from ..norms import local_part, norm_of
from .graph import COMPILED, Graph, Node, can_be_read, inputs_of, operation
from .layout import Layout

_SHORT, _SMALL = 1024, 1 << 16  # elements
_SHARE_OF_MODEL = 1 / 8
_FIRST_TENSORS, _MOST_PROBES = 6, 3


class Probes:
    """A parameter of each operation with which the graph begins, as a NaN flows back to all before it."""

    def __init__(self, layout: Layout, roots: list[Tensor]) -> None:
        tensors = list(layout.tensors())
        readable = [one for one in tensors if one.grad is not None and can_be_read(one.grad)]
        largest = max(_SMALL, _SHARE_OF_MODEL * sum(local_part(one).numel() for one in tensors))
        known = {id(one) for one in readable}
        firsts = [[one for one in own if id(one) in known] for own in _first_parameters(roots)]
        chosen = sorted((min(own, key=_cost) for own in firsts if own), key=_cost)
        affordable: list[Tensor] = list(
            islice((one for one in chosen if _cost(one) <= largest), _MOST_PROBES)
        )
        # The graph of a compiled or sharded model shows no start, and a large embedding is too dear.
        if readable and (not affordable or len(affordable) < len(chosen)):
            affordable.append(min(readable[:_FIRST_TENSORS], key=_cost))
        self._probes = list({id(one): (one, _cost(one) == 0) for one in affordable}.values())
        self._all = {id(one) for one in tensors if one.grad is not None}

    def fit(self, layout: Layout) -> bool:
        """Whether the same parameters still get gradients."""
        return self._all == {id(one) for one in layout.tensors() if one.grad is not None}

    def norm(self) -> float | None:
        """This waits for the device."""
        # Once a step has flushed the caches, an operation of PyTorch's costs several times what a list does.
        norms = [
            math.hypot(*local_part(gradient).tolist()) if is_short else norm_of(gradient).item()
            for parameter, is_short in self._probes
            if (gradient := parameter.grad) is not None
        ]
        return sum(norms) if norms else None

    def gradients(self) -> list[Tensor]:
        return [gradient for parameter, _ in self._probes if (gradient := parameter.grad) is not None]


def _cost(parameter: Tensor) -> int:
    part = local_part(parameter)
    return 0 if part.dim() == 1 and part.numel() <= _SHORT else part.numel()


def _first_parameters(roots: list[Tensor]) -> list[list[Parameter]]:
    """Those of each operation before which no other has any."""
    graph, firsts = Graph(root.grad_fn for root in roots), []
    has_parameters: set[Node] = set()
    for node in graph.operations:
        leaves = [leaf for leaf in graph.leaves_of(node) if isinstance(leaf, Parameter)]
        is_later = not has_parameters.isdisjoint(inputs_of(node))
        if leaves and not is_later and operation(node) != COMPILED:
            firsts.append(leaves)
        if leaves or is_later:
            has_parameters.add(node)
    return firsts
