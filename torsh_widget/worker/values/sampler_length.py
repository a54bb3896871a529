"""Whether a loader may be asked for its length. A sampler that shuffles to find it changes the training."""

import dis
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any

_LIBRARIES = ("torch.", "accelerate.", "lightning.", "pytorch_lightning.")
_HARMLESS = frozenset({"len", "int", "min", "max", "sum", "math", "np", "ceil", "floor", "shape", "values"})
_STORES = frozenset({"STORE_ATTR", "STORE_GLOBAL", "STORE_SUBSCR"})
_PARTS = ("_index_sampler", "batch_sampler", "sampler", "_sampler")


def has_harmless_length(sized: Any) -> bool:
    """For a loader, its iterator or a sampler. Datasets count as harmless, as PyTorch's samplers ask them."""
    method: Any = getattr(type(sized), "__len__", None)
    fields = getattr(sized, "__dict__", {})
    is_users = hasattr(method, "__code__") and not str(method.__module__).startswith(_LIBRARIES)
    if is_users and not _only_reads(method.__code__, fields):
        return False
    return all(has_harmless_length(fields[name]) for name in _PARTS if fields.get(name) is not None)


def _only_reads(code: CodeType, fields: Mapping[str, Any]) -> bool:
    names = _names_read(code)
    return names is not None and all(name in fields and not callable(fields[name]) for name in names)


@lru_cache(maxsize=64)
def _names_read(code: CodeType) -> frozenset[str] | None:
    """Those that are not known to be harmless. None if the code changes anything."""
    steps = list(_instructions(code))
    if any(step.opname in _STORES for step in steps):
        return None
    return frozenset(step.argval for step in steps if step.opcode in dis.hasname) - _HARMLESS


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)
