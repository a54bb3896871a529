"""Reading the graph that autograd has recorded, without running any of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from ..norms import local_part
from ..saved_hooks import may_have_hook
from ..torch_names import CustomBackward, is_within_vmap

Node = Any
COMPILED = "CompiledFunction"  # the one operation that stands for a compiled graph

# Through these, an operation is given a parameter itself.
_PASSES_ON = frozenset({"T", "Transpose", "Permute", "View", "UnsafeView", "Expand", "ToCopy", "Unsqueeze"})


def operation(node: Node) -> str:
    """Such as "Log" for `LogBackward0`."""
    return str(node.name().rpartition("::")[2].rstrip("0123456789").removesuffix("Backward"))


def is_custom(node: Node) -> bool:
    return isinstance(node, CustomBackward)


class Graph:
    def __init__(self, roots: Iterable[Node]) -> None:
        self.consumers: dict[Node, list[Node]] = defaultdict(list)
        seen = set(roots)
        waiting = list(seen)
        while waiting:
            node = waiting.pop()
            for earlier in inputs_of(node):
                self.consumers[earlier].append(node)
                if earlier not in seen:
                    seen.add(earlier)
                    waiting.append(earlier)
        self._stands_for: dict[Node, Tensor] = {node: node.variable for node in seen if _is_leaf(node)}
        self.operations: list[Node] = []  # in the order of the forward pass
        for node in sorted(seen - self._stands_for.keys(), key=lambda node: node._sequence_nr()):
            given = inputs_of(node)
            if operation(node) in _PASSES_ON and len(given) == 1 and given[0] in self._stands_for:
                self._stands_for[node] = self._stands_for[given[0]]
            else:
                self.operations.append(node)
        self.place = {node: place for place, node in enumerate(self.operations)}

    def leaves_of(self, node: Node) -> list[Tensor]:
        """The parameters that it was given, and any input that wants a gradient."""
        return [self._stands_for[one] for one in inputs_of(node) if one in self._stands_for]

    def users_of(self, node: Node) -> list[Node]:
        return self.consumers.get(node, [])


def _is_leaf(node: Node) -> bool:
    return not is_custom(node) and hasattr(node, "variable")


def inputs_of(node: Node) -> list[Node]:
    return [earlier for earlier, _ in node.next_functions if earlier is not None]


def _saved_names(node: Node) -> list[str]:
    return [name.removeprefix("_raw_saved_") for name in vars(type(node)) if name.startswith("_raw_saved_")]


def saved_tensors(node: Node) -> dict[str, Tensor]:
    """Those of floats that the backward will need, and that can be read with no side effect."""
    return {} if is_custom(node) else dict(_readable(node))


def _readable(node: Node) -> Iterator[tuple[str, Tensor]]:
    for name in _saved_names(node):
        try:
            # Unpacking through a hook would run a checkpointed forward again, with any collectives in it.
            if may_have_hook(getattr(node, f"_raw_saved_{name}")):
                continue
            tensor = getattr(node, f"_saved_{name}")
        except RuntimeError:  # it was changed in place, or freed by an earlier backward
            continue
        if isinstance(tensor, float | int) or _is_whole_number(tensor):
            tensor = torch.tensor(float(tensor), dtype=torch.float64)
        if isinstance(tensor, Tensor) and can_be_read(tensor):
            yield name, tensor


def _is_whole_number(tensor: object) -> bool:
    return type(tensor) is Tensor and tensor.dim() == 0 and tensor.dtype is torch.int64


def can_be_read(tensor: Tensor) -> bool:
    """FSDP frees the memory of gathered parameters, and leaves the tensors."""
    tensor = local_part(tensor)
    if (
        type(tensor) not in (Tensor, torch.nn.Parameter)
        or tensor.layout is not torch.strided
        or tensor.is_nested
        or is_within_vmap(tensor)
    ):
        return False
    has_values = tensor.is_floating_point() and tensor.element_size() > 1 and not tensor.is_meta
    return has_values and tensor.numel() > 0 and tensor.untyped_storage().size() > 0


def is_finite(tensor: Tensor) -> bool:
    """This waits for the device."""
    low, high = torch.aminmax(local_part(tensor).detach())
    return bool(low.isfinite() & high.isfinite())
