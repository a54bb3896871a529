"""Long runs, written quickly: as journals, by encoding frames, and as TensorBoard's event file."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from torsh_widget import metric_names as names
from torsh_widget.protocol import frames
from torsh_widget.protocol.compactor import Compactor
from torsh_widget.protocol.content import Block, Body, Goodbye, Heartbeat, Hello, Plan
from torsh_widget.protocol.folders import JournalName

# Each of these fills a panel or feeds a finding, so none is left unread.
USUAL = {
    names.LOSS: 2.0,
    names.LEARNING_RATE: 0.001,
    names.GRADIENT_NORM: 1.0,
    names.STEP_TIME: 10.0,
    names.THROUGHPUT: 3200.0,
    names.DATA_TIME: 1.0,
    names.COMPUTE_TIME: 7.0,
    names.WAIT_TIME: 2.0,
}
SPIKES = 20
STEPS_A_SECOND = 100
STARTED = 1_700_000_000.0
PIECE = 100_000


def spike_steps(steps: int) -> NDArray[np.int64]:
    return np.arange(SPIKES) * (steps // SPIKES) + steps // 37


def values(rank: int, first: int, stop: int, steps: int) -> NDArray[np.float64]:
    """Steps by metrics, of a run that is `steps` long."""
    noise = np.random.default_rng([rank, first]).uniform(0.98, 1.02, (stop - first, len(USUAL)))
    noise[np.isin(np.arange(first, stop), spike_steps(steps)), 0] *= 10
    return noise * list(USUAL.values())


class Worker:
    """One rank's frames, with a heartbeat each second as a real one has."""

    def __init__(self, rank: int, world: int, steps: int) -> None:
        self.journal = JournalName(0, rank, world, stream=rank + 1)
        self.step = 0
        self._steps = steps
        self._number = 0

    def _frame(self, body: Body, steps: tuple[int, int] = frames.NO_STEPS) -> bytes:
        self._number += 1
        return frames.encode(self.journal.stream, self._number - 1, body, steps)

    def _body(self) -> Body:
        return Body(self.journal.rank, self.journal.world)

    def hello(self) -> bytes:
        body = self._body()
        body.hello, body.pulse = Hello("job", f"node{self.journal.rank}", "host", STARTED), Heartbeat(STARTED)
        body.plan = Plan(first_step=0)
        return self._frame(body)

    def train(self, steps: int, rows_a_frame: int) -> Iterator[bytes]:
        begin, end = self.step, self.step + steps
        for first in range(begin, end, PIECE):
            table = values(self.journal.rank, first, min(first + PIECE, end), self._steps)
            times = STARTED + np.arange(first, first + len(table)) / STEPS_A_SECOND
            for row in range(0, len(table), rows_a_frame):
                rows, body, step = slice(row, row + rows_a_frame), self._body(), self.step
                body.blocks = [Block(tuple(USUAL), step, times[rows].tobytes(), table[rows].tobytes())]
                self.step += len(times[rows])
                if self.step // STEPS_A_SECOND > step // STEPS_A_SECOND:
                    system = {names.CPU_PERCENT: 99.0, names.MEMORY: 900.0}
                    body.pulse = Heartbeat(float(times[rows][-1]), self.step - 1, system=system)
                    body.plan = Plan(first_step=0)
                yield self._frame(body, (step, self.step - 1))

    def goodbye(self) -> bytes:
        body = self._body()
        body.goodbye = Goodbye(STARTED + self.step / STEPS_A_SECOND)
        return self._frame(body)


def write_journals(folder: Path, ranks: int, steps: int, rows_a_frame: int, *, ended: bool) -> list[Worker]:
    folder.mkdir()
    workers = [Worker(rank, ranks, steps) for rank in range(ranks)]
    for worker in workers:
        with (folder / str(worker.journal)).open("wb") as file:
            made = chain([worker.hello()], worker.train(steps, rows_a_frame))
            compact = Compactor().compact
            file.writelines(compact(frames.decode(frame)) for frame in made)
            file.write(compact(frames.decode(worker.goodbye())) if ended else b"")
    return workers


def write_events(folder: Path, steps: int) -> None:
    """Rank 0's values as `SummaryWriter.add_scalar` stores them: an event a value."""
    from google_crc32c import value as crc32c
    from tensorboard.compat.proto.event_pb2 import Event

    def checksum(data: bytes) -> bytes:
        crc = crc32c(data)
        return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")

    heads = [size.to_bytes(8, "little") + checksum(size.to_bytes(8, "little")) for size in range(256)]

    def record(event: Event) -> bytes:
        data: bytes = event.SerializeToString()
        return heads[len(data)] + data + checksum(data)

    events = [Event() for _ in USUAL]
    scalars = [event.summary.value.add(tag=tag) for event, tag in zip(events, USUAL, strict=True)]
    folder.mkdir()
    with (folder / f"events.out.tfevents.{STARTED:.0f}.host").open("wb") as file:
        file.write(record(Event(wall_time=STARTED, file_version="brain.Event:2")))
        for first in range(0, steps, PIECE):
            for step, row in enumerate(values(0, first, min(first + PIECE, steps), steps).tolist(), first):
                for event, scalar, value in zip(events, scalars, row, strict=True):
                    event.wall_time, event.step = STARTED + step / STEPS_A_SECOND, step
                    scalar.simple_value = value
                    file.write(record(event))
