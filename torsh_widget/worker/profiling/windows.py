"""Summing samples into windows of whole steps."""

from bisect import bisect_left
from collections import defaultdict
from operator import attrgetter
from typing import NamedTuple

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


class Position(NamedTuple):
    """Where the job is at a moment."""

    step: int  # the one under way or just done
    begun: int  # how many steps have. The user's own numbers may count tokens
    at: float


class WindowBuilder:
    """Windows grow with the job's age. One ends early if the pace changes, so that little is mixed."""

    def __init__(self, outbox: Outbox, world: int, start: Position) -> None:
        self._outbox = outbox
        self._length = self._shortest = shortest_window(world)
        self._start = self._opened = self._sliced = self._latest = start
        self._samples: list[Sample] = []  # of the slices that are over
        self._slice: list[Sample] = []
        self._pace = 0.0  # seconds a step, of late
        self._sent: list[Sample] = []  # of the last window, as the workers' samples come late
        self.of_workers: list[Sample] = []

    def add(self, now: Position, sample: Sample) -> bool:
        """True if the pace has changed."""
        has_changed = False
        if now.step > self._latest.step and now.begun > self._latest.begun:
            has_changed, self._latest = self._at_new_step(now), now
        elif len(self._slice) > _MOST_SAMPLES:
            self._slice = _merged(self._slice)
        self._slice.append(sample)
        return has_changed

    def _at_new_step(self, now: Position) -> bool:
        steps, seconds = now.begun - self._sliced.begun, now.at - self._sliced.at
        lasted = now.at - self._opened.at
        is_over = lasted >= self._length
        if not is_over and (steps < _FEWEST_STEPS or seconds < self._length / _SLICES):
            return False
        shows_pace = steps >= _FEWEST_STEPS and all(one.kind != BETWEEN_STEPS for one in self._slice)
        has_changed = shows_pace and self._is_new_pace(seconds / steps)
        if has_changed:
            self._length = max(self._length / 8, self._shortest)
            if self._samples and (lasted >= self._shortest or self._shortest == _SHORTEST):
                self._send(self._sliced)
                is_over = False
        self._samples += self._slice
        self._slice, self._sliced = [], now
        if is_over:
            self._send(now)
            by_age = min((now.at - self._start.at) / _WINDOWS_AN_AGE, _LONGEST, 2 * self._length)
            self._length = max(by_age, self._shortest)
        return has_changed

    def _is_new_pace(self, pace: float) -> bool:
        usual, self._pace = self._pace, pace
        if usual and not 1 / _OTHER_PACE < pace / usual < _OTHER_PACE:
            return True
        self._pace = (3 * usual + pace) / 4 if usual else pace
        return False

    def finish(self, end: Position) -> None:
        """What follows the last step, such as a final test, is no cost of these steps."""
        while end.begun <= self._latest.begun and self._slice and self._slice[-1].kind == BETWEEN_STEPS:
            self._slice.pop()
        self._samples += self._slice
        last = max(end, self._latest)
        self._send(Position(last.step + 1, max(last.begun, self._opened.begun) + 1, end.at))

    def _send(self, following: Position) -> None:
        own, opened, until = self._samples, self._opened, following.at
        self._samples, self._opened = [], following
        due = [one for one in self.of_workers if one.at <= until]
        self.of_workers = [one for one in self.of_workers if one.at > until]
        if not own:
            return
        # What the workers do while the thread validates is for another loader.
        known, self._sent = self._sent + own, own
        places = (bisect_left(known, one.at, lo=1, hi=len(known) - 1, key=_at) for one in due)
        due = [
            one
            for one, place in zip(due, places, strict=True)
            if all(near.kind != BETWEEN_STEPS for near in known[place - 1 : place + 1])
        ]
        lines: dict[str, int] = {}
        times = [
            LineTime(lines.setdefault(where, len(lines)), phase, round(seconds * 1e6), count, kind)
            for (where, phase, kind), (seconds, count) in (*_longest(own), *_longest(due))
        ]
        packed = definitions.pack_names(msgspec.msgpack.encode(list(lines)))
        steps, time = following.begun - opened.begun, until + self._outbox.unix_offset
        self._outbox.profile.append(
            ProfileWindow(opened.step, following.step - 1, steps, time, packed, times)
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
