"""How long the training will be, where the `for` loops around its update leave no doubt.

It reads the script's source, and runs none of it.
"""

import ast
import linecache
import operator
import os
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from ..frames import is_plumbing, locals_of, stack
from .loaders import Pass
from .optimizers import Origin

_PASSES_ON = ("enumerate", "tqdm", "track")
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_JUMPS = (ast.Break, ast.Continue, ast.Return)
_OWN_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


class Totals(NamedTuple):
    steps: range | None = None  # one for each update
    epochs: range | None = None  # one for each pass over the loader
    doubt: str = "the length of the loops around the update could not be read"  # if it has neither


class _Loop(NamedTuple):
    node: ast.For | ast.While
    frame: FrameType
    line: int  # that leads to the update
    is_conditional: bool  # not every round of it comes to the update


def totals_of_loops(origin: Origin, loader: Pass | None, *, is_only_optimizer: bool) -> Totals:
    """Call it within an update. A loop that also made the optimizer is one over folds or trials."""
    try:
        loops = [loop for loop in _loops_around() if not _has_made(loop, origin)]
        if doubt := next(filter(None, map(_open_end, loops)), None):
            return Totals(doubt=doubt)
        if not 0 < len(loops) <= 2:
            return Totals()
        inner, *outer = loops
        rounds = _range_of(outer[0]) if outer else range(1)
        if loader is not None and _fetches(inner, loader):
            return _skipping(outer[0]) if outer and outer[0].is_conditional else Totals(epochs=rounds)
        if skipping := next((loop for loop in loops if loop.is_conditional), None):
            return _skipping(skipping)
        if not is_only_optimizer:
            return Totals()
        if not outer:
            return Totals(steps=_range_of(inner))
        is_fixed = inner.frame is outer[0].frame and _names(_iterated(inner)).isdisjoint(
            _assigned(outer[0].node)
        )
        return Totals(steps=range(len(rounds) * len(_range_of(inner)))) if is_fixed else Totals()
    except Exception:  # the source may be missing or changed, and an expression of any other kind
        return Totals()


def _loops_around() -> Iterator[_Loop]:
    """The innermost first."""
    is_conditional = False
    for frame in stack():
        if is_plumbing(frame) or frame.f_code.co_filename.startswith("<frozen"):
            continue
        if not (source := "".join(linecache.getlines(frame.f_code.co_filename))):
            raise LookupError(frame.f_code.co_filename)
        around = [node for node in ast.walk(ast.parse(source)) if _holds(node, frame.f_lineno)]
        for node in reversed(around):
            if isinstance(node, _OWN_SCOPES):
                break
            if isinstance(node, ast.For | ast.While):
                line = frame.f_lineno
                yield _Loop(node, frame, line, is_conditional or _skip_in(node, line) is not None)
                is_conditional = False
            is_conditional |= isinstance(node, ast.If | ast.IfExp)


def _holds(node: ast.AST, line: int) -> bool:
    return isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)


def _has_made(loop: _Loop, origin: Origin) -> bool:
    return _holds(loop.node, origin.lines.get((id(loop.frame), id(loop.frame.f_code)), 0))


def _open_end(loop: _Loop) -> str | None:
    """Why the loop's rounds cannot be counted beforehand."""
    file = os.path.basename(loop.frame.f_code.co_filename)
    if isinstance(loop.node, ast.While):
        return f"the `while` loop at {file}:{loop.node.lineno} has no known length"
    for one in _jumps(loop.node.body):
        if not isinstance(one, ast.Continue):
            return f"the `{type(one).__name__.lower()}` at {file}:{one.lineno} may cut the loop short"
    return None


def _skipping(loop: _Loop) -> Totals:
    file = os.path.basename(loop.frame.f_code.co_filename)
    if (skip := _skip_in(loop.node, loop.line)) is not None:
        return Totals(doubt=f"the `continue` at {file}:{skip.lineno} may skip the update")
    return Totals(doubt=f"the loop at {file}:{loop.node.lineno} may not update in every round")


def _skip_in(loop: ast.For | ast.While, line: int) -> ast.stmt | None:
    """A `continue` that a round may take without having run this line."""
    tries = (one for one in ast.walk(loop) if isinstance(one, ast.Try) and _holds(one, line))
    after_errors = {jump for one in tries for jump in _jumps(one.handlers)}
    skips = (one for one in _jumps(loop.body) if isinstance(one, ast.Continue))
    return next((one for one in skips if one.lineno <= line or one in after_errors), None)


def _jumps(nodes: Iterable[ast.AST]) -> Iterator[ast.stmt]:
    """Those that act on the loop around these nodes. From an inner loop's body only a `return` does."""
    for node in nodes:
        if isinstance(node, _JUMPS):
            yield node
        elif isinstance(node, ast.For | ast.AsyncFor | ast.While):
            yield from (one for one in _jumps(node.body) if isinstance(one, ast.Return))
            yield from _jumps(node.orelse)
        elif not isinstance(node, _OWN_SCOPES):
            yield from _jumps(ast.iter_child_nodes(node))


def _names(node: ast.AST) -> set[str]:
    return {one.id for one in ast.walk(node) if isinstance(one, ast.Name)}


def _assigned(node: ast.AST) -> set[str]:
    return {one.id for one in ast.walk(node) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store)}


def _iterated(loop: _Loop) -> ast.expr:
    assert isinstance(loop.node, ast.For)
    node = loop.node.iter
    while isinstance(node, ast.Call) and _function(node) in _PASSES_ON:
        node = node.args[0]
    return node


def _function(call: ast.Call) -> str:
    return str(getattr(call.func, "id", None) or getattr(call.func, "attr", ""))


def _fetches(loop: _Loop, loader: Pass) -> bool:
    is_here = loader.site == (id(loop.frame), loop.node.lineno)
    return is_here and isinstance(_iterated(loop), ast.Name | ast.Attribute | ast.Subscript)


def _range_of(loop: _Loop) -> range:
    value = _value(_iterated(loop), loop.frame)
    value = value.iterable if type(value).__module__.startswith("tqdm") else value
    if not isinstance(value, range):
        raise TypeError(type(value))
    return value


def _value(node: ast.expr, frame: FrameType) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return _variable(name, frame)
        case ast.Attribute(value=owner, attr=name):
            return getattr(_value(owner, frame), name)
        case ast.Subscript(value=owner, slice=ast.Constant(value=str(key))):
            return _value(owner, frame)[key]
        case ast.BinOp(left=left, op=sign, right=right):
            return _ARITHMETIC[type(sign)](*(operator.index(_value(one, frame)) for one in (left, right)))
        case ast.Call(args=arguments) if _function(node) in ("range", "trange"):
            return range(*(_value(one, frame) for one in arguments))
        case ast.Call(args=[sized]) if _function(node) == "len":
            return len(_value(sized, frame))
    raise TypeError(type(node))


def _variable(name: str, frame: FrameType) -> Any:
    code = frame.f_code
    if name not in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
        return frame.f_globals[name]
    return locals_of(frame)[name]
