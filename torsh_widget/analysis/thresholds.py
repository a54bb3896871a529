"""The settings of every rule. docs/reference/findings.md explains each one."""

import math
from dataclasses import dataclass, fields
from numbers import Real

from ..errors import TorshWidgetError

_ABOVE_ONE = "gradient_ratio", "learning_rate_ratio"


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """When a trouble is worth a finding. A share is a fraction: 0.1 is 10%. `math.inf` is never."""

    straggler_share: float = 0.1
    straggler_ms: float = 4.0
    imbalance_share: float = 0.25
    imbalance_ms: float = 10.0
    input_share: float = 0.25
    input_ms: float = 5.0
    slowdown_share: float = 0.3
    slowdown_ms: float = 5.0
    slowdown_warning_seconds: float = 10.0
    hang_seconds: float = 10.0
    hang_steps: float = 10.0
    lost_seconds: float = 10.0
    late_rank_seconds: float = 3.0
    spike_share: float = 0.5
    spike_spreads: float = 7.0
    gradient_ratio: float = 4.0
    desync_share: float = 0.001
    memory_share: float = 0.05
    memory_mb: float = 64.0
    stale_steps: float = 3.0
    untrained_steps: float = 20.0
    eval_mode_steps: float = 3.0
    same_data_batches: float = 4.0
    layer_ratio: float = 3.0
    divergence_share: float = 0.5
    not_learning_share: float = 0.01
    not_learning_steps: float = 300.0
    overfitting_share: float = 0.08
    learning_rate_ratio: float = 100.0
    pause_share: float = 0.1
    pause_ms: float = 50.0
    stage_share: float = 0.1
    start_seconds: float = 60.0
    running_out_hours: float = 24.0

    def __post_init__(self) -> None:
        for field in fields(self):
            value, least = getattr(self, field.name), int(field.name in _ABOVE_ONE)
            if isinstance(value, bool) or not isinstance(value, Real) or not least < float(value) <= math.inf:
                raise TorshWidgetError(f"{field.name} must be a number above {least}, not {value!r:.60}.")
