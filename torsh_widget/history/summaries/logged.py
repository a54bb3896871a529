"""The series that both `Run.series` and the plots read, so that they share its summaries."""

from dataclasses import dataclass

from ... import metric_names as names
from ..points import Combined, alone
from ..store import History


@dataclass(frozen=True)
class Logged:
    """A metric of one rank or of the job, as `Run.series` gives it."""

    metric: str
    rank: int | None = None

    def read(self, history: History, first: int, last: int) -> Combined:
        if self.rank is not None:
            return alone(history.points(self.metric, self.rank, first, last))
        ranks = history.across_ranks(self.metric, first, last)
        return alone(ranks.sum) if self.metric in names.SUMMED_OVER_RANKS else ranks
