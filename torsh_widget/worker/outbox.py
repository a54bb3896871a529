"""The bounded queue between the training thread and the sender, and the packing of its rows."""

import sys
import time
from array import array
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from ..protocol.content import Block
from .trouble import Trouble
from .values import Deferred, as_text

clock = time.perf_counter

_CAPACITY = 4_000_000  # in values, with each row's own overhead counted in
_CROWDED = _CAPACITY // 4
_ROW_OVERHEAD = 6
_MOST_DEFERRED = 20_000
_VALUES_A_FRAME = 200_000


class Origin(NamedTuple):
    """Where a row comes from. A logged value replaces a measured one."""

    measured: bool = False
    rank: int | None = None


LOGGED, MEASURED = Origin(), Origin(measured=True)

Row = tuple[int, float, dict[str, float], Origin]


class Batch(NamedTuple):
    blocks: list[Block]
    steps: tuple[int, int]


class _Columns(NamedTuple):
    """Rows that share their origin and their names."""

    steps: list[int]
    times: list[float]
    values: list[float]


class Outbox:
    """Takes no lock: each counter has one writer, and a deque is safe at both ends."""

    def __init__(self, trouble: Trouble) -> None:
        self.dropped = 0
        self._trouble = trouble
        # Four items a row. A tuple a row would keep the garbage collector busy.
        self._rows: deque[Any] = deque()
        self._deferred: deque[tuple[int, float, Deferred, Origin]] = deque()
        self._queued = self._taken = 0
        self._capacity = _CAPACITY
        self._why_shut: str | None = None
        # Times follow the monotonic clock from here on, whatever happens to the wall clock.
        self.unix_offset = time.time() - clock()

    def put(self, step: int, at: float, values: dict[str, float], origin: Origin) -> None:
        if (waiting := self._queued - self._taken) < self._capacity:
            self._queued += len(values) + _ROW_OVERHEAD
            self._rows.extend((step, at, values, origin))
            if waiting > _CROWDED:
                time.sleep(0)  # hands the GIL to the sender, without waiting for it
        else:
            self._refuse()

    def put_deferred(self, step: int, at: float, values: Deferred, origin: Origin) -> None:
        if self._capacity > 0 and len(self._deferred) < _MOST_DEFERRED:
            self._deferred.append((step, at, values, origin))
        else:
            self._refuse()

    def shut(self, warning: str | None) -> None:
        """Discard rows from now on, with one warning if there is one to give."""
        self._capacity, self._why_shut = -sys.maxsize, warning

    def _refuse(self) -> None:
        if self._capacity > 0:
            self.dropped += 1
            self._trouble.warn("full", "values come faster than they can be stored, so some are dropped")
        elif self._why_shut is not None:
            self._trouble.warn("shut", self._why_shut)

    @property
    def awaits_device(self) -> bool:
        return bool(self._deferred)

    def abandon_deferred(self) -> None:
        self.dropped += len(self._deferred)
        self._deferred.clear()

    def take(self) -> Iterator[Batch]:
        """What was queued so far, a frame's worth at a time."""
        groups: dict[tuple[Any, ...], _Columns] = {}
        weight = 0
        for step, at, values, origin in chain(self._take_rows(), self._take_ready()):
            key = (origin, *values)
            if (columns := groups.get(key)) is None:
                columns = groups[key] = _Columns([], [], [])
                weight += sum(len(str(name)) for name in values) // 2
            columns.steps.append(step)
            columns.times.append(at + self.unix_offset)
            columns.values.extend(values.values())
            weight += len(key) + 1
            if weight >= _VALUES_A_FRAME:
                yield _pack(groups)
                groups, weight = {}, 0
        if groups:
            yield _pack(groups)

    def _take_rows(self) -> Iterator[Row]:
        queued, take = self._queued, self._rows.popleft
        for _ in range(len(self._rows) // 4):
            yield take(), take(), take(), take()
        self._taken = queued

    def _take_ready(self) -> Iterator[Row]:
        while self._deferred:
            step, at, deferred, origin = self._deferred[0]
            try:
                if not deferred.ready():
                    return
                values = deferred.result()
            except Exception as error:  # a device in a failed state raises on every call
                self._trouble.unexpected("reading a value from its device", error)
                self.dropped += 1
                values = {}
            self._deferred.popleft()
            if values:
                yield step, at, values, origin


def _pack(groups: dict[tuple[Any, ...], _Columns]) -> Batch:
    blocks, bounds = [], []
    for (origin, *names), (steps, times, values) in groups.items():
        consecutive = steps == list(range(steps[0], steps[0] + len(steps)))
        block = Block(
            names=tuple(map(as_text, names)),
            steps=steps[0] if consecutive else _little_endian("q", steps),
            times=_little_endian("d", times),
            values=_little_endian("d", values),
            measured=origin.measured,
            rank=origin.rank,
        )
        blocks.append(block)
        bounds += [min(steps), max(steps)]
    return Batch(blocks, (min(bounds), max(bounds)))


def _little_endian(typecode: str, items: list[Any]) -> bytes:
    packed = array(typecode, items)
    if sys.byteorder == "big":
        packed.byteswap()
    return packed.tobytes()
