"""How many logged values a step's value is the mean of."""

import numpy as np

from .points import Steps
from .restarts import RankAttempt
from .storage.table import Table
from .store import History


def may_repeat(history: History, metric: str, rank: int, first: int, last: int) -> bool:
    """False if no step in the range has several values. It reads no values."""
    for attempt in history.attempts(rank):
        tables = _logged(attempt, metric)
        if len(tables) > 1 or not all(table.ascends(first, last) for table in tables):
            return True
    return False


def values_averaged(history: History, metric: str, rank: int, steps: Steps) -> Steps:
    """For each of these ascending steps. As in `points.resolve`, a later attempt beats an earlier one."""
    counts = np.ones(len(steps), np.int64)
    for attempt in history.attempts(rank) if len(steps) else ():
        span = int(steps[0]), min(int(steps[-1]), attempt.superseded_from - 1)
        read = [points for table in _logged(attempt, metric) for points, _ in table.read(metric, *span)]
        logged = np.sort(np.concatenate([steps[:0], *(points.steps for points in read)]))
        own = logged.searchsorted(steps, "right") - logged.searchsorted(steps)
        counts = np.where(own > 0, own, counts)
    return counts


def _logged(attempt: RankAttempt, metric: str) -> list[Table]:
    return [table for table in attempt.tables_of(metric) if not table.measured]
