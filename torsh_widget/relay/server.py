"""The relay's port, and the loop that answers there."""

import logging
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil
import zmq

from ..errors import FormatError, TorshWidgetError
from ..protocol import folders, relay, replay
from ..protocol.frames import NewerFormatError
from ..transport.addresses import Bind
from ..transport.curve import LARGEST_PART, Listeners, waiting_messages
from ..transport.descriptors import open_file_limit
from ..transport.keys import Keys, stated_secret, user_secret
from ..transport.wakeup import Wakeup
from .store import Store

_WANTED_FILES = 1 << 16
_SPARE_FILES = 32  # kept from connections, so that journals can still be written
_MESSAGES_A_CLIENT = 4
_MESSAGES_A_TURN = 256  # then the clients that wait to be admitted have their turn
_RETRY_INTERVAL = 1.0
_ABSENCE = 3.0  # a loop that stood still for this long has not heard its workers either
_REPORT_INTERVAL = 60.0
_LINGER_MS = 250

_log = logging.getLogger(__package__)


class Relay:
    """Stores workers' frames and serves them to viewers. `serve` answers here, `start` in a thread."""

    def __init__(self, bind: str, dir: folders.PathLike | None = None, key: str | None = None) -> None:
        keys = Keys.derive(stated_secret(key) or user_secret())
        self.root = folders.checked_root(dir)
        try:
            place = Bind.parse(bind)
            folders.make_root(self.root)
        except ValueError as error:
            raise TorshWidgetError(f"Cannot start the relay: {error}.") from None
        except OSError as error:
            raise TorshWidgetError(
                f"Cannot use {self.root} for the relay's runs: {error.strerror}."
            ) from None
        self.dropped: Counter[str] = Counter()  # by cause
        self._file_limit = open_file_limit(_WANTED_FILES)
        self._store = Store(self.root, self._drop, self._is_connected)
        self._listeners = Listeners(keys)
        try:
            self._socket, port = self._listeners.listen(
                zmq.ROUTER, place, queue=_MESSAGES_A_CLIENT, largest=LARGEST_PART
            )
        except (OSError, UnicodeError, zmq.ZMQError) as error:
            self._listeners.close()
            cause = getattr(error, "strerror", None) or error
            raise TorshWidgetError(f"The relay cannot listen at {bind}: {cause}.") from None
        self._socket.router_mandatory = True
        self.address = place.address(port)
        self._wakeup = Wakeup()
        self._thread = threading.Thread(target=self.serve, name="torsh_widget relay", daemon=True)
        self._listening_since = self._turned_at = self._retried_at = time.monotonic()
        self._reported: dict[str, float] = {}
        self._turned_away_at: float | None = None

    def serve(self) -> None:
        """Answer until `stop` is called, then release the port."""
        poller = zmq.Poller()
        for source in (self._socket, self._listeners.zap, self._wakeup.descriptor):
            poller.register(source, zmq.POLLIN)
        try:
            while self._wakeup.descriptor not in (ready := dict(poller.poll(int(_RETRY_INTERVAL * 1000)))):
                self._keep_time()
                if self._listeners.zap in ready:
                    self._listeners.authenticate(has_room=self._has_room())
                for routing_id, *parts in waiting_messages(self._socket, _MESSAGES_A_TURN):
                    self._keep_time()
                    self._send(routing_id, self._answer(routing_id, parts))
        finally:
            if unsaved := self._store.retry_disk():
                _log.warning("%s bytes were never stored. The workers' journals have them.", f"{unsaved:,}")
            self._listeners.close(_LINGER_MS)
            self._wakeup.close()

    def stop(self) -> None:
        """Safe from any thread, and from a signal handler."""
        self._wakeup.wake()

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """End a relay that `start` has started."""
        self.stop()
        self._thread.join()

    def _keep_time(self) -> None:
        now = time.monotonic()
        if now - self._turned_at > _ABSENCE:
            self._listening_since = now
        self._turned_at = now
        if now - self._retried_at >= _RETRY_INTERVAL:
            self._retried_at = now
            self._store.retry_disk()

    def _answer(self, routing_id: bytes, parts: list[bytes]) -> list[bytes]:
        question, data = None, b""
        answer: relay.RelayMessage
        try:
            if len(parts) > 2 or len(parts[0]) > relay.LARGEST_QUESTION:
                raise FormatError("A message is too large, or has too many parts.")
            match question := relay.decode(parts[0]):
                case None:  # a viewer that expects a worker
                    return [replay.Reply(0, 0, 0, relay=True).encode()]
                case relay.Push():
                    answer = self._store.take(question, b"".join(parts[1:]), routing_id)
                    answer.trouble = answer.trouble or self._shortage(question.world)
                case relay.FetchRequest():
                    answer, data = self._store.fetch(question)
                    answer.listening = time.monotonic() - self._listening_since
                    answer.trouble = answer.trouble or self._turning_away()
                case relay.ListRequest():
                    answer = relay.ListReply(folders=self._store.run_folders())
                case relay.RelabelRequest():
                    answer = relay.RelabelReply(labels=self._store.relabel(question))
                case _:
                    raise FormatError("A message is not a question.")
        except NewerFormatError:
            self._drop("a message from a newer release")
            answer = relay.Refusal(reason="The relay runs an older release of torsh_widget. Upgrade it.")
        except TorshWidgetError as error:
            self._drop("a malformed message" if isinstance(error, FormatError) else "a refused message")
            answer = relay.Refusal(reason=str(error))
        except Exception as error:  # one run's fault must not end the relay for all
            self._drop(f"a message that met {type(error).__name__}")
            answer = relay.Refusal(reason=f"The relay met an error: {error}.")
        answer.ticket = 0 if question is None else question.ticket
        return [answer.encode(), data]

    def _send(self, routing_id: bytes, parts: list[bytes]) -> bool:
        """False if that client is gone. One that reads nothing is sent nothing more."""
        try:
            self._socket.getsockopt(zmq.EVENTS)  # makes ZeroMQ notice that the queue has room again
            self._socket.send_multipart([routing_id, *parts], zmq.NOBLOCK)
        except zmq.ZMQError as error:
            return error.errno != zmq.EHOSTUNREACH
        return True

    def _is_connected(self, routing_id: bytes) -> bool:
        return self._send(
            routing_id, [relay.Ack(have=0).encode()]
        )  # a client ignores an answer with no ticket

    def _drop(self, cause: str) -> None:
        self.dropped[cause] += 1
        self._report(cause, f"Dropped {cause} ({self.dropped[cause]:,} so far).")

    def _report(self, kind: str, text: str) -> None:
        now = time.monotonic()
        if now - self._reported.get(kind, -_REPORT_INTERVAL - 1) > _REPORT_INTERVAL:
            self._reported[kind] = now
            _log.warning("%s", text)

    def _has_room(self) -> bool:
        with suppress(OSError, psutil.Error):  # counting takes a descriptor too
            if sys.platform == "win32" or psutil.Process().num_fds() + _SPARE_FILES <= self._file_limit:
                return True
        self._turned_away_at = time.monotonic()
        self._report("files", self._turning_away())
        return False

    def _turning_away(self) -> str:
        if self._turned_away_at is None or time.monotonic() - self._turned_away_at > _REPORT_INTERVAL:
            return ""
        return f"The relay turns connections away, so ranks may be missing. {self._limit_advice()}"

    def _shortage(self, world: int) -> str:
        if world + 2 * _SPARE_FILES <= self._file_limit:
            return ""
        text = f"The relay cannot hold connections to {world:,} ranks. {self._limit_advice()}"
        self._report("world", text)
        return text

    def _limit_advice(self) -> str:
        return (
            f"Its limit of open files is {self._file_limit:,}: raise that with `ulimit -n`, and restart it."
        )
