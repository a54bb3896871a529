"""The route to a job's own workers: whom to dial, when to hang up, and what their silence means."""

import time
from collections.abc import Callable, Sequence

import zmq

from ...analysis.liveness import Liveness
from ...errors import TorshWidgetError
from ...transport.descriptors import open_file_limit
from ...transport.keys import Keys, user_secret
from ..media_source import MediaSource
from ..relay.route import RelayRoute
from ..route import PollResult, Route
from ..sink import LINK, Sink
from .media import WorkerMedia
from .peer import LONG_BACKLOG, Peer
from .subscriber import ASK_INTERVAL, Subscriber

FILES_A_WORKER = 2
_SPARE_FILES = 64
_MOST_COMPLAINTS = 3


class WorkerRoute(Route):
    """The base of the routes that take frames from workers' sockets."""

    def __init__(self, sink: Sink, secret: str | None) -> None:
        super().__init__(sink)
        self._secret = secret
        self._worker_media = WorkerMedia(secret)
        self._subscriber: Subscriber | None = None  # only while there is a worker to talk to

    @property
    def _peers(self) -> list[Peer]:
        return [] if self._subscriber is None else list(self._subscriber.peers.values())

    def sleep(self, wakeup: int, seconds: float) -> None:
        sockets = [] if self._subscriber is None else self._subscriber.sockets
        zmq.select([wakeup, *sockets], [], [], min(seconds, ASK_INTERVAL) if sockets else seconds)

    def receive(self) -> bool:
        return self._subscriber is not None and self._subscriber.exchange()

    def _poll_result(self, live: Liveness, is_polled: bool = False) -> PollResult:
        now = time.monotonic()
        owes_data = any(peer.owes_data(now) for peer in self._peers)
        # A file server whose clock is behind makes a live journal look old, until it is seen to grow.
        looks_lost = any(w.status == "lost" and w.stream.process_alive is not False for w in live.workers)
        return PollResult(owes_data, owes_data or looks_lost, is_polled)

    def _connect(self, address: str, expected: int | None) -> None:
        if self._subscriber is None:
            self._subscriber = Subscriber(
                Keys.derive(self._secret or user_secret()), self.sink, self._worker_media.addresses
            )
        self._subscriber.connect(address, expected)

    def _disconnect(self, peer: Peer) -> None:
        if self._subscriber is not None:
            self._subscriber.disconnect(peer)
            if not self._subscriber.peers:
                self.close()

    def close(self) -> None:
        if self._subscriber is not None:
            self._subscriber.close()
            self._subscriber = None


class AddressRoute(WorkerRoute):
    """Follows the addresses that a user gave. If a relay answers there, the relay's route takes over."""

    def __init__(
        self, sink: Sink, addresses: Sequence[str], secret: str | None, stored: MediaSource | None = None
    ) -> None:
        """`stored` may have the items that the workers cannot give."""
        super().__init__(sink, secret)
        sink.media, sink.spare_media = self._worker_media, stored
        self._is_list = len(addresses) > 1
        needed = FILES_A_WORKER * len(addresses) + _SPARE_FILES
        if needed > (limit := open_file_limit(needed)):  # ZeroMQ would leave some out in silence
            raise TorshWidgetError(
                f"Following {len(addresses):,} addresses takes about {needed:,} open files, and the limit is "
                f"{limit:,}. Raise it with `ulimit -n`, or attach by the run's name."
            )
        try:
            for address in addresses:
                self._connect(address, None)
        except BaseException:
            self.close()
            raise

    def successor(self) -> Route | None:
        relay = next((peer.address for peer in self._peers if peer.is_relay), None)
        if relay is not None and self._is_list:
            self.sink.report.error = TorshWidgetError(
                f"{relay} is a relay, which has every rank. Attach to it alone, not in a list."
            )
        elif relay is not None and not self.sink.history.streams:
            return RelayRoute(self.sink, relay, None, self._secret)
        return None

    def round(self, is_awaited: bool, should_stop: Callable[[], bool]) -> PollResult:
        """With no journal to fall back on, whatever is wrong with an address is the user's to know."""
        now, complaints = time.monotonic(), []
        self._note_loading(now)
        for peer in self._peers:
            stream, complaint = peer.stream, peer.complaint(now)
            if peer.diagnosis.error is not None and peer.run_name is None:
                self.sink.report.error = peer.diagnosis.error
            if not complaint or peer.owes_data(now):
                continue
            if stream is None or stream.goodbye is None:
                complaints.append(complaint + peer.unfetched())
            elif stream.goodbye.error is None:  # a failed worker may be started again on its port
                self._disconnect(peer)
        text = " ".join(complaints[:_MOST_COMPLAINTS])
        if self.sink.history.streams:
            self.sink.note_problem(LINK, text)
            self.sink.report.route = "zeromq"
        elif text:
            self.sink.report.waiting_for = text
        result = self._poll_result(self.sink.liveness())
        # A long history need not hold up `attach` once its live figures are in.
        report = self.sink.report
        return result._replace(is_unsure=False) if report.loading is not None and report.has_ends else result

    def _note_loading(self, now: float) -> None:
        report, behind = self.sink.report, [peer for peer in self._peers if peer.backlog > 0]
        was_partial = report.loading is not None or report.cut_short is not None
        lacking = [
            peer
            for peer in behind
            if peer.backlog > LONG_BACKLOG or (was_partial and peer.stream and peer.stream.missing_frames)
        ]
        share = 1 - sum(peer.backlog for peer in behind) / max(sum(peer.count for peer in self._peers), 1)
        is_coming = any(peer.owes_data(now) for peer in lacking)
        with self.sink.held():
            report.has_ends = all(peer.shows_the_present or peer.complaint(now) for peer in self._peers)
            report.loading = share if is_coming else None
            if lacking or not any(stream.missing_frames for stream in self.sink.history.streams.values()):
                report.cut_short = share if lacking and not is_coming else None
