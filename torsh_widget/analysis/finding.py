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
    "divergence",
    "not_learning",
    "overfitting",
    "learning_rate",
    "stale_gradients",
    "untrained_parameters",
    "eval_mode",
    "same_data",
    "pauses",
    "stage_imbalance",
    "running_out",
]
Severity = Literal["info", "warning", "error"]

SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")
STOPS: tuple[Kind, ...] = ("hang", "lost", "crash")  # what stops a worker, as against what shows in its steps
OF_THE_LOSS: tuple[Kind, ...] = ("divergence", "not_learning", "overfitting", "learning_rate")


@dataclass(frozen=True)
class Finding:
    """One episode of one trouble. What does not apply, or cannot be told, is None."""

    kind: Kind
    severity: Severity
    ranks: tuple[int, ...]  # empty when it concerns the whole job, or no culprit can be named
    phase: str | None
    first_step: int | None
    last_step: int | None  # so far, while it is active
    speedup: float | None  # how many times faster these steps would run without the trouble
    message: str
    active: bool
    where: str | None = None  # a module's dotted name, or "path:line in function"


def is_same_problem(one: Finding, other: Finding) -> bool:
    """A finding's steps and ranks can grow as data arrives, so it is known by overlap."""
    if one.kind != other.kind or (one.ranks and other.ranks and set(one.ranks).isdisjoint(other.ranks)):
        return False
    if one.first_step is None or other.first_step is None:
        return one.first_step == other.first_step
    return one.first_step <= (other.last_step or 0) and other.first_step <= (one.last_step or 0)
