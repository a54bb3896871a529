"""How many rounds one `for` loop of the script's makes, and whether each takes a batch of a loader."""

import ast
import inspect
import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from types import CodeType, FunctionType, GeneratorType
from typing import Any, NamedTuple

from torch.utils.data import DataLoader

from .constancy import only_assignment
from .expressions import PASSES_ON, called_name, length_of, value_of
from .loaders import Pass
from .source import LOOPS, Call, Place, jumps

_CUTTING = ("zip", "islice")


class Length(NamedTuple):
    rounds: float
    has_loader: bool = False  # one is iterated anew, and is not cycled


def iterated(node: ast.expr, call: Call) -> ast.expr:
    """Without the wrappers that change no count, also where a variable holds one, such as a progress bar."""
    if isinstance(node, ast.Call) and called_name(node) in PASSES_ON and node.args:
        return iterated(node.args[0], call)
    for item in (one for statement in call.path for one in getattr(statement, "items", ())):
        is_its_name = isinstance(node, ast.Name) and getattr(item.optional_vars, "id", None) == node.id
        if is_its_name and (item.context_expr.end_lineno or 0) < node.lineno:
            return iterated(item.context_expr, call)
    assignment = only_assignment(node, [call.scope]) if isinstance(node, ast.Name) else None
    if assignment is not None and isinstance(made := assignment.value, ast.Call):
        is_before = (made.end_lineno or 0) < node.lineno
        if is_before and called_name(made) in ("enumerate", "tqdm", "track", *_CUTTING):
            return iterated(made, call)
    return node


def items_of(node: ast.expr, call: Call) -> Sequence[Any] | None:
    with suppress(Exception):
        if type(value := _unwrapped(node, call)) in (range, list, tuple):
            return value
    return None


def is_cut(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and called_name(node) in _CUTTING


def length(node: ast.expr, call: Call) -> Length:
    """Raises if it is unknown."""
    node = iterated(node, call)
    if not isinstance(node, ast.Call) or called_name(node) in ("range", "trange"):
        value = _unwrapped(node, call)
        if type(value) is itertools.cycle or (type(value) is GeneratorType and _is_endless(value.gi_code)):
            return Length(math.inf)
        return Length(length_of(value), issubclass(type(value), DataLoader))
    if called_name(node) == "zip":
        parts = [length(one, call) for one in node.args]
        return Length(min(one.rounds for one in parts), any(one.has_loader for one in parts))
    if called_name(node) == "islice":
        (rounds, has_loader), (most,) = length(node.args[0], call), node.args[1:]
        limit = value_of(most, call.frame)
        return Length(rounds if limit is None else min(rounds, range(limit).stop), has_loader)
    function = value_of(node.func, call.frame)
    if function is itertools.cycle or (type(function) is FunctionType and _is_endless(function.__code__)):
        return Length(math.inf)
    raise TypeError(type(function))


def takes_whole_pass(node: ast.expr, call: Call, loader: Pass) -> bool:
    """Whether iterating it hands on each batch of one pass, given that it fetched the first."""
    if any(map(is_cut, (one for one in ast.walk(node) if isinstance(one, ast.Call)))):
        return False
    if relays := loader.relays_to(call.frame):
        return all(_hands_on_each(Place(*one)) for one in relays)
    if isinstance(node, ast.Call):
        return called_name(node) == "DataLoader"
    with suppress(Exception):
        kind = type(_unwrapped(node, call))
        return kind is not zip and kind.__module__ != "itertools"
    return True  # a property, most likely


def _unwrapped(node: ast.expr, call: Call) -> Any:
    value = value_of(node, call.frame)
    return value.iterable if type(value).__module__.startswith("tqdm") else value


def _is_endless(code: CodeType) -> bool:
    if not code.co_flags & inspect.CO_GENERATOR:
        return False
    last = Place(code, max(line or 0 for *_, line in code.co_lines())).scope.body[-1]
    is_forever = isinstance(last, ast.While) and getattr(last.test, "value", None) in (True, 1)
    return is_forever and not any(jumps(getattr(last, "body", ())))


def _hands_on_each(place: Place) -> bool:
    """Whether it is a generator that yields once for each batch, as one that prints the progress does."""
    yields = [one for one in ast.walk(place.scope) if isinstance(one, ast.Yield | ast.YieldFrom)]
    loops = [one for one in place.path if isinstance(one, LOOPS)]
    if len(yields) != 1 or len(loops) != isinstance(yields[0], ast.Yield):
        return False
    source = getattr(loops[0], "iter", None) if loops else yields[0].value
    while isinstance(source, ast.Call) and called_name(source) in PASSES_ON:
        source = source.args[0]
    if not isinstance(source, ast.Name | ast.Attribute):
        return False
    return all(
        any(getattr(one, "value", None) is yields[0] for one in loop.body) and not any(jumps(loop.body))
        for loop in loops
    )
