"""All the data of one run. Frames go in, in any order and any number of times; points come out."""

from collections import Counter
from collections.abc import Collection, Iterable
from weakref import WeakSet

from .. import names
from ..errors import FormatError
from ..protocol.content import Body
from ..protocol.drops import Drops
from ..protocol.frames import Frame
from ..protocol.limits import MAX_STREAMS, refusal_of_names
from ..protocol.stretches import Stretch
from .chunks import Cache
from .extents import Place
from .points import FIRST, LAST, Combined, Points, Raw, combine, resolve
from .restarts import Track, apply_restarts
from .rows import TableKey, by_table
from .stream import Stream
from .table import Table


class Watermark:
    """The lowest step that changed since its owner last asked, so that a cache redoes only its tail."""

    def __init__(self) -> None:
        self.changed_from = FIRST


class History:
    """Not thread-safe: its owner holds a lock."""

    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}
        self.metrics: dict[str, None] = {}  # in order of first appearance
        self.measured: set[str] = set()
        self.dropped = Drops()
        self._tracks: dict[int, dict[int, Track]] = {}  # by rank, then by stream
        self._attempts: dict[int, list[Track]] | None = None  # by rank, with restarts applied
        self._spans: dict[str | None, tuple[int, int] | None] = {}
        self._cache = Cache()
        self._watermarks: WeakSet[Watermark] = WeakSet()
        self._changed_from = LAST
        self._roles: dict[str, str | None] = {}

    def add(self, frame: Frame, place: Place | None = None) -> Stream | None:
        """Take a frame and return its stream, or None for a repeat. Raises `FormatError`.

        Once a `place` has named the stream's journal, its rows may be dropped and read again from there.
        """
        stream = self.streams.get(frame.stream)
        if stream is not None and frame.number in stream.received:
            return None
        return self._take(frame, [frame.body()], frame.min_step, frame.data, place)

    def add_together(self, stretch: Stretch, place: Place | None) -> Stream | None:
        """Take several new frames at once. None if they must be added one by one, and none was taken."""
        stream, first, count = (
            self.streams.get(stretch.first.stream),
            stretch.first.number,
            len(stretch.payloads),
        )
        if count == 1 or (stream is not None and stream.received.has_any(first, first + count - 1)):
            return None
        try:
            return self._take(stretch.first, stretch.bodies(), stretch.min_step, stretch.data, place)
        except FormatError:
            return None

    def _take(
        self, first: Frame, bodies: list[Body], min_step: int, data: bytes, place: Place | None
    ) -> Stream:
        stream = self.streams.get(first.stream)
        if stream is None:
            if len(self.streams) >= MAX_STREAMS:
                raise FormatError(f"A run has {MAX_STREAMS:,} streams at most")
            stream = self.streams[first.stream] = Stream(first.stream, bodies[0])
            self._track(stream, stream.rank)
        if stream.update(first.number, bodies):
            self._start_over()
        stream.trail.advance(len(data), place)
        for key, blocks in by_table(bodies, stream.rank).items():
            if (cause := self._refusal(stream, key)) is not None:
                self.dropped.add("row", cause, sum(len(block.times) for block in blocks) // 8)
                continue
            self._changed_from, self._spans = min(self._changed_from, min_step), {}
            self._table(stream, key).extend(blocks, data)
        return stream

    def _refusal(self, stream: Stream, key: TableKey) -> str | None:
        track = self._tracks.get(key[0], {}).get(stream.id)
        is_known = track is not None and key[1:] in track.tables
        return None if is_known else refusal_of_names(key[2], self.metrics)

    def forget(self, streams: Collection[int]) -> None:
        """Drop streams whose run was deleted to make room for a new one."""
        kept = [track for track in self._all_tracks() if track.stream.id not in streams]
        self.streams = {track.stream.id: track.stream for track in kept}
        self.metrics = {name: None for track in kept for name in track.by_metric}
        self.measured = {name for track in kept for measured, row in track.tables if measured for name in row}
        self._tracks, self._roles = {}, {}
        for track in kept:
            self._tracks.setdefault(track.rank, {})[track.stream.id] = track
        self._start_over()

    def _start_over(self) -> None:
        self._attempts, self._spans, self._changed_from = None, {}, FIRST

    def _track(self, stream: Stream, rank: int) -> Track:
        of_rank = self._tracks.setdefault(rank, {})
        if stream.id not in of_rank:
            of_rank[stream.id] = Track(stream, rank)
            self._start_over()
        return of_rank[stream.id]

    def _table(self, stream: Stream, key: TableKey) -> Table:
        rank, measured, row = key
        track = self._track(stream, rank)
        table = track.tables.get((measured, row))
        if table is None:
            table = track.tables[measured, row] = Table(key, stream.trail, self._cache)
            for name in table.columns:
                track.by_metric.setdefault(name, []).append(table)
                self.metrics[name] = None
            self.measured.update(row if measured else ())
            self._roles = {}
        return table

    def _all_tracks(self) -> list[Track]:
        return [track for of_rank in self._tracks.values() for track in of_rank.values()]

    def changed_from(self, watermark: Watermark) -> int:
        """The lowest step that changed since the last call with this watermark; `LAST` if none did."""
        self._watermarks.add(watermark)
        if self._changed_from != LAST:
            for other in self._watermarks:
                other.changed_from = min(other.changed_from, self._changed_from)
            self._changed_from = LAST
        step, watermark.changed_from = watermark.changed_from, LAST
        return step

    @property
    def ranks(self) -> list[int]:
        return sorted(self._tracks)

    def role(self, role: str) -> str | None:
        """The metric that fills a role such as `names.LOSS`."""
        if role not in self._roles:
            # The user's own `lr` comes before the measured `learning_rate`.
            logged = names.find_role(role, self.metrics.keys() - self.measured)
            self._roles[role] = logged or names.find_role(role, self.metrics)
        return self._roles[role]

    def tracks(self, rank: int) -> list[Track]:
        """A rank's attempts, oldest first."""
        if self._attempts is None:
            apply_restarts(self._all_tracks())
            self._attempts = {
                number: sorted(of_rank.values(), key=lambda track: track.age)
                for number, of_rank in self._tracks.items()
            }
        return self._attempts.get(rank, [])

    def restart_steps(self) -> list[int]:
        """The step at which each later attempt began."""
        begins: dict[tuple[int, int], int] = {}
        seen: Counter[tuple[int, int]] = Counter()  # with no shared folder, every attempt is numbered 0
        for stream in sorted(self.streams.values(), key=lambda stream: stream.order):
            attempt = stream.attempt, seen[stream.attempt, stream.rank]
            seen[stream.attempt, stream.rank] += 1
            if (step := stream.plan.first_step) is not None:
                begins[attempt] = min(step, begins.get(attempt, step))
        return [begins[attempt] for attempt in sorted(begins)[1:]]

    def points(self, metric: str, rank: int, first: int = FIRST, last: int = LAST) -> Points:
        """One rank's values in an inclusive range of steps, without what was superseded."""
        parts: list[Raw] = []
        for track in self.tracks(rank):
            parts += raw_points(track, metric, first, min(last, track.superseded_from - 1))
        return resolve(parts)

    def across_ranks(self, metric: str, first: int = FIRST, last: int = LAST) -> Combined:
        return combine(self.points(metric, rank, first, last) for rank in self.ranks)

    def span(self, metric: str | None = None, ranks: Iterable[int] | None = None) -> tuple[int, int] | None:
        """The first and last step that has this metric, or any."""
        if ranks is None:
            if metric not in self._spans:
                self._spans[metric] = self.span(metric, self._tracks)
            return self._spans[metric]
        found = [
            bounds
            for rank in ranks
            for track in self.tracks(rank)
            if (bounds := track_span(track, metric, FIRST, track.superseded_from - 1))
        ]
        return _union(found)

    def latest(self, metric: str | None, rank: int, steps: int = 1) -> Points:
        """One rank's values in the last `steps` steps up to its newest one."""
        span = None if metric is None else self.span(metric, [rank])
        if metric is None or span is None:
            return resolve([])
        return self.points(metric, rank, span[1] - steps + 1, span[1])


def _tables(track: Track, metric: str | None) -> Iterable[Table]:
    return track.tables.values() if metric is None else track.by_metric.get(metric, ())


def _union(spans: list[tuple[int, int]]) -> tuple[int, int] | None:
    if len(spans) < 2:
        return spans[0] if spans else None
    firsts, lasts = zip(*spans, strict=True)
    return min(firsts), max(lasts)


def raw_points(track: Track, metric: str | None, first: int, last: int) -> list[Raw]:
    """A track's unresolved points, superseded or not. With no metric: the times of all its rows."""
    return [
        Raw(points, track.age, table.measured, ascends)
        for table in _tables(track, metric)
        for points, ascends in table.read(metric, first, last)
    ]


def track_span(
    track: Track, metric: str | None, first: int = FIRST, last: int = LAST
) -> tuple[int, int] | None:
    return _union([bounds for table in _tables(track, metric) if (bounds := table.bounds(first, last))])
