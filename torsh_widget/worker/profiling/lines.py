"""Which line a stack is charged to."""

import os
import sys
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from types import CodeType

from ...protocol.profile import COLLECTION
from ..health.bytecode import instructions
from ..health.frames import Call
from ..health.stacks import is_library, place
from ..values.flatten import as_text

_LONGEST_LINE = 300
# Whose code a file is. The lower, the more its lines say to the user.
_USERS, _LIBRARY, _PYTORCH, _PLUMBING = range(4)
_OURS = str(Path(__file__).parents[2]) + os.sep
_TYPED = "<stdin>", "<string>", "<ipython-input", "<python-input"
_MAY_BE_LONG = "CONTAINS_OP", "BINARY_OP", "LIST_EXTEND", "DICT_UPDATE", "BINARY_SLICE", "BINARY_SUBSCR"
_WHOLE_LOOPS = frozenset({"fit", "train", "_inner_training_loop"})


def line_of(calls: list[Call]) -> str | None:
    """The user's innermost line. If that only starts a trainer's loop, the library's that says the most."""
    if calls and calls[0][0].co_filename.endswith("garbage.py") and calls[0][0].co_filename.startswith(_OURS):
        return COLLECTION  # the line below it only happened to allocate
    if len(calls) > 1 and calls[0][1] == calls[0][0].co_firstlineno and _has_no_code_at_entry(calls[0][0]):
        (code, line), *outer = calls[1:]
        calls = [(code, line and _line_before_call(code, line)), *outer]
    elif sys.version_info < (3, 11) and calls and calls[0][1]:
        calls = [(calls[0][0], _line_before_branch(calls[0][0], calls[0][1])), *calls[1:]]
    best, best_owner = None, _PLUMBING
    for call in calls:
        if (owner := _owner(call[0].co_filename)) < best_owner:
            best, best_owner = call, owner
        if owner == _USERS or (owner == _LIBRARY and call[0].co_name in _WHOLE_LOOPS):
            break
    return (
        None
        if best is None
        else _worded(best[0].co_filename, best[1] or best[0].co_firstlineno, best[0].co_name)
    )


@lru_cache(maxsize=256)
def _has_no_code_at_entry(code: CodeType) -> bool:
    """Python pauses as a function begins, so a sample there is of what its caller did before."""
    return code.co_name[0] != "<" and any((line or 0) > code.co_firstlineno for _, _, line in code.co_lines())


@lru_cache(maxsize=256)
def _line_before_call(code: CodeType, line: int) -> int:
    """Of what ran without a pause up to this line's call, the line whose operation can take the longest."""
    every = instructions(code)
    call = next((one.offset for one, at in every if at == line and one.opname.startswith("CALL")), 0)
    latest: dict[str, int] = {}
    optional_until = 0  # a call in a branch may not have been made
    for one, at in takewhile(lambda entry: entry[0].offset < call, every):
        if one.opname.startswith(("CALL", "JUMP_BACKWARD")) and one.offset >= optional_until:
            latest.clear()
        elif one.opname.startswith("POP_JUMP") and one.argval <= call:
            optional_until = max(optional_until, one.argval)
        elif at:
            is_arithmetic = one.opname.startswith(("BINARY_", "INPLACE_")) and one.opname not in _MAY_BE_LONG
            latest["BINARY_OP" if is_arithmetic else one.opname] = at  # Python 3.10 has a name for each
    return next((latest[name] for name in _MAY_BE_LONG if name in latest), line)


@lru_cache(maxsize=256)
def _line_before_branch(code: CodeType, line: int) -> int:
    """Python 3.10 also pauses at an `if`. One that only tests the result of a search has taken no time."""
    every = instructions(code)
    for (search, at), (store, _), (load, _), (jump, here) in zip(
        *(every[n:] for n in range(4)), strict=False
    ):
        is_test = here == line and jump.opname.startswith("POP_JUMP") and load.opname.startswith("LOAD")
        if is_test and search.opname == "CONTAINS_OP" and store.argval == load.argval:
            return at or line
    return line


def awaits_loader_workers(calls: list[Call]) -> bool:
    return any(code.co_name == "_get_data" and _owner(code.co_filename) == _PYTORCH for code, _ in calls)


def runs_a_module(calls: list[Call]) -> bool:
    return any(code.co_name == "_call_impl" and _owner(code.co_filename) == _PYTORCH for code, _ in calls)


def fetching(calls: list[Call]) -> list[Call]:
    """In a loader's worker, the calls that make a batch. After a fork, the parent's lie below them."""
    for depth, (code, _) in enumerate(calls):
        if code.co_name == "_worker_loop":
            return calls[:depth] if depth and calls[depth - 1][0].co_name == "fetch" else []
    return []


@lru_cache(maxsize=4096)
def _owner(path: str) -> int:
    if path.startswith(_OURS) or "torchinductor" in path or (path[:1] == "<" and not path.startswith(_TYPED)):
        return _PLUMBING  # with code that a compiler wrote
    if not is_library(path):
        return _USERS
    if (inside := _within_packages(path)) is None:
        return _PLUMBING
    return _PYTORCH if inside.startswith(f"torch{os.sep}") else _LIBRARY


def _within_packages(path: str) -> str | None:
    _, found, inside = path.rpartition(f"-packages{os.sep}")
    return inside if found else None


@lru_cache(maxsize=4096)
def _worded(path: str, line: int, function: str) -> str:
    # After a break in its graph, a compiled function goes on under another name.
    while function.startswith("torch_dynamo_resume_in_"):
        function = function.removeprefix("torch_dynamo_resume_in_").rpartition("_at_")[0]
    return as_text(f"{_within_packages(path) or place(path)}:{line} in {function}"[-_LONGEST_LINE:])
