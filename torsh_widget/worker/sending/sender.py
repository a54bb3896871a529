"""The background thread: it journals and publishes each batch, serves replay, and feeds a relay."""

import threading
import time
from collections import deque
from contextlib import suppress

import zmq

from ...errors import FormatError
from ...protocol import frames
from ...protocol.content import Goodbye
from ...protocol.folders import JournalName
from ...transport.descriptors import has_free_descriptors
from ...transport.wakeup import Wakeup
from ..health.peer_deaths import PeerDeathWatch
from ..outbox import Outbox
from ..warn_once import WarnOnce
from .bodies import BodyBuilder, BodyWithSteps
from .folder_keeper import FolderKeeper
from .journal_writer import JournalWriter
from .media_writer import MediaWriter
from .server import Server
from .uplink import Uplink

_LONGEST_WAIT = 5.0  # of `flush` and `close`, should the disk hang
_DEVICE_WAIT = 2.0  # for the next value
_MEDIA_WAIT = 30.0  # for all that is queued. A job that failed waits only `_LONGEST_WAIT`
_MEDIA_SILENCE = 10.0  # for the next item
_NAMING_WAIT = 0.5  # of a flush, for the frame that names the media
_RELAY_WAIT = 3.0
_UPLOAD_WAIT, _UPLOAD_WAIT_AFTER_ERROR = 60.0, 10.0  # at most, while the relay keeps taking media
_VIEWER_WAIT = 2.0
_VIEWER_SILENCE = 0.5
_FILES_FOR_WAKEUP = 16  # it takes two, and the journal and the job come first
_NAP = 0.02  # between looks, where nothing can wake the thread


def flush_interval(world: int) -> float:
    """Seconds between a worker's frames. Up to 1,024 ranks, a job makes at most 1,024 a second."""
    return min(max(world / 1024, 0.15), 1.0)


