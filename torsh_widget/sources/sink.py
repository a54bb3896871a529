"""Where a route puts a run's data, and what it reports of itself."""

import math
import threading
import time
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ..analysis.liveness import Liveness, liveness
from ..analysis.thresholds import Thresholds
from ..errors import FormatError, TorshWidgetError
from ..history.media_entry import MediaEntry
from ..history.storage.media_table import MediaRecords
from ..history.store import History
from ..history.whole import WholeHistory
from ..protocol.batches import FrameBatch, Unreadable
from ..protocol.frames import Frame, NewerFormatError
from ..protocol.labels import Labels
from ..protocol.media import MediaContent
from .media_source import MediaSource, Unavailable

LINK = "link"  # the key of the problem that keeps data from arriving, which is told before all else


@dataclass
class RouteReport:
    """How the data arrives, and what keeps it from arriving. Equal reports look the same to a user."""

    label: str  # the run's name until its workers give it
    route: str | None = None
    waiting_for: str = ""
    remark: str = ""
    last_error: str = ""  # a sentence on the traceback that a log ends in
    error: TorshWidgetError | None = None  # the feed stops once this is set
    problems: dict[Hashable, str] = field(default_factory=dict)  # each stays for as long as it lasts
    is_cut_off: bool = False  # nothing arrives, and the route is sure that this is not the job's doing
    loading: float | None = None  # the share of the history that is in, while it is being fetched
    has_ends: bool = True  # while loading: the first and the newest frames of every stream are in
    cut_short: float | None = None  # the share that was in when the rest could no longer be had
    # A route that is cut off cannot tell a worker's silence from its own after this monotonic time.
    known_until: float = field(default=math.inf, compare=False)
    stopped_at: float | None = None  # the Unix time since which the run is no longer followed
    frames_taken: int = 0
    root: Path | None = None  # the folder of runs that this one is read from
    origin: str = ""  # the run's folder, log or address, which tells it from others of its name
    relay: tuple[str, str | None] | None = field(default=None, repr=False)  # its address and key
    folder: Path | None = None  # the one that holds its journals
    relay_folder: str | None = None
    labels: Labels = field(default_factory=Labels)  # as a relay gave them


class MediaRows(NamedTuple):
    """Many items of one name and kind. A log may hold millions, too many to name one by one in frames."""

    frame: Frame  # the next of their stream, which tells readers that there is news
    name: str
    kind: str
    records: MediaRecords


