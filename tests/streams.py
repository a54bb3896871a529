"""Frames and journals with chosen contents and times, made with the package's own encoder."""

import numpy as np

from torsh_widget.protocol import frames
from torsh_widget.protocol.content import Block, Body, Goodbye, Heartbeat, Hello, Plan
from torsh_widget.protocol.folders import JournalName

EPOCH = 1_700_000_000.0


class Script:
    """One attempt of one rank, a frame a call."""

    def __init__(self, rank=0, world=1, attempt=0, *, name="job", started=EPOCH, config=None, **plan):
        self.journal = JournalName(attempt, rank, world, stream=1 + rank + 1000 * attempt)
        self.frames = []
        self._plan = Plan(**plan)
        self._add(hello=Hello(name, f"node{rank}", "host", started, config or {}), pulse=Heartbeat(started))

    def rows(self, steps, times=None, *, measured=False, **columns):
        steps = np.array(steps, "<i8")
        times = EPOCH + np.asarray(steps if times is None else times, "<f8")
        values = np.column_stack([np.broadcast_to(column, steps.shape) for column in columns.values()])
        block = Block(
            tuple(columns), steps.tobytes(), times.tobytes(), values.astype("<f8").tobytes(), measured
        )
        if self._plan.first_step is None:
            self._plan.first_step = int(steps[0])
        return self._add((int(steps.min()), int(steps.max())), blocks=[block])

    def pulse(self, **fields):
        return self._add(pulse=Heartbeat(EPOCH + len(self.frames), **fields))

    def checks(self, checks):
        self._add(frames.NO_STEPS, checks=checks)
        return self

    def goodbye(self, error=None):
        return self._add(goodbye=Goodbye(EPOCH, error))

    def _add(self, steps=frames.NO_STEPS, **news):
        me = self.journal
        body = Body(me.rank, me.world, me.attempt, plan=self._plan, **news)
        self.frames.append(frames.encode(me.stream, len(self.frames), body, steps))
        return self

    def write(self, folder, data=None):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / str(self.journal)
        path.write_bytes(b"".join(self.frames) if data is None else data)
        return path
