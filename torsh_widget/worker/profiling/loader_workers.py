"""Sampling inside a loader's worker processes, which send their lines to the process that trains."""

import atexit
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import msgspec

from ...protocol.profile import IN_LOADER_WORKER
from ..health.frames import calls_of
from ..outbox import clock
from ..steps.sample import Sample
from .lines import fetching, line_of
from .pacer import Pacer

_SAMPLES_A_MESSAGE = 8
_LONGEST_HELD = 1.0
_MOST_BYTES = 1 << 14
_MOST_MESSAGES = 256  # that are read at a time

_Sent = list[tuple[float, float, str]]  # the clock is the same in all processes of a host
_decode = msgspec.msgpack.Decoder(_Sent).decode


@cache
def _channel() -> tuple[socket.socket, socket.socket]:
    """The ends for reading and for sending. They last as long as the process, as a loader's workers may."""
    ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    for end in ends:
        end.setblocking(False)
        atexit.register(end.close)
    return ends


def received() -> list[Sample]:
    samples: list[Sample] = []
    with suppress(OSError):
        for _ in range(_MOST_MESSAGES if _channel.cache_info().currsize else 0):
            sent = _decode(_channel()[0].recv(_MOST_BYTES))
            samples += [Sample(at, seconds, where, "data", IN_LOADER_WORKER) for at, seconds, where in sent]
    return samples


class SampledStart:
    """A `worker_init_fn` that starts a sampler and then calls the user's. It can be pickled."""

    def __init__(self, own: Callable[[int], object] | None, age: float) -> None:
        self._own, self._age, self._socket = own, age, _channel()[1]

    def __call__(self, worker: int) -> None:
        with suppress(Exception):  # as with no thread to spare: the loader matters more
            _WorkerSampler(self._socket, self._age).start()
        if self._own is not None:
            self._own(worker)


class _WorkerSampler:
    def __init__(self, to_parent: socket.socket, age: float) -> None:
        self._socket, self._pacer, self._sampled = to_parent, Pacer(age), threading.get_ident()
        self._held: _Sent = []

    def start(self) -> None:
        from multiprocessing.util import Finalize

        self._socket.setblocking(False)
        threading.Thread(target=self._run, name="torsh_widget sampler", daemon=True).start()
        Finalize(None, self._send, exitpriority=0)

    def _run(self) -> None:
        with suppress(Exception):
            before = clock()
            while self._pacer.wait():
                calls, now = calls_of(self._sampled), clock()
                if where := line_of(fetching(calls)):
                    self._held.append((now, now - before, where))
                if (held := self._held) and (
                    len(held) >= _SAMPLES_A_MESSAGE or now - held[0][0] > _LONGEST_HELD
                ):
                    self._send()
                before = now

    def _send(self) -> None:
        held, self._held = self._held, []
        with suppress(OSError):  # nobody reads them
            self._socket.send(msgspec.msgpack.encode(held))
