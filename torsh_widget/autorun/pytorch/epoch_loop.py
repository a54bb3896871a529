"""Whether the source shows that a pass over the loader is not what the script calls an epoch."""

import ast
import math
import re
from contextlib import suppress

from . import rounds
from .expressions import called_name
from .loaders import Pass
from .source import Call, Place, names_in

_PHASES = re.compile(r"phase|split|mode\b|is_train|\b(val|valid|validation|eval|test|dev)(\b|_)")
_Around = list[tuple[ast.For | ast.While, Call]]  # the innermost first


def passes_are_epochs(stack: list[Call], loaders: list[Pass]) -> bool:
    """True where the source leaves it open."""
    with suppress(Exception):
        if loaders and all(_is_never_renewed(one, stack) for one in loaders):
            return False
        loops: _Around = [(node, call) for call in stack for node in reversed(call.loops)]
        depth = next((n for n, (node, _) in enumerate(loops) if _counts_epochs(node)), 0)
        if not (depth and loaders):
            return True
        for n, (node, call) in enumerate(loops[:depth]):
            if isinstance(node, ast.For) and _begins_pass(node, call, loaders):
                iterated = rounds.iterated(node.iter, call)
                if _is_call_of("chain", iterated) or _is_call_of("from_iterable", iterated):
                    return False
                return all(_may_train_once(*one) for one in loops[n + 1 : depth])
        epoch, owner = loops[depth]
        scopes = [one.scope for one in stack[: stack.index(owner)]]
        return _draws_one_pass(loops[:depth], [epoch, *scopes], loaders)
    return True


def _may_train_once(node: ast.For | ast.While, call: Call) -> bool:
    """As a loop over the phases "train" and "val" does."""
    if not isinstance(node, ast.For) or _count(node, call) == 1:
        return True
    tested = {name for one in call.path if isinstance(one, ast.If) for name in names_in(one.test)}
    header = f"{ast.unparse(node.target)} {ast.unparse(node.iter)}"
    return bool(tested & names_in(node.target) or _PHASES.search(header))


def _counts_epochs(node: ast.For | ast.While) -> bool:
    if not isinstance(node, ast.For):
        return False
    target, source = ast.unparse(node.target).lower(), ast.unparse(node.iter).lower()
    return bool(re.search(r"epoch|^ep$", target) or re.search(r"range\(.*epochs\b", source))


def _begins_pass(node: ast.For, call: Call, loaders: list[Pass]) -> bool:
    if rounds.items_of(iterated := rounds.iterated(node.iter, call), call) is not None:
        return False
    if rounds.is_cut(iterated):
        with suppress(Exception):
            return rounds.length(iterated, call).has_loader
    return any(node.lineno <= call.line_in(one.lines) <= (node.iter.end_lineno or 0) for one in loaders)


def _count(node: ast.For | ast.While, call: Call) -> float | None:
    with suppress(Exception):
        assert isinstance(node, ast.For)
        return rounds.length(node.iter, call).rounds
    return None


def _draws_one_pass(loops: _Around, epoch: list[ast.AST], loaders: list[Pass]) -> bool:
    """For an epoch that takes its batches from an iterator, as with `next`."""
    counts = [count for one in loops if (count := _count(*one)) is not None]
    if len(counts) < len(loops) or math.prod(counts) in [one.length for one in loaders]:
        return True
    renewals = {one for node in epoch for one in ast.walk(node) if _is_call_of("iter", one)}
    return bool(renewals - set(ast.walk(loops[-1][0])))


def _is_never_renewed(loader: Pass, stack: list[Call]) -> bool:
    """Whether an `__iter__` hands out a part of one endless pass, as YOLOv5's loader does."""
    frame = next((call.frame for call in stack if call.line_in(loader.lines)), None)
    relays = loader.relays_to(frame) if frame and loader.is_relayed and loader.length is None else []
    if not relays or relays[0][0].co_name != "__iter__":
        return False
    parts = [*ast.walk(Place(*relays[0]).scope)]
    is_renewed = any(_is_call_of(name, one) for one in parts for name in ("iter", "__iter__"))
    return not is_renewed and any(_is_call_of("next", one) for one in parts)


def _is_call_of(name: str, node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and called_name(node) == name
