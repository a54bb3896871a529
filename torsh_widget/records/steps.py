"""The steps of the Rust records, which carry none of their own."""

import copy
from collections import defaultdict

from .. import metric_names as names
from .translation import STATS_MEMORY, STATS_METRICS, JobProgress, Stats

_EPOCHS_KEPT = 8
_SERIES = (*STATS_METRICS.values(), STATS_MEMORY)


def _first_batch_of(first_seen: int) -> int:
    """Some loops count their batches from 1. One that first logs at a round number, such as 50, does."""
    return int(first_seen == 1 or (first_seen > 0 and first_seen % 5 == 0))


class GlobalSteps:
    """Derives a step from `(epoch, batch)`: each epoch starts where the one before it ended."""

    def __init__(self, start_step: int) -> None:
        self.earlier: dict[int, int] = {}  # the last attempt's `epoch_offsets`
        self._start_step = start_step
        self._offsets: dict[int, int] = {}
        self._first_batch = 0
        self._highest = 0

    def step(self, epoch: int, batch: int, counted: int | None = None) -> int:
        """`counted` is the batch's step by a loader's count, which sees the batches that log nothing too."""
        if not self._offsets:
            self._first_batch = _first_batch_of(batch)
            self._offsets[epoch] = self._start_step - batch if self._start_step else self._resumed(epoch)
        elif epoch not in self._offsets:
            following = self._highest + 1 - min(self._first_batch, batch)
            following = following if counted is None else max(following, counted - batch)
            self._offsets[epoch] = (
                self.earlier.get(epoch, following) if self._is_before_first(epoch) else following
            )
        self._first_batch = min(self._first_batch, max(batch, 0))
        step = self._offsets[epoch] + batch
        self._highest = max(self._highest, step)
        return step

    def note_global(self, epoch: int, step: int) -> None:
        """Take a step that needs no offset, in case the next epoch's steps start again."""
        if not self._offsets:
            self._first_batch, self._offsets[epoch] = _first_batch_of(step), 0
        self._highest = max(self._highest, step)

    @property
    def has_steps(self) -> bool:
        return bool(self._offsets)

    def offset(self, epoch: int) -> int:
        """The step of the epoch's batch 0, as far as it is known."""
        if not self._offsets:
            return self._start_step or self._resumed(epoch)
        return self._offsets.get(epoch, 0 if self._is_before_first(epoch) else self._highest + 1)

    def has_epoch(self, epoch: int) -> bool:
        return epoch in self._offsets

    def is_over(self, epoch: int) -> bool:
        return epoch in self._offsets and epoch != next(reversed(self._offsets))

    def has_place_for(self, epoch: int) -> bool:
        """False for an epoch before the first one, whose length is not known."""
        return not self._is_before_first(epoch) or epoch in self.earlier

    def _is_before_first(self, epoch: int) -> bool:
        return epoch < next(iter(self._offsets), epoch)

    def copy(self) -> "GlobalSteps":
        own = copy.copy(self)
        own._offsets = self._offsets.copy()
        return own

    def for_restart(self) -> "GlobalSteps":
        """The steps of the next attempt, whose first epoch starts where it did in this one."""
        following = GlobalSteps(0)
        following.earlier = self.earlier | self.epoch_offsets() | self._offsets
        return following

    def _resumed(self, epoch: int) -> int:
        """The offset that the epoch had before a restart. Between known ones, epochs count as equal."""
        if not self.earlier or epoch < min(self.earlier):
            return 0
        low = max(known for known in self.earlier if known <= epoch)
        high = min((known for known in self.earlier if known > epoch), default=None)
        if high is None:
            return self.earlier[low]
        return self.earlier[low] + (self.earlier[high] - self.earlier[low]) * (epoch - low) // (high - low)

    def epoch_offsets(self) -> dict[int, int]:
        """The offsets of the first epoch, the last few and the next. Safe from another thread."""
        if not (offsets := self._offsets.copy()):
            return {}
        first, following = min(offsets), {max(offsets) + 1: self._highest + 1 - self._first_batch}
        before = {epoch: offset for epoch, offset in self.earlier.items() if epoch < first}
        known = sorted((before | offsets | following).items())
        return dict(known[:1] + known[-_EPOCHS_KEPT:])


class NewRows:
    """Picks what is new from one sender's `Stats` and `JobProgress`, which repeat what was sent before."""

    def __init__(self, start_step: int = 0) -> None:
        self._next_steps = dict.fromkeys(_SERIES, start_step)
        self._ends: dict[str, tuple[int, str]] = {}  # each series' length and last value
        self._restart_steps: dict[str, int] = {}
        self._validation_loss: float | None = None

    def restart(self, step: int) -> None:
        """A series that next starts afresh does so at this step."""
        self._restart_steps = dict.fromkeys(_SERIES, step)

    def of_stats(self, stats: Stats) -> list[tuple[int, dict[str, float]]]:
        """The rows, in the order of their steps. A series grows by an entry a step, or else starts afresh."""
        rows: defaultdict[int, dict[str, float]] = defaultdict(dict)
        for metric, values in stats.series.items():
            if not len(values):
                continue
            seen, last = self._ends.get(metric, (0, ""))
            # Values are compared as text, so that NaN equals NaN.
            goes_on = 0 < seen <= len(values) and float(values[seen - 1]).hex() == last
            fresh = [float(value) for value in values[seen if goes_on else 0 :]]
            restart_step = self._restart_steps.pop(metric, None)
            first = self._next_steps[metric] if goes_on or restart_step is None else restart_step
            for step, value in enumerate(fresh, first):
                rows[step][metric] = value
            self._next_steps[metric] = first + len(fresh)
            self._ends[metric] = len(values), float(values[-1]).hex()
        return sorted(rows.items())

    def of_progress(self, progress: JobProgress, *, marks_step: bool) -> dict[str, float]:
        """The record has no step, so it gives the loss curve only where nothing else marks steps."""
        values = {names.LOSS: progress.loss} if marks_step else {}
        if progress.validation_loss is not None and progress.validation_loss != self._validation_loss:
            values[names.VALIDATION_LOSS] = self._validation_loss = float(progress.validation_loss)
        return values
