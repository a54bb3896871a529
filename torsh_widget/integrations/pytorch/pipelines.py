"""Finding the stage of `torch.distributed.pipelining` that runs the model, from the frames of its call."""

import sys
from collections.abc import Iterator
from types import FrameType

PIPELINING = "torch.distributed.pipelining"
_FRAMES_TO_A_STAGE = 40


def pipeline_frames() -> Iterator[FrameType]:
    """Those of the pipeline's code that led to this call, the innermost first."""
    frame: FrameType | None = sys._getframe(1)
    for _ in range(_FRAMES_TO_A_STAGE):
        if frame is None:
            return
        if frame.f_globals.get("__name__", "").startswith(PIPELINING):
            yield frame
        frame = frame.f_back


def running_stage() -> int | None:
    """The rank's place in its pipeline. It is the first of the rank's stages, if it runs several."""
    return _first_count(getattr(owner, "group_rank", None) for owner in _owners())


def running_micro_batches() -> int | None:
    """Only of a schedule with one stage a rank, since the others fill the pipeline in other ways."""
    return _first_count(getattr(one, "_n_microbatches", None) for one in _owners() if hasattr(one, "_stage"))


def _owners() -> Iterator[object]:
    return (frame.f_locals.get("self") for frame in pipeline_frames())


def _first_count(values: Iterator[object]) -> int | None:
    return next((value for value in values if isinstance(value, int) and value >= 0), None)
