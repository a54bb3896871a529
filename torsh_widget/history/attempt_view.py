"""One attempt of a run, as if there were no other."""

from .restarts import AttemptIndex, RankAttempt
from .spans import SpanCache
from .store import History
from .stream import Stream
from .summary_store import Watermark


class AttemptView(History):
    """A history of one attempt, which shares the rows of the whole run's.

    It is empty while the run has no such attempt. A negative number counts from the newest.
    """

    def __init__(self, whole: History, number: int) -> None:
        super().__init__()
        self.number = number
        self._whole = whole
        self._watermark = Watermark()
        self._whole_version = -1
        self._whole_index: AttemptIndex | None = None
        self._news: object = None
        self.catch_up()

    def attempt_number(self, stream: Stream) -> int:
        return self._whole.attempt_number(stream)

    def catch_up(self) -> None:
        """Call this before reading, under the whole history's lock."""
        whole = self._whole
        if whole.version == self._whole_version:
            return
        self._whole_version, changed_from = whole.version, whole.changed_from(self._watermark)
        if whole.attempt_index is not self._whole_index:
            self._whole_index, self._news = whole.attempt_index, None
            self._choose(whole.attempt_index.launch(self.number))
        news = [(len(stream.received), stream.source_ended) for stream in self.streams.values()]
        if news != self._news:
            self._news = news
            self._take_news(changed_from)

    def _choose(self, launch: list[Stream]) -> None:
        whole = self._whole
        self.dropped, self.rows, self._spans = whole.dropped, whole.rows, SpanCache(whole._spans)
        self.streams, self._attempts = {stream.id: stream for stream in launch}, {}
        for rank, of_rank in whole._attempts.items():
            for id in of_rank.keys() & self.streams.keys():
                shared = of_rank[id]
                own = RankAttempt(shared.stream, rank, shared.tables, shared.by_metric)
                self._attempts.setdefault(rank, {})[id] = own
        self._start_over()

    def _take_news(self, changed_from: int) -> None:
        tables = [table for attempt in self.attempt_index.attempts for table in attempt.tables]
        logged = {name for table in tables for name in table.columns}
        self.metrics = {name: None for name in self._whole.metrics if name in logged}
        self.measured = {name for table in tables if table.measured for name in table.names}
        self.summaries.note_change(changed_from)
        self._most_rows = self._whole._most_rows
        self._spans.clear()
        self._roles, self._recent = {}, None
        self.version += 1
