"""Which operations of a graph can have made its NaN or infinity?"""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..norms import norms_of
from .graph import Graph, Node, can_be_read, inputs_of, is_custom, is_finite, operation, saved_tensors

# Not finite, or with a derivative that is not, at some finite inputs.
_SINGULAR = re.compile(
    r"Log(2|10|1P|it)?|Sqrt|Rsqrt|Pow|Div|Reciprocal|Exp(2|m1)?|A(cos|sin|tan)h?2?|(Log)?Softmax|Logsumexp|Std|Var"
    r"|Xlogy|Lgamma|Digamma|Erfinv|Cdist|Cumprod|Prod|Norm|Linalg\w+|NllLoss\w*|CtcLoss|\w*Attention\w*"
)
_PRODUCT = re.compile(r"Mul|Mm|Bmm|Addmm|Baddbmm|Mv|Dot|Convolution|Linear")
# These give finite values for finite ones.
_HARMLESS = re.compile(
    r"(Unsafe)?View|Reshape\w*|T|Transpose|Permute|Expand|Clone|Alias|(Uns|S)queeze|Slice|Select|Index(Select)?|Gather"
    r"|Split\w*|Unbind|Embedding|Relu|LeakyRelu|Gelu|Silu|Elu|Tanh|Sigmoid|Abs|Neg|Sin|Cos|\w*Pool\w*|NativeDropout"
    r"|RegisterPostBackwardFunction|_DDPSink|BackwardHookFunction"
)
# What an operation saves of its inputs, as against its results and its masks.
_GIVEN = frozenset({"self", "other", "input", "mat1", "mat2", "target", "weight", "query", "key", "value"})


class Suspects(NamedTuple):
    """`how` is "made" by the operations, or what they were given: "weights" or a "constant" of the graph."""

    how: str
    operations: list[Node]
    is_at_start: bool = False  # nothing that led to them is known to be finite


def in_forward(graph: Graph, roots: list[Tensor]) -> Suspects:
    """Call it before the backward, which frees the saved tensors."""
    saved = {node: saved_tensors(node) for node in graph.operations}
    results = {(one.grad_fn, one.output_nr): one for own in saved.values() for one in own.values()}
    results |= {(root.grad_fn, root.output_nr): root for root in roots}
    # A mask's infinity does no harm if a later result is finite, so only what leads on to the loss counts.
    broken: set[Node] = {root.grad_fn for root in roots if not is_finite(root)}
    on_path, waiting, clean = set(broken), list(broken), set()
    while waiting:
        for edge in waiting.pop().next_functions:
            if (earlier := edge[0]) not in graph.place:
                continue
            if edge in results and is_finite(results[edge]):
                clean.add(earlier)
                continue
            if edge in results:
                broken.add(earlier)
            if earlier not in on_path:
                on_path.add(earlier)
                waiting.append(earlier)
    for node in (node for node in graph.operations if node in on_path):
        leaves = [one for one in graph.leaves_of(node) if can_be_read(one) and not is_finite(one)]
        given = [one for name, one in saved[node].items() if name in _GIVEN and one.grad_fn is None]
        if any(isinstance(one, torch.nn.Parameter) for one in leaves):
            return Suspects("weights", [node])
        if constants := leaves + [one for one in given if not is_finite(one)]:
            return Suspects(
                "constant" if constants[0].dim() else "made", [node], is_at_start=constants[0].dim() > 0
            )
        if node in broken:
            unseen = _reached(node, inputs_of, lambda one: one in on_path)
            is_at_start = not any(earlier in clean for one in unseen for earlier in inputs_of(one))
            return Suspects(
                "made", _likeliest(sorted(unseen, key=graph.place.__getitem__), saved), is_at_start
            )
    return Suspects("made", [])


def _reached(start: Node, onward: Callable[[Node], list[Node]], admits: Callable[[Node], bool]) -> set[Node]:
    found, waiting = {start}, [start]
    while waiting:
        new = {node for node in onward(waiting.pop()) if node not in found and admits(node)}
        found |= new
        waiting += new
    return found


def _likeliest(nodes: list[Node], saved: dict[Node, dict[str, Tensor]]) -> list[Node]:
    verdicts = {node: _can_break(node, saved[node]) for node in nodes}
    unclear = [node for node in nodes if verdicts[node] is None]
    return (
        [node for node in nodes if verdicts[node]][:1]
        or [node for node in unclear if _is_singular(node) or _is_product(node, saved[node])]
        or [node for node in unclear if not _HARMLESS.fullmatch(operation(node))]
        or nodes
    )


def _can_break(node: Node, saved: dict[str, Tensor]) -> bool | None:
    """By its inputs, or None if those do not tell."""
    name, given = operation(node), [one for key, one in saved.items() if key in _GIVEN]
    if name in ("Log", "Log2", "Log10") and "self" in saved:
        return bool((saved["self"] <= 0).any())
    if name == "Div" and "other" in saved:
        return True if (saved["other"] == 0).any() else False if saved["other"].abs().min() > 1e-3 else None
    if _is_product(node, saved):
        # No sum of products exceeds the product of the norms.
        bound = math.prod(float(norm) for norm in norms_of([one.double() for one in given]))
        return None if bound >= min(torch.finfo(one.dtype).max for one in given) else False
    return None


def _is_product(node: Node, saved: dict[str, Tensor]) -> bool:
    """Of two factors that are both known."""
    return bool(_PRODUCT.fullmatch(operation(node))) and len(_GIVEN & saved.keys()) == 2


def _is_singular(node: Node) -> bool:
    name = operation(node)
    if name == "Pow" and isinstance(power := _exponent(node), int | float):
        return power < 1 or power != int(power)
    return bool(_SINGULAR.fullmatch(name)) or (is_custom(node) and not _HARMLESS.fullmatch(name))


def _exponent(node: Node) -> object:
    """A number stays with its node after the backward, but a tensor does not."""
    return None if hasattr(node, "_raw_saved_exponent") else node._saved_exponent


def in_backward(graph: Graph, is_broken: Callable[[Tensor], bool | None]) -> Suspects:
    """A NaN spoils the gradients of all that came before it in the forward pass, and of nothing after."""
    last = None
    has_sound_gradient: set[Node] = set()
    for node in graph.operations:
        verdicts = [is_broken(leaf) for leaf in graph.leaves_of(node)]
        if any(verdicts):
            last = node
        elif False in verdicts or not has_sound_gradient.isdisjoint(inputs_of(node)):
            has_sound_gradient.add(node)
    if last is None:
        return Suspects("made", [])
    after = _reached(last, graph.users_of, lambda node: node not in has_sound_gradient)
    # An operation with two inputs can spoil the gradient of just one.
    after |= {user for node in after for user in graph.users_of(node)}
    singular = [node for node in sorted(after, key=graph.place.__getitem__) if _is_singular(node)]
    # These are finite wherever their forward was.
    usual = re.compile(r"(Log)?Softmax|NllLoss\w*|Logsumexp|\w*Attention\w*|Var")
    likely = [
        node for node in singular if not usual.fullmatch(operation(node)) and not _divides_by_constant(node)
    ]
    return Suspects("made", likely) if likely else Suspects("reached", [last])


def _divides_by_constant(node: Node) -> bool:
    return operation(node) == "Div" and node.next_functions[-1][0] is None
