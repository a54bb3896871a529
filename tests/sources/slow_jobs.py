"""Journals of jobs whose frames hold a row or a heartbeat each, with all that interrupts such a routine."""

import os
import random
import struct

from torsh_widget.protocol import frames
from torsh_widget.protocol.compactor import Compactor
from torsh_widget.protocol.content import Block, Body, Goodbye, Heartbeat, Hello, Plan, Reports
from torsh_widget.protocol.folders import JournalName

from ..streams import EPOCH

MEASURED = ("batch_time_ms", "data_time_ms", "communication_time_ms", "samples")
ODD_VALUES = [float("nan"), float("inf"), -0.0, struct.unpack("<d", frames.MAGIC * 2)[0]]


def packed(code, numbers):
    return struct.pack(f"<{len(numbers)}{code}", *numbers)


class SlowJob:
    """One attempt of one rank. `oddness` is the chance of each kind of surprise at a step."""

    def __init__(self, seed, *, rank=0, world=1, attempt=0, first_step=0, oddness=0.0, version=1):
        self.journal = JournalName(attempt, rank, world, stream=1 + rank + 1000 * attempt)
        self.frames, self.stored, self.losses = [], [], {}  # the frames as sent, and as in the journal
        self._compact = Compactor().compact if version == 2 else lambda frame: frame.data
        self.random, self.oddness = random.Random(seed), oddness
        self.step, self.now = first_step, EPOCH + 1e6 * attempt
        self.plan = Plan(first_step, total_steps=100_000)
        self.add(hello=Hello("job", f"node{rank}", "host", self.now), plan=self.plan)

    def add(self, steps=frames.NO_STEPS, **news):
        me = self.journal
        body = Body(me.rank, me.world, me.attempt, **news)
        self.frames.append(frames.encode(me.stream, len(self.frames), body, steps))
        self.stored.append(self._compact(frames.decode(self.frames[-1])))

    def heartbeat(self, idle=None, **fields):
        self.now += 1 + self.random.random() / 10
        system = {"cpu_percent": 100 * self.random.random(), "memory_mb": 900 + len(self.frames) / 7}
        phase = self.random.choice(["forward", "loading", "backward", None])
        idle = self.random.random() if idle is None else idle
        return Heartbeat(self.now, self.step, idle, phase, **{"system": system, **fields})

    def block(self, names, steps, *, measured=False, rank=None, values=None):
        values = values or [self.random.uniform(100, 200) for _ in range(len(names) * len(steps))]
        is_run = steps == list(range(steps[0], steps[0] + len(steps)))
        times = packed("d", [self.now] * len(steps))
        return Block(
            names, steps[0] if is_run else packed("q", steps), times, packed("d", values), measured, rank
        )

    def surprises(self):
        return self.random.random() < self.oddness

    def train(self, count, rows_a_frame=1):
        for _ in range(count):
            self.add(plan=self.plan, pulse=self.heartbeat())
            steps = list(range(self.step, self.step + rows_a_frame))
            losses = [
                self.random.choice(ODD_VALUES) if self.surprises() else self.random.random() for _ in steps
            ]
            self.losses.update(zip(steps, losses, strict=True))
            blocks = [self.block(("loss",), steps, values=losses), self.block(MEASURED, steps, measured=True)]
            news = {"pulse": self.heartbeat(), "plan": self.plan} if self.random.random() < 0.3 else {}
            self.add((steps[0], steps[-1]), blocks=blocks, **news)
            self.step += rows_a_frame
            self.surprise()
        return self

    def surprise(self):
        if self.surprises():
            late = [self.step - 1, max(self.step - 50, self.plan.first_step)]
            self.add((min(late), max(late)), blocks=[self.block(("val_loss",), late)])
        if self.surprises():
            other = self.block(("loss",), [self.step], rank=self.random.choice([self.journal.rank, 9]))
            self.add((self.step, self.step), blocks=[other])
        if self.surprises():
            for idle in range(self.random.choice([3, 90])):
                stack = [f"train.py:{self.random.choice([7, 7, 7, 8])} in load"] if idle > 1 else []
                self.add(plan=self.plan, pulse=self.heartbeat(idle + 0.5, stack=stack))
        if self.surprises():
            self.plan = Plan(
                self.plan.first_step, 100_000 + self.step, epoch_start=(self.step // 9, self.step)
            )
        if self.surprises():
            self.add(warnings=[f"warning {self.step}"], reports=Reports(health=f"at {self.step}"))
        if self.surprises():
            self.now += self.random.choice([100, 5000])

    def write(self, folder, *, has_ended=True):
        if has_ended:
            self.add(goodbye=Goodbye(self.now))
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / str(self.journal)
        path.write_bytes(b"".join(self.stored))
        if has_ended:  # long ago, so that no other rank is awaited any more
            os.utime(path, (EPOCH, EPOCH))
        return path
