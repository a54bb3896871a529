"""What changed before the loss climbed: the learning rate, the gradient norm, or the job itself."""

import numpy as np

from ... import metric_names as names, wording
from ...history.store import History
from .climbs import Climb
from .curve import median, noise
from .excerpts import excerpt

_LOOK_BACK = 200  # logged losses
_LEAST_NORMS = 4
_NORM_RATIO = 3.0
_RATE_RATIO = 1.5
_SUDDEN = 3  # values, within which a rise of the rate is no warm-up


def what_moved_first(history: History, climb: Climb) -> str:
    """Such as ', after the gradient norm rose from 1.0 to 12 at step 96', or nothing if nothing did."""
    first = climb.first_step - _LOOK_BACK * (climb.first_step - climb.good_step)
    moves = [_rate(history, climb, first), _norm(history, climb, first)]
    moves += [(step, f"the job restarted at step {step:,}") for step in restarts_at(history, climb)]
    told = [text for _, text in sorted(filter(None, moves), key=lambda move: move[0])]
    return f", after {' and '.join(told)}" if told else ""


def restarts_at(history: History, climb: Climb) -> list[int]:
    return [step for step in history.restart_steps() if climb.good_step < step <= climb.first_step][-1:]


def _rate(history: History, climb: Climb, first: int) -> tuple[int, str] | None:
    if (metric := history.role(names.LEARNING_RATE, climb.first_step)) is None:
        return None
    steps, rates, _ = excerpt(history, metric, first, climb.first_step)
    if len(rates) < 2 or not rates[-1] > 0:
        return None
    lower = np.flatnonzero(rates <= rates[-1] / _RATE_RATIO)
    if not len(lower):
        return None
    low, now = int(lower[-1]), wording.number(float(rates[-1]))
    top = low + int(rates[low:].argmax())
    was_steady = low > 0 and rates[low] <= rates[low - 1]
    if was_steady and top - low <= _SUDDEN:
        step, before = int(steps[low + 1]), wording.number(float(rates[low]))
        return step, f"the learning rate rose from {before} to {now} at step {step:,}"
    return int(steps[low]), f"the learning rate had risen to {now}"


def _norm(history: History, climb: Climb, first: int) -> tuple[int, str] | None:
    metrics = history.role(names.GRADIENT_NORM, climb.first_step), names.NORM_AFTER, names.NORM_BEFORE
    metric = next((name for name in (*metrics, names.NORM_SHARD) if name in history.metrics), None)
    if metric is None:
        return None
    steps, norms, _ = excerpt(history, metric, first, climb.good_step)
    if len(norms) < _LEAST_NORMS:
        return None
    earlier = norms[: len(norms) // 2]
    usual = median(earlier)
    is_high = norms > usual * max(_NORM_RATIO, 1 + 6 * noise(earlier))
    if not (usual > 0 and is_high[-_SUDDEN:].any()):
        return None
    start = int(np.flatnonzero(is_high)[-1])
    while start > 0 and is_high[max(start - 2, 0) : start].any():
        start -= 1
    step, peak = int(steps[start]), wording.number(float(norms[start:].max()))
    return step, f"the gradient norm rose from about {wording.number(usual)} to {peak} from step {step:,} on"
