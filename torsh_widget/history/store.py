"""What can be asked of a run's rows, by step and rank."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..protocol.drops import DropCounts
from .defined_metrics import DefinedMetrics
from .grid import Grid, blank, grid_of
from .points import FIRST, LAST, NO_POINTS, Combined, Points, RawPoints, alone, combine, resolve
from .recent import KEPT_ROWS, RecentGrids
from .restarts import AttemptIndex, RankAttempt
from .roles import metric_in_role
from .spans import Span, SpanCache, spans_until
from .storage.chunks import Cache
from .stream import Stream
from .summary_store import Summary, SummaryStore, Watermark

WIDE = 16  # from this many ranks on, the newest steps are kept as grids
_CELLS_A_READ = 1 << 19
_MOST_PIECES = 1024


class History:
    """Holds a run's rows and summaries, and answers by step and rank. Its owner holds a lock around it."""

    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}
        self.metrics: dict[str, None] = {}  # in order of first appearance
        self.measured: set[str] = set()
        self.dropped = DropCounts()
        self._attempts: dict[int, dict[int, RankAttempt]] = {}  # by rank, then by stream
        self.version = 0  # rises with every change
        self._attempt_index: AttemptIndex | None = None
        self._recent: RecentGrids | None = None
        self._spans = SpanCache()
        self.rows = Cache()
        self.summaries = SummaryStore()
        self._roles: dict[tuple[str, int], str | None] = {}  # by role and training
        self._most_rows = 1
        self._defined, self._defined_at = DefinedMetrics([]), -1
        self.known_from = (
            FIRST  # an earlier value cannot count as the newest, since later ones may be missing
        )

    def _start_over(self) -> None:
        self._attempt_index = self._recent = None
        self._spans.clear()
        self.summaries.clear()
        self._roles = {}
        self.version += 1

    def changed_from(self, watermark: Watermark) -> int:
        """The lowest step that changed since the last call with this watermark; `LAST` if none did."""
        return self.summaries.changed_from(watermark)

    def summary(self, key: object, make: Callable[[], Summary]) -> Summary:
        """The summary of this key. All are dropped when the ranks or the restarts change."""
        return self.summaries.get(key, make)

    @property
    def attempt_index(self) -> AttemptIndex:
        if self._attempt_index is None:
            self._attempt_index = AttemptIndex(self.streams.values(), self._attempts)
        return self._attempt_index

    @property
    def ranks(self) -> list[int]:
        return self.attempt_index.ranks

    def role(self, role: str, at: int = LAST) -> str | None:
        """The metric that fills a role such as `names.LOSS`, as the attempt that has step `at` spells it."""
        index = self.attempt_index
        if (key := (role, index.training_at(at))) not in self._roles:
            self._roles[key] = metric_in_role(role, index.training_ranks[: key[1] + 1], index.attempts)
        return self._roles[key]

    @property
    def defined(self) -> DefinedMetrics:
        """Where the ranks of an attempt differ, the lowest counts."""
        if self._defined_at != self.version:
            launches = self.attempt_index.since_last_rerun
            defining = ([stream for stream in launch if stream.about.defined] for launch in launches)
            told = [s.about.defined for streams in defining for s in sorted(streams, key=lambda s: -s.rank)]
            self._defined = self._defined if told == self._defined.told else DefinedMetrics(told)
            self._defined_at = self.version
        return self._defined

    def attempt_number(self, stream: Stream) -> int:
        return self.attempt_index.number_of[stream]

    def attempts(self, rank: int) -> list[RankAttempt]:
        """A rank's attempts, oldest first."""
        return self.attempt_index.by_rank.get(rank, [])

    def restart_steps(self) -> list[int]:
        """The step at which each later attempt began."""
        return self.attempt_index.restart_steps

    def points(self, metric: str, rank: int, first: int = FIRST, last: int = LAST) -> Points:
        """One rank's values in an inclusive range of steps, without what was superseded."""
        parts: list[RawPoints] = []
        for attempt in self.attempts(rank):
            parts += raw_points(attempt, metric, first, min(last, attempt.superseded_from - 1))
        return resolve(parts)

    def grid(self, metric: str | None, first: int, last: int, ranks: Sequence[int] | None = None) -> Grid:
        """A column for each rank. A long range of many ranks is large, so take it in `pieces`."""
        chosen = self.ranks if ranks is None else ranks
        if metric is None or metric not in self.metrics:
            return blank(NO_POINTS.steps, len(chosen))
        if len(chosen) < WIDE or (grid := self._recent_grid(metric, first, last)) is None:
            return grid_of([self.points(metric, rank, first, last) for rank in chosen])
        if chosen == self.ranks:
            return grid
        columns = np.searchsorted(self.ranks, chosen)
        return Grid(grid.steps, grid.values[:, columns], grid.logged[:, columns])

    def _recent_grid(self, metric: str, first: int, last: int) -> Grid | None:
        self._recent = recent = self._recent or RecentGrids(self.ranks, self.points)
        if (grid := recent.read(metric, first, last)) is not None:
            return grid
        oldest, newest = self.span(metric) or (LAST, FIRST)
        if newest - max(first, oldest) >= KEPT_ROWS:
            return None
        since = FIRST if newest - oldest < KEPT_ROWS else newest - KEPT_ROWS + 1
        recent.keep(metric, since, grid_of([self.points(metric, rank, since) for rank in self.ranks]))
        return recent.read(metric, first, last)

    def across_ranks(self, metric: str, first: int = FIRST, last: int = LAST) -> Combined:
        ranks = self.ranks if metric in self.metrics else []
        if len(ranks) == 1:
            return alone(self.points(metric, ranks[0], first, last))
        if len(ranks) >= WIDE and (grid := self._recent_grid(metric, first, last)) is not None:
            return grid.combined()
        return combine(self.points(metric, rank, first, last) for rank in ranks)

    def pieces(self, first: int, last: int, width: int = 1) -> Iterator[Span]:
        """The part of a range that has steps, cut at multiples of `width`, so that its grids stay small."""
        oldest, newest = self.span() or (0, 0)
        first, last, ranks = max(first, oldest), min(last, newest), max(len(self.ranks), 1)
        stride = max((newest - oldest) // self._most_rows, 1)  # steps may count tokens
        size = (max(stride * _CELLS_A_READ // ranks, (last - first) // _MOST_PIECES) // width + 1) * width
        for start in range(first // width * width, last + 1, size):
            yield max(start, first), min(start + size - 1, last)

    def stages(self) -> list[Span]:
        """The run's steps in parts that fit the cache. Reading part by part reads each chunk once."""
        first, last = self.span() or (0, 0)
        size = (last - first) // min(self.rows.stages, _MOST_PIECES) + 1
        return [(start, min(start + size - 1, last)) for start in range(first, last + 1, size)]

    def spans(self, metric: str | None = None) -> dict[int, Span]:
        """Each rank's first and last step that has this metric, or any."""
        return self._spans.get(self.attempt_index.attempts, metric)[0]

    def span(self, metric: str | None = None, *, until: int = LAST) -> Span | None:
        """The first and last step that has this metric, or any."""
        attempts = self.attempt_index.attempts
        whole = self._spans.get(attempts, metric)[1]
        if whole is None or whole[1] <= until:
            return whole
        return spans_until(attempts, metric, until)[1]

    def unbroken_from(self) -> int:
        """The step from which no rows are missing, while the past is still to come."""
        begins = [
            min(attempt.stream.rows_after_gap[1], attempt.superseded_from)
            for attempt in self.attempt_index.attempts
            if attempt.stream.missing_frames
        ]
        return max(begins, default=FIRST)

    def has_newest_rows(self) -> bool:
        """Whether every stream that has rows has some after its last gap."""
        attempts = self.attempt_index.attempts
        return all(attempt.stream.has_rows_after_gap for attempt in attempts if attempt.tables)

    def latest(self, metric: str | None, rank: int) -> Points:
        """One rank's newest value."""
        if metric is None or (span := self.spans(metric).get(rank)) is None or span[1] < self.known_from:
            return NO_POINTS
        return self.points(metric, rank, span[1], span[1])


def raw_points(attempt: RankAttempt, metric: str | None, first: int, last: int) -> list[RawPoints]:
    """An attempt's unresolved points, superseded or not. With no metric: the times of all its rows."""
    return [
        RawPoints(points, attempt.age, table.measured, ascends)
        for table in attempt.tables_of(metric)
        for points, ascends in table.read(metric, first, last)
    ]
