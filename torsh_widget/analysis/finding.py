"""What is wrong with a job, as users get it."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "straggler",
    "imbalance",
    "input_bound",
    "slowdown",
    "hang",
    "lost",
    "crash",
    "non_finite",
    "loss_spike",
    "gradient_outlier",
    "desync",
    "memory_growth",
]
Severity = Literal["info", "warning", "error"]

SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")


@dataclass(frozen=True)
class Finding:
    """One stretch of one trouble. What does not apply, or cannot be told, is None."""

    kind: Kind
    severity: Severity
    ranks: tuple[int, ...]  # empty when it concerns the whole job, or no culprit can be named
    phase: str | None
    first_step: int | None
    last_step: int | None  # so far, while it is active
    speedup: float | None  # how many times faster these steps would run without the trouble
    message: str
    active: bool
