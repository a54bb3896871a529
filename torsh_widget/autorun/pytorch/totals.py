"""How long the training will be, where the `for` loops around its update leave no doubt.

It reads the script's source, and runs none of it.
"""

import ast
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from inspect import CO_GENERATOR
from typing import Any, NamedTuple

from . import rounds
from .constancy import is_changed_in, truth_of, varies
from .epoch_loop import passes_are_epochs
from .expressions import SCALARS, value_of
from .loaders import Pass
from .optimizers import Origin
from .resizing import may_be_resized
from .sequels import Sequels
from .source import Call, Doubt, calls, holds, jumps, names_in

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Totals(NamedTuple):
    length: int = 0  # of updates, or of passes over the loader; 0 if it is unknown
    is_in_epochs: bool = False
    batches: int | None = None  # that the loop takes of a pass, if `zip` or `islice` decides that
    start: int | None = None  # of the one `range` that counts
    counts_from: int | None = None  # where that `range` would start with no resume, if its start can vary
    is_at_start: bool = False  # the outermost loop is known to be in its first round
    doubt: str | None = None  # with a length, this is about what follows the loops
    passes_are_epochs: bool = True


class _Condition(NamedTuple):
    node: ast.If | ast.IfExp
    call: Call
    needed: bool  # the truth with which it leads to the update


class _Loop(NamedTuple):
    node: ast.For
    call: Call
    conditions: list[_Condition]  # between it and the next loop within, or the update

    @property
    def iterated(self) -> ast.expr:
        return rounds.iterated(self.node.iter, self.call)

    def doubt(self, text: str) -> Doubt:
        return Doubt(text.format(f"the loop at {self.call.name(self.node)}"))


def totals_of_loops(
    origin: Origin, parameters: set[int], loaders: list[Pass], *, is_only_optimizer: bool
) -> Totals:
    """Call it within an update, with the passes that have fed it."""
    stack: list[Call] = []
    try:
        stack = calls(origin.lines)
        sequels = Sequels(stack, parameters)
        stage = _mark_loops(stack, origin, sequels)
        totals = _count([*_loops(stack)], loaders, is_only_optimizer=is_only_optimizer)
        sequel = stage or sequels.first()
        totals = totals._replace(doubt=sequel and f"more training may follow at {sequel}")
    except Doubt as doubt:
        totals = Totals(doubt=str(doubt))
    except Exception:  # the source may have changed
        totals = Totals(doubt="the loops around the update could not be read")
    return totals._replace(passes_are_epochs=passes_are_epochs(stack, loaders))


def _mark_loops(stack: list[Call], origin: Origin, sequels: Sequels) -> str | None:
    """A loop that also made the optimizer is not the training's. Gives its place if it has stages left."""
    for call in stack:
        if call.code.co_flags & CO_GENERATOR or call.code.co_name.endswith("comp>") or _is_listed(call):
            if call.line_in(origin.lines) == call.line:
                break
            raise Doubt(f"the update is in a generator or a comprehension, at {call.name()}")
        for node in call.loops_around():
            if holds(node, call.line_in(origin.lines)):
                has_more = sequels.keeps_model(node, call) and not _is_in_round(-1, node, call)
                return call.name(node) if has_more else None
            call.loops.insert(0, node)
    if not any(call.loops for call in stack):
        raise Doubt(f"no loop was found around the update at {stack[0].name()}")
    return None


def _is_listed(call: Call) -> bool:
    """From Python 3.12 on, a comprehension has no frame of its own."""
    parts = ast.walk(call.path[-1]) if call.path and sys.version_info >= (3, 12) else ()
    return any(isinstance(one, _COMPREHENSIONS) and call.is_in(one) for one in parts)


def _is_in_round(index: int, node: ast.For | ast.While, call: Call) -> bool:
    with suppress(Exception):
        assert isinstance(node, ast.For)
        items = rounds.items_of(rounds.iterated(node.iter, call), call) or ()
        target = node.target.elts[-1] if isinstance(node.target, ast.Tuple) else node.target
        now = value_of(target, call.frame)
        return now is items[index] or ({type(now), type(items[index])} <= {*SCALARS} and now == items[index])
    return False


def _loops(stack: list[Call]) -> Iterator[_Loop]:
    """The innermost first."""
    conditions: list[_Condition] = []
    for call in stack:
        parts = ast.walk(call.path[-1]) if call.path else ()
        choices = (one for one in parts if isinstance(one, ast.IfExp) and call.is_in(one))
        conditions += [_Condition(one, call, call.is_in(one.body)) for one in choices]
        for node, block in reversed([*zip(call.path, call.blocks[1:], strict=False)]):
            if isinstance(node, ast.If):
                conditions.append(_Condition(node, call, block is node.body))
            elif isinstance(node, ast.While) and node in call.loops:
                raise Doubt(f"the `while` loop at {call.name(node)} has no known length")
            elif isinstance(node, ast.For) and node in call.loops:
                if end := next((one for one in _jumps(node, call) if type(one) is not ast.Continue), None):
                    word = type(end).__name__.lower()
                    raise Doubt(f"the `{word}` at {call.name(end)} may cut the loop short")
                yield _Loop(node, call, conditions)
                conditions = []


def _jumps(node: ast.For, call: Call) -> Iterator[ast.stmt]:
    return jumps(node.body, lambda test: truth_of(test, call) is False)