class Sender:
    def __init__(
        self,
        journal: JournalName,
        bodies: BodyBuilder,
        outbox: Outbox,
        writer: JournalWriter,
        media: MediaWriter,
        keeper: FolderKeeper,
        server: Server | None,
        uplink: Uplink | None,
        peer_deaths: PeerDeathWatch,
        warner: WarnOnce,
    ) -> None:
        self._stream = journal.stream
        self._interval = flush_interval(journal.world)
        self._bodies = bodies
        self._outbox = outbox
        self._writer = writer
        self._media = media
        self._keeper = keeper
        self._server = server
        self._uplink = uplink
        self._peer_deaths = peer_deaths
        self._warner = warner
        self._flushes: deque[threading.Event] = deque()
        self._goodbye: Goodbye | None = None
        self._values_came_at = self._media_awaited_at = 0.0
        self._has_said_goodbye = False
        self._wakeup = _wakeup_if_room()
        self._poller = zmq.Poller()
        if self._wakeup is not None:
            self._poller.register(self._wakeup.descriptor, zmq.POLLIN)
        if server is not None:
            server.register(self._poller)
        if uplink is not None:
            uplink.register(self._poller)
        self._thread = threading.Thread(target=self._run, name="torsh_widget sender", daemon=True)
        self._has_thread = True
        self._borrowed_turn = threading.Lock()  # without a thread, whoever holds it does the sending
        self._next_turn = 0.0
        self._is_released = False

    def start(self, first: BodyWithSteps) -> None:
        self._send(first)
        try:
            self._thread.start()
        except (RuntimeError, MemoryError):
            self._has_thread = False
            self._outbox.call_after_each_row(self._send_if_due)
            self._warner.warn(
                "no thread",
                "the process cannot start another thread, so values are written as they are logged, and "
                "there are no heartbeats in between",
            )

    @property
    def has_thread(self) -> bool:
        return self._has_thread

    def give_way(self) -> None:
        self._keeper.give_way()

    def _send_if_due(self) -> None:
        if time.monotonic() >= self._next_turn:
            self._send_from_caller(is_flush=False)

    def _send_from_caller(self, *, is_flush: bool) -> None:
        """One turn of the thread's loop, for a sender that has no thread."""
        if not self._borrowed_turn.acquire(blocking=False):
            return
        try:
            self._next_turn = time.monotonic() + self._interval
            if self._goodbye is None:
                self._send_queued(wait_for_device=is_flush)
            if self._goodbye is not None and not self._is_released:
                self._end(self._goodbye)
        except Exception as error:
            self._warner.unexpected("sending metrics", error)
        finally:
            self._borrowed_turn.release()

    def _wake(self) -> None:
        if not self._has_thread:
            self._send_from_caller(is_flush=True)
        elif self._wakeup is not None:
            self._wakeup.wake()

    def flush(self) -> None:
        deadline = time.monotonic() + _LONGEST_WAIT
        self._flush_frames(_LONGEST_WAIT)
        if self._media.has_begun and self._goodbye is None:
            if not self._media.drain().wait(max(deadline - _NAMING_WAIT - time.monotonic(), 0)):
                text = (
                    "media are still being stored, so flush() stopped waiting. They follow in the background"
                )
                self._warner.warn("slow media", text)
            self._flush_frames(max(deadline - time.monotonic(), _NAP))

    def _flush_frames(self, patience: float) -> None:
        if not self._has_thread:
            self._wake()
        elif self._goodbye is None:
            done = threading.Event()
            self._flushes.append(done)
            self._wake()
            if not done.wait(patience):
                self._warner.warn("slow flush", "the disk does not answer, so flush() stopped waiting")

    def stop(self, goodbye: Goodbye) -> None:
        """Ask the thread to send what is left and end. The first goodbye counts."""
        self._goodbye = self._goodbye or goodbye
        self._wake()

    def join(self) -> None:
        patience, since = _LONGEST_WAIT + _RELAY_WAIT * (self._uplink is not None), time.monotonic()
        while self._thread.is_alive() and (left := since + patience - time.monotonic()) > 0:
            self._thread.join(left)
            since = max(since, self._media_awaited_at)
            if self._goodbye is not None and self._goodbye.error is None:  # a device may be many steps behind
                since = max(since, self._values_came_at)
            if self._uplink is not None and self._has_said_goodbye:  # the thread bounds this wait itself
                since = max(since, self._uplink.uploaded_at)
        if self._thread.is_alive():
            self._warner.warn("slow close", "the disk does not answer, so the last values may be lost")

    @property
    def has_ended(self) -> bool:
        return not self._thread.is_alive() if self._has_thread else self._is_released

    def add_postscript(self, warning: str) -> None:
        """Store a warning after the goodbye. The sockets are closed, so only the journal gets it."""
        if self.has_ended:
            news = self._bodies.postscript(warning)
            self._writer.append_after_close(frames.framed(self._stream, self._writer.count, *news))

    def release_in_child(self) -> None:
        self._media.leave()
        if self._server is not None:
            self._server.release_in_child()

    def _run(self) -> None:
        while self._goodbye is None:
            try:
                self._peer_deaths.search()
                for descriptor in self._peer_deaths.descriptors:
                    self._poller.register(descriptor, zmq.POLLIN)
                # The ranks of a host flush at the same moments, so that they delay one step, not one each.
                self._serve_until((time.monotonic() // self._interval + 1) * self._interval)
                self._send_queued(wait_for_device=bool(self._flushes))
            except Exception as error:  # the thread must outlive any one bad batch
                self._warner.unexpected("sending metrics", error)
                time.sleep(self._interval)
        self._end(self._goodbye)

    def _end(self, goodbye: Goodbye) -> None:
        try:
            self._say_goodbye(goodbye)
        except Exception as error:
            self._warner.unexpected("closing the run", error)
        finally:
            self._release()

    def _serve_until(self, deadline: float) -> None:
        """Tend the sockets until the deadline, or until the training thread rings or a neighbour exits."""
        while (left := deadline - time.monotonic()) > 0:
            ready = self._poll(left if self._wakeup is not None else min(left, _NAP))
            if self._server is not None and ready:
                self._server.serve(ready)
            if self._uplink is not None:
                self._uplink.serve()
            if exited := self._peer_deaths.descriptors.keys() & ready.keys():
                for descriptor in exited:
                    self._poller.unregister(descriptor)
                    self._peer_deaths.note_exit(descriptor)
                return
            if self._wakeup is None:
                if self._flushes or self._goodbye is not None:
                    return
            elif self._wakeup.descriptor in ready:
                self._wakeup.clear()
                return

    def _poll(self, seconds: float) -> dict[object, int]:
        if not self._poller.sockets:  # ZeroMQ would return at once
            time.sleep(seconds)
            return {}
        return dict(self._poller.poll(int(seconds * 1000) + 1))

    def _send_queued(self, *, wait_for_device: bool) -> None:
        waiting = [self._flushes.popleft() for _ in range(len(self._flushes))]
        waiting_since = time.monotonic()
        try:
            self._check_folder(at_once=bool(waiting) or wait_for_device)
            while True:
                for news in self._bodies.news(is_last=self._goodbye is not None, is_flush=wait_for_device):
                    self._send_or_drop(news)
                    if news[0].blocks and self._goodbye is not None:
                        waiting_since = self._values_came_at = time.monotonic()
                if self._uplink is not None:
                    self._uplink.push()
                is_overdue = time.monotonic() >= waiting_since + _DEVICE_WAIT
                has_more = wait_for_device and self._bodies.has_more_coming(is_last=self._goodbye is not None)
                if not has_more or is_overdue:
                    return
                time.sleep(0.002)
        finally:
            for done in waiting:
                done.set()

    def _check_folder(self, *, at_once: bool) -> None:
        try:
            self._keeper.check(at_once=at_once)
        except Exception as error:  # the rows must go out all the same
            self._warner.unexpected("checking the run's folder", error)

    def _send_or_drop(self, news: BodyWithSteps) -> None:
        try:
            self._send(news)
        except FormatError as error:
            self._outbox.dropped += sum(len(block.times) // 8 for block in news[0].blocks)
            self._warner.warn("oversized", f"one call logged too much, so some values are dropped. {error}")

    def _send(self, news: BodyWithSteps) -> None:
        frame = frames.framed(self._stream, self._writer.count, *news)
        self._writer.append(frame)
        if self._server is not None:
            self._server.publish(frame.data)

    def _say_goodbye(self, goodbye: Goodbye) -> None:
        try:
            self._send_queued(wait_for_device=True)
            if self._media.has_begun:
                self._finish_media(_MEDIA_WAIT if goodbye.error is None else _LONGEST_WAIT)
        finally:
            self._outbox.abandon_deferred()
            self._send(self._bodies.last(goodbye))
        self._check_folder(at_once=True)  # a copy in the journal's place shows once it has fallen behind
        began, self._has_said_goodbye = time.monotonic(), True
        longest = _UPLOAD_WAIT if goodbye.error is None else _UPLOAD_WAIT_AFTER_ERROR
        while self._is_awaited_by_viewer(began) or self._is_awaited_by_relay(began, longest):
            self._serve_until(time.monotonic() + 0.005)

    def _finish_media(self, patience: float) -> None:
        """Heartbeats and replay go on meanwhile."""
        deadline, done = time.monotonic() + patience, self._media.drain()
        while not done.is_set() and time.monotonic() < min(
            deadline, self._media.progress_at + _MEDIA_SILENCE
        ):
            self._media_awaited_at = time.monotonic()
            self._serve_until(self._media_awaited_at + _NAP / 4)
            if time.monotonic() >= self._next_turn:
                self._next_turn = time.monotonic() + self._interval
                self._send_queued(wait_for_device=False)
        self._media.close()
        self._send_queued(wait_for_device=False)

    def _is_awaited_by_viewer(self, ended: float) -> bool:
        """One with no access to the journal gets a moment to fetch what it lacks."""
        if self._server is None or (asked := self._server.last_request_for_more()) is None:
            return False
        return time.monotonic() <= min(ended + _VIEWER_WAIT, max(asked, ended) + _VIEWER_SILENCE)

    def _is_awaited_by_relay(self, ended: float, longest: float) -> bool:
        if self._uplink is None or not self._uplink.is_worth_waiting_for:
            return False
        return time.monotonic() < min(max(ended, self._uplink.uploaded_at) + _RELAY_WAIT, ended + longest)

    def _release(self) -> None:
        self._writer.close()
        self._media.close()
        self._peer_deaths.close()
        if self._server is not None:
            self._server.close()
        if self._uplink is not None:
            self._uplink.close()
        if self._wakeup is not None:
            self._wakeup.close()
        self._is_released = True
        while self._flushes:
            self._flushes.popleft().set()


def _wakeup_if_room() -> Wakeup | None:
    with suppress(OSError):
        if has_free_descriptors(_FILES_FOR_WAKEUP):
            return Wakeup()
    return None
