"""The thread that feeds a run: it finds the workers, picks a route to each, and fills the gaps."""

import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from .discovery import Endpoint
from .errors import KeyRefusedError, TorshWidgetError
from .keys import Keys, user_secret
from .sources.folder import Journal, RunFolder
from .sources.subscriber import Subscriber, check_address, wait_for_messages
from .state import RunState

_TICK = 0.1
_FOLDER_INTERVAL = 0.5  # unless the journals are the only route
_FIRST_CONTACT = 2.0


def read_folder(folder: RunFolder, state: RunState, should_stop: Callable[[], bool] = bool) -> None:
    """Take what is new in a run's folder, and note which workers' processes are gone."""
    if replaced := folder.scan():
        with state.lock:
            state.history.forget(replaced)
            state.problems.clear()
    for journal in folder.journals.values():
        stream = state.history.streams.get(journal.stream)
        if (
            stream is not None
            and (stream.goodbye or stream.process_alive is False)
            and not stream.missing_frames
        ):
            continue
        journal.endpoint = journal.endpoint or Endpoint.read(journal.path)
        # Asked before reading, so that a worker that has just ended is not taken for lost.
        alive = journal.endpoint.is_alive() if journal.endpoint else None
        for frame, age in journal.new_frames():
            state.take(frame, age)
            if should_stop():
                return
        with state.lock:
            state.problems.pop(journal.path, None)
            if journal.problem is not None:
                state.problems[journal.path] = journal.problem
            if (stream := state.history.streams.get(journal.stream)) is not None:
                stream.process_alive = alive


