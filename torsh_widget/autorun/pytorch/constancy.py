"""Whether an expression of the script's is the same in every round of the training's loops."""

import argparse
import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from .expressions import PASSES_ON, called_name, value_of
from .source import Call, functions_in, shared_names

_KEEP_CONSTANT = frozenset({"len", "int", "range", "min", "max", "ceil", "size", "get"})
_KEEP_LENGTH = _KEEP_CONSTANT | {"DataLoader"}
_RESIZE = frozenset({"append", "extend", "insert", "add", "pop", "remove", "clear"})
_SET_UP = ("__init__", "__post_init__")


def varies(node: ast.AST, call: Call) -> bool:
    return _Search().varies(node, call)


def is_remade(loader: ast.expr, call: Call) -> bool:
    """Whether the loops themselves make it anew, other than as a `DataLoader` of the same arguments."""
    return _Search(is_for_loader=True).varies(loader, call)


def repeated_code(call: Call) -> list[tuple[list[ast.AST], Call]]:
    return [(_repeated(one), one) for one in _with_callers(call)]


def truth_of(test: ast.expr, call: Call, given: Mapping[str, Any] = {}) -> bool | None:
    """For a test of settings and `given` variables."""
    if isinstance(test, ast.BoolOp):
        truths, deciding = {truth_of(one, call, given) for one in test.values}, isinstance(test.op, ast.Or)
        return deciding if deciding in truths else None if None in truths else not deciding
    with suppress(Exception):
        if not _Search(is_for_flag=True, given=frozenset(given)).varies(test, call):
            return not value_of(ast.UnaryOp(ast.Not(), test), call.frame, given)
    return None


def only_assignment(name: ast.Name, nodes: Sequence[ast.AST]) -> ast.Assign | None:
    """If one plain assignment is all that changes it there."""
    changes = _changes(nodes, name)
    plain = (one for node in nodes for one in ast.walk(node) if isinstance(one, ast.Assign))
    return next((one for one in plain if one.targets == changes), None)


def is_changed_in(nodes: Sequence[ast.AST], expression: ast.expr) -> bool:
    variables = (one for one in ast.walk(expression) if isinstance(one, ast.Name | ast.Attribute))
    return any(_changes(nodes, one) for one in variables)


class _Search(NamedTuple):
    """Follows variables back through assignments and arguments."""

    is_for_flag: bool = False  # an object's flag may be set from anywhere, so only parsed arguments hold
    is_for_loader: bool = False  # other functions are taken to set it up, as its passes are checked too
    given: frozenset[str] = frozenset()
    followed: frozenset[str] = frozenset()

    def varies(self, node: ast.AST, call: Call) -> bool:
        return any(self._part_varies(part, call) for part in ast.walk(node))

    def _part_varies(self, part: ast.AST, call: Call) -> bool:
        if isinstance(part, ast.Name):
            return part.id not in self.given and self._name_varies(part, call)
        if not isinstance(part, ast.Attribute):
            return self.is_for_flag and isinstance(part, ast.Subscript | ast.Call)
        if self.is_for_flag and type(value_of(part.value, call.frame)) is not argparse.Namespace:
            return True
        repeated = [node for one in _with_callers(call) for node in _repeated(one)]
        return bool(_changes([*repeated, *self._elsewhere(call)], part))

    def _elsewhere(self, call: Call) -> list[ast.AST]:
        return [] if self.is_for_loader else _other_functions(call)

    def _value_varies(self, value: ast.AST, call: Call) -> bool:
        if self.is_for_loader and isinstance(value, ast.stmt):
            return False  # the argument was not found
        while (
            self.is_for_loader
            and isinstance(value, ast.Call)
            and called_name(value) in PASSES_ON
            and value.args
        ):
            value = value.args[0]  # its label may well name the epoch
        called = {called_name(one) for one in ast.walk(value) if isinstance(one, ast.Call)}
        return not called <= (_KEEP_LENGTH if self.is_for_loader else _KEEP_CONSTANT) or self.varies(
            value, call
        )

    def _name_varies(self, variable: ast.Name, call: Call) -> bool:
        name, code = variable.id, call.code
        if _changes(repeated := _repeated(call), variable):
            made = only_assignment(variable, repeated)
            # Every round must have run it on its way here.
            is_run = made is not None and made.lineno < call.line and any(made in one for one in call.blocks)
            further = self._replace(followed=self.followed | {name})
            return not (made and is_run) or name in self.followed or further._value_varies(made.value, call)
        if name in shared_names(call.tree) and not self.is_for_loader:
            return True
        if name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            if (caller := call.caller) is None or not _is_called_again(call):
                return False
            anew = _Search(self.is_for_flag, self.is_for_loader)
            return anew._value_varies(_argument(name, call, caller), caller)
        if name in code.co_varnames:
            return False
        is_altered = any(type(one) is not ast.Name for one in _changes(self._elsewhere(call), variable))
        return is_altered or any(
            one.tree is call.tree and _changes(_repeated(one), variable) for one in _with_callers(call.caller)
        )


def _with_callers(call: Call | None) -> Iterator[Call]:
    while call is not None:
        yield call
        call = call.caller


def _is_called_again(call: Call) -> bool:
    return any(one.loops for one in _with_callers(call.caller))


def _repeated(call: Call) -> list[ast.AST]:
    return [call.scope] if _is_called_again(call) else [*call.loops[:1]]


def _other_functions(call: Call) -> list[ast.AST]:
    """Those of its file that a round may call."""
    under_way = [one.scope for one in _with_callers(call)]
    return [one for one in functions_in(call.tree) if one.name not in _SET_UP and one not in under_way]


def _changes(nodes: Sequence[ast.AST], variable: ast.Name | ast.Attribute) -> list[ast.AST]:
    """An attribute is known by its name alone, whatever it belongs to."""
    key = type(variable), _last_name(variable)
    return [part for node in nodes for changed, part in _all_changes(node) if changed == key]


@lru_cache(maxsize=2048)
def _all_changes(node: ast.AST) -> list[tuple[tuple[type, str], ast.AST]]:
    found: list[tuple[tuple[type, str], ast.AST]] = []
    for part in ast.walk(node):
        changed = part if isinstance(getattr(part, "ctx", None), ast.Store) else None
        if isinstance(changed, ast.Subscript):
            changed = changed.value
        elif isinstance(part, ast.Call) and called_name(part) in _RESIZE:
            changed = getattr(part.func, "value", None)
        if isinstance(changed, ast.Name | ast.Attribute):
            found.append(((type(changed), _last_name(changed)), part))
    return found


def _last_name(variable: Any) -> str:
    return str(getattr(variable, "id", None) or variable.attr)


def _argument(name: str, call: Call, caller: Call) -> ast.AST:
    """What the caller passes for this parameter, or else its whole statement."""
    statement, parameters = caller.path[-1], call.code.co_varnames[: call.code.co_argcount]
    for one in ast.walk(statement):
        if isinstance(one, ast.Call) and called_name(one) == call.code.co_name:
            is_method = isinstance(one.func, ast.Attribute) and parameters[:1] in (("self",), ("cls",))
            given = [getattr(one.func, "value", one.func)] * is_method + one.args
            if all(word.arg for word in one.keywords) and ast.Starred not in map(type, given):
                passed = dict(zip(parameters, given, strict=False)) | {w.arg: w.value for w in one.keywords}
                return passed.get(name, ast.Constant(None))
    return statement
