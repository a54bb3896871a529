"""What a worker's time went to between steps. Stored runs depend on these fields: only add to them."""

from typing import Annotated

from msgspec import Meta, Struct

from .limits import LATEST_TIME, MAX_NAME_CHARS

VALIDATION, CHECKPOINTS = "validation", "checkpoints"
INFERENCE = "inference"  # forwards without gradients that nothing shows to be a validation
AFTER_INFERENCE = "after_inference"  # from the last of those to the next step's work

MOST_NAMES = 64

Amount = Annotated[float, Meta(ge=0, le=LATEST_TIME)]
Text = Annotated[str, Meta(max_length=MAX_NAME_CHARS)]
Amounts = Annotated[dict[Text, Amount], Meta(max_length=MOST_NAMES)]


class TimeUse(Struct, frozen=True, omit_defaults=True):
    """Seconds since the attempt began. The newest counts."""

    is_watched: bool = False  # so checkpoints, loaders and compilation can be seen
    activities: Amounts = {}  # by the names above
    phases: Amounts = {}  # the user's own, outside steps
    early_activities: Amount = 0.0  # the part of `activities` that came before the first step
    early_phases: Amounts = {}  # and that of `phases`
    compiling: Amount = 0.0  # within the first step
    # Stalls that are in the steps' times too, by their kind's metric: in waits for data, and in the rest.
    stalled_data: Amounts = {}
    stalled_work: Amounts = {}
    stalled_between: Amounts = {}  # and those that are in no step, activity or phase
    restarts_workers: bool = False  # the loaders that are slow to start do, at each pass
    # By the metric of a kind of pause, the "path:line in function" at which it has cost the most.
    places: Annotated[dict[Text, Text], Meta(max_length=MOST_NAMES)] = {}
