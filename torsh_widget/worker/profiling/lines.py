"""Which line a stack is charged to."""

import os
from functools import lru_cache
from pathlib import Path

from ...protocol.profile import COLLECTION
from ..health.frames import Call
from ..health.stacks import is_library, place
from ..values.flatten import as_text

_LONGEST_LINE = 300
# Whose code a file is. The lower, the more its lines say to the user.
_USERS, _LIBRARY, _PYTORCH, _PLUMBING = range(4)
_OURS = str(Path(__file__).parents[2]) + os.sep
_TYPED = "<stdin>", "<string>", "<ipython-input", "<python-input"
_WHOLE_LOOPS = frozenset({"fit", "train", "_inner_training_loop"})


def line_of(calls: list[Call]) -> str | None:
    """The user's innermost line. If that only starts a trainer's loop, the library's that says the most."""
    if calls and calls[0][0].co_filename.endswith("garbage.py") and calls[0][0].co_filename.startswith(_OURS):
        return COLLECTION  # the line below it only happened to allocate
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


def awaits_loader_workers(calls: list[Call]) -> bool:
    return any(code.co_name == "_get_data" and _owner(code.co_filename) == _PYTORCH for code, _ in calls)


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
