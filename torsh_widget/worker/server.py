"""A worker's sockets: PUB for live frames and ROUTER for replay, both behind CURVE."""

import os
import re
import socket
import time
from contextlib import suppress
from typing import NamedTuple

import zmq
from zmq.utils import z85

from ..errors import FormatError
from ..keys import Keys
from ..protocol import replay
from .spool import Spool

_LINGER_MS = 250
# What a stuck subscriber can make this process hold. It fetches the rest by replay.
_FRAMES_A_SUBSCRIBER = 32
_REPLIES_A_VIEWER = 4
_LARGEST_REQUEST = 4096
_VIEWER_PATIENCE = 3.0


class Bind(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 0

    @classmethod
    def parse(cls, text: str) -> "Bind":
        match = re.fullmatch(r"(?:tcp://)?(\[[0-9a-fA-F:]+\]|[\w.\-]+|\*)(?::(\d{1,5})|:\*)?", text.strip())
        if match is None or (port := int(match[2] or 0)) >= 1 << 16:
            raise ValueError(f"bind must look like 'tcp://HOST' or 'tcp://HOST:PORT', not {text!r}")
        return cls(match[1], port)


class Server:
    """Made by the training thread, then used only by the sender's."""

    def __init__(self, bind: Bind, keys: Keys, stream: int, spool: Spool) -> None:
        self._stream = stream
        self._spool = spool
        self._viewers: dict[bytes, tuple[float, int]] = {}  # when each last asked, and for what
        self._client_key = z85.decode(zmq.curve_public(z85.encode(keys.client)))
        self._listening: dict[int, os.stat_result] = {}  # by descriptor
        self._context = zmq.Context()
        try:
            # Without this check, CURVE lets in any client that knows the server's public key.
            self._doorman = self._context.socket(zmq.REP)
            self._doorman.bind("inproc://zeromq.zap.01")
            self._replay, port = self._listen(zmq.ROUTER, bind, keys, _REPLIES_A_VIEWER)
            self._live, self._live_port = self._listen(zmq.PUB, Bind(bind.host), keys, _FRAMES_A_SUBSCRIBER)
        except BaseException:
            self._context.destroy(linger=0)
            raise
        host = socket.gethostname() if bind.host in ("*", "0.0.0.0", "[::]") else bind.host
        self.address = f"tcp://{host}:{port}"

    def _listen(self, kind: int, bind: Bind, keys: Keys, queue: int) -> tuple[zmq.Socket[bytes], int]:
        listener: zmq.Socket[bytes] = self._context.socket(kind)
        listener.curve_server = True
        listener.curve_secretkey = keys.server
        listener.zap_domain = b"torsh_widget"
        listener.maxmsgsize = _LARGEST_REQUEST
        listener.sndhwm = queue
        listener.ipv6 = bind.host.startswith("[")
        # The port is opened here and handed to ZeroMQ, so that a forked child knows what to let go of.
        host = "0.0.0.0" if bind.host == "*" else bind.host.strip("[]")
        family = socket.AF_INET6 if listener.ipv6 else socket.AF_INET
        with socket.create_server((host, bind.port), family=family) as opened:
            opened.setblocking(False)
            host, port = opened.getsockname()[:2]
            listener.setsockopt(zmq.USE_FD, opened.fileno())
            listener.bind(f"tcp://[{host}]:{port}" if listener.ipv6 else f"tcp://{host}:{port}")
            descriptor = opened.detach()
        with suppress(OSError):  # not a file on Windows, which has no fork either
            self._listening[descriptor] = os.fstat(descriptor)
        return listener, port

    def release_in_child(self) -> None:
        """Close a forked child's copies of the ports, or they would stay open after the worker's end."""
        for descriptor, identity in self._listening.items():
            with suppress(OSError):
                if os.path.samestat(os.fstat(descriptor), identity):
                    os.close(descriptor)

    def register(self, poller: zmq.Poller) -> None:
        poller.register(self._doorman, zmq.POLLIN)
        poller.register(self._replay, zmq.POLLIN)

    def publish(self, frame: bytes) -> None:
        self._live.send(frame, zmq.NOBLOCK)

    def serve(self, ready: dict[object, int]) -> None:
        if self._doorman in ready:
            version, request_id, *_, mechanism, client_key = self._doorman.recv_multipart()
            status = b"200" if (mechanism, client_key) == (b"CURVE", self._client_key) else b"400"
            self._doorman.send_multipart([version, request_id, status, b"", b"", b""])
        if self._replay in ready:
            viewer, question, *_ = self._replay.recv_multipart()
            self._replay.send_multipart([viewer, *self._answer(viewer, question)], zmq.NOBLOCK)

    def _answer(self, viewer: bytes, question: bytes) -> list[bytes]:
        reply = replay.Reply(self._stream, self._spool.count, self._live_port)
        try:
            request = replay.decode(replay.Request, question)
        except FormatError:
            request = replay.Request()
        frames: list[bytes] = []
        first = max(request.first, 0) if request.stream == self._stream else 0
        self._viewers = self._recent_viewers() | {viewer: (time.monotonic(), first)}
        if request.stream == self._stream and first <= request.last:
            reply.first = first
            frames, reply.through = self._spool.read(first, request.last)
        return [reply.encode(), *frames]

    def _recent_viewers(self) -> dict[bytes, tuple[float, int]]:
        since = time.monotonic() - _VIEWER_PATIENCE
        return {viewer: asked for viewer, asked in self._viewers.items() if asked[0] > since}

    def last_request_for_more(self) -> float | None:
        """When a viewer that still lacks frames last asked for any."""
        lacking = (at for at, first in self._recent_viewers().values() if first < self._spool.count)
        return max(lacking, default=None)

    def close(self) -> None:
        self._context.destroy(linger=_LINGER_MS)
