"""The viewer's sockets: one SUB for every worker's live frames, and one ROUTER to ask for the rest."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import zmq
from zmq.utils.monitor import parse_monitor_message

from ...errors import FormatError
from ...protocol import frames, replay
from ...transport.addresses import spellings
from ...transport.curve import client, waiting_messages
from ...transport.diagnosis import EVENTS, ConnectionDiagnosis
from ...transport.keys import Keys
from ..sink import Sink
from .peer import Peer

ASK_INTERVAL = 0.2  # call `exchange` at least this often


class Subscriber:
    """Takes workers' live frames into a sink, and asks them for the missing ones. One thread uses it."""

    def __init__(self, keys: Keys, sink: Sink, addresses: dict[int, str]) -> None:
        """It keeps the `addresses` of the streams that it follows there, for other threads to read."""
        self._addresses = addresses
        self.peers: dict[str, Peer] = {}
        self._sink = sink
        self._routing_ids = itertools.count()
        self._by_routing_id: dict[bytes, Peer] = {}
        self._by_stream: dict[int, Peer] = {}
        self._by_spelling: dict[str, Peer] = {}
        self._asked_all_at = 0.0
        self._has_news = False
        self._context = zmq.Context()
        try:
            self._live = client(self._context, zmq.SUB, keys)
            self._replay = client(self._context, zmq.ROUTER, keys)
            self._live.subscribe(b"")
            self._replay.sndhwm = 2
            self._events = self._replay.get_monitor_socket(EVENTS)
        except BaseException:
            self.close()
            raise
        self.sockets = [self._live, self._replay, self._events]

    def connect(self, address: str, expected: int | None = None) -> None:
        if address in self.peers:
            self.disconnect(self.peers[address])
        diagnosis = ConnectionDiagnosis(address, "worker or relay" if expected is None else "worker")
        peer = Peer(address, b"worker%d" % next(self._routing_ids), expected, diagnosis, self._sink.history)
        self._replay.setsockopt(zmq.CONNECT_ROUTING_ID, peer.routing_id)
        self._replay.ipv6 = "[" in address
        self._replay.connect(address)
        self.peers[address] = self._by_routing_id[peer.routing_id] = peer
        self._by_spelling |= dict.fromkeys(spellings(address), peer)
        self._ask(peer)

    def disconnect(self, peer: Peer) -> None:
        del self.peers[peer.address], self._by_routing_id[peer.routing_id]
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
        if peer.stream_id is not None:
            self._by_stream.pop(peer.stream_id, None)
            self._addresses.pop(peer.stream_id, None)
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
        for parts in waiting_messages(socket):
            with self._counting_malformed():  # it leaves a gap, which is asked for again
                handle(parts)

    @contextmanager
    def _counting_malformed(self) -> Iterator[None]:
        try:
            yield
        except FormatError as error:
            self._sink.history.dropped.add("malformed message", "", example=str(error))

    def _on_published(self, parts: list[bytes]) -> None:
        if len(parts) > 1:
            raise FormatError("A published message has several parts")
        frame = frames.decode(parts[0])
        if (peer := self._by_stream.get(frame.stream)) is not None:
            peer.count, peer.published_at = max(peer.count, frame.number + 1), time.monotonic()
            self._sink.take(frame)
            self._ask(peer)

    def _on_reply(self, parts: list[bytes]) -> None:
        peer = self._by_routing_id.get(parts[0])
        if peer is None or len(parts) < 2:
            return
        try:
            reply = replay.Reply.decode(parts[1])
        except frames.NewerFormatError as error:
            peer.diagnosis.error, self._has_news = error, True
            return
        if reply.relay:
            peer.is_relay = self._has_news = True
            return
        if reply.stream != peer.stream_id:
            self._meet(peer, reply.stream)
        for part in parts[2:]:
            with self._counting_malformed():
                self._take_replayed(peer, frames.decode(part))
        if peer.has_other_run:
            return
        peer.count, peer.answered_at = max(peer.count, reply.count), time.monotonic()
        peer.diagnosis.note_answer()
        if reply.stream in self._sink.history.streams:
            self._subscribe(peer, reply.stream, reply.publish_port)
        if reply.first <= reply.through:
            self._sink.give_up(reply.stream, reply.first, reply.through)
        self._ask(peer)

    def _meet(self, peer: Peer, stream: int) -> None:
        """The first answer, or the first from a worker that was started again on the same port."""
        self._unsubscribe(peer)
        peer.stream_id, peer.count, peer.asked_for = stream, 0, None
        peer.has_other_run = peer.expected not in (None, stream)
        self._addresses[stream] = peer.address
        self._has_news = True

    def _take_replayed(self, peer: Peer, frame: frames.Frame) -> None:
        if frame.number == 0 and frame.version <= frames.VERSION and (hello := frame.body().hello):
            peer.run_name = peer.run_name or hello.name
            peer.has_other_run |= hello.name != peer.run_name
        if not peer.has_other_run:
            self._sink.take(frame)

    def _on_event(self, parts: list[bytes]) -> None:
        message = parse_monitor_message(parts)
        peer = self._by_spelling.get(message["endpoint"].decode(errors="replace"))
        if peer is None:
            return
        diagnosis = peer.diagnosis
        before = diagnosis.error, diagnosis.problem
        diagnosis.note(message["event"], message["value"])
        if message["event"] == zmq.EVENT_DISCONNECTED:
            peer.published_at = -math.inf  # live frames may take longer to come back, so poll meanwhile
        self._has_news |= before != (diagnosis.error, diagnosis.problem)

    def _ask(self, peer: Peer) -> None:
        stream, gap, now = peer.stream, peer.gap(), time.monotonic()
        has_ended = stream is not None and stream.goodbye is not None
        if peer.should_ask(gap, has_ended, now):
            peer.asked_for, peer.asked_at = gap, now
            self._has_news |= has_ended
            request = replay.Request(peer.stream_id, *gap).encode()
            self._replay.send_multipart([peer.routing_id, request], zmq.NOBLOCK)

    def close(self) -> None:
        self._context.destroy(linger=0)
