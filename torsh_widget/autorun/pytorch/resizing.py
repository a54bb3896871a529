"""Whether the script's loops make or change their loader so that its passes may differ in length."""

import ast
import dis
from collections.abc import Iterator
from contextlib import suppress
from inspect import getattr_static
from types import FunctionType
from typing import Any

from torch.utils.data import DataLoader

from .constancy import is_remade, repeated_code
from .expressions import called_name, value_of
from .source import Call


def may_be_resized(node: ast.expr, call: Call) -> bool:
    while isinstance(node, ast.Call) and called_name(node) != "DataLoader" and node.args:
        node = node.args[0]  # a generator that hands on each batch
    if is_remade(node, call):
        return True
    with suppress(Exception):
        if issubclass(type(loader := value_of(node, call.frame)), DataLoader):
            parts = (getattr_static(loader, name, None) for name in ("dataset", "sampler", "batch_sampler"))
            return any(_is_changed(part, call) for part in parts)
    return False


def _is_changed(part: Any, call: Call) -> bool:
    """Whether a round sets what its `__len__` reads, itself or through one of its methods."""
    read = set(_attributes(part, "__len__", "LOAD_ATTR"))
    for nodes, owner in repeated_code(call) if read else ():
        for one in (one for node in nodes for one in ast.walk(node) if isinstance(one, ast.Attribute)):
            stored = [one.attr] if type(one.ctx) is ast.Store else _attributes(part, one.attr, "STORE_ATTR")
            with suppress(Exception):
                if not read.isdisjoint(stored) and value_of(one.value, owner.frame) is part:
                    return True
    return False


def _attributes(owner: Any, method: str, operation: str) -> Iterator[str]:
    if type(function := getattr_static(type(owner), method, None)) is FunctionType:
        yield from (one.argval for one in dis.get_instructions(function) if one.opname == operation)
