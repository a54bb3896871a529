"""A connection to a relay, with one question at a time. That bounds what either side can be made to hold."""

import math
import time
from contextlib import suppress
from typing import NamedTuple

import zmq
from zmq.utils.monitor import parse_monitor_message

from ..errors import FormatError, TorshWidgetError
from ..protocol import relay
from ..protocol.frames import NewerFormatError
from .contexts import new_context
from .curve import HANDSHAKE_SECONDS, client, waiting_messages
from .diagnosis import EVENTS, ConnectionDiagnosis
from .keys import Keys

_PATIENCE = 15.0  # before dialling anew. It doubles, so that a large frame gets through a slow link
_LONGEST_PATIENCE = 240.0
_AFTER_REFUSAL = 2.0
_UNDELIVERED_MS = 10_000  # TCP alone retries ever more rarely, and would notice a mended link late


class NotARelayError(TorshWidgetError):
    """A worker has answered."""


class Answer(NamedTuple):
    message: relay.RelayMessage
    data: bytes
    asked_at: float


class RelayClient:
    """Sends a worker's or a viewer's questions to a relay, and redials. One thread uses it at a time."""

    def __init__(self, address: str, keys: Keys) -> None:
        self.address = address
        self.diagnosis = ConnectionDiagnosis(address, "relay")
        self.answered_at = -math.inf
        self._ticket = 0
        self._asked_at: float | None = None  # of the question that is open
        self._patience = _PATIENCE
        self._is_connected = False
        self._context = new_context()
        try:
            self._socket = client(self._context, zmq.DEALER, keys)
            self._socket.immediate = True  # a question that waited for a connection would be out of date
            self._socket.tcp_maxrt = _UNDELIVERED_MS
            self._socket.ipv6 = "[" in address
            self._events = self._socket.get_monitor_socket(EVENTS)
            self._socket.connect(address)
        except BaseException:
            self.close()
            raise
        self.sockets = [self._socket, self._events]
        self._dialled_at = time.monotonic()

    @property
    def is_free(self) -> bool:
        return self._is_connected and self._asked_at is None

    @property
    def is_awaiting(self) -> bool:
        return self._asked_at is not None

    def sleep(self, seconds: float, *wakeups: int) -> None:
        """Until there may be an answer or one of these descriptors is readable, and for `seconds` at most."""
        zmq.select([*wakeups, *self.sockets], [], [], seconds)

    def ask(self, question: relay.RelayMessage, data: bytes = b"") -> None:
        """Never blocks. The question may be lost, and the client then becomes free again."""
        question.ticket = self._ticket = self._ticket + 1
        now = time.monotonic()
        with suppress(zmq.Again):
            self._socket.send_multipart([question.encode(), data], zmq.NOBLOCK)
            self._asked_at = now

    def answer(self) -> Answer | None:
        """The answer, if it has come. Call this whenever one of the `sockets` is readable, and often."""
        found = None
        for parts in waiting_messages(self._socket):
            found = self._read(parts) or found
        for parts in waiting_messages(self._events):
            event = parse_monitor_message(parts)
            self.diagnosis.note(event["event"], event["value"])
            if event["event"] in (zmq.EVENT_HANDSHAKE_SUCCEEDED, zmq.EVENT_DISCONNECTED):
                self._is_connected, self._asked_at = event["event"] != zmq.EVENT_DISCONNECTED, None
        self._redial_if_stuck()
        return found

    def _read(self, parts: list[bytes]) -> Answer | None:
        try:
            message = relay.decode(parts[0])
        except NewerFormatError as error:
            self.diagnosis.error = error
            return None
        except FormatError as error:
            self.diagnosis.problem = f"The answer from {self.address} cannot be read. {error}."
            return None
        if message is None:
            self.diagnosis.error = NotARelayError(f"{self.address} is a worker's address, not a relay's.")
        if message is None or self._asked_at is None or message.ticket != self._ticket:
            return None
        asked_at, self._asked_at = self._asked_at, None
        self.answered_at, self._patience = time.monotonic(), _PATIENCE
        self.diagnosis.note_answer()
        return Answer(message, b"".join(parts[1:]), asked_at)

    def _redial_if_stuck(self) -> None:
        """ZeroMQ gives up after some failed handshakes, and cannot see that a tunnel has gone dead."""
        now = time.monotonic()
        if self._asked_at is not None:
            if now - self._asked_at < self._patience:
                return
            self._patience = min(2 * self._patience, _LONGEST_PATIENCE)
        else:
            was_refused = self.diagnosis.is_turned_away or self.diagnosis.error is not None
            waited = now - max(self._dialled_at, self.answered_at)
            if self._is_connected or waited < (_AFTER_REFUSAL if was_refused else HANDSHAKE_SECONDS):
                return
        with suppress(zmq.ZMQError):
            self._socket.disconnect(self.address)
        self._socket.connect(self.address)
        self._dialled_at, self._asked_at = now, None
        self._is_connected = self.diagnosis.is_turned_away = False

    def close(self) -> None:
        self._context.destroy(linger=0)
