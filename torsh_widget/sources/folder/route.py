"""The route through a run's folder, and to the workers that its endpoint files name."""

import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from ...analysis.liveness import Liveness
from ...errors import KeyRefusedError, TorshWidgetError
from ...transport.addresses import check_address
from ...transport.descriptors import open_file_limit
from ..files.follower import LogFollower
from ..route import PollResult
from ..sink import LINK, Sink
from ..workers.route import FILES_A_WORKER, WorkerRoute
from .journals import JournalFile
from .present import Present
from .reader import FolderReader

_LONG_BACKLOG = 16 << 20  # bytes, which take about a quarter of a second
_FIRST_SLICE, _SLICE = 1.0, 0.3  # seconds of reading, after which a round ends
_KEY_REFUSED = (
    "The job refused this key, so it is followed in its journal. Give both sides the same secret, in "
    "TORSH_WIDGET_KEY or as key=."
)


class FolderRoute(WorkerRoute):
    def __init__(
        self,
        sink: Sink,
        locate: Callable[[], Path | None],
        secret: str | None,
        log: LogFollower | None,
        *,
        key_must_work: bool = True,
    ) -> None:
        """`locate` gives the run's folder once it exists. Until then, `log` is followed."""
        super().__init__(sink, secret)
        # Until it has caught up, the reader fills a sink that nobody sees.
        self._reader = FolderReader(Sink(sink.report.label), locate)
        sink.spare_media = self._worker_media  # a shared file system can be behind the sockets
        self._present: Present | None = None
        self._has_begun = False
        self._log, self._key_must_work = log, key_must_work
        self._unreachable: set[int] = set()

    def round(self, is_awaited: bool, should_stop: Callable[[], bool]) -> PollResult:
        deadline = time.monotonic() + (_SLICE if self.sink.report.loading is not None else _FIRST_SLICE)

        def is_over() -> bool:
            return should_stop() or time.monotonic() > deadline

        self._find_journals()
        self._follow_log(is_over)  # first, so that a log's rows never show beside the run's
        if self._reader.sink is not self.sink:
            self._load(is_over)
        if self.sink.report.loading is not None:
            return PollResult(owes_data=True, is_busy=True)
        # For `wait`, every journal is read: a socket can be a moment behind it.
        self._reader.read_journals(set() if is_awaited else self._reachable_streams(), should_stop)
        self._reader.save(may_read=True)
        live = self.sink.liveness()
        self._call_workers({worker.stream.id for worker in live.workers})
        return self._poll_result(live, is_polled=self._note_route(live))

    def _find_journals(self) -> None:
        self._reader.find_journals()
        hidden = self._reader.sink.report
        self.sink.note_problem(LINK, hidden.problems.get(LINK))
        self.sink.report.root, self.sink.report.folder = hidden.root, hidden.folder
        if hidden.folder is not None:
            self.sink.media = self._reader.sink.media

    def _load(self, should_stop: Callable[[], bool]) -> None:
        """Read the journals for the first time. If that takes long, their ends are shown meanwhile."""
        reader, report = self._reader, self.sink.report
        if not reader.journals:
            reader.read_journals()
            return
        if not self._has_begun:
            self._has_begun = True
            reader.begin()
            if reader.unread_bytes()[0] > _LONG_BACKLOG:
                self._present, report.loading, report.route = Present(self.sink), 0.0, "journal"
                self._present.follow(reader.journals.values(), len(reader.journals))
                return
        if self._present is not None:
            self._present.follow(reader.journals.values(), len(reader.journals))
        is_whole = reader.read_journals(None, should_stop if self._present else bool)
        if self._present is not None and reader.sink.report.error is not None:
            raise reader.sink.report.error
        if is_whole:
            self._take_over()
        else:
            unread, total = reader.unread_bytes()
            report.loading = max(1 - unread / max(total, 1), report.loading or 0.0)

    def _take_over(self) -> None:
        reader, report = self._reader, self.sink.report
        hidden, shown = reader.sink.history.streams, self.sink.history.streams
        is_cut_short = any(
            id not in hidden or hidden[id].received.stop < stream.received.stop
            for id, stream in shown.items()
        )
        if is_cut_short and self._present is not None:
            for batch in self._present.batches:
                reader.sink.take_batch(batch, math.inf)
        else:
            reader.save()
        with self.sink.held():
            self.sink.take_over(reader.sink)
            reader.sink, self._present, report.loading = self.sink, None, None
            if is_cut_short:
                frames = [stream.received for stream in self.sink.history.streams.values()]
                report.cut_short = sum(map(len, frames)) / max(sum(one.stop for one in frames), 1)

    def save(self) -> None:
        if self._reader.sink is self.sink:
            self._reader.save()

    def finish_loading(self) -> None:
        if self._present is not None:
            self._load(bool)
        elif self._log is not None and self.sink.report.loading is not None:
            self._log.follow(bool)

    def _follow_log(self, should_stop: Callable[[], bool]) -> None:
        if self._log is not None and self._reader.journals:
            self._log.drop()
            self._log = self.sink.report.route = self.sink.report.loading = None
        elif self._log is not None:
            self._log.follow(should_stop)

    def _reachable_streams(self) -> set[int | None]:
        now = time.monotonic()
        return {peer.stream_id for peer in self._peers if peer.is_reachable(now)}

    def _call_workers(self, current: Collection[int]) -> None:
        """Call the workers that may still be there. Their journals cover for any that fail."""
        now = time.monotonic()
        open_ended = {
            journal.stream: journal
            for journal in self._reader.journals.values()
            if self._may_go_on(journal, current)
        }
        for peer in self._peers:
            if isinstance(peer.diagnosis.error, KeyRefusedError) and self._secret is not None:
                if self._key_must_work:
                    self.sink.report.error = peer.diagnosis.error
                else:
                    self.sink.report.remark = _KEY_REFUSED
            if peer.expected is not None and (peer.diagnosis.error or peer.has_other_run or peer.is_relay):
                self._unreachable.add(peer.expected)
                self._disconnect(peer)
            elif peer.expected not in open_ended and not (peer.is_reachable(now) and peer.stream):
                self._disconnect(peer)
        settled = self._unreachable | {peer.expected for peer in self._peers}
        wanted = [journal for stream, journal in open_ended.items() if stream not in settled]
        # Most descriptors are left to the notebook; the journals carry the remaining ranks.
        room = open_file_limit() // (4 * FILES_A_WORKER) - len(self._peers)
        for journal in wanted[: max(room, 0)]:
            self._call(journal)

    def _may_go_on(self, journal: JournalFile, current: Collection[int]) -> bool:
        """Silence in a journal is no reason to give up: the worker's disk may be full."""
        stream = self.sink.history.streams.get(journal.stream)
        is_open = stream is None or (stream.id in current and stream.goodbye is None)
        return is_open and journal.has_writer is not False

    def _call(self, journal: JournalFile) -> None:
        endpoint = journal.endpoint
        # An earlier attempt, which is about to be dropped, may still have the address.
        if endpoint is None or (self._subscriber and endpoint.address in self._subscriber.peers):
            return
        with suppress(TorshWidgetError):  # a damaged endpoint file, or no key file
            if endpoint.may_be_reached():
                self._connect(check_address(endpoint.address), journal.stream)
                return
        self._unreachable.add(journal.stream)

    def _note_route(self, live: Liveness) -> bool:
        """True if some worker that is alive can be followed only in its journal."""
        sink = self.sink
        if sink.report.route == "log":
            return False
        alive = {worker.stream.id for worker in live.workers if worker.is_alive}
        by_journal = alive - self._reachable_streams()
        if alive:
            sink.report.route = (
                "journal" if by_journal == alive else "zeromq and journal" if by_journal else "zeromq"
            )
        elif sink.report.route is None and sink.history.streams:
            sink.report.route = "journal"
        return bool(by_journal)
