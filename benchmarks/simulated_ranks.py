"""A synchronous job of many ranks in one thread. Each has its own encrypted connection to a relay."""

import time
from collections.abc import Iterator

import numpy as np
import zmq
from numpy.typing import NDArray

from torsh_widget import metric_names as names
from torsh_widget.protocol import frames, relay
from torsh_widget.protocol.content import Block, Body, Goodbye, Heartbeat, Hello, Plan
from torsh_widget.transport import curve
from torsh_widget.transport.descriptors import open_file_limit
from torsh_widget.transport.keys import Keys
from torsh_widget.worker.profiling.windows import shortest_window
from torsh_widget.worker.sending.bodies import HEARTBEAT_INTERVAL
from torsh_widget.worker.sending.sender import flush_interval

from .long_runs import USUAL
from .sampled_lines import window

RUN = "cluster"
METRICS = tuple(USUAL)
STEPS_A_SECOND = 10
SLOW_FROM = 10
_RANKS_A_HOST = 8
_RESEND_AFTER = 5.0


def slow_rank(world: int) -> int:
    return world * 2 // 3


def logged(world: int, steps: int) -> NDArray[np.float64]:
    """Steps by ranks by `METRICS`. One rank takes 25 ms longer to load its data, and the others wait."""
    random = np.random.default_rng(0)

    def noisy(value: float | NDArray[np.float64]) -> NDArray[np.float64]:
        return value * random.uniform(0.98, 1.02, (steps, world))

    data, compute = noisy(5.0), noisy(65.0)
    data[SLOW_FROM:, slow_rank(world)] += 25
    step = (data + compute).max(axis=1, keepdims=True) + noisy(4.0)
    columns = {
        names.LOSS: noisy(0.3 + 2 * np.exp(-np.arange(steps)[:, None] / 300)),
        names.LEARNING_RATE: np.full(step.shape, 0.001),
        names.GRADIENT_NORM: noisy(1.0),
        names.STEP_TIME: step,
        names.THROUGHPUT: 32_000 / step,
        names.DATA_TIME: data,
        names.COMPUTE_TIME: compute,
        names.WAIT_TIME: step - data - compute,
    }
    return np.stack([columns[name] for name in METRICS], axis=-1)


class _Rank:
    """As a worker does, it keeps one push in flight, and sends on from the frame that the relay asks for."""

    def __init__(self, rank: int, world: int, socket: zmq.Socket[bytes], values: NDArray[np.float64]) -> None:
        self.socket = socket
        self.has_ended = False
        self._rank, self._world, self._values = rank, world, values
        self._frames: list[bytes] = []
        self._step = self._sampled = 0
        self._next_pulse = 0.0
        self._began = time.time()
        self._have: int | None = None
        self._sent_at: float | None = None
        host = f"host{rank // _RANKS_A_HOST}"
        self._add(Body(rank, world, hello=Hello(RUN, f"{host}:{rank}", host, self._began)), frames.NO_STEPS)

    @property
    def is_confirmed(self) -> bool:
        return self._have == len(self._frames)

    def flush(self, steps_done: int, first_step_at: float) -> None:
        first, stop = self._step, min(steps_done, len(self._values))
        if first < stop:
            times = first_step_at + np.arange(first, stop) / STEPS_A_SECOND
            block = Block(METRICS, first, times.tobytes(), self._values[first:stop].tobytes())
            self._step, self.has_ended = stop, stop == len(self._values)
            self._add(Body(self._rank, self._world, blocks=[block]), (first, stop - 1))
        if stop - self._sampled >= shortest_window(self._world) * STEPS_A_SECOND and not self.has_ended:
            sums = dict(zip(METRICS, self._values[self._sampled : stop].sum(axis=0), strict=True))
            spent = (sums[name] for name in (names.DATA_TIME, names.COMPUTE_TIME, names.WAIT_TIME))
            lines, self._sampled = window(self._sampled, stop - 1, time.time(), *spent), stop
            self._add(Body(self._rank, self._world, profile=[lines]), frames.NO_STEPS)

    def _add(self, body: Body, steps: tuple[int, int]) -> None:
        now = time.time()
        if now >= self._next_pulse or self.has_ended:
            # A real worker's flushes are never early, and these may be by a tick.
            self._next_pulse = now + 0.9 * HEARTBEAT_INTERVAL
            system = {names.MEMORY: 900.0 + self._rank % 50, names.CPU_PERCENT: 90 + now % 10}
            body.pulse = Heartbeat(now, self._step or None, idle=now % 0.1, phase="forward", system=system)
            body.plan = Plan(first_step=0, total_steps=len(self._values))
        body.goodbye = Goodbye(now) if self.has_ended else None
        self._frames.append(frames.encode(self._rank + 1, len(self._frames), body, steps))

    def talk(self) -> None:
        for answer, *_ in curve.waiting_messages(self.socket):
            if not isinstance(ack := relay.decode(answer), relay.Ack):
                raise RuntimeError(f"The relay answered rank {self._rank} with {ack}")
            self._have, self._sent_at = ack.have, None
        now = time.time()
        if self.is_confirmed or (self._sent_at is not None and now < self._sent_at + _RESEND_AFTER):
            return
        count = len(self._frames)
        first, stop = (0, 0) if self._have is None else (self._have, count)
        push = relay.Push(
            folder=RUN,
            stream=self._rank + 1,
            rank=self._rank,
            world=self._world,
            age=now - self._began,
            count=count,
            first=first,
            through=stop - 1,
            journal_version=frames.JOURNAL_VERSION,
        )
        self.socket.send_multipart([push.encode(), b"".join(self._frames[first:stop])])
        self._sent_at = now


class SimulatedJob:
    def __init__(self, world: int, steps: int, address: str, secret: str) -> None:
        wanted = 2 * world + 256  # a connection and a mailbox a socket
        if (limit := open_file_limit(wanted)) < wanted:
            raise RuntimeError(f"{world:,} ranks need {wanted:,} open files, and the limit is {limit:,}.")
        self.first_step_at = time.time()
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._context.set(zmq.MAX_SOCKETS, world + 16)
        keys, values = Keys.derive(secret), logged(world, steps)
        self._ranks = [
            _Rank(rank, world, curve.client(self._context, zmq.DEALER, keys), values[:, rank])
            for rank in range(world)
        ]
        for rank in self._ranks:
            rank.socket.connect(address)

    def settle(self) -> bool:
        """Whether the relay has confirmed every frame so far."""
        for rank in self._ranks:
            rank.talk()
        return all(rank.is_confirmed for rank in self._ranks)

    def train(self) -> Iterator[float]:
        """Gives the seconds since the first step, whenever no rank is due. Ranks flush evenly spread."""
        self.first_step_at, world, turn = time.time(), len(self._ranks), 0
        gap, running = flush_interval(world) / world, set(self._ranks)
        while running:
            seconds = time.time() - self.first_step_at
            turn = max(turn, int(seconds / gap) - world)  # a late rank flushes once, not for each time missed
            while turn * gap <= seconds:
                rank, turn = self._ranks[turn % world], turn + 1
                rank.flush(int(seconds * STEPS_A_SECOND), self.first_step_at)
                rank.talk()
                if rank.has_ended:
                    running.discard(rank)
            yield seconds

    def close(self) -> None:
        self._context.destroy(linger=0)
