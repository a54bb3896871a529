"""Takes a run's frames, in any order and any number of times, and files their rows in tables."""

from collections import Counter
from collections.abc import Collection

from ..errors import FormatError
from ..protocol.batches import FrameBatch, single
from ..protocol.content import Block
from ..protocol.frames import Frame
from ..protocol.limits import MAX_KIND_CHARS, MAX_MEDIA_NAMES, MAX_STREAMS, refused_names
from ..protocol.media import MediaItem
from ..protocol.profile import ProfileWindow
from ..protocol.training import LayerSample
from .restarts import RankAttempt
from .storage.chunks import Chunk
from .storage.layer_table import LayerKey, LayerTable
from .storage.media_table import MediaRecords, MediaTable
from .storage.profile_table import ProfileTable
from .storage.rows import TableKey, by_column, by_table, lowest_step, without_names
from .storage.table import Table
from .store import History
from .stream import Stream

# A job that logs other names at each step, such as the losses of the tasks in its batch, would have a
# table for each step. So beyond this many tables in one attempt, each name gets a table of its own.
_MOST_TABLES = 128
_MOST_LAYER_TABLES = 1024  # a model that gains layers as it trains has one for each of its shapes


class WholeHistory(History):
    """The history of all attempts, which is the one that frames are added to."""

    def __init__(self) -> None:
        super().__init__()
        self._tables: dict[tuple[Stream, TableKey], tuple[RankAttempt, Table]] = {}
        self._rows_of_rank: dict[int, int] = {}  # all that were ever taken

    def add(self, frame: Frame) -> Stream | None:
        """Take a frame and return its stream, or None for a repeat. Raises `FormatError`."""
        if self.has_any(frame.stream, range(frame.number, frame.number + 1)):
            return None
        self.add_batch(single(frame.stream, frame.number, frame.body()))
        return self.streams[frame.stream]

    def has_any(self, stream: int, numbers: range) -> bool:
        known = self.streams.get(stream)
        return known is not None and known.received.has_any(numbers[0], numbers[-1])

    def add_batch(self, batch: FrameBatch) -> int:
        """Take its new frames, and count them. A condensed one must have no others. Raises `FormatError`."""
        if (stream := self.streams.get(batch.stream)) is None:
            if len(self.streams) >= MAX_STREAMS:
                raise FormatError(f"A run has {MAX_STREAMS:,} streams at most")
            stream = self.streams[batch.stream] = Stream(batch.stream, batch.bodies[0][1])
            self.attempt_of(stream, stream.rank)
        elif self.has_any(batch.stream, batch.numbers):
            assert batch.blocks is None
            new = [one for one in batch.bodies if one[0] not in stream.received]
            return sum(self.add_batch(single(batch.stream, *one)) for one in new)
        origins, standing = stream.checks.nan_origins, stream.standing
        if stream.update(batch.numbers, batch.bodies) or self._overturns_a_restart(stream):
            self._start_over()
        index = self._attempt_index
        if index is not None and index.undecided and standing != stream.standing:
            self._start_over()
        self.version += 1
        if origins is not stream.checks.nan_origins:  # the findings of their steps tell of them
            for origin in (one for one in stream.checks.nan_origins if one not in origins):
                self.summaries.note_change(origin.step)
        if (blocks := batch.blocks) is None:
            blocks = [block for _, body in batch.bodies for block in body.blocks]
        if blocks and stream.missing_frames:
            stream.note_rows(batch.numbers.start, lowest_step(blocks))
        for key, own in by_table(blocks, stream.rank).items():
            self._take_rows(stream, key, own)
        for sample in [sample for _, body in batch.bodies for sample in body.layers]:
            self._take_layers(stream, sample)
        for window in [window for _, body in batch.bodies for window in body.profile]:
            self._take_profile(stream, window)
        for item in [item for _, body in batch.bodies for item in body.media]:
            self._take_media(stream, item)
        return len(batch.numbers)

    def _take_media(self, stream: Stream, item: MediaItem) -> None:
        if (table := self._media_table(stream, item.name, item.kind, 1)) is not None:
            table.add(item)

    def add_media(self, stream: Stream, name: str, kind: str, records: MediaRecords) -> None:
        if (table := self._media_table(stream, name, kind, len(records))) is not None:
            table.extend(records.tobytes())

    def _media_table(self, stream: Stream, name: str, kind: str, count: int) -> MediaTable | None:
        """The table for so many new items, which are counted as taken or as dropped."""
        try:
            table = stream.media[name][kind]
        except KeyError:
            if len(kind) > MAX_KIND_CHARS:
                self.dropped.add("media item", "of no known kind", count)
                return None
            if stream.media_tables >= MAX_MEDIA_NAMES:
                self.dropped.add("media item", f"beyond the limit of {MAX_MEDIA_NAMES:,} names", count)
                return None
            table = stream.add_media_table(name, kind)
            if self._attempt_index is not None and stream in self._attempt_index.undecided:
                self._start_over()
        stream.media_count += count
        return table

    def _take_profile(self, stream: Stream, window: ProfileWindow) -> None:
        table = stream.profile or ProfileTable(stream.rank, self.rows)
        try:
            table.add(window)
        except FormatError as error:
            self.dropped.add("window", "of sampled lines", example=str(error))
        else:
            stream.profile = table

    def _take_layers(self, stream: Stream, sample: LayerSample) -> None:
        key = LayerKey.of(sample, stream.rank)
        try:
            if (table := stream.layers.get(key)) is None:
                if len(stream.layers) >= _MOST_LAYER_TABLES:
                    raise FormatError(f"the model has changed {_MOST_LAYER_TABLES:,} times")
                table = LayerTable(key, self.rows)
            table.add(sample)
        except FormatError as error:
            self.dropped.add("sample", "of layers", example=str(error))
        else:
            stream.layers[key] = table
            self.summaries.note_change(sample.step)

    def _take_rows(self, stream: Stream, key: TableKey, blocks: list[Block]) -> None:
        if (known := self._tables.get((stream, key))) is None:
            if refused := refused_names(key[2], self.metrics, measured=key[1]):
                self._extend_within_limits(stream, key[0], blocks, refused)
                return
            attempt = self.attempt_of(stream, key[0])
            if len(attempt.tables) >= _MOST_TABLES and len(key[2]) > 1:
                self._extend_columns(attempt, blocks)
                return
            known = self._tables[stream, key] = attempt, self._add_table(attempt, key)
        self._extend(*known, blocks)

    def _overturns_a_restart(self, stream: Stream) -> bool:
        partial = () if self._attempt_index is None else self._attempt_index.partial_restarts
        return bool(partial) and any(restart.is_overturned_by(stream) for restart in partial)

    def _extend(self, attempt: RankAttempt, table: Table, blocks: list[Block]) -> None:
        self.summaries.note_change(lowest_step(blocks))
        self._spans.clear()
        rows = sum([len(block.times) for block in blocks]) >> 3
        table.extend(blocks, rows)
        self._count_rows(attempt.rank, rows)
        if self._recent is not None and not (attempt.only_adds and table.measured):
            self._recent.note(attempt, table.names, blocks)

    def _count_rows(self, rank: int, rows: int) -> None:
        rows = self._rows_of_rank[rank] = self._rows_of_rank.get(rank, 0) + rows
        if rows > self._most_rows:
            self._most_rows = rows

    def _extend_within_limits(
        self, stream: Stream, rank: int, blocks: list[Block], refused: dict[str, str]
    ) -> None:
        """Take one table's blocks without the `refused` names, and count the values of those."""
        rows = sum(len(block.times) for block in blocks) // 8
        for cause, count in Counter(refused.values()).items():
            self.dropped.add("value", cause, count * rows)
        if (rest := without_names(blocks, refused)) is None:
            return
        attempt = self.attempt_of(stream, rank)
        if len(attempt.tables) < _MOST_TABLES or (stream, (rank, rest.measured, rest.names)) in self._tables:
            self._extend_reshaped(attempt, rest, rest.measured)
        else:
            self._extend_columns(attempt, [rest])

    def _extend_columns(self, attempt: RankAttempt, blocks: list[Block]) -> None:
        """Give each name a table."""
        for column in by_column(blocks):
            self._extend_reshaped(attempt, column, blocks[0].measured)

    def _extend_reshaped(self, attempt: RankAttempt, block: Block, measured: bool) -> None:
        key = attempt.stream, (attempt.rank, measured, block.names)
        if key not in self._tables:
            self._tables[key] = attempt, self._add_table(attempt, key[1])
        self._extend(*self._tables[key], [block])

    def all_tables(self) -> list[tuple[Stream, Table]]:
        """The oldest first."""
        return [(attempt.stream, table) for attempt, table in self._tables.values()]

    def ranks_of_streams(self) -> list[tuple[int, int]]:
        return [(rank, stream) for rank, of_rank in self._attempts.items() for stream in of_rank]

    def restore_table(self, stream: Stream, key: TableKey, full: list[Chunk], growing: Chunk | None) -> None:
        attempt = self.attempt_of(stream, key[0])
        _, table = self._tables[stream, key] = attempt, self._add_table(attempt, key)
        table.restore(full, growing)
        self._count_rows(attempt.rank, sum(chunk.shape.rows for chunk in [*full, growing] if chunk))

    def become(self, other: "WholeHistory") -> None:
        """Take all that another holds, for those who know this one. The other must not be used again."""
        version = max(self.version, other.version)
        self.summaries.hand_watermarks_to(other.summaries)
        vars(self).update(vars(other), version=version + 1, _recent=None)

    def forget(self, streams: Collection[int]) -> None:
        """Drop streams whose run was deleted to make room for a new one."""
        every = (attempt for of_rank in self._attempts.values() for attempt in of_rank.values())
        kept = [attempt for attempt in every if attempt.stream.id not in streams]
        self.streams = {attempt.stream.id: attempt.stream for attempt in kept}
        self.metrics = {name: None for attempt in kept for name in attempt.by_metric}
        self.measured = {name for attempt in kept for t in attempt.tables if t.measured for name in t.names}
        self._tables = {key: known for key, known in self._tables.items() if key[0].id not in streams}
        self._attempts, self._roles = {}, {}
        for attempt in kept:
            self._attempts.setdefault(attempt.rank, {})[attempt.stream.id] = attempt
        self._start_over()

    def set_source_ended(self, stream: Stream, has_ended: bool) -> None:
        """Unlike a goodbye, this can be taken back: a log that lay still may grow again."""
        if stream.source_ended != has_ended:
            stream.source_ended = has_ended
            self.version += 1

    def attempt_of(self, stream: Stream, rank: int) -> RankAttempt:
        of_rank = self._attempts.setdefault(rank, {})
        if stream.id not in of_rank:
            of_rank[stream.id] = RankAttempt(stream, rank)
            self.rows.ranks = len(self._attempts)
            self._start_over()
        return of_rank[stream.id]

    def _add_table(self, attempt: RankAttempt, key: TableKey) -> Table:
        table = Table(key, self.rows)
        attempt.tables.append(table)
        self._spans.note_table(table.columns)
        for name in table.columns:
            attempt.by_metric.setdefault(name, []).append(table)
            self.metrics[name] = None
        self.measured.update(table.names if table.measured else ())
        self._roles = {}
        if self._attempt_index is not None and attempt.stream in self._attempt_index.undecided:
            self._start_over()
        return table
