"""What is known of one attempt of one rank, apart from its rows."""

import math
from collections.abc import Iterable

from msgspec import Struct, field
from typing_extensions import Self

from ..protocol.content import Body, Goodbye, Heartbeat, Hello, Plan, Reports
from ..protocol.time_use import TimeUse
from ..protocol.training import TrainingChecks
from .frame_numbers import FrameNumbers
from .heartbeats import HeartbeatLog, SavedHeartbeats
from .points import FIRST, LAST
from .storage.layer_table import LayerKey, LayerTable
from .storage.media_table import MediaTable
from .storage.profile_table import ProfileTable
from .stream_about import StreamAbout

_MOST_WARNINGS = 32
_LONGEST_WARNING = 1000


class SavedStream(Struct):
    """What a stream's frames have told, for a later process. Signs of life are not saved."""

    id: int
    body: Body  # with the news that counts
    frames: list[int]
    heartbeats: SavedHeartbeats
    started: float | None
    plan_number: int
    reports_number: int
    checks_number: int
    time_use_number: int = -1
    about: StreamAbout = field(default_factory=StreamAbout)
    media: list[tuple[str, str, bytearray]] = []  # a name, a kind, and their table


class Stream:
    """One worker process of one attempt: its plan, its heartbeats and which of its frames have come."""

    def __init__(self, id: int, body: Body) -> None:
        self.id = id
        self.rank, self.world, self.attempt = body.rank, body.world, body.attempt
        self.received = FrameNumbers()
        self.settled = FrameNumbers()  # received, or known to exist nowhere
        self.hello: Hello | None = None
        self.goodbye: Goodbye | None = None
        self.source_ended = False  # a source that has no goodbyes, such as a log, is no longer written
        self.warnings: list[str] = []
        self.plan = Plan()
        self.reports = Reports()
        self.checks = TrainingChecks()
        self.time_use = TimeUse()
        self.about = StreamAbout()
        self.layers: dict[LayerKey, LayerTable] = {}
        self.profile: ProfileTable | None = None
        self.media: dict[str, dict[str, MediaTable]] = {}  # by name, then by kind
        self.media_tables = self.media_count = 0
        self._media_spans: dict[str, tuple[int, tuple[int, int]]] = {}  # by name, as of so many items
        self.heartbeat_log = HeartbeatLog(self.rank, self.world)
        self.heartbeat: Heartbeat | None = None  # the newest
        self.started: float | None = None
        self.heard_at = -math.inf  # on this process's monotonic clock
        self.process_alive: bool | None = None  # None where that cannot be seen
        self.rows_after_gap = -1, FIRST  # the frame and step of the first in the newest unbroken stretch
        self.is_relayed = False
        self.missed_by_relay = False  # it was last heard before the relay began to listen
        self._plan_number = self._reports_number = self._checks_number = self._time_use_number = -1

    def saved(self) -> SavedStream:
        news = self.hello, self.plan, self.heartbeat, self.reports, self.goodbye, self.warnings
        body = Body(self.rank, self.world, self.attempt, [], *news, self.checks, time_use=self.time_use)
        numbers = self._plan_number, self._reports_number, self._checks_number, self._time_use_number
        frames = self.received.edges, self.heartbeat_log.saved(), self.started, *numbers
        media = [(name, kind, one.packed) for name, own in self.media.items() for kind, one in own.items()]
        return SavedStream(self.id, body, *frames, self.about, media)

    @classmethod
    def restored(cls, saved: SavedStream) -> Self:
        stream, body = cls(saved.id, saved.body), saved.body
        stream.received, stream.settled = FrameNumbers([*saved.frames]), FrameNumbers([*saved.frames])
        stream.hello, stream.goodbye, stream.warnings = body.hello, body.goodbye, body.warnings
        stream.plan, stream.reports = body.plan or Plan(), body.reports or Reports()
        stream.heartbeat, stream.started = body.pulse, saved.started
        stream._plan_number, stream._reports_number = saved.plan_number, saved.reports_number
        stream.checks, stream._checks_number = body.checks or TrainingChecks(), saved.checks_number
        stream.time_use, stream._time_use_number = body.time_use or TimeUse(), saved.time_use_number
        stream.about = saved.about
        for name, kind, packed in saved.media:
            stream.media_count += len(stream.add_media_table(name, kind, packed))
        stream.heartbeat_log.restore(saved.heartbeats)
        return stream

    def add_media_table(self, name: str, kind: str, packed: bytes | bytearray = b"") -> MediaTable:
        table = self.media.setdefault(name, {})[kind] = MediaTable(packed)
        self.media_tables += 1
        return table

    def media_span(self, name: str) -> tuple[int, int]:
        """The lowest and the highest step of a name's items."""
        tables = self.media[name].values()
        if self._media_spans.get(name, (0,))[0] != (count := sum(map(len, tables))):
            steps = [table.read(FIRST, LAST)["step"] for table in tables]
            span = min(int(own.min()) for own in steps), max(int(own.max()) for own in steps)
            self._media_spans[name] = count, span
        return self._media_spans[name][1]

    def update(self, numbers: range, bodies: Iterable[tuple[int, Body]]) -> bool:
        """Take the news of these frames, whatever came before them. Each body comes after its number.

        True if that changed how the run's rows are to be read.
        """
        self.received.add(numbers[0], numbers[-1])
        self.settled.add(numbers[0], numbers[-1])
        before = self._basis()
        for number, body in bodies:
            if body.pulse or body.plan or body.hello or body.reports or body.goodbye or body.warnings:
                self._take_news(number, body)
            if body.checks and number > self._checks_number:
                self.checks, self._checks_number = body.checks, number
            if body.time_use and number > self._time_use_number:
                self.time_use, self._time_use_number = body.time_use, number
            if body.about is not None:
                self.about.take(number, body.about)
        return before != self._basis()

    def _basis(self) -> object:
        is_late = self.goodbye is not None and self.goodbye.is_of_training
        return self.plan.first_step, self.started, self.hello is None, self.only_told, is_late

    @property
    def only_told(self) -> bool:
        """Whether it has ended with no step, and changed the summary, the settings or the training's end."""
        if self.goodbye is None or self.plan.first_step is not None:
            return False
        return self.about.has_changes or self.goodbye.is_of_training

    @property
    def standing(self) -> object:
        """What decides whether an attempt with no loss counts as training."""
        return self.goodbye, self.states_length, bool(self.about.summary.values)

    @property
    def states_length(self) -> bool:
        return bool(self.plan.total_steps or self.plan.total_epochs)

    def note_rows(self, number: int, step: int) -> None:
        """Frames from this number on, which were just taken, have rows from this step on."""
        first, last = self.received.stretch_with(number)
        if self.rows_after_gap[0] < first or number < self.rows_after_gap[0] <= last:
            self.rows_after_gap = number, step

    def _take_news(self, number: int, body: Body) -> None:
        self.goodbye = self.goodbye or body.goodbye
        self.warnings += [
            text[:_LONGEST_WARNING] for text in body.warnings[: _MOST_WARNINGS - len(self.warnings)]
        ]
        if body.hello is not None and (self.hello is None or number > 0):  # a log may tell its settings late
            self.hello = body.hello
            if math.isfinite(body.hello.started):  # a foreign log may have no times
                self.started = body.hello.started
        if (heartbeat := body.pulse) is not None and math.isfinite(heartbeat.time):
            self.heartbeat_log.add(heartbeat)
            if self.heartbeat is None or heartbeat.time >= self.heartbeat.time:
                self.heartbeat = heartbeat
            if self.hello is None or not math.isfinite(self.hello.started):
                self.started = heartbeat.time if self.started is None else min(self.started, heartbeat.time)
        if body.plan is not None and number > self._plan_number:
            self.plan, self._plan_number = body.plan, number
        if body.reports is not None and number > self._reports_number:
            self.reports, self._reports_number = body.reports, number

    @property
    def heartbeats(self) -> list[Heartbeat]:
        """In time order. Of the old ones, only some are left."""
        return self.heartbeat_log.kept

    @property
    def subfolder(self) -> str:
        return "" if self.hello is None else self.hello.subfolder

    @property
    def has_ended(self) -> bool:
        return self.goodbye is not None or self.source_ended

    @property
    def has_finished(self) -> bool:
        """Whether it ended with no error."""
        return self.source_ended if self.goodbye is None else self.goodbye.error is None

    @property
    def order(self) -> tuple[int, float, int]:
        """Clocks only break ties, which arise when workers do not share a folder."""
        return self.attempt, self.started or 0.0, self.id

    @property
    def system(self) -> dict[str, float]:
        """The process's newest figures. The last heartbeat can come too soon to measure CPU."""
        heartbeats = self.heartbeats
        return heartbeats[max(len(heartbeats) - 2, 0)].system | heartbeats[-1].system if heartbeats else {}

    @property
    def missing_frames(self) -> int:
        return self.received.stop - len(self.received)

    @property
    def has_rows_after_gap(self) -> bool:
        return not self.missing_frames or self.rows_after_gap[0] >= self.received.edges[-2]

    @property
    def has_lost_frames(self) -> bool:
        """Whether some are known to exist nowhere."""
        return self.settled != self.received

    def node_id(self, rank: int) -> str:
        if rank in self.plan.nodes:
            return self.plan.nodes[rank]
        return self.hello.node_id if self.hello is not None and rank == self.rank else f"rank {rank}"
