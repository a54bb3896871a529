"""One module a framework, which `scenarios.py` runs in a process of its own. Each has:

- `Callback`, the class under test.
- `train(callbacks, job) -> Result`, which really trains as the `Job` says.
- `evaluate(callbacks, job)`, which validates, tests and predicts without training, if the framework can.
- Optionally `SCENARIOS`, more functions of a folder by name, which share the process and its slow imports.
  `FIRST_SCENARIOS` come before all others.
- Optionally `LEFT_OUT`, the common scenarios that it does not run, each with the reason.
- Optionally `running`, a context manager around them all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

EPOCHS, STEPS_AN_EPOCH, SAMPLES_A_STEP = 3, 4, 8
STEPS = EPOCHS * STEPS_AN_EPOCH
LEARNING_RATE = 0.05


@dataclass
class Job:
    """Seeded, unshuffled training with plain SGD. Each epoch ends with validation and a checkpoint."""

    folder: Path  # for the checkpoints
    accumulate: int = 1  # micro-batches a step, which together hold SAMPLES_A_STEP samples
    resume: bool = False  # from the checkpoint that an earlier job in this folder saved after its first epoch
    before_step: Callable[[int], None] = lambda steps_done: None  # called from inside the framework's loop
    after_step: Callable[[int], None] = lambda steps_done: None  # likewise


@dataclass
class Result:
    losses: dict[int, float]  # by step, as the framework itself numbers and reports them
    validation_losses: list[float]  # by epoch
    weights: list[float]
