"""By which constants a loss was multiplied or divided, as autograd has recorded. It reads no device."""

import math
from typing import Any, NamedTuple

from torch import Tensor

from ...integrations.pytorch.learning.graph import COMPILED, inputs_of, operation

_KEEPS_THE_VALUE = frozenset({"ToCopy", "Clone", "View", "Squeeze", "Unsqueeze", "Alias"})
_DEEPEST = 8
_LEAST_LOSS_SCALE = 128


class Scaling(NamedTuple):
    factors: tuple[float, ...] = ()  # the product of the last one, of the last two, and so on
    is_unclear: bool = False  # it may have been divided in a way that cannot be read

    def after(self, factor: float) -> "Scaling":
        if factor == 1:
            return self
        return Scaling((factor, *(factor * one for one in self.factors)), self.is_unclear)


def _factor(node: Any) -> float | None:
    """None unless the operation only scales its one input by a number that the host has."""
    kind = operation(node)
    if len(inputs_of(node)) != 1:
        return None
    if kind in _KEEPS_THE_VALUE or (
        kind in ("Mean", "Sum") and getattr(node, "_saved_self_sym_sizes", None) == ()
    ):
        return 1.0
    if kind not in ("Mul", "Div") or node.next_functions[0][0] is None:
        return None
    if getattr(getattr(node, "_raw_saved_other", None), "unpack_hook", None) is not None:
        return None  # unpacking would run a checkpointed forward again
    try:
        other = node._saved_other
    except RuntimeError:  # it was changed in place, or freed
        return None
    if isinstance(other, Tensor) and (other.device.type != "cpu" or other.numel() != 1):
        return None
    number = float(other)
    return number if kind == "Mul" else 1 / number if number else None


def scaling_of(loss: Tensor) -> Scaling:
    node, product, factors = loss.grad_fn, 1.0, list[float]()
    for _ in range(_DEEPEST):
        if node is None or (factor := _factor(node)) is None:
            break
        if factor != 1:
            factors.append(product := product * factor)
        node = inputs_of(node)[0]
    return Scaling(tuple(factors), node is not None and _may_hide_division(node, 2))


def _may_hide_division(node: Any, depth: int) -> bool:
    kind = operation(node)
    if kind in ("Add", "Sub") and depth:
        return any(operation(one) != "Mul" and _may_hide_division(one, depth - 1) for one in inputs_of(node))
    return kind in ("Div", "Mul", COMPILED)


def without_scale(root: Tensor, unscaled: Tensor) -> float | None:
    """What `root` is as a multiple of the loss that a GradScaler was given, apart from the scale."""
    node, product = root.grad_fn, 1.0
    if root is unscaled:
        return product
    for _ in range(_DEEPEST):
        if node is None:
            break
        if operation(node) == "Mul" and inputs_of(node) == [unscaled.grad_fn]:
            return product
        if (factor := _factor(node)) is None:
            break
        node, product = inputs_of(node)[0], product * factor
    return None


def has_loss_scale(scaling: Scaling) -> bool:
    """Whether it was last multiplied by a large power of two, as loss scaling by hand does."""
    return any(one >= _LEAST_LOSS_SCALE and math.frexp(one)[0] == 0.5 for one in scaling.factors[:1])
