"""The viewer's sockets: one SUB for every worker's live frames, and one ROUTER to ask for the rest."""

import itertools
import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import zmq
from zmq.utils import z85
from zmq.utils.monitor import parse_monitor_message

from ..errors import FormatError, KeyRefusedError, TorshWidgetError
from ..keys import Keys
from ..protocol import frames, replay

_ASK_AGAIN = 1.0  # after a request with no reply
_CHECK_IN = 1.0  # while live frames arrive
_POLL = 0.2  # while they do not, as when only the replay port is forwarded
_SILENT_AFTER = 3.0
_MOST_MESSAGES_AT_ONCE = 2000
_REFUSALS = (zmq.EVENT_HANDSHAKE_FAILED_AUTH, zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL)
_FAILURES_TO_BE_SURE = 3  # one failed handshake can be a worker that is closing


class Sink(Protocol):
    def take(self, frame: frames.Frame) -> None: ...

    def first_gap(self, stream: int, count: int) -> tuple[int, int]: ...

    def give_up(self, stream: int, first: int, last: int) -> None: ...


def check_address(address: str) -> str:
    match = re.fullmatch(r"(tcp://(?:\[[0-9a-fA-F:]+\]|\w[\w.\-]*):(\d{1,5}))/?", address.strip(), re.ASCII)
    if match is None or not 0 < int(match[2]) < 1 << 16:
        raise TorshWidgetError(f"{address!r} is not an address. It must look like 'tcp://HOST:PORT'.")
    return match[1]


@dataclass
class Peer:
    """One worker's address, and what is known of whatever answers there."""

    address: str
    route: bytes
    stream: int | None  # known beforehand if an endpoint file gave the address
    count: int = 0
    live_address: str | None = None
    asked_at: float = -math.inf
    answered_at: float = -math.inf
    published_at: float = -math.inf
    confirmed: int = 0  # the worker was told that no frame before this one is needed
    failed_handshakes: int = 0
    error: TorshWidgetError | None = None
    trouble: str | None = None

    def is_reachable(self, now: float) -> bool:
        return self.trouble is None and now - max(self.answered_at, self.published_at) < _SILENT_AFTER


