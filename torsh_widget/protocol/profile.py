"""Which lines a worker's time went to. Stored runs depend on these fields: add to them, never change them."""

from typing import Annotated

from msgspec import Meta, Struct

from .limits import Step

MOST_LINE_TIMES = 64  # in a window

Amount = Annotated[int, Meta(ge=0, lt=1 << 53)]


class LineTime(Struct, array_like=True, gc=False):
    """The samples that found a thread at one line, in one phase."""

    line: Amount  # its index in the window's `lines`
    phase: str | None
    microseconds: Amount
    samples: Amount
    is_in_loader_worker: bool = False  # this time passed in a loader's worker processes, beside the steps


class ProfileWindow(Struct, omit_defaults=True, gc=False):
    """The samples of some whole steps."""

    first_step: Step
    last_step: Step
    time: float
    lines: bytes  # a definition of names, each "path:line in function"
    times: Annotated[list[LineTime], Meta(max_length=MOST_LINE_TIMES)]
    is_on_device: bool = False  # the thread only launches the work, so its time is not the work's