class Sink:
    """Takes a run's frames and signs of life from one route, while other threads read inside `held`.

    The route sets the fields of `report` itself, and may read `history` at any time: only it writes there.
    """

    def __init__(self, label: str) -> None:
        self.history = WholeHistory()
        self.report = RouteReport(label)
        self.thresholds = Thresholds()
        self.media: MediaSource | None = None  # set by a route that can fetch any
        self.spare_media: MediaSource | None = None  # asked for what that one lacks
        self.frozen_at: float | None = None
        self._lock = threading.RLock()
        self._labels_as_of = -math.inf
        self._final: tuple[object, Liveness] | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other threads out, for several reads that must agree or writes that must show together."""
        with self._lock:
            yield

    def take(self, frame: Frame, age: float = 0.0) -> None:
        """Add a frame that was made at least `age` seconds ago."""
        with self._lock:
            try:
                if self.history.add(frame) is not None:
                    self.report.frames_taken += 1
                    self.note_age(frame.stream, age)
            except FormatError as error:
                self._note_unreadable(error)

    def take_media(self, rows: MediaRows) -> None:
        with self._lock:
            self.take(rows.frame)
            if (stream := self.history.streams.get(rows.frame.stream)) is not None:
                self.history.add_media(stream, rows.name, rows.kind, rows.records)

    def take_batch(self, batch: FrameBatch | Unreadable, age: float) -> None:
        with self._lock:
            if isinstance(batch, Unreadable):
                self._note_unreadable(batch.error)
                return
            try:
                if taken := self.history.add_batch(batch):
                    self.report.frames_taken += taken
                    self.note_age(batch.stream, age)
            except FormatError as error:
                self._note_unreadable(error, len(batch.numbers))

    def _note_unreadable(self, error: FormatError, frames: int = 1) -> None:
        if isinstance(error, NewerFormatError):
            self.report.error = error
        else:
            self.history.dropped.add("malformed frame", "", frames, str(error))

    def restore(self, history: WholeHistory) -> None:
        """Begin with what an earlier process had taken."""
        with self._lock:
            self.history.become(history)
            self.report.frames_taken += sum(len(stream.received) for stream in history.streams.values())

    def take_over(self, other: "Sink") -> None:
        """Show what another has taken meanwhile, which includes all that this one has."""
        with self._lock:
            for stream in self.history.streams.values():
                other.note_heard(stream.id, stream.heard_at)
            self.history.become(other.history)
            self.report.frames_taken += other.report.frames_taken
            self.report.problems |= other.report.problems
            self.report.error = self.report.error or other.report.error
            self.report.root = other.report.root or self.report.root
            self.media = other.media or self.media

    def give_up(self, stream: int, first: int, last: int, *, is_lost: bool = True) -> None:
        """Expect these frames no more. They are told as missing if `is_lost`, and were skipped if not."""
        with self._lock:
            if (known := self.history.streams.get(stream)) is not None:
                known.settled.add(first, last)
                if not is_lost:
                    known.received.add(first, last)

    def forget(self, streams: Collection[int]) -> None:
        """Drop the streams of a run that another has replaced."""
        with self._lock:
            if streams:
                self.history.forget(streams)

    def note_heard(self, stream: int, at: float) -> None:
        """The stream's worker was alive at this monotonic time."""
        with self._lock:
            if (known := self.history.streams.get(stream)) is not None:
                known.heard_at = max(known.heard_at, at)

    def note_age(self, stream: int, age: float) -> None:
        """The stream's worker was alive so many seconds ago."""
        self.note_heard(stream, time.monotonic() - age)

    def note_process(self, stream: int, is_alive: bool | None) -> None:
        """Whether the worker's process exists; None where that cannot be seen."""
        with self._lock:
            if (known := self.history.streams.get(stream)) is not None:
                known.process_alive = is_alive

    def note_relayed(self, stream: int, *, was_missed: bool) -> None:
        """The stream comes through a relay. `was_missed` if that was down when the stream fell silent."""
        with self._lock:
            if (known := self.history.streams.get(stream)) is not None:
                known.is_relayed, known.missed_by_relay = True, was_missed

    def note_source(self, *, has_ended: bool) -> None:
        """For a source with no heartbeats and no goodbyes, such as a log: whether it is still written."""
        with self._lock:
            index = self.history.attempt_index
            latest = set(index.latest)
            # The other runs in a folder of events say no goodbye, and must not count as lost.
            for stream in (each for each in index.streams if each.goodbye is None or each in latest):
                self.history.set_source_ended(stream, has_ended or stream not in latest)
                stream.heard_at = time.monotonic()

    def note_labels(self, labels: Labels, as_of: float) -> None:
        """An answer that was asked for before a change must not undo it."""
        with self._lock:
            if as_of >= self._labels_as_of:
                self.report.labels, self._labels_as_of = labels, as_of

    def note_problem(self, key: Hashable, text: str | None) -> None:
        """Report a problem under a key of the route's choosing, or with no text, its end."""
        with self._lock:
            if text:
                self.report.problems[key] = text
            else:
                self.report.problems.pop(key, None)

    def fetch_media(self, entries: Sequence[MediaEntry]) -> list[MediaContent | Unavailable]:
        if (source := self.media) is None:
            return [Unavailable("This route does not carry the content of media.")] * len(entries)
        answers = source.fetch(entries)
        lacking = [at for at, answer in enumerate(answers) if isinstance(answer, Unavailable)]
        if lacking and (spare := self.spare_media) is not None:
            for at, answer in zip(lacking, spare.fetch([entries[at] for at in lacking]), strict=True):
                answers[at] = answers[at] if isinstance(answer, Unavailable) else answer
        return answers

    def freeze(self) -> None:
        """No more data will come, so silence from now on says nothing about the job."""
        self.frozen_at = self.frozen_at or time.monotonic()
        self.report.stopped_at = self.report.stopped_at or time.time()

    def liveness_of(self, history: History) -> Liveness:
        """Of the whole history or a part of it, as far as the route can tell."""
        now = self.frozen_at or time.monotonic()
        live = liveness(history, min(now, self.report.known_until), self.thresholds)
        if not self.report.is_cut_off or live.has_ended:
            return live
        workers = [worker._replace(silence=now - worker.stream.heard_at) for worker in live.workers]
        return replace(live, workers=workers, is_cut_off=True)

    def liveness(self) -> Liveness:
        with self._lock:
            basis = self.history.version, self.thresholds
            if self._final is not None and self._final[0] == basis:
                return self._final[1]
            live = self.liveness_of(self.history)
            if live.has_ended and all(worker.stream.has_ended for worker in live.workers):
                self._final = basis, live  # time alone cannot change this
            return live