def _count(loops: list[_Loop], loaders: list[Pass], *, is_only_optimizer: bool) -> Totals:
    if not loops:
        raise Doubt("the loop around the update makes a new optimizer in each round")
    inner, outermost = loops[0], loops[-1]
    is_in_epochs, batches = _fetches(inner, loaders)
    if not (is_in_epochs or is_only_optimizer):
        raise inner.doubt("several optimizers may make any number of steps in a round of {}")
    counted = [(loop, _rounds(loop, loops)) for loop in loops[is_in_epochs:]]
    repeating = [loop for loop, count in counted if count > 1]
    is_over_list = any(type(rounds.items_of(loop.iterated, loop.call)) is not range for loop in repeating)
    if is_in_epochs and repeating and (batches or is_over_list or len(repeating) > 1):
        _check_constant(inner, but=[loop for loop, count in counted if count == 1])
    elif (
        is_in_epochs and repeating and not _has_phases(counted) and may_be_resized(inner.iterated, inner.call)
    ):
        raise inner.doubt("the length of {} may change")
    totals = Totals(math.prod(count for _, count in counted), is_in_epochs, batches)
    totals = totals._replace(
        is_at_start=_is_in_round(0, outermost.node, outermost.call) or (is_in_epochs and not counted)
    )
    items = rounds.items_of(outermost.iterated, outermost.call)
    if counted and type(items) is range and len(items) == totals.length:
        return totals._replace(start=items.start, counts_from=_counts_from(outermost.iterated))
    return totals._replace(start=None if counted else 0)


def _fetches(loop: _Loop, loaders: list[Pass]) -> tuple[bool, int | None]:
    """Whether the loop is one pass over a loader, and its batches if it does not simply take them all."""
    node, call, last_line = loop.iterated, loop.call, loop.node.iter.end_lineno or 0
    own = [one for one in loaders if loop.node.lineno <= call.line_in(one.lines) <= last_line]
    if not own or rounds.items_of(node, call) is not None:
        return False, None
    if not rounds.is_cut(node):
        return len(own) == 1 and rounds.takes_whole_pass(node, call, own[0]), None
    length = _length(loop)
    return (True, int(length.rounds)) if length.has_loader and length.rounds > 1 else (False, None)


def _length(loop: _Loop) -> rounds.Length:
    with suppress(Exception):
        if 0 < (length := rounds.length(loop.iterated, loop.call)).rounds < math.inf:
            return length
    raise loop.doubt("the length of {} could not be read")


def _has_phases(counted: list[tuple[_Loop, int]]) -> bool:
    """Whether only one round of a loop trains, as of one over "train" and "val" with a loader each."""
    return any(count == 1 and _are_phases(rounds.items_of(one.iterated, one.call)) for one, count in counted)


def _check_constant(loop: _Loop, but: Sequence[_Loop] = ()) -> None:
    known = {name for one in but if one.call is loop.call for name in names_in(one.node.target)}
    if not known & names_in(loop.iterated) and varies(loop.iterated, loop.call):
        raise loop.doubt("the length of {} may change")


def _rounds(loop: _Loop, loops: list[_Loop]) -> int:
    """Those that come to the update."""
    node, call, iterated = loop.node, loop.call, loop.iterated
    count = int(_length(loop).rounds)
    if loop is not loops[-1]:
        _check_constant(loop)
    elif is_changed_in([*node.body], _stop_of(iterated) or iterated):
        raise loop.doubt("the length of {} could not be read")
    if (skip := _skip_in(loop)) is not None:
        raise Doubt(f"the `continue` at {call.name(skip)} may skip the update")
    for one in loop.conditions:
        if truth_of(one.node.test, one.call) is None and not any(_tests_phase(one, outer) for outer in loops):
            raise Doubt(f"the `if` at {one.call.name(one.node)} may skip the update")
    items = rounds.items_of(iterated, call) or ()
    return _training_phases(loop, items, loops) if _are_phases(items) else count


def _skip_in(loop: _Loop) -> ast.stmt | None:
    """A `continue` that a round may take without having come to the update."""
    node, line = loop.node, loop.call.line
    tries = (one for one in ast.walk(node) if isinstance(one, ast.Try) and holds(one, line))
    after_errors = {jump for one in tries for jump in jumps(one.handlers)}
    return next((one for one in _jumps(node, loop.call) if one.lineno <= line or one in after_errors), None)


def _tests_phase(condition: _Condition, loop: _Loop) -> bool:
    """Whether it asks which of a list of words, such as "train" and "val", the loop is at."""
    target, items = loop.node.target, rounds.items_of(loop.iterated, loop.call)
    if condition.call is not loop.call or not isinstance(target, ast.Name) or not _are_phases(items):
        return False
    test = condition.node.test
    return target.id in names_in(test) and truth_of(test, loop.call, {target.id: ""}) is not None


def _are_phases(items: Sequence[Any] | None) -> bool:
    return type(items) in (list, tuple) and any(type(one) in (str, bool) for one in items or ())


def _training_phases(loop: _Loop, items: Sequence[Any], loops: list[_Loop]) -> int:
    tests = [one for inner in loops for one in inner.conditions if _tests_phase(one, loop)]
    if not tests:
        raise loop.doubt("{} may not update in every round")
    (name,) = names_in(loop.node.target)
    return sum(
        all(truth_of(one.node.test, loop.call, {name: item}) is one.needed for one in tests) for item in items
    )


def _stop_of(node: ast.expr) -> ast.expr | None:
    """Of a `range` that has a start."""
    return (
        node.args[1]
        if isinstance(node, ast.Call) and len(node.args) == 2 and not rounds.is_cut(node)
        else None
    )


def _counts_from(node: ast.expr) -> int | None:
    """`range(start, epochs + 1)` is how a script counts from 1."""
    match node:
        case ast.Call(args=[ast.Constant(), _]):
            return None
        case ast.Call(args=[_, ast.BinOp(op=ast.Add(), right=ast.Constant(value=1))]):
            return 1
    return 0 if _stop_of(node) else None
