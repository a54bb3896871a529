"""Who is calling."""

import sys
from collections.abc import Iterator
from inspect import CO_OPTIMIZED
from types import FrameType
from typing import Any

Lines = dict[tuple[int, int], int]  # that a stack was at, by the ids of each frame and its code


def stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def lines_now() -> Lines:
    return {(id(frame), id(frame.f_code)): frame.f_lineno for frame in stack()}


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def locals_of(frame: FrameType) -> dict[str, Any]:
    variables = frame.f_locals
    copy = dict(variables)
    # Before Python 3.13 a function's are a copy which the frame keeps, with the first step's tensors in it.
    is_kept = sys.version_info < (3, 13) and frame.f_code.co_flags & CO_OPTIMIZED
    if is_kept and sys.getrefcount(variables) <= 3 and sys.gettrace() is None:
        variables.clear()
    return copy


def is_plumbing(frame: FrameType) -> bool:
    """Whether it only passes on a call of the loop's."""
    return module_of(frame).partition(".")[0] in _PLUMBING


def loops_frame() -> FrameType | None:
    return next((frame for frame in stack() if not is_plumbing(frame)), None)


_PLUMBING = frozenset(
    {
        "torsh_widget",
        "torch",
        "accelerate",
        "deepspeed",
        "lightning",
        "lightning_fabric",
        "tqdm",
        "contextlib",
    }
)
