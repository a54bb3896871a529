"""What a watch tells of the training. Stored runs depend on these fields: add to them, never change them."""

from typing import Annotated

from msgspec import Meta, Struct

from .limits import MAX_RANKS, Rank, Step

Count = Annotated[int, Meta(ge=0)]

LAYER_FIGURES = 3  # the norms of a layer's gradient, of its weights before the update, and of the update
NOT_MEASURED = -1.0  # no norm is negative, and NaN is a value of its own
MOST_LISTED = 32

Modules = Annotated[list[str], Meta(max_length=MOST_LISTED)]


class LayerSample(Struct, omit_defaults=True, gc=False):
    """The norms of every layer at one step."""

    step: Step
    time: float
    names: bytes  # a definition of names, in the model's order
    norms: bytes  # little-endian float32, `LAYER_FIGURES` for each layer
    # A sharded model's ranks each send the norms of their part, and name the lowest of them as the owner.
    owner: Rank | None = None
    shards: Annotated[int, Meta(ge=1, le=MAX_RANKS)] = 1
    is_estimate: bool = False  # the updates of large tensors were measured on a part of their weights


class Mistake(Struct, frozen=True, omit_defaults=True):
    """The steps at which one mistake was seen. While it goes on, these are brought up to date only rarely."""

    kind: str
    first_step: Step
    last_step: Step
    steps: Count
    goes_on: bool = False
    has_gaps: bool = False  # it stopped, and came back
    modules: Modules = []
    more_modules: Count = 0
    parameters: Count = 0  # the numbers that those modules hold
    detail: str = ""


class BatchMarks(Struct, frozen=True):
    """Checksums of what the model was given at its first steps. Ranks of one `group` should differ."""

    group: Rank
    size: Count
    steps: Annotated[list[Step], Meta(max_length=MOST_LISTED)]
    marks: Annotated[list[int], Meta(max_length=MOST_LISTED)]


class NanOrigin(Struct, frozen=True, omit_defaults=True):
    """Where a step's NaN or infinity began."""

    step: Step
    source: str  # "input", "forward" or "backward"
    modules: Modules = []  # the one that made it, or in their order those that may have
    operation: str = ""
    detail: str = ""  # what the modules had to do with it, or why none is named
    over_at: Step | None = None  # the step before this one was finite again


class TrainingChecks(Struct, frozen=True, omit_defaults=True):
    """All that a watch has found so far. The newest counts."""

    steps: Count = 0  # that it has watched, at least
    checked: Modules = []  # the kinds of mistake that it could look for
    mistakes: Annotated[list[Mistake], Meta(max_length=MOST_LISTED)] = []
    batches: BatchMarks | None = None
    nan_origins: Annotated[list[NanOrigin], Meta(max_length=MOST_LISTED)] = []
