"""The value of an expression in the script, as far as it can be had without running the script's code."""

import ast
import builtins
import copy
import inspect
import math
import operator
import sys
from collections.abc import Mapping
from types import FrameType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

from torch import Size, Tensor
from torch.utils.data import DataLoader, Dataset

from ...worker.values.sampler_length import has_harmless_length
from ..frames import locals_of

SCALARS = (bool, int, float, str, type(None))
PASSES_ON = ("enumerate", "tqdm", "track", "iter")  # calls that change no count

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_PURE = (range, int, float, round, min, max, math.ceil, math.floor)
_SETTINGS_LIBRARIES = frozenset({"omegaconf", "ml_collections", "absl", "wandb", "configparser", "os"})
_FIELDS = (MemberDescriptorType, GetSetDescriptorType, type(inspect.Traceback.lineno))  # the last: a tuple's
_MISSING = object()


def value_of(node: ast.expr, frame: FrameType, given: Mapping[str, Any] = {}) -> Any:
    """Raises if it cannot be had. `given` stands in for some of the frame's variables."""

    def scalar(part: ast.expr) -> Any:
        return _scalar(value_of(part, frame, given))

    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return given[name] if name in given else _variable(name, frame)
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            return [value_of(one, frame, given) for one in parts]
        case ast.Attribute(value=owner, attr=name):
            return _attribute(value_of(owner, frame, given), name)
        case ast.Subscript(value=owner, slice=key):
            return _item(value_of(owner, frame, given), scalar(key))
        case ast.UnaryOp(op=sign, operand=only):
            return _OPERATORS[type(sign)](scalar(only))
        case ast.Compare(left=left, ops=[ast.Is() | ast.IsNot() as sign], comparators=[right]):
            return (value_of(left, frame, given) is value_of(right, frame, given)) == (type(sign) is ast.Is)
        case (
            ast.BinOp(left=left, op=sign, right=right)
            | ast.Compare(left=left, ops=[sign], comparators=[right])
        ):
            return _OPERATORS[type(sign)](scalar(left), scalar(right))
        case ast.Call(func=ast.Attribute(value=owner, attr="size"), args=[index]):
            return _item(_attribute(value_of(owner, frame, given), "shape"), scalar(index))
        case ast.Call(func=ast.Attribute(value=owner, attr="get"), args=[key, default]):
            settings = value_of(owner, frame, given)
            if _is_settings(settings) or type(settings).get is dict.get:
                return settings.get(_plain_key(settings, scalar(key)), scalar(default))
        case ast.Call(args=arguments) if called_name(node) == "trange":
            return range(*map(scalar, arguments))
        case ast.Call(func=callee, args=arguments, keywords=[]):
            function = value_of(callee, frame, given)
            if function is len:
                return length_of(value_of(arguments[0], frame, given))
            if any(function is one for one in _PURE) or type(function).__name__ == "ufunc":
                return function(*map(scalar, arguments))
    raise TypeError(type(node))


def length_of(sized: Any) -> int:
    """A loader asks its dataset for the length itself, so that is taken to have no effects."""
    kind = type(sized)
    if not (issubclass(kind, DataLoader | Dataset | Tensor) or _package(kind) in ("builtins", "numpy")):
        raise TypeError(kind)
    if issubclass(kind, DataLoader):
        if not has_harmless_length(sized):
            raise TypeError(kind)
        sized = copy.copy(sized)  # a stream's loader warns of extra batches once it has been asked
    return len(sized)


def called_name(call: ast.Call) -> str:
    return str(getattr(call.func, "id", None) or getattr(call.func, "attr", ""))


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _is_settings(owner: Any) -> bool:
    return _package(type(owner)) in _SETTINGS_LIBRARIES


def _plain_key(owner: Any, key: Any) -> Any:
    """An interpolation may call a resolver of the script's, each time that it is read."""
    if _package(type(owner)) == "omegaconf" and sys.modules["omegaconf"].OmegaConf.is_interpolation(
        owner, key
    ):
        raise TypeError(type(owner))
    return key


def _scalar(value: Any) -> Any:
    if type(value) in SCALARS:
        return value
    if _package(type(value)) == "numpy" and value.ndim == 0:
        return value.item()
    raise TypeError(type(value))


def _attribute(owner: Any, name: str) -> Any:
    found = inspect.getattr_static(owner, name, _MISSING)
    if _is_settings(owner) or type(found) in _FIELDS:
        return getattr(owner, _plain_key(owner, name))
    if found is _MISSING:  # a dict whose keys are attributes too
        return _item(owner, name)
    if hasattr(type(found), "__get__") and type(owner) is not ModuleType:
        raise TypeError(type(found))
    return found


def _item(owner: Any, key: Any) -> Any:
    if type(owner) in (list, tuple, Size) or _is_settings(owner):
        return owner[_plain_key(owner, key)]
    return dict(dict.items(owner))[key]  # a subclass may make what it lacks


def _variable(name: str, frame: FrameType) -> Any:
    code = frame.f_code
    if name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
        return locals_of(frame)[name]
    return frame.f_globals[name] if name in frame.f_globals else getattr(builtins, name)
