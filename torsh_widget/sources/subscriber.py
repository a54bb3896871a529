"""The viewer's sockets: one SUB for every worker's live frames, and one ROUTER to ask for the rest."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Protocol

import zmq
from zmq.utils import z85
from zmq.utils.monitor import parse_monitor_message

from ..errors import FormatError, TorshWidgetError
from ..history.store import History
from ..keys import Keys
from ..protocol import frames, replay
from .handshake import Handshakes, spellings
from .peer import Peer

ASK_INTERVAL = 0.2  # call `exchange` at least this often
_MOST_MESSAGES_AT_ONCE = 2000
_EVENTS = (
    zmq.EVENT_CONNECTED | zmq.EVENT_CONNECT_RETRIED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
)


class Sink(Protocol):
    history: History

    def take(self, frame: frames.Frame) -> None: ...

    def first_gap(self, stream: int, count: int) -> tuple[int, int]: ...

    def give_up(self, stream: int, first: int, last: int) -> None: ...


class Subscriber:
    """Used by one thread only."""

    def __init__(self, keys: Keys, sink: Sink) -> None:
        self.peers: dict[str, Peer] = {}
        self._sink = sink
        self._routes = itertools.count()
        self._by_route: dict[bytes, Peer] = {}
        self._by_stream: dict[int, Peer] = {}
        self._by_spelling: dict[str, Peer] = {}
        self._asked_all_at = 0.0
        self._has_news = False
        self._context = zmq.Context()
        try:
            self._live, self._replay = self._socket(zmq.SUB, keys), self._socket(zmq.ROUTER, keys)
            self._live.subscribe(b"")
            self._replay.sndhwm = 2
            self._events = self._replay.get_monitor_socket(_EVENTS)
        except BaseException:
            self.close()
            raise

    def _socket(self, kind: int, keys: Keys) -> zmq.Socket[bytes]:
        client: zmq.Socket[bytes] = self._context.socket(kind)
        client.curve_serverkey = zmq.curve_public(z85.encode(keys.server))
        client.curve_publickey = zmq.curve_public(z85.encode(keys.client))
        client.curve_secretkey = keys.client
        client.maxmsgsize = frames.MAX_FRAME_BYTES + 1024
        client.handshake_ivl = 5000
        client.reconnect_ivl_max = 1000
        # Without this, a host that lost its power leaves a connection that is never dialled again.
        client.tcp_keepalive = 1
        client.tcp_keepalive_idle = client.tcp_keepalive_intvl = 10
        client.linger = 0
        return client

    @property
    def sockets(self) -> list[zmq.Socket[bytes]]:
        return [self._live, self._replay, self._events]

    def connect(self, address: str, expected: int | None = None) -> None:
        if address in self.peers:
            self.disconnect(self.peers[address])
        peer = Peer(address, b"worker%d" % next(self._routes), expected, Handshakes(address))
        self._replay.setsockopt(zmq.CONNECT_ROUTING_ID, peer.route)
        self._replay.ipv6 = "[" in address
        self._replay.connect(address)
        self.peers[address] = self._by_route[peer.route] = peer
        self._by_spelling |= dict.fromkeys(spellings(address), peer)
        self._ask(peer)

    def disconnect(self, peer: Peer) -> None:
        del self.peers[peer.address], self._by_route[peer.route]
        self._by_spelling = {name: other for name, other in self._by_spelling.items() if other is not peer}
        self._unsubscribe(peer)
        with suppress(zmq.ZMQError):  # ZeroMQ forgets an address after a failed handshake
            self._replay.disconnect(peer.address)

    def _subscribe(self, peer: Peer, stream: int, port: int) -> None:
        self._by_stream[stream] = peer
        if peer.live_address is None and 0 < port < 1 << 16:
            peer.live_address = f"{peer.address.rpartition(':')[0]}:{port}"
            self._live.ipv6 = "[" in peer.address
            self._live.connect(peer.live_address)

    def _unsubscribe(self, peer: Peer) -> None:
        if peer.stream is not None:
            self._by_stream.pop(peer.stream, None)
        if peer.live_address is not None:
            with suppress(zmq.ZMQError):
                self._live.disconnect(peer.live_address)
            peer.live_address = None

    def exchange(self) -> bool:
        """Take what has arrived, and ask for what is missing. True if a worker came, ended or went."""
        self._has_news = False
        self._drain(self._events, self._on_event)
        self._drain(self._live, self._on_published)
        self._drain(self._replay, self._on_reply)
        if time.monotonic() - self._asked_all_at >= ASK_INTERVAL / 2:
            self._asked_all_at = time.monotonic()
            for peer in self.peers.values():
                self._ask(peer)
        return self._has_news

    def _drain(self, socket: zmq.Socket[bytes], handle: Callable[[list[bytes]], None]) -> None:
        for parts in _waiting_messages(socket):
            with suppress(FormatError):  # it leaves a gap, which is asked for again
                handle(parts)

    def _on_published(self, parts: list[bytes]) -> None:
        frame = frames.decode(parts[-1])
        if (peer := self._by_stream.get(frame.stream)) is not None:
            peer.count, peer.published_at = max(peer.count, frame.number + 1), time.monotonic()
            self._sink.take(frame)
            self._ask(peer)

    def _on_reply(self, parts: list[bytes]) -> None:
        peer = self._by_route.get(parts[0])
        if peer is None or len(parts) < 2:
            return
        try:
            reply = replay.decode(replay.Reply, parts[1])
        except frames.NewerFormatError as error:
            peer.error, self._has_news = error, True
            return
        if reply.stream != peer.stream:
            self._meet(peer, reply.stream)
        for part in parts[2:]:
            with suppress(FormatError):
                self._take_replayed(peer, frames.decode(part))
        if peer.is_usurped:
            return
        peer.count, peer.answered_at = max(peer.count, reply.count), time.monotonic()
        peer.error = peer.trouble = None
        if reply.stream in self._sink.history.streams:
            self._subscribe(peer, reply.stream, reply.publish_port)
        if reply.first <= reply.through:
            self._sink.give_up(reply.stream, reply.first, reply.through)
        self._ask(peer)

    def _meet(self, peer: Peer, stream: int) -> None:
        """The first answer, or the first from a worker that was started again on the same port."""
        self._unsubscribe(peer)
        peer.stream, peer.count, peer.asked_for = stream, 0, None
        peer.is_usurped = peer.expected not in (None, stream)
        self._has_news = True

    def _take_replayed(self, peer: Peer, frame: frames.Frame) -> None:
        if frame.number == 0 and frame.version <= frames.VERSION and (hello := frame.body().hello):
            peer.run_name = peer.run_name or hello.name
            peer.is_usurped |= hello.name != peer.run_name
        if not peer.is_usurped:
            self._sink.take(frame)

    def _on_event(self, parts: list[bytes]) -> None:
        message = parse_monitor_message(parts)
        peer = self._by_spelling.get(message["endpoint"].decode(errors="replace"))
        if peer is None:
            return
        before = peer.error, peer.trouble
        match message["event"]:
            case zmq.EVENT_CONNECTED:
                peer.handshakes.begin()
            case zmq.EVENT_HANDSHAKE_SUCCEEDED:
                peer.handshakes.succeed()
            case zmq.EVENT_DISCONNECTED if peer.error is None:
                peer.published_at = -math.inf  # live frames may take longer to come back, so poll meanwhile
                cause = peer.handshakes.hang_up()
                if isinstance(cause, TorshWidgetError):
                    peer.error = cause
                else:
                    peer.trouble = cause or peer.trouble
            case zmq.EVENT_CONNECT_RETRIED if peer.handshakes.could_not_connect():
                peer.trouble = (
                    f"Nothing answers at {peer.address}: the worker has not started, has ended, or listens "
                    "only on its own host."
                )
        self._has_news |= before != (peer.error, peer.trouble)

    def gap(self, peer: Peer) -> tuple[int, int]:
        """The first and last of the lowest frames still to fetch; last < first if there is none."""
        return (0, -1) if peer.stream is None else self._sink.first_gap(peer.stream, peer.count)

    def _ask(self, peer: Peer) -> None:
        stream = None if peer.stream is None else self._sink.history.streams.get(peer.stream)
        gap, now = self.gap(peer), time.monotonic()
        has_ended = stream is not None and stream.goodbye is not None
        if peer.should_ask(gap, has_ended, now):
            peer.asked_for, peer.asked_at = gap, now
            self._has_news |= has_ended
            request = replay.Request(peer.stream, *gap).encode()
            self._replay.send_multipart([peer.route, request], zmq.NOBLOCK)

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