class Feed:
    def __init__(
        self,
        state: RunState,
        locate: Callable[[], Path | None] | None,
        addresses: Sequence[str],
        secret: str | None,
    ) -> None:
        """Follow the folder that `locate` finds, or else the workers at `addresses`."""
        self._state = state
        self._locate = locate
        self._addresses = addresses
        self._secret = secret
        self._folder: RunFolder | None = None
        self._subscriber: Subscriber | None = None
        self._folder_read_at = 0.0
        self._stopping = False
        self._rounds = 0
        self._is_complete = False
        self._round_done = threading.Condition()
        self._bell, self._ear = socket.socketpair()
        self._bell.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="torsh_widget feed", daemon=True)

    def start(self) -> None:
        """Read what is stored, make first contact, and go on in the background."""
        try:
            for address in self._addresses:
                self._connect(address, None)
            self._round(urgent=True)
            deadline = time.monotonic() + _FIRST_CONTACT
            while self._awaits_first_contact() and time.monotonic() < deadline:
                self._round(urgent=wait_for_messages(self._subscriber, self._ear.fileno(), _TICK))
        except BaseException:
            self._release()
            raise
        self._thread.start()

    def _awaits_first_contact(self) -> bool:
        peers = self._subscriber.peers.values() if self._subscriber else ()
        return any(
            not (p.error or p.trouble or (p.count and p.stream in self._state.history.streams)) for p in peers
        )

    def stop(self) -> None:
        """Safe from any thread, and from a finalizer."""
        self._stopping = True
        self._ring()

    def close(self) -> None:
        self.stop()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def wait(self, timeout: float | None) -> bool:
        """Until the job has ended and its data is in, or the run has an error."""
        with self._round_done:
            # The answer must not predate the call: the job may have just been started again.
            fresh = self._rounds + 2
            began = time.monotonic()
            while self._rounds < fresh and not self._stopping and time.monotonic() < began + _FIRST_CONTACT:
                self._ring()
                self._round_done.wait(_TICK)
            left = None if timeout is None else max(began + timeout - time.monotonic(), 0.0)
            self._round_done.wait_for(
                lambda: (self._rounds >= fresh and self._is_complete) or self._state.error or self._stopping,
                left,
            )
            return self._is_complete and (self._rounds >= fresh or self._stopping)

    def _ring(self) -> None:
        with suppress(OSError):
            self._bell.send(b"\0")

    def _run(self) -> None:
        try:
            while not self._stopping:
                pause = _FOLDER_INTERVAL if self._is_complete else _TICK
                if rang := wait_for_messages(self._subscriber, self._ear.fileno(), pause):
                    self._ear.recv(4096)
                self._round(urgent=rang)
        except Exception as error:  # shown by the widget, and raised by `wait`
            self._state.error = TorshWidgetError(f"Following the run stopped on an error: {error!r}")
            self._state.error.__cause__ = error
        finally:
            self._release()

    def _release(self) -> None:
        self._stopping = True
        self._state.freeze()
        if self._subscriber is not None:
            self._subscriber.close()
        self._bell.close()
        self._ear.close()
        with self._round_done:
            self._round_done.notify_all()

    def _round(self, *, urgent: bool) -> None:
        if self._subscriber is not None:
            self._subscriber.exchange()
        interval = (
            _TICK if "journal" in (self._state.route or "") and not self._is_complete else _FOLDER_INTERVAL
        )
        if urgent or time.monotonic() - self._folder_read_at >= interval:
            self._follow_folder()
        expects_more = self._review_peers()
        is_complete = not expects_more and self._state.liveness().has_ended
        if is_complete and not self._is_complete:
            self._follow_folder()  # a goodbye can overtake frames that only the journal still has
            is_complete = self._state.liveness().has_ended
        with self._round_done:
            self._rounds, self._is_complete = self._rounds + 1, is_complete
            self._round_done.notify_all()

    def _follow_folder(self) -> None:
        try:
            if self._folder is None and self._locate is not None and (path := self._locate()) is not None:
                self._folder = RunFolder(path)
            if self._folder is not None:
                read_folder(self._folder, self._state, lambda: self._stopping)
                for journal in self._folder.journals.values():
                    self._subscribe_to(journal)
            problem = None
        except (TorshWidgetError, OSError) as error:  # a shared file system can come back
            problem = str(error)
        with self._state.lock:
            self._state.problems.pop("folder", None)
            self._state.problems.update({"folder": problem} if problem else {})
        self._folder_read_at = time.monotonic()

    def _subscribe_to(self, journal: Journal) -> None:
        stream, endpoint = self._state.history.streams.get(journal.stream), journal.endpoint
        if endpoint is None or journal.tried_socket or not endpoint.may_be_reached():
            return
        if endpoint.is_alive() is not False and (stream is None or stream.goodbye is None):
            journal.tried_socket = True
            self._connect(check_address(endpoint.address), journal.stream)

    def _connect(self, address: str, stream: int | None) -> None:
        if self._subscriber is None:
            self._subscriber = Subscriber(Keys.derive(self._secret or user_secret()), self._state)
        self._subscriber.connect(address, stream)

    def _review_peers(self) -> bool:
        """Drop the workers that are done, and note routes and errors. True if a socket still owes data."""
        state, subscriber, now = self._state, self._subscriber, time.monotonic()
        on_socket, expects_more, troubles = set(), False, []
        for peer in list(subscriber.peers.values()) if subscriber else ():
            assert subscriber is not None
            stream = None if peer.stream is None else state.history.streams.get(peer.stream)
            first, last = (0, 0) if stream is None else stream.settled.first_gap(peer.count)
            if stream is not None and stream.goodbye is not None and first > last:
                subscriber.confirm(peer)
            if peer.is_reachable(now):
                on_socket.add(peer.stream)
                expects_more |= first <= last
            elif stream is not None and (stream.goodbye is not None or stream.process_alive is False):
                subscriber.disconnect(peer.address)
            elif stream is None and self._folder is None:
                expects_more |= peer.trouble is None
                troubles.append(str(peer.error or peer.trouble or f"No answer yet from {peer.address}."))
            if peer.error is not None and self._is_fatal(peer.error, stream is not None):
                state.error = peer.error
        with state.lock:
            state.problems.pop("addresses", None)
            if troubles and state.history.streams:
                state.problems["addresses"] = " ".join(troubles[:3])
            elif troubles:
                state.waiting_for = " ".join(troubles[:3])
            if alive := {worker.stream.id for worker in state.liveness().workers if worker.is_alive}:
                by_journal = self._folder is not None and not alive <= on_socket
                by_socket = self._folder is None or bool(alive & on_socket)
                state.route = " and ".join(["zeromq"] * by_socket + ["journal"] * by_journal)
            elif state.route is None and state.history.streams:
                state.route = "zeromq" if self._folder is None else "journal"
        return expects_more

    def _is_fatal(self, error: TorshWidgetError, has_data: bool) -> bool:
        """With a folder to follow, only a key that the user chose and a worker refused is an error."""
        if self._folder is None:
            return not has_data
        return isinstance(error, KeyRefusedError) and self._secret is not None
