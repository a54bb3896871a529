"""Curves that a restart took out of view, and did not log again: a second phase with other names has them."""

from itertools import pairwise

from .. import metric_names as names
from ..history.restarts import RankAttempt
from ..history.spans import attempt_span
from ..history.store import History
from .media_notices import how_to_open, listed_names

_FAR_AHEAD = 4  # times the step of a restart


def hidden_curve_notices(history: History) -> list[str]:
    curves, stretches = _hidden(history)
    texts = {
        "A restart hides all or most of {}, which no later attempt has logged.": curves,
        "A restart hides earlier values of {}, whose steps are ahead of the one that it began at.": stretches,
    }
    return [
        f"{text.format(listed_names(hidden))} To open those values, {how_to_open(hidden.values())}."
        for text, hidden in texts.items()
        if hidden
    ]


_Hidden = tuple[dict[str, int], dict[str, int]]


def _hidden(history: History) -> _Hidden:
    """Whole curves and stretches of curves, each with the last attempt that has what is hidden."""
    index = history.attempt_index
    if len(index.trainings) < 2:
        return {}, {}
    # The answer takes a look into every attempt, and stays until an earlier one or a name has news.
    frames = sum(len(stream.received) for launch in index.trainings[:-1] for stream in launch)
    news = frames, sum(len(attempt.tables) for attempt in index.attempts)
    known: dict[tuple[int, int], _Hidden] = history.summary("hidden curves", dict)
    if news not in known:
        known.clear()
        curves = {
            metric: history.attempt_number(attempt.stream)
            for metric, attempt in _last_to_log(history).items()
            if _is_mostly_hidden(history, attempt, metric)
        }
        known[news] = curves, _hidden_stretches(history)
    return known[news]


def _hidden_stretches(history: History) -> dict[str, int]:
    """The next attempt went on with these curves, so it did not mean to take their values back."""
    hidden = {}
    for earlier, later in pairwise(history.attempts(history.ranks[0])):
        if not attempt_span(earlier, None, first=earlier.superseded_from):
            continue
        for metric in (earlier.by_metric.keys() & later.by_metric.keys()) - history.measured:
            lost, again = attempt_span(earlier, metric, earlier.superseded_from), attempt_span(later, metric)
            start = later.stream.plan.first_step or 0
            # After a rollback, a sparse curve also goes on beyond its lost values, but not so far beyond.
            if lost and again and again[0] > lost[1] > _FAR_AHEAD * max(start, 1):
                hidden[metric] = history.attempt_number(earlier.stream)
    return hidden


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
