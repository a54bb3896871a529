"""Curves that a restart took out of view, and did not log again: a second phase with other names has them."""

from .. import metric_names as names
from ..history.restarts import RankAttempt
from ..history.spans import attempt_span
from ..history.store import History
from .media_notices import how_to_open, listed_names


def hidden_curve_notices(history: History) -> list[str]:
    if not (hidden := _hidden_curves(history)):
        return []
    return [
        f"A restart hides all or most of {listed_names(hidden)}, which no later attempt has logged. "
        f"To open those values, {how_to_open(hidden.values())}."
    ]


def _hidden_curves(history: History) -> dict[str, int]:
    """Each with the last attempt that logged it."""
    index = history.attempt_index
    if len(index.trainings) < 2:
        return {}
    # The answer takes a look into every attempt, and stays until an earlier one or a name has news.
    frames = sum(len(stream.received) for launch in index.trainings[:-1] for stream in launch)
    news = frames, sum(len(attempt.tables) for attempt in index.attempts)
    known: dict[tuple[int, int], dict[str, int]] = history.summary("hidden curves", dict)
    if news not in known:
        known.clear()
        known[news] = {
            metric: history.attempt_number(attempt.stream)
            for metric, attempt in _last_to_log(history).items()
            if _is_mostly_hidden(history, attempt, metric)
        }
    return known[news]


def _last_to_log(history: History) -> dict[str, RankAttempt]:
    return {
        metric: attempt
        for attempt in sorted(history.attempt_index.attempts, key=lambda attempt: attempt.age)
        for table in attempt.tables
        if not table.measured
        for metric in table.names
        if metric not in names.MEASURED
    }


def _is_mostly_hidden(history: History, attempt: RankAttempt, metric: str) -> bool:
    """A resume hides only the end of a curve, and may take a while to log it again."""
    if (lost := attempt_span(attempt, metric, first=attempt.superseded_from)) is None:
        return False
    if lost[0] == lost[1] and attempt_span(attempt, None) == lost:
        return False  # it never got past its first step, so it has constants and no curve
    shown = history.span(metric)
    return shown is None or lost[1] - shown[1] > shown[1] - shown[0]
