"""Summing samples into windows of whole steps."""

from bisect import bisect_left
from collections import defaultdict
from operator import attrgetter

import msgspec

from ...protocol import definitions
from ...protocol.profile import (
    BETWEEN_STEPS,
    OTHER_LINES,
    LineTime,
    ProfileWindow,
)
from ..outbox import Outbox
from ..steps.sample import Sample

_SHORTEST, _LONGEST = 1.0, 60.0  # seconds
_WINDOWS_AN_AGE = 64
_RANKS_A_SECOND = 64  # windows that a whole job sends
_SLICES = 4  # of a window, each of which is compared with those before it
_FEWEST_STEPS = 8  # that show a pace
_OTHER_PACE = 1.3
_MOST_LINES = 24  # of the thread, and as many of the loader's workers
_MOST_SAMPLES = 4096  # in a step that does not end

_Key = tuple[str, str | None, int]
_at = attrgetter("at")


def shortest_window(world: int) -> float:
    """In seconds."""
    return max(_SHORTEST, min(world / _RANKS_A_SECOND, _LONGEST))


class WindowBuilder:
    """Windows grow with the job's age. One ends early if the pace changes, so that little is mixed."""

    def __init__(self, outbox: Outbox, world: int) -> None:
        self._outbox = outbox
        self._shortest = shortest_window(world)
        self._length = 0.0  # the first steps are unlike the rest, so their window ends at once
        self._began = self._opened = self._sliced = 0.0
        self._first: int | None = None
        self._step = self._slice_first = 0
        self._samples: list[Sample] = []  # of the slices that are over
        self._slice: list[Sample] = []
        self._pace = 0.0  # seconds a step, of late
        self.of_workers: list[Sample] = []

    def add(self, step: int, sample: Sample) -> bool:
        """`step` is the one under way or just done. True if the pace has changed."""
        has_changed = False
        if self._first is None:
            self._first = self._slice_first = self._step = step
            self._began = self._opened = self._sliced = sample.at
        elif step > self._step:
            has_changed = self._at_new_step(self._first, step, sample.at)
        elif len(self._slice) > _MOST_SAMPLES:
            self._slice = _merged(self._slice)
        self._step = max(step, self._step)
        self._slice.append(sample)
        return has_changed

    def _at_new_step(self, first: int, step: int, now: float) -> bool:
        steps, seconds = step - self._slice_first, now - self._sliced
        is_over = now - self._opened >= self._length
        if not is_over and (steps < _FEWEST_STEPS or seconds < self._length / _SLICES):
            return False
        shows_pace = steps >= _FEWEST_STEPS and all(one.kind != BETWEEN_STEPS for one in self._slice)
        has_changed = shows_pace and self._is_new_pace(steps, seconds)
        if has_changed:
            self._length = max(self._length / 8, self._shortest)
            if self._samples and (now - self._opened >= self._shortest or self._shortest == _SHORTEST):
                self._send(first, self._slice_first - 1, self._sliced)
                first, is_over = self._slice_first, False
        self._samples += self._slice
        self._slice, self._slice_first, self._sliced = [], step, now
        if is_over:
            self._send(first, step - 1, now)
            by_age = min((now - self._began) / _WINDOWS_AN_AGE, _LONGEST, 2 * self._length)
            self._length = max(by_age, self._shortest)
        return has_changed

    def _is_new_pace(self, steps: int, seconds: float) -> bool:
        usual, self._pace = self._pace, seconds / steps
        if usual and not 1 / _OTHER_PACE < self._pace / usual < _OTHER_PACE:
            return True
        self._pace = (3 * usual + self._pace) / 4 if usual else self._pace
        return False

    def finish(self, step: int | None) -> None:
        """What follows the last step, such as a final test, is no cost of these steps."""
        while self._slice and self._slice[-1].kind == BETWEEN_STEPS:
            self._slice.pop()
        self._samples += self._slice
        if self._first is not None and self._samples:
            self._send(self._first, max(step or 0, self._step), self._samples[-1].at)
        self._first, self._slice, self._length = None, [], 0.0

    def _send(self, first: int, last: int, until: float) -> None:
        own, self._samples, self._first, self._opened = self._samples, [], last + 1, until
        due = [one for one in self.of_workers if one.at <= until]
        self.of_workers = [one for one in self.of_workers if one.at > until]
        if not own:
            return
        # What the workers do while the thread validates is for another loader.
        due = [
            one
            for one in due
            if own[bisect_left(own, one.at, hi=len(own) - 1, key=_at)].kind != BETWEEN_STEPS
        ]
        lines: dict[str, int] = {}
        times = [
            LineTime(lines.setdefault(where, len(lines)), phase, round(seconds * 1e6), count, kind)
            for (where, phase, kind), (seconds, count) in (*_longest(own), *_longest(due))
        ]
        packed = definitions.pack_names(msgspec.msgpack.encode(list(lines)))
        self._outbox.profile.append(
            ProfileWindow(first, last, until + self._outbox.unix_offset, packed, times)
        )


def _sums(samples: list[Sample]) -> dict[_Key, tuple[float, int]]:
    sums: dict[_Key, tuple[float, int]] = defaultdict(lambda: (0.0, 0))
    for one in samples:
        seconds, count = sums[key := (one.where, one.phase, one.kind)]
        sums[key] = seconds + one.seconds, count + 1
    return sums


def _longest(samples: list[Sample]) -> list[tuple[_Key, tuple[float, int]]]:
    """The lines with the most time. The others are summed, so that no time is lost."""
    sums = _sums(samples)
    if len(sums) > _MOST_LINES:
        kept = set(sorted(sums, key=sums.__getitem__)[-_MOST_LINES:])
        sums = _sums(
            [
                one
                if (one.where, one.phase, one.kind) in kept
                else Sample(0, one.seconds, OTHER_LINES, None, one.kind)
                for one in samples
            ]
        )
    return list(sums.items())


def _merged(samples: list[Sample]) -> list[Sample]:
    """One for each line. Their count is then too low, which only makes a finding more careful."""
    return [Sample(samples[-1].at, seconds, *key) for key, (seconds, _) in _longest(samples)]
