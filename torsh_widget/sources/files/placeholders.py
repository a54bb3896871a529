"""Values that a job writes only so that TensorBoard's table of hyperparameters gets their columns."""

import math

from ... import metric_names as names


def may_be_placeholder(value: float) -> bool:
    return value in (0, -1) or not math.isfinite(value)


def is_plainly_placeholder(tag: str, value: float) -> bool:
    """For a value that no training is known to have come before. Lightning writes `hp_metric` unasked."""
    return (tag, value) == ("hp_metric", -1) or (value in (0, -1) and names.is_loss(tag))


def is_result(tag: str, value: float, written: float, curves_end: dict[str, float]) -> bool:
    """Whether a value of `add_hparams` is final. `curves_end` has the last time of each of the run's tags."""
    if written < curves_end.get(tag, -math.inf):
        return False
    if not curves_end:
        return not is_plainly_placeholder(tag, value)
    return not may_be_placeholder(value) or written >= min(curves_end.values())
