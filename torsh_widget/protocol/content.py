"""What a frame's body holds. Stored runs depend on these fields: add to them, never change them."""

import struct
from typing import Annotated, Any

from msgspec import Meta, Struct

from .about import About
from .limits import LATEST_TIME, MAX_RANKS, MAX_STEP, MAX_SYSTEM_FIGURE, MAX_SYSTEM_FIGURES, Rank, Step
from .media import MediaItem
from .profile import ProfileWindow
from .time_use import TimeUse
from .training import LayerSample, TrainingChecks

Seconds = Annotated[float, Meta(ge=-LATEST_TIME, le=LATEST_TIME)]
Figure = Annotated[float, Meta(ge=0, le=MAX_SYSTEM_FIGURE)]

# A heartbeat's names for the collectives that DDP makes by itself. Others have the name of their function.
GRADIENT_SYNC, DDP_CONSTRUCTOR, DDP_FORWARD = "DDP.backward", "DDP.__init__", "DDP.forward"


class Block(Struct, array_like=True, gc=False):
    """Rows that share their metric names. Arrays are little-endian, 8 bytes an item."""

    names: tuple[str, ...]
    steps: Step | bytes  # the first of consecutive steps, or an int64 a row
    times: bytes  # Unix seconds, a float64 a row
    values: bytes  # float64, row after row
    measured: bool = False
    rank: Rank | None = None  # set when a worker reports for another rank

    def __post_init__(self) -> None:
        size = len(self.times)
        if not size or size % 8 or not self.names or len(self.values) != size * len(self.names):
            raise ValueError("a block's arrays do not match its names")
        if isinstance(steps := self.steps, bytes):
            if len(steps) != size:
                raise ValueError("a block's steps do not match its times")
            may_be_large = (steps[6::8] + steps[7::8]).strip(b"\0")  # far quicker than reading each step
            if may_be_large and any(abs(step) > MAX_STEP for (step,) in struct.iter_unpack("<q", steps)):
                raise ValueError("a block's step is out of range")


def step_bounds(block: Block) -> tuple[int, int]:
    """Its lowest and highest step."""
    if not isinstance(block.steps, bytes):
        return block.steps, block.steps + len(block.times) // 8 - 1
    steps = struct.unpack(f"<{len(block.steps) // 8}q", block.steps)
    return min(steps), max(steps)


class Hello(Struct, omit_defaults=True):
    """Who is writing. The first frame of a stream holds it."""

    name: str
    node_id: str
    host: str
    started: float  # NaN for a log that has no times
    config: dict[str, Any] = {}
    subfolder: str = ""  # in a log that holds several runs; an attempt supersedes only those of its own
    purges: bool = False  # it supersedes earlier attempts from its first step, whatever it logs

    def __post_init__(self) -> None:
        if self.started < 0 or self.started > LATEST_TIME:
            raise ValueError("the start is no date")


class Plan(Struct, omit_defaults=True):
    """What the worker knows of the job's extent. The newest one counts."""

    first_step: Step | None = None
    total_steps: Annotated[int, Meta(ge=0, le=MAX_STEP)] | None = None
    total_epochs: Annotated[int, Meta(ge=0)] | None = None
    nodes: dict[Rank, str] = {}  # node ids that published records gave
    epoch_offsets: dict[int, Step] = {}  # the step of the records' batch 0, for a few epochs
    epoch_steps: Annotated[float, Meta(gt=0)] | None = None  # the length of a whole epoch
    epoch_start: tuple[int, Step] | None = None  # so many epochs were done at this step
    epochs_before: Annotated[int, Meta(ge=0)] = 0  # done by an earlier job, though the steps count from 0
    stage: Rank | None = None  # ranks of one stage do the same work
    may_be_alone: bool = False  # the other ranks appear only if they log, which they seldom do
    is_stand_in: bool = False  # the script makes another tracker's calls, and has no Publisher
    why_no_total: str | None = None  # a clause, from a worker that looked for the total itself
    # Metrics that a script gave to another library, by what their steps count.
    by_epoch: list[str] = []
    from_one: list[str] = []  # the updates that are done, so each is one more than its step


class Heartbeat(Struct, omit_defaults=True, gc=False):
    """A worker's sign of life, with where it is and what it uses."""

    time: Annotated[float, Meta(ge=0, le=LATEST_TIME)]
    step: Step | None = None  # the step under way or just done
    idle: Seconds = 0.0  # seconds since the training thread last showed progress
    phase: str | None = None
    system: Annotated[dict[str, Figure], Meta(max_length=MAX_SYSTEM_FIGURES)] = {}
    dropped: Annotated[int, Meta(ge=0)] = 0  # rows lost to a full queue, in total
    stack: list[str] = []  # while idle: the user's frames as "path:line in function", innermost last
    killed: dict[int, int] = {}  # by stream, the signal that this worker saw kill another
    is_paused: bool = False  # a notebook's cell has ended and left the Publisher open
    cell_error: str | None = None  # while paused: the exception that stopped that cell
    paused_seconds: Seconds = 0.0  # in total
    paused_after: Step | None = None  # the step of the last pause
    # With a stack: the call in which it waits for other ranks, "" for none, or None if that is unknown.
    collective: Annotated[str, Meta(max_length=64)] | None = None
    awaits_workers: bool = False  # with a stack: it waits for a DataLoader's workers
    busy_until: Seconds = 0.0  # the `idle` at which the process last computed, read or wrote


class Alert(Struct, frozen=True):
    """Something that a Rust record tells in words."""

    severity: str
    message: str
    step: Step | None = None


class Reports(Struct, omit_defaults=True):
    """Figures from published records that belong to no step. The newest one counts."""

    progress: str | None = None  # a DistributedTrainingProgress as JSON
    progress_step: Step | None = None
    memory_usage_mb: list[float] = []
    health: str | None = None  # while the worker reports itself unhealthy, such as "Degraded (slow link)"
    alerts: list[Alert] = []  # the newest last


class Goodbye(Struct, omit_defaults=True):
    """The last frame of a stream holds it."""

    time: float
    error: str | None = None
    traceback: str | None = None
    signal: Annotated[int, Meta(ge=1, le=64)] | None = None  # whose handler raised the error
    pruned: bool = False  # a search stopped this trial on purpose
    is_of_training: bool = False  # the error is that of the rank's last training, which had said goodbye


class Body(Struct, omit_defaults=True, gc=False):
    rank: Rank
    world: Annotated[int, Meta(ge=1, le=MAX_RANKS)]
    attempt: Annotated[int, Meta(ge=0)] = 0
    blocks: list[Block] = []
    hello: Hello | None = None
    plan: Plan | None = None
    pulse: Heartbeat | None = None
    reports: Reports | None = None
    goodbye: Goodbye | None = None
    warnings: list[str] = []  # what the job was told about its numbers, each sent once
    checks: TrainingChecks | None = None
    layers: list[LayerSample] = []
    profile: list[ProfileWindow] = []
    time_use: TimeUse | None = None
    about: About | None = None
    media: list[MediaItem] = []
