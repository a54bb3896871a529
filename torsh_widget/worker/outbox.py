"""The bounded queue between the training thread and the sender, and the packing of its rows."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress, cycle
from struct import pack
from typing import Any, NamedTuple

from ..protocol.content import Block
from ..protocol.frames import NO_STEPS
from ..protocol.limits import MAX_NAME_CHARS, refused_names
from ..protocol.profile import ProfileWindow
from .values.flatten import Deferred, as_text
from .values.notes import NoteQueue
from .warn_once import WarnOnce

clock = time.perf_counter

_CAPACITY = 4_000_000  # in values, with each row's own overhead counted in
_CROWDED = _CAPACITY // 4
_ROW_OVERHEAD = 6
_MOST_DEFERRED = 20_000
_VALUES_A_FRAME = 200_000
_MOST_REMEMBERED = 64


class RowOrigin(NamedTuple):
    """Where a row comes from. A logged value replaces a measured one."""

    measured: bool = False
    rank: int | None = None


LOGGED, MEASURED = RowOrigin(), RowOrigin(measured=True)

PackedRows = tuple[list[Block], tuple[int, int]]  # a frame's blocks, and their lowest and highest step
_Kind = tuple[Any, ...]  # of rows that can share a block: their origin, then their names as given
_Columns = tuple[list[int], list[float], list[float]]  # steps, times and values


class _StoredNames(NamedTuple):
    names: tuple[str, ...]  # without those that readers would refuse
    kept: list[bool]  # for each name as given
    weight: int  # in a frame


class Outbox:
    """Queues rows for the sender. It takes no lock: each counter has one writer, and a deque is safe."""

    def __init__(self, warner: WarnOnce) -> None:
        self.dropped = 0
        self.warner = warner
        self.notes = NoteQueue(warner)
        self.profile: deque[ProfileWindow] = deque(maxlen=_MOST_DEFERRED)
        # Four items a row. A tuple a row would keep the garbage collector busy.
        self._rows: deque[Any] = deque()
        self._deferred: deque[tuple[int, float, Deferred, RowOrigin]] = deque()
        self._stored_names: dict[_Kind, _StoredNames] = {}
        self._metrics: set[str] = set()
        self._queued = self._taken = 0
        self._capacity, self._crowded = _CAPACITY, _CROWDED
        # This hands the GIL to the sender's thread, without waiting for it.
        self._let_sender_work: Callable[[], None] = partial(time.sleep, 0)
        self._why_shut: str | None = None
        # Times follow the monotonic clock from here on, whatever happens to the wall clock.
        self.unix_offset = time.time() - clock()

    def put(self, step: int, at: float, values: dict[str, float], origin: RowOrigin) -> None:
        if (waiting := self._queued - self._taken) < self._capacity:
            self._queued += len(values) + _ROW_OVERHEAD
            self._rows.extend((step, at, values, origin))
            if waiting > self._crowded:
                self._let_sender_work()
        else:
            self.refuse()

    def put_deferred(self, step: int, at: float, values: Deferred, origin: RowOrigin) -> None:
        if self._capacity > 0 and len(self._deferred) < _MOST_DEFERRED:
            self._deferred.append((step, at, values, origin))
        else:
            self.refuse()

    def note_news(self) -> None:
        """Something other than a row is to be sent, which a sender without a thread has to be told."""
        if self._crowded < 0:
            self._let_sender_work()

    def call_after_each_row(self, send: Callable[[], None]) -> None:
        """For a sender that has no thread of its own."""
        self._crowded, self._let_sender_work = -1, send

    def shut(self, warning: str | None) -> None:
        """Discard rows from now on, with one warning if there is one to give."""
        self._capacity, self._why_shut = -sys.maxsize, warning

    @property
    def discards_silently(self) -> bool:
        return self._capacity < 0 and self._why_shut is None

    def refuse(self) -> None:
        if self._capacity > 0:
            self.dropped += 1
            self.warner.warn("full", "values come faster than they can be stored, so some are dropped")
        elif self._why_shut is not None:
            self.warner.warn("shut", self._why_shut)

    @property
    def awaits_device(self) -> bool:
        return bool(self._deferred or self.notes.waiting)

    def abandon_deferred(self) -> None:
        self.dropped += len(self._deferred)
        self._deferred.clear()

    def take(self) -> Iterator[PackedRows]:
        """What was queued so far, a frame's worth at a time."""
        groups: dict[_Kind, _Columns] = {}
        weight, offset = 0, self.unix_offset
        for step, at, values, origin in self._take_rows():
            kind = (origin, *values)
            if (columns := groups.get(kind)) is None:
                columns = groups[kind] = [], [], []
                weight += self._names_of(kind).weight
            columns[0].append(step)
            columns[1].append(at + offset)
            columns[2].extend(values.values())
            weight += len(kind) + 1
            if weight >= _VALUES_A_FRAME:
                yield self._pack(groups)
                groups, weight = {}, 0
        if groups:
            yield self._pack(groups)

    def _take_rows(self) -> Iterator[tuple[int, float, dict[str, float], RowOrigin]]:
        queued, take = self._queued, self._rows.popleft
        for _ in range(len(self._rows) // 4):
            yield take(), take(), take(), take()
        self._taken = queued
        while self._deferred:
            step, at, deferred, origin = self._deferred[0]
            try:
                if not deferred.ready():
                    return
                values = deferred.result()
            except Exception as error:  # a device in a failed state raises on every call
                self.warner.unexpected("reading a value from its device", error)
                self.dropped += 1
                values = {}
            self._deferred.popleft()
            if values:
                yield step, at, values, origin

    def _names_of(self, kind: _Kind) -> _StoredNames:
        if (known := self._stored_names.get(kind)) is not None:
            return known
        if len(self._stored_names) >= _MOST_REMEMBERED:
            self._stored_names.clear()
        given = [as_text(name) for name in kind[1:]]
        refused = refused_names(given, self._metrics, measured=kind[0].measured)
        self._warn_of(refused)
        kept = [name not in refused for name in given]
        names = tuple(compress(given, kept))
        self._metrics.update(names)
        known = _StoredNames(names, kept, sum(map(len, names)) // 2)
        if all(type(name) is str for name in kind[1:]):  # 1, 1.0 and True are one key, but three names
            self._stored_names[kind] = known
        return known

    def _warn_of(self, refused: dict[str, str]) -> None:
        if any(len(name) > MAX_NAME_CHARS for name in refused):
            self.warner.warn("long name", f"a name of over {MAX_NAME_CHARS:,} characters was not logged")
        if (extra := next((name for name in refused if len(name) <= MAX_NAME_CHARS), None)) is not None:
            self.warner.warn(
                "many metrics",
                f"{extra!r:.80} and later new names are not recorded: they are {refused[extra]}. Earlier "
                "names, the loss and the timings still are. Keep ids and the like out of the names",
                in_run=True,
            )

    def _pack(self, groups: dict[_Kind, _Columns]) -> PackedRows:
        blocks: list[Block] = []
        bounds: list[int] = []
        for kind, (steps, times, values) in groups.items():
            (names, kept, _), first, rows = self._names_of(kind), steps[0], len(steps)
            if len(names) * rows < len(values):
                values = list(compress(values, cycle(kept)))
            if steps == [*range(first, first + rows)]:
                numbers: int | bytes = first
                bounds += first, steps[-1]
            else:
                numbers = pack(f"<{rows}q", *steps)
                bounds += min(steps), max(steps)
            if names:
                arrays = pack(f"<{rows}d", *times), pack(f"<{len(values)}d", *values)
                blocks.append(Block(names, numbers, *arrays, *kind[0]))
        return blocks, (min(bounds), max(bounds)) if blocks else NO_STEPS
