"""Who is calling."""

import sys
from collections.abc import Iterator
from types import FrameType


def stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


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
