"""Whether an expression of the script's is the same in every round of the training's loops."""

import argparse
import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from .expressions import called_name, value_of
from .source import Call

_KEEP_CONSTANT = frozenset({"len", "int", "range", "min", "max", "ceil", "size", "get"})
_RESIZE = frozenset({"append", "extend", "insert", "add", "pop", "remove", "clear"})


def varies(node: ast.AST, call: Call, followed: frozenset[str] = frozenset()) -> bool:
    for part in ast.walk(node):
        if isinstance(part, ast.Name) and _name_varies(part.id, call, followed):
            return True
        if isinstance(part, ast.Attribute) and any(
            _changes(_repeated(one), part) for one in _with_callers(call)
        ):
            return True
    return False


def truth_of(test: ast.expr, call: Call, given: Mapping[str, Any] = {}) -> bool | None:
    """For a test of settings and `given` variables. Another object's flag may be set from anywhere."""
    if isinstance(test, ast.BoolOp):
        truths, deciding = {truth_of(one, call, given) for one in test.values}, isinstance(test.op, ast.Or)
        return deciding if deciding in truths else None if None in truths else not deciding
    with suppress(Exception):
        for part in ast.walk(test):
            if isinstance(part, ast.Attribute):
                is_setting = type(value_of(part.value, call.frame)) in (argparse.Namespace, SimpleNamespace)
                if not is_setting or _changes([call.tree], part):
                    return None
            elif isinstance(part, ast.Subscript | ast.Call) or (
                isinstance(part, ast.Name) and part.id not in given and varies(part, call)
            ):
                return None
        return not value_of(ast.UnaryOp(ast.Not(), test), call.frame, given)
    return None


def assigned_value(name: ast.Name, nodes: list[ast.AST]) -> ast.expr | None:
    """If one plain assignment is all that changes it there."""
    changes = _changes(nodes, name)
    plain = (one for node in nodes for one in ast.walk(node) if isinstance(one, ast.Assign))
    return next((one.value for one in plain if one.targets == changes), None)


def is_changed_in(nodes: list[ast.AST], expression: ast.expr) -> bool:
    return any(
        _changes(nodes, one) for one in ast.walk(expression) if isinstance(one, ast.Name | ast.Attribute)
    )


def _with_callers(call: Call | None) -> Iterator[Call]:
    while call is not None:
        yield call
        call = call.caller


def _is_called_again(call: Call) -> bool:
    return any(one.loops for one in _with_callers(call.caller))


def _repeated(call: Call) -> list[ast.AST]:
    return [call.scope] if _is_called_again(call) else [*call.loops[:1]]


def _changes(nodes: list[ast.AST], variable: ast.Name | ast.Attribute) -> list[ast.AST]:
    """An attribute is known by its name alone, whatever it belongs to."""
    found: list[ast.AST] = []
    for part in (one for node in nodes for one in ast.walk(node)):
        changed = part if isinstance(getattr(part, "ctx", None), ast.Store) else None
        if isinstance(changed, ast.Subscript):
            changed = changed.value
        elif isinstance(part, ast.Call) and called_name(part) in _RESIZE:
            changed = getattr(part.func, "value", None)
        if type(changed) is type(variable) and _last_name(changed) == _last_name(variable):
            found.append(part)
    return found


def _last_name(variable: Any) -> str:
    return str(getattr(variable, "id", None) or variable.attr)


def _name_varies(name: str, call: Call, followed: frozenset[str]) -> bool:
    variable, code = ast.Name(name), call.code
    if _changes(repeated := _repeated(call), variable):
        if name in followed or (value := assigned_value(variable, repeated)) is None:
            return True
        called = {called_name(one) for one in ast.walk(value) if isinstance(one, ast.Call)}
        return not called <= _KEEP_CONSTANT or varies(value, call, followed | {name})
    if name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        return (
            call.caller is not None and _is_called_again(call) and _argument_varies(name, call, call.caller)
        )
    if name in code.co_varnames:
        return False
    shared = (one for one in ast.walk(call.tree) if isinstance(one, ast.Global | ast.Nonlocal))
    return any(name in one.names for one in shared) or any(
        one.tree is call.tree and _changes(_repeated(one), variable) for one in _with_callers(call.caller)
    )


def _argument_varies(name: str, call: Call, caller: Call) -> bool:
    statement, parameters = caller.path[-1], call.code.co_varnames[: call.code.co_argcount]
    for one in ast.walk(statement):
        if isinstance(one, ast.Call) and called_name(one) == call.code.co_name:
            is_method = isinstance(one.func, ast.Attribute) and parameters[:1] in (("self",), ("cls",))
            given = [one.func] * is_method + one.args
            if all(word.arg for word in one.keywords) and ast.Starred not in map(type, given):
                passed = dict(zip(parameters, given, strict=False)) | {w.arg: w.value for w in one.keywords}
                return name in passed and varies(passed[name], caller)
    return varies(getattr(statement, "value", statement), caller)
