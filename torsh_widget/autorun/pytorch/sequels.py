"""Whether the script may train the same model again after the loops that are under way."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from inspect import getattr_static
from itertools import pairwise
from types import GetSetDescriptorType
from typing import Any

from torch.nn import Module

from ..frames import locals_of
from .constancy import is_changed_in, truth_of
from .expressions import called_name, value_of
from .source import FUNCTIONS, Call, functions_in, names_in, shared_names

_BEGINS_ANEW = re.compile(r"reset|init|load_state_dict")


class Sequels:
    def __init__(self, calls: list[Call], parameters: set[int]) -> None:
        self._calls, self._parameters = calls, parameters
        self._owners = {"self"} | {  # of the methods under way
            ast.unparse(one.func.value)
            for call, caller in pairwise(calls)
            for one in ast.walk(caller.path[-1] if caller.path else ast.Pass())
            if isinstance(one, ast.Call)
            and isinstance(one.func, ast.Attribute)
            and one.func.attr == call.code.co_name
        }

    def keeps_model(self, loop: ast.For | ast.While, call: Call) -> bool:
        """For a loop that makes an optimizer: whether its rounds are stages, and not folds or trials."""
        holders = [ast.Name(name) for name in self._holders(call) - self._layers(call)]
        shared = shared_names(call.tree)
        if not holders or any(is_changed_in([loop], one) or one.id in shared for one in holders):
            return False
        return not _BEGINS_ANEW.search(ast.unparse(loop))

    def first(self) -> str | None:
        """The file and line of a later statement that may train it."""
        trainers = self._trainers()
        for call in self._calls:
            depth = call.path.index(call.loops[0]) + 1 if call.loops else len(call.path)
            if not depth or _is_repeated(call):
                continue
            later = [
                one
                for node, block in reversed([*zip(call.path[:depth], call.blocks, strict=False)])
                for one in block[block.index(node) + 1 :]
            ]
            results = {name for one in getattr(call.path[-1], "targets", ()) for name in names_in(one)}
            holders = self._holders(call)
            for statement in later:
                for one in _calls_in([statement], call, later):
                    if self._name_of(one) in trainers and (
                        results & names_in(one) or (holders and not self._is_given_another(one, call))
                    ):
                        return call.name(one)
                if _replaces(statement, holders):
                    return None
        return None

    def _name_of(self, called: ast.Call) -> str:
        """Empty for another object's method, as `model.train()` is beside a function `train`."""
        owner, name = getattr(called.func, "value", None), called_name(called)
        return name if owner is None or name == "backward" or ast.unparse(owner) in self._owners else ""

    def _trainers(self) -> set[str]:
        """The names of the functions that lead to a backward pass, as far as these files show."""
        names = {"backward", *(call.code.co_name for call in self._calls)}
        trees = {call.tree for call in self._calls if self._holders(call)}
        functions = [one for tree in trees for one in functions_in(tree)]
        callees = [
            (function.name, {self._name_of(one) for one in ast.walk(function) if isinstance(one, ast.Call)})
            for function in functions
        ]
        while more := {name for name, called in callees if name not in names and called & names}:
            names |= more
        return names

    def _holders(self, call: Call) -> set[str]:
        """The frame's variables that are the model, or have it as an attribute, as a trainer does."""
        variables = call.frame.f_globals | locals_of(call.frame)
        return {name for name, value in variables.items() if any(map(self._is_ours, _with_parts(value)))}

    def _layers(self, call: Call) -> set[str]:
        """The variables that hold a mere part of the model, as one that went through its layers does."""
        variables = call.frame.f_globals | locals_of(call.frame)
        ours = {name: value for name, value in variables.items() if self._is_ours(value)}
        parts = {id(part) for one in ours.values() for part in Module.modules(one) if part is not one}
        return {name for name, one in ours.items() if id(one) in parts}

    def _is_ours(self, value: Any) -> bool:
        is_module = issubclass(type(value), Module)
        return is_module and not self._parameters.isdisjoint(map(id, Module.parameters(value)))

    def _is_given_another(self, later: ast.Call, call: Call) -> bool:
        models = []
        for argument in (*later.args, *(word.value for word in later.keywords)):
            with suppress(Exception):
                value = value_of(argument, call.frame)
                if issubclass(type(value), Module) and any(True for _ in Module.parameters(value)):
                    models.append(value)
        return bool(models) and not any(map(self._is_ours, models))


def _is_repeated(call: Call) -> bool:
    """Whether all of it lies within the training's loops."""
    return call.caller is not None and (bool(call.caller.loops) or _is_repeated(call.caller))


def _replaces(statement: ast.stmt, holders: set[str]) -> bool:
    """Whether it gives the model's variable to a model that owes nothing to this one."""
    if not isinstance(statement, ast.Assign) or holders & names_in(statement.value):
        return False
    stored = (one for target in statement.targets for one in ast.walk(target) if isinstance(one, ast.Name))
    return any(one.id in holders and isinstance(one.ctx, ast.Store) for one in stored)


def _with_parts(value: Any) -> list[Any]:
    with suppress(Exception):
        if type(getattr_static(value, "__dict__", None)) is GetSetDescriptorType:
            return [value, *object.__getattribute__(value, "__dict__").values()]
    return [value]


def _calls_in(nodes: Iterable[ast.AST], call: Call, later: list[Any]) -> Iterator[ast.Call]:
    """Those that may run, which a definition's do not, nor those that a setting rules out."""
    for node in nodes:
        if isinstance(node, ast.Call):
            yield node
        if isinstance(node, ast.If) and truth_of(node.test, call) is False:
            is_sure = not is_changed_in(later, node.test)
            yield from _calls_in(node.orelse if is_sure else ast.iter_child_nodes(node), call, later)
        elif not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            yield from _calls_in(ast.iter_child_nodes(node), call, later)