class Subscriber:
    """Used by one thread only."""

    def __init__(self, keys: Keys, sink: Sink) -> None:
        self.peers: dict[str, Peer] = {}
        self.malformed = 0
        self._sink = sink
        self._routes = itertools.count()
        self._by_route: dict[bytes, Peer] = {}
        self._by_stream: dict[int, Peer] = {}
        self._context = zmq.Context()
        self._live, self._replay = self._socket(zmq.SUB, keys), self._socket(zmq.ROUTER, keys)
        self._live.subscribe(b"")
        self._replay.sndhwm = 2
        self._events = self._replay.get_monitor_socket()

    def _socket(self, kind: int, keys: Keys) -> zmq.Socket[bytes]:
        client: zmq.Socket[bytes] = self._context.socket(kind)
        client.curve_serverkey = zmq.curve_public(z85.encode(keys.server))
        client.curve_publickey = zmq.curve_public(z85.encode(keys.client))
        client.curve_secretkey = keys.client
        client.maxmsgsize = frames.MAX_FRAME_BYTES + 1024
        client.handshake_ivl = 5000
        client.reconnect_ivl_max = 1000
        client.linger = 0
        return client

    @property
    def sockets(self) -> list[zmq.Socket[bytes]]:
        return [self._live, self._replay, self._events]

    def connect(self, address: str, stream: int | None = None) -> None:
        if address in self.peers:
            self.disconnect(address)
        peer = Peer(address, b"worker%d" % next(self._routes), stream)
        self._replay.setsockopt(zmq.CONNECT_ROUTING_ID, peer.route)
        self._replay.ipv6 = self._live.ipv6 = "[" in address
        self._replay.connect(address)
        self.peers[address] = self._by_route[peer.route] = peer

    def disconnect(self, address: str) -> None:
        peer = self.peers.pop(address)
        del self._by_route[peer.route]
        self._by_stream = {stream: other for stream, other in self._by_stream.items() if other is not peer}
        self._unsubscribe(peer)
        with suppress(zmq.ZMQError):  # ZeroMQ forgets an address after a failed handshake
            self._replay.disconnect(address)

    def _unsubscribe(self, peer: Peer) -> None:
        if peer.live_address is not None:
            with suppress(zmq.ZMQError):
                self._live.disconnect(peer.live_address)
            peer.live_address = None

    def exchange(self) -> None:
        """Take what has arrived, and ask for what is missing. Never waits."""
        self._drain(self._live, self._on_published)
        self._drain(self._replay, self._on_reply)
        self._drain(self._events, self._on_event)
        now = time.monotonic()
        for peer in self.peers.values():
            self._ask(peer, now)

    def _drain(self, socket: zmq.Socket[bytes], handle: Callable[[list[bytes]], None]) -> None:
        for parts in _waiting_messages(socket):
            try:
                handle(parts)
            except FormatError:
                self.malformed += 1

    def _on_published(self, parts: list[bytes]) -> None:
        frame = frames.decode(parts[-1])
        if (peer := self._by_stream.get(frame.stream)) is not None:
            peer.count, peer.published_at = max(peer.count, frame.number + 1), time.monotonic()
            self._sink.take(frame)

    def _on_reply(self, parts: list[bytes]) -> None:
        peer = self._by_route.get(parts[0])
        if peer is None or len(parts) < 2:
            return
        try:
            reply = replay.decode(replay.Reply, parts[1])
        except frames.NewerFormatError as error:
            peer.error = error
            return
        if peer.stream not in (None, reply.stream):
            peer.trouble = f"Another worker now has the port of {peer.address}."
            return
        peer.stream, peer.count, peer.answered_at = (
            reply.stream,
            max(peer.count, reply.count),
            time.monotonic(),
        )
        peer.error, peer.trouble, peer.failed_handshakes = None, None, 0
        self._by_stream[reply.stream] = peer
        if peer.live_address is None and 0 < reply.publish_port < 1 << 16:
            peer.live_address = f"{peer.address.rpartition(':')[0]}:{reply.publish_port}"
            self._live.connect(peer.live_address)
        for part in parts[2:]:
            self._sink.take(frames.decode(part))
        if reply.first <= reply.through:
            self._sink.give_up(reply.stream, reply.first, reply.through)

    def _on_event(self, parts: list[bytes]) -> None:
        event = parse_monitor_message(parts)
        peer = self.peers.get(event["endpoint"].decode(errors="replace"))
        if peer is None:
            return
        if event["event"] == zmq.EVENT_CONNECT_RETRIED and not peer.failed_handshakes:
            peer.trouble = (
                f"Nothing answers at {peer.address}: the worker has not started, has ended, or listens "
                "only on its own host."
            )
        elif event["event"] == zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL:
            peer.error = TorshWidgetError(f"What listens at {peer.address} is not a torsh_widget worker.")
        elif event["event"] in _REFUSALS and peer.answered_at == -math.inf:
            peer.failed_handshakes += 1
            if peer.failed_handshakes >= _FAILURES_TO_BE_SURE or event["event"] == _REFUSALS[0]:
                peer.error = KeyRefusedError(
                    f"The worker at {peer.address} refused this key. Give both sides the same secret, in "
                    "TORSH_WIDGET_KEY or as key=, and check that the address is a worker's."
                )

    def _ask(self, peer: Peer, now: float) -> None:
        first, last = (0, -1) if peer.stream is None else self._sink.first_gap(peer.stream, peer.count)
        if peer.asked_at > peer.answered_at:
            pause = _ASK_AGAIN
        elif first <= last:
            pause = 0.0
        else:
            pause = _CHECK_IN if now - peer.published_at < _SILENT_AFTER else _POLL
        if now - peer.asked_at >= pause:
            peer.asked_at = now
            self._request(peer, first, last)

    def confirm(self, peer: Peer) -> None:
        """Tell a closing worker that everything has arrived, so that it need not linger."""
        if peer.confirmed < peer.count:
            peer.confirmed = peer.count
            self._request(peer, peer.count, -1)

    def _request(self, peer: Peer, first: int, last: int) -> None:
        self._replay.send_multipart(
            [peer.route, replay.Request(peer.stream, first, last).encode()], zmq.NOBLOCK
        )

    def close(self) -> None:
        self._context.destroy(linger=0)


def _waiting_messages(socket: zmq.Socket[bytes]) -> Iterator[list[bytes]]:
    with suppress(zmq.Again):
        for _ in range(_MOST_MESSAGES_AT_ONCE):
            yield socket.recv_multipart(zmq.NOBLOCK)


def wait_for_messages(subscriber: Subscriber | None, doorbell: int, seconds: float) -> bool:
    """Sleep until a socket has something or the time is up. True if the `doorbell` descriptor rang."""
    sockets = [doorbell, *(subscriber.sockets if subscriber else [])]
    return doorbell in zmq.select(sockets, [], [], seconds)[0]
