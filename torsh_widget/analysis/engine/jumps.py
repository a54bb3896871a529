"""Finding where the loss jumps far beyond its own noise, and following each jump until the loss is back.

A value is judged by its rise over the blocks of values before it. Rises are logarithmic, so that a
falling loss and a heavy tail do not hide or fake a jump.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from typing_extensions import Self

from ...history.points import Floats, Steps
from ..thresholds import Thresholds
from .windows import quantile

_BLOCK = 10
_NOISE_VALUES = 400
_PAST = _NOISE_VALUES + 3 * _BLOCK
_LEAST_NOISE_VALUES = 20
_TAIL_MARGIN = 2.5
_TAIL_SHARE, _LEAST_IN_TAIL = 0.02, 4  # more jumps than these are the loss's habit, and fewer hide nothing
_PATIENCE = 10  # values between two of one jump
_MOST_JUMPS = 100
_NEAR = 64  # values, within which most jumps are over


class Jump(NamedTuple):
    first_step: int
    last_step: int  # at which the loss was still up
    before: float
    peak: float
    latest: float  # at the last step
    place: int  # how many values came before it
    length: int  # in values
    rose_at: int  # the place of the last value that was a jump by itself
    following: int  # such values that came directly after another
    is_back: bool


def _no_past() -> Floats:
    return np.full(_PAST, np.nan)


@dataclass(frozen=True)
class Jumps:
    found: tuple[Jump, ...] = ()
    seen: int = 0
    # Whole blocks, then the one that is being filled. Each opened run takes the rules' repr as a key.
    past: Floats = field(default_factory=_no_past, repr=False)

    @property
    def knows_noise(self) -> bool:
        return bool(np.isfinite(self.past).sum() > _BLOCK + _LEAST_NOISE_VALUES)

    def restarted(self) -> Self:
        """New processes may have other batches, so their noise is learnt anew."""
        return replace(self, past=_no_past())

    def extended(self, steps: Steps, losses: Floats, limits: Thresholds) -> Self:
        if not len(steps):
            return self
        values = np.concatenate([self.past, losses])
        hits, levels = _jumping(values, len(self.past), limits)
        found = list(self.found)
        for at, level in zip(hits.tolist(), levels.tolist(), strict=True):
            step, loss, place = int(steps[at]), float(losses[at]), self.seen + at
            if not found or place - found[-1].rose_at > _PATIENCE + 1:
                found.append(Jump(step, step, level, loss, loss, place, 1, place, 0, is_back=False))
                continue
            last = found[-1]
            found[-1] = last._replace(
                last_step=step,
                peak=max(last.peak, float(losses[max(last.rose_at - self.seen, 0) : at + 1].max())),
                latest=loss,
                length=place - last.place + 1,
                rose_at=place,
                following=last.following + (place == last.rose_at + 1),
                is_back=False,
            )
        del found[_MOST_JUMPS // 2 : -_MOST_JUMPS // 2]
        share = limits.spike_share / 2
        found = [jump if jump.is_back else self._followed(jump, steps, losses, share) for jump in found]
        past = values[-(_PAST + len(values) % _BLOCK) :].copy()
        return replace(self, found=tuple(found), seen=self.seen + len(steps), past=past)

    def _followed(self, jump: Jump, steps: Steps, losses: Floats, share: float) -> Jump:
        """Up to the first value that is within a share of the level before."""
        start, level = jump.place + jump.length - self.seen, jump.before + share * abs(jump.before)
        back = np.flatnonzero(losses[start : start + _NEAR] <= level)
        back = back if len(back) else np.flatnonzero(losses[start:] <= level)
        stop = start + int(back[0]) if len(back) else len(losses)
        if stop > start:
            jump = jump._replace(
                last_step=int(steps[stop - 1]),
                peak=max(jump.peak, float(losses[start:stop].max())),
                latest=float(losses[stop - 1]),
                length=jump.length + stop - start,
            )
        return jump._replace(is_back=len(back) > 0)


def _jumping(values: Floats, known: int, limits: Thresholds) -> tuple[Steps, Floats]:
    """Which of the values after the `known` ones are jumps, counted from there, and from what levels."""
    blocks = np.append(values, np.full(-len(values) % _BLOCK, np.nan)).reshape(-1, _BLOCK)
    middle, size = quantile(blocks[:-1]), quantile(np.abs(blocks[:-1]))
    # The lower of two blocks, since one may hold a spike.
    level, scale = (np.fmin(of_block[1:], of_block[:-1])[:, None] for of_block in (middle, size))
    change = (blocks[2:] - level) / np.where(scale > 0, scale, np.nan)
    rises = np.sign(change) * np.log1p(np.abs(change))
    least = np.log1p(limits.spike_share)
    is_high = rises >= least
    suspects = np.flatnonzero(is_high.any(axis=1))
    suspects = suspects[suspects >= known // _BLOCK - 2]
    if not len(suspects):
        return np.empty(0, np.int64), np.empty(0)
    # A spike counts towards the noise once, however long it lasts.
    follows = np.append(False, is_high.ravel()[1:] & is_high.ravel()[:-1])
    windows = sliding_window_view(np.where(follows, np.nan, rises.ravel()), _NOISE_VALUES)
    thresholds = np.maximum(_beyond_noise(windows[suspects * _BLOCK - _NOISE_VALUES], limits), least)
    rows, columns = np.nonzero(rises[suspects] >= thresholds[:, None])
    hits = (suspects[rows] + 2) * _BLOCK + columns - known
    return hits[hits >= 0], level[suspects[rows], 0][hits >= 0]


def _beyond_noise(rises: Floats, limits: Thresholds) -> Floats:
    """For each row of earlier rises, the least rise that is no noise."""
    ordered, count = np.sort(rises, axis=1), (~np.isnan(rises)).sum(axis=1)

    def at(place: Floats) -> Floats:
        return ordered[np.arange(len(ordered)), np.maximum(place, 0).astype(np.intp)]

    last = count - 1.0
    outside = last - np.maximum(count * _TAIL_SHARE, _LEAST_IN_TAIL)
    low, usual, high, tail = at(last / 4), at(last / 2), at(np.minimum(last * 0.9, outside)), at(outside)
    # Normal noise is 1.9 times as far from its median at the 90th percentile as at the 25th.
    spread = np.maximum(high - usual, 1.9 * (usual - low))
    margin = np.maximum(limits.spike_spreads * spread, _TAIL_MARGIN * (tail - usual))
    return np.where(count >= _LEAST_NOISE_VALUES, margin + np.maximum(usual, 0), np.inf)
