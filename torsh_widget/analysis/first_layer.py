"""Which layer moved first when a run diverged?"""

from itertools import compress
from typing import NamedTuple

import numpy as np

from .. import wording
from ..history.layers import LayerSamples, holder_of, layer_samples, layer_span
from ..history.points import Floats
from ..history.store import History
from .engine.windows import quantile

_USUAL, _LEAD, _AFTER = 8, 4, 3  # samples: that show the usual level, and that are judged before and after
_LEAD_STEPS = 100
_SPREADS = 4
_ALIKE = 0.6  # of the logarithm of the furthest move. A layer that breaks drags the others a little way
_WEIGHT_POWER = 1 / 6  # weights hardly move: a fifth more counts as much as three times the gradient
_GRADIENT, _WEIGHTS = 0, 1  # and the update comes last
_WORDS = ("gradient norm", "weight norm", "update ratio")
_FIRST_REACH, _MOST_CELLS = 256, 1 << 22


class FirstLayer(NamedTuple):
    layer: str
    step: int
    figure: int
    before: float
    after: float
    lead: float  # how many times more it moved than the median layer
    alike: list[str]  # those that moved about as far at the same sample, with this one
    layers: int

    @property
    def clause(self) -> str:
        change = f"{_WORDS[self.figure]} from {wording.number(self.before)} to {wording.number(self.after)}"
        evidence = f"({change} by step {self.step:,})"
        if 2 * len(self.alike) > self.layers > 2:
            return f"most layers moved together, {self.layer!r} the most {evidence}"
        company = f", with {wording.count(len(self.alike) - 1, 'other')}" if self.alike[1:] else ""
        if company and (holder := holder_of(self.alike)):
            company += f" in {holder!r}"
        return f"the layer {self.layer!r} moved first {evidence}{company}"


def first_layer(history: History, last_good: int, onset: int, ratio: float) -> FirstLayer | None:
    """None if there are no samples on both sides of the last good step, or no layer's figures moved."""
    if (span := layer_span(history)) is None:
        return None
    reach = max(_FIRST_REACH, 2 * (onset - last_good))
    while True:  # samples may lie far apart, and a whole run's are many
        found = layer_samples(history, last_good - reach, onset + reach)
        is_enough = any((one.steps <= last_good).sum() >= _USUAL + _LEAD for one in found)
        if is_enough or last_good - reach <= span[0] or sum(one.values.size for one in found) > _MOST_CELLS:
            break
        reach *= 4
    with np.errstate(all="ignore"):
        movers = [mover for samples in found if (mover := _first_of(samples, last_good, onset, ratio))]
    return min(movers, key=lambda one: (one.step, -one.lead), default=None)


def _first_of(samples: LayerSamples, last_good: int, onset: int, ratio: float) -> FirstLayer | None:
    """The layer that has moved furthest when the loss is up, and the sample since which it has."""
    steps = samples.steps
    good = int(steps.searchsorted(last_good, "right"))
    # A cause comes some time before the loss shows it, and must not count as usual.
    lead_in = int(steps.searchsorted(last_good - min(_LEAD_STEPS, (last_good - steps[0]) / 2), "right"))
    start = max(min(good - _LEAD, lead_in), min(lead_in, 3), 1)
    stop = min(int(steps.searchsorted(onset, "right")) + _AFTER, len(steps))
    logs = np.log(np.where(samples.values > 0, samples.values, np.nan))
    logs[np.isinf(logs)] = np.nan
    usual = np.moveaxis(logs[max(start - _USUAL, 0) : start], 0, -1)
    level = quantile(usual)
    spread = np.nan_to_num(quantile(np.abs(usual - level[..., None]), 0.8))
    least = np.log(ratio) * np.array([1, _WEIGHT_POWER, 1])
    beyond = np.maximum(least, _SPREADS * spread)
    by_gradient = None  # it counts only if no update or weight moves soon after
    for row in range(max(min(good, stop - 1), start), stop):
        rise = _rises(logs, samples, level, start, row)
        if row >= good > start:  # the pace of long ago may overstate what the weights would have done since
            rise = np.fmax(rise, _rises(logs, samples, level, good, row))
        if not (has_moved := rise > beyond).any():
            continue
        # An update or a weight is a layer's own, but its gradient follows from the others' too.
        scores = np.where(has_moved, rise / least, 0)
        own = scores.max(axis=0)[_WEIGHTS:]
        figure = _WEIGHTS + int(own.argmax()) if own.any() else _GRADIENT
        layer = int(scores[:, figure].argmax())
        lead = float(np.exp(rise[layer, figure] - quantile(rise[:, figure])))
        is_alike = has_moved[:, figure] & (rise[:, figure] >= _ALIKE * rise[layer, figure])
        counts = list(compress(samples.layers, is_alike)), int(np.isfinite(rise[:, figure]).sum())
        since = row
        while since > start and (_rises(logs, samples, level, start, since - 1) > beyond)[layer, figure]:
            since -= 1
        before = logs[start - 1, layer, figure] if figure == _WEIGHTS else level[layer, figure]
        values = float(np.exp(before)), float(samples.values[since, layer, figure])
        found = FirstLayer(samples.layers[layer], int(steps[since]), figure, *values, lead, *counts)
        if figure != _GRADIENT:
            return found
        by_gradient = by_gradient or found
    return by_gradient


def _rises(logs: Floats, samples: LayerSamples, level: Floats, start: int, row: int) -> Floats:
    """Over the usual level. Weights grow as they learn, so theirs is over what their last pace would give."""
    rise: Floats = logs[row] - level
    back, last = max(start - 3, 0), start - 1
    steps, weights = samples.steps, logs[..., _WEIGHTS]
    pace = np.maximum(weights[last] - weights[back], 0) / max(steps[last] - steps[back], 1)
    rise[:, _WEIGHTS] = weights[row] - weights[last] - pace * (steps[row] - steps[last])
    return rise
