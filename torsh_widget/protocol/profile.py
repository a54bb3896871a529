"""Which lines a worker's time went to. Stored runs depend on these fields: add to them, never change them."""

from typing import Annotated

from msgspec import Meta, Struct

from .limits import Step

MOST_LINE_TIMES = 64  # in a window

# What the time at a line was.
IN_STEP = 0
IN_LOADER_WORKER = 1  # it passed in other processes, beside the steps
AWAITING_LOADER_WORKERS = 2
MAY_AWAIT_DEVICE = 3  # the thread may only have been held up by work that it launched earlier
BETWEEN_STEPS = 4  # such as validation

OTHER_MODULE = "(module)"  # in place of a phase: a forward outside all phases, as of a frozen teacher

# These stand in for a line.
COLLECTION = "(garbage collection)"
OTHER_LINES = "(other lines)"

Amount = Annotated[int, Meta(ge=0, lt=1 << 53)]


class LineTime(Struct, array_like=True, gc=False):
    """The samples that found a thread at one line, in one phase."""

    line: Amount  # its index in the window's `lines`
    phase: str | None
    microseconds: Amount
    samples: Amount
    kind: Amount = IN_STEP


class ProfileWindow(Struct, gc=False):
    """The samples of some whole steps."""

    first_step: Step
    last_step: Step
    steps: Annotated[int, Meta(ge=1, lt=1 << 53)]  # that were taken, as their numbers may have gaps
    time: float
    lines: bytes  # a definition of names, each "path:line in function"
    times: Annotated[list[LineTime], Meta(max_length=MOST_LINE_TIMES)]
