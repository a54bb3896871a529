"""Says which series a drawing shows, so that a saved file can name it and the page can ask for all of it."""

from typing import Literal

import msgspec

OWN_TIME = "step time less the wait for other ranks"


class Source(msgspec.Struct, frozen=True):
    kind: Literal[
        "logged", "steps_a_second", "balance", "layer", "layers", "by_rank", "phases", "system", "superseded"
    ]
    run: str  # the key of its row
    run_name: str
    metric: str
    rank: int | None = None
    layer: str | None = None
    meaning: str = "logged"  # what one value is
    is_whole: bool = False  # the drawing has every value of `window`, as it is
    window: tuple[int, int] | None = None
    against: str | None = None  # the metric at whose values it lies, or its plot's own axis
