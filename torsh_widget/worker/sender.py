"""The background thread: it journals and publishes each batch, and serves replay."""

import socket
import threading
import time
from collections import deque
from contextlib import suppress

import zmq

from ..errors import FormatError
from ..protocol import frames
from ..protocol.content import Goodbye
from .framer import Framer, News
from .neighbours import Neighbours
from .outbox import Outbox
from .server import Server
from .spool import Spool
from .trouble import Trouble

FLUSH_INTERVAL = 0.1
_LONGEST_WAIT = 5.0  # of `flush` and `close`, should the disk hang
_DEVICE_WAIT = 2.0
_VIEWER_WAIT = 2.0
_VIEWER_SILENCE = 0.5


class Sender:
    def __init__(
        self,
        stream: int,
        framer: Framer,
        outbox: Outbox,
        spool: Spool,
        server: Server | None,
        neighbours: Neighbours,
        trouble: Trouble,
    ) -> None:
        self._stream = stream
        self._framer = framer
        self._outbox = outbox
        self._spool = spool
        self._server = server
        self._neighbours = neighbours
        self._trouble = trouble
        self._flushes: deque[threading.Event] = deque()
        self._goodbye: Goodbye | None = None
        self._bell, self._ear = socket.socketpair()
        self._bell.setblocking(False)
        self._poller = zmq.Poller()
        self._poller.register(self._ear.fileno(), zmq.POLLIN)
        if server is not None:
            server.register(self._poller)
        self._thread = threading.Thread(target=self._run, name="torsh_widget sender", daemon=True)

    def start(self, first: News) -> None:
        self._send(first)
        self._thread.start()

    def flush(self) -> None:
        if self._goodbye is None:
            done = threading.Event()
            self._flushes.append(done)
            self._ring()
            if not done.wait(_LONGEST_WAIT):
                self._trouble.warn("slow flush", "the disk does not answer, so flush() stopped waiting")

    def stop(self, goodbye: Goodbye) -> None:
        """Ask the thread to send what is left and end. The first goodbye counts."""
        self._goodbye = self._goodbye or goodbye
        self._ring()

    def join(self) -> None:
        self._thread.join(_LONGEST_WAIT)
        if self._thread.is_alive():
            self._trouble.warn("slow close", "the disk does not answer, so the last values may be lost")

    @property
    def has_ended(self) -> bool:
        return not self._thread.is_alive()

    def release_in_child(self) -> None:
        if self._server is not None:
            self._server.release_in_child()

    def _ring(self) -> None:
        with suppress(OSError):
            self._bell.send(b"\0")

    def _run(self) -> None:
        while self._goodbye is None:
            try:
                self._neighbours.search()
                for descriptor in self._neighbours.descriptors:
                    self._poller.register(descriptor, zmq.POLLIN)
                self._serve_until(time.monotonic() + FLUSH_INTERVAL)
                self._send_queued(wait_for_device=bool(self._flushes))
            except Exception as error:  # the thread must outlive any one bad batch
                self._trouble.unexpected("sending metrics", error)
                time.sleep(FLUSH_INTERVAL)
        try:
            self._say_goodbye(self._goodbye)
        except Exception as error:
            self._trouble.unexpected("closing the run", error)
        finally:
            self._release()

    def _serve_until(self, deadline: float) -> None:
        """Answer viewers until the deadline, or until the training thread rings or a neighbour exits."""
        while (left := deadline - time.monotonic()) > 0:
            ready = dict(self._poller.poll(int(left * 1000) + 1))
            if self._server is not None and ready:
                self._server.serve(ready)
            if exited := self._neighbours.descriptors.keys() & ready.keys():
                for descriptor in exited:
                    self._poller.unregister(descriptor)
                    self._neighbours.note_exit(descriptor)
                return
            if self._ear.fileno() in ready:
                self._ear.recv(4096)
                return

    def _send_queued(self, *, wait_for_device: bool) -> None:
        waiting = [self._flushes.popleft() for _ in range(len(self._flushes))]
        deadline = time.monotonic() + _DEVICE_WAIT * wait_for_device
        try:
            while True:
                for news in self._framer.news():
                    self._send_or_drop(news)
                if not self._outbox.awaits_device or time.monotonic() >= deadline:
                    return
                time.sleep(0.002)
        finally:
            for done in waiting:
                done.set()

    def _send_or_drop(self, news: News) -> None:
        try:
            self._send(news)
        except FormatError as error:
            self._outbox.dropped += sum(len(block.times) // 8 for block in news[0].blocks)
            self._trouble.warn("oversized", f"one call logged too much, so some values are dropped. {error}")

    def _send(self, news: News) -> None:
        frame = frames.encode(self._stream, self._spool.count, *news)
        self._spool.append(frame)
        if self._server is not None:
            self._server.publish(frame)

    def _say_goodbye(self, goodbye: Goodbye) -> None:
        try:
            self._send_queued(wait_for_device=True)
        finally:
            self._outbox.abandon_deferred()
            self._send(self._framer.last(goodbye))
        # A viewer with no access to the journal gets a moment to fetch what it lacks.
        began = time.monotonic()
        while self._server is not None and (asked := self._server.last_request_for_more()) is not None:
            now = time.monotonic()
            if now > min(began + _VIEWER_WAIT, max(asked, began) + _VIEWER_SILENCE):
                return
            self._serve_until(now + 0.005)

    def _release(self) -> None:
        self._spool.close()
        self._neighbours.close()
        if self._server is not None:
            self._server.close()
        self._bell.close()
        self._ear.close()
        while self._flushes:
            self._flushes.popleft().set()
