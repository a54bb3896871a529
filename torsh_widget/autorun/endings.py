"""A crash's traceback that shows the script's frames alone."""

import os
import sys
from functools import cache
from types import TracebackType

from .wrapping import harmless

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


@cache
def hide_own_frames() -> None:
    """Call it late, since some libraries set their hook only if they find Python's."""
    show = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        _drop_own_frames(error, set())
        show(kind, error, error.__traceback__)

    sys.excepthook = hook


@harmless
def _drop_own_frames(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    kept = trace = error.__traceback__
    while kept is not None and trace is not None:
        trace = trace.tb_next
        if trace is None or not _is_ours(trace):
            kept.tb_next = trace
            kept = trace
    _drop_own_frames(error.__cause__, seen)
    _drop_own_frames(error.__context__, seen)


def _is_ours(trace: TracebackType) -> bool:
    """On older PyTorch, a frame of the compiler's keeps it away from each of our wrappers."""
    path, inner = trace.tb_frame.f_code.co_filename, trace.tb_next
    if path.endswith(os.path.join("_dynamo", "eval_frame.py")) and inner is not None:
        return _is_ours(inner)
    return path.startswith(_PACKAGE)
