"""Fetching items from the workers' own sockets, on connections of their own."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import zmq
from zmq.utils.monitor import parse_monitor_message

from ...errors import FormatError, TorshWidgetError
from ...protocol import replay
from ...protocol.media_file import Range
from ...transport.addresses import spellings
from ...transport.contexts import new_context
from ...transport.curve import client, waiting_messages
from ...transport.diagnosis import SILENT_AFTER
from ...transport.keys import Keys, user_secret
from ..media_files import Download, MediaFiles
from ..media_source import Unavailable

_ENDINGS = zmq.EVENT_CONNECT_RETRIED | zmq.EVENT_DISCONNECTED
_FIRST_BYTES = 32 << 10  # even a slow link brings so many in time
_QUICK_ANSWER = SILENT_AFTER / 4
_ELSEWHERE = "It is in the run's folder on the worker's host, where load() reads it."
_ENDED = Unavailable(f"Its worker has ended, and this route has no other way to it. {_ELSEWHERE}")


class WorkerMedia(MediaFiles):
    def __init__(self, secret: str | None) -> None:
        self.addresses: dict[int, str] = {}  # by stream, of the workers that have not been seen to end
        self._secret = secret

    def download(self, by_stream: Mapping[int, Download]) -> None:
        calls = []
        for stream, download in by_stream.items():
            if (address := self.addresses.get(stream)) is None:
                download.give_up(_ENDED)
            else:
                calls.append(_Call(address, stream, download))
        try:
            if calls:
                _exchange(calls, Keys.derive(self._secret or user_secret()))
        except (TorshWidgetError, OSError, zmq.ZMQError) as error:
            for call in calls:
                call.download.give_up(Unavailable(f"Cannot call its worker: {error}", may_come=True))


@dataclass
class _Call:
    """The questions to one worker, of which one is open at a time."""

    address: str
    stream: int
    download: Download
    budget: int = _FIRST_BYTES
    wanted: list[Range] = field(default_factory=list)
    asked_at: float = 0.0

    def question(self) -> bytes:
        self.wanted = self.download.wanted(self.budget, replay.MOST_MEDIA_PIECES)
        self.asked_at = time.monotonic()
        return replay.Request(self.stream, media=self.wanted).encode()

    def take(self, parts: list[bytes]) -> None:
        try:
            reply = replay.Reply.decode(parts[0])
        except FormatError as error:
            self.download.give_up(Unavailable(f"The answer from {self.address} cannot be read. {error}"))
            return
        if reply.relay or reply.stream != self.stream:  # another has taken its port
            self.download.give_up(_ENDED)
        elif not reply.media or len(parts) != len(self.wanted) + 1:
            self.download.give_up(Unavailable(f"Its worker does not send media. {_ELSEWHERE}"))
        else:
            for wanted, piece in zip(self.wanted, parts[1:], strict=True):
                self.download.take(wanted, piece)
            if time.monotonic() - self.asked_at < _QUICK_ANSWER:
                self.budget = min(2 * self.budget, replay.MOST_MEDIA_BYTES)

    def give_up(self, *, was_refused: bool) -> None:
        state = "has ended or cannot be reached" if was_refused else "does not answer"
        cause = f"Its worker at {self.address} {state}. {_ELSEWHERE}"
        self.download.give_up(Unavailable(cause, may_come=not was_refused))


def _exchange(calls: list[_Call], keys: Keys) -> None:
    """All are called at once, so that any number of dead workers take one wait."""
    context = new_context()
    try:
        socket = client(context, zmq.ROUTER, keys)
        events = socket.get_monitor_socket(_ENDINGS)
        waiting = {b"worker%d" % number: call for number, call in enumerate(calls)}
        by_spelling = {name: call for call in calls for name in spellings(call.address)}
        for routing_id, call in waiting.items():
            socket.setsockopt(zmq.CONNECT_ROUTING_ID, routing_id)
            socket.ipv6 = "[" in call.address
            socket.connect(call.address)
            socket.send_multipart([routing_id, call.question()], zmq.NOBLOCK)
        while waiting := {id: call for id, call in waiting.items() if not call.download.is_over}:
            if not zmq.select([socket, events], [], [], SILENT_AFTER)[0]:
                break
            for routing_id, *parts in waiting_messages(socket):
                with suppress(KeyError):
                    (call := waiting[routing_id]).take(parts)
                    if call.download.is_over:
                        del waiting[routing_id]
                    else:
                        socket.send_multipart([routing_id, call.question()], zmq.NOBLOCK)
            for parts in waiting_messages(events):
                endpoint = parse_monitor_message(parts)["endpoint"].decode(errors="replace")
                if (ended := by_spelling.pop(endpoint, None)) is not None:
                    ended.give_up(was_refused=True)
                with suppress(zmq.ZMQError):  # or its redialling would keep the others' wait from ending
                    socket.disconnect(endpoint if ended is None else ended.address)
        for call in waiting.values():
            call.give_up(was_refused=False)
    finally:
        context.destroy(linger=0)
