"""The rules behind findings. Each module answers one question. `engine/rule.py` says what a rule is."""

from ... import metric_names as names
from . import (
    crashes,
    gradients,
    hangs,
    input_bound,
    learning,
    loop_mistakes,
    memory,
    non_finite,
    pauses,
    running_out,
    same_data,
    slowdown,
    stage_imbalance,
    stragglers,
    unlogged_nan,
)

RULES = (
    stragglers.Stragglers(),
    stage_imbalance.StageImbalance(),
    pauses.Pauses(),
    input_bound.InputBound(),
    slowdown.Slowdown(),
    non_finite.NonFinite(),
    learning.Learning(),
    gradients.GradientOutliers(),
    gradients.Desync(),
    loop_mistakes.StaleGradients(),
    loop_mistakes.EvalMode(),
    loop_mistakes.UntrainedParameters(),
    same_data.SameData(),
    unlogged_nan.UnloggedNan(),
    hangs.Hangs(),
    crashes.Crashes(),
    memory.StepMemoryGrowth(),
    memory.SupersededMemoryGrowth(),
    memory.HeartbeatMemoryGrowth(names.MEMORY),
    memory.HeartbeatMemoryGrowth(names.GPU_MEMORY),
    running_out.RunningOut(),
)
