"""How much a reader takes from a socket or a journal. docs/reference/limits.md lists these."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Annotated

from msgspec import Meta

from .. import metric_names

MAX_BODY_BYTES = 16 << 20  # of a frame, and of a JSON message
MAX_STEP = 1 << 53
MAX_RANKS = 1 << 20
MAX_FRAME_NUMBER = 1 << 48
MAX_STREAMS = 1 << 17  # attempts of all ranks of a run
MAX_METRICS = 50_000
MAX_NAME_CHARS = 4096
MAX_LAYERS = 20_000  # in a sample
MAX_SYSTEM_FIGURES = 256  # in a heartbeat
MAX_SYSTEM_FIGURE = 1e12
MAX_NESTING = 100
MAX_RESTARTS = 1000  # of one rank, where they are inferred from its steps
LATEST_TIME = 7.3e9  # Unix seconds, in the year 2201

MAX_ITEM_BYTES = 64 << 20  # of a text, a picture, a histogram or a table, as it is stored
MAX_IMAGE_PIXELS = 1 << 26
MAX_TABLE_CELLS = 2_000_000
MAX_HISTOGRAM_BINS = 65_536
MAX_MEDIA_NAMES = 50_000  # of one stream. A name counts once for each of its kinds
MAX_KIND_CHARS = 64

MAX_JSON_PARTS = 2
MAX_JSON_RANKS = 4096
MAX_JSON_NAME_CHARS = 1 << 20  # of all the names in one record
MAX_JSON_READ_BYTES = 64 << 20  # a larger part is not even read: ZeroMQ hangs up

Step = Annotated[int, Meta(ge=-MAX_STEP, le=MAX_STEP)]
Rank = Annotated[int, Meta(ge=0, lt=MAX_RANKS)]

_RESERVE = 256  # further metrics for each degree of importance
_LONGEST_IMPORTANT_NAME = 200
_OTHER_ROLES = metric_names.VALIDATION_LOSS, metric_names.LEARNING_RATE, metric_names.GRADIENT_NORM


def refused_names(names: Iterable[str], known: Collection[str], *, measured: bool = False) -> dict[str, str]:
    """Those of these names that a run with the `known` metrics cannot take too, each with the cause.

    The loss and the other names that have a meaning find room in a run that is full.
    """
    refused, count = {}, len(known)
    too_many = f"beyond the limit of {MAX_METRICS:,} metrics"
    for name in names:
        if name in known:
            continue
        if len(name) > MAX_NAME_CHARS:
            refused[name] = f"with a name of over {MAX_NAME_CHARS:,} characters"
        elif count < MAX_METRICS or (
            len(name) <= _LONGEST_IMPORTANT_NAME
            and count < MAX_METRICS + _RESERVE * _importance(name, measured)
        ):
            count += 1
        else:
            refused[name] = too_many
    return refused


@lru_cache(maxsize=1 << 16)
def _importance(name: str, measured: bool) -> int:
    """From 0 to 4. The flood may itself be of losses, as `loss/sample_17`, and must not crowd out `loss`."""
    if name in metric_names.MEASURED or metric_names.loss_label(name) == metric_names.LOSS:
        return 4
    if measured or any(metric_names.find_role(role, [name]) for role in _OTHER_ROLES):
        return 3
    if metric_names.is_training_loss(name):
        return 1 if re.search(r"\d", name) else 2
    return 0
