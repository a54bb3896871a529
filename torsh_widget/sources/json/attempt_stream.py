"""One attempt of one rank, and the frames that it has yet to send."""

import secrets
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...protocol import frames
from ...protocol.content import Block, Body, Goodbye, Heartbeat, Hello, Plan, Reports
from ...protocol.folders import JournalName
from ...protocol.limits import MAX_SYSTEM_FIGURE
from ...records.translation import SYSTEM_FIGURES

_TYPES = "<i8", "<f8", "<f8"  # of steps, times and values
_BYTES_A_FRAME = 1 << 20
_HEARTBEAT_SECONDS = 1.0


class AttemptStream:
    """Packs one attempt's rows into frames. Times are Unix seconds on the receiver's monotonic clock."""

    def __init__(self, number: int, rank: int, world: int, hello: Hello) -> None:
        self.journal = JournalName(number, rank, world, secrets.randbits(63))
        self.plan, self.reports = Plan(), Reports()
        self.has_ended = False
        self._hello: Hello | None = hello
        self._frames: list[frames.Frame] = []
        self._count = 0
        self._warnings: list[str] | None = None
        self._rows: dict[tuple[bool, tuple[str, ...]], tuple[list[int], list[float], list[float]]] = {}
        self._bytes = 0
        self._sent_reports = self.reports
        self._system: dict[str, float] = {}
        self._step: int | None = None
        self._heard_at, self._heartbeat_at = hello.started, 0.0
        self._is_due = True

    def hear(self, now: float, node: str | None) -> None:
        self._heard_at, self._is_due = now, True
        if node is not None:
            self.plan.nodes = {self.journal.rank: node}

    def add(self, step: int, at: float, values: dict[str, float], *, is_provisional: bool = False) -> None:
        """A provisional row is replaced by any other of its step, and not averaged with it."""
        if (columns := self._rows.get(key := (is_provisional, tuple(values)))) is None:
            columns = self._rows[key] = [], [], []
            self._bytes += 4 * sum(map(len, values))
        columns[0].append(step)
        columns[1].append(at)
        columns[2].extend(values.values())
        self._step = step if self._step is None else max(self._step, step)
        self._bytes += 8 * len(values) + 32
        if self._bytes >= _BYTES_A_FRAME:
            self._pack()

    def note_system(self, values: dict[str, float]) -> None:
        self._system = {
            figure: values[name]
            for name, figure in SYSTEM_FIGURES.items()
            if 0 <= values.get(name, -1) <= MAX_SYSTEM_FIGURE
        }

    def end(self, now: float, error: str | None = None) -> None:
        if not self.has_ended:
            self._pack(pulse=self._heartbeat(now), goodbye=Goodbye(now, error))
            self.has_ended = True

    def frames(self, now: float, is_connected: bool) -> Iterator[frames.Frame]:
        """An open connection shows that the process is there, so it stands in for heartbeats."""
        wants_heartbeat = (is_connected or self._is_due) and now - self._heartbeat_at >= _HEARTBEAT_SECONDS
        if not self.has_ended and (wants_heartbeat or self._is_due):
            self._pack(pulse=self._heartbeat(now) if wants_heartbeat else None)
        made, self._frames = self._frames, []
        return iter(made)

    def _heartbeat(self, now: float) -> Heartbeat:
        self._heartbeat_at = now
        return Heartbeat(now, self._step, now - self._heard_at, system=self._system)

    def warn(self, text: str | None) -> None:
        """Only the first warning is kept."""
        if text and self._warnings is None:
            self._warnings = [text]

    def _pack(self, **news: Any) -> None:
        blocks = []
        for (is_provisional, row), columns in self._rows.items():
            steps, times, values = (np.array(*pair).tobytes() for pair in zip(columns, _TYPES, strict=True))
            blocks.append(Block(row, steps, times, values, is_provisional))
        every_step = [step for steps, _, _ in self._rows.values() for step in steps]
        me = self.journal
        body = Body(me.rank, me.world, me.attempt, blocks, self._hello, self.plan, **news)
        if self.reports != self._sent_reports:
            body.reports = self._sent_reports = self.reports
        if self._warnings:
            body.warnings, self._warnings = self._warnings, []
        span = (min(every_step), max(every_step)) if blocks else frames.NO_STEPS
        self._frames.append(frames.framed(me.stream, self._count, body, span))
        self._count += 1
        self._rows, self._bytes, self._hello, self._is_due = {}, 0, None, False
