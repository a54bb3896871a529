"""The training losses that no rule reads, and that are no parts of the one that is read."""

import math

from .. import metric_names as names
from ..analysis.contests import is_contest
from ..analysis.results import own_metrics
from ..history.store import History

_MOST_FOLLOWED = 8  # of the newest names, since one that takes over comes late
_SHARE_AFTER, _GAPS_AFTER = 0.25, 3  # of the judged loss's length, and of the gaps between its values


def unjudged_losses(history: History) -> list[str]:
    """The siblings of the judged loss, as of other folds, and the losses that go on after it."""
    judged, own = history.role(names.LOSS), own_metrics(history)
    if judged is None or is_contest(judged, own):  # which gets no verdict anyway
        return []
    others = [
        name
        for name in history.metrics
        if name in own and name != judged and names.is_loss_not_held_out(name)
        if (span := history.span(name)) and span[0] < span[1] and not names.is_evaluation(name)
        if history.role(names.LOSS, span[1]) != name  # else it was judged in its own attempt
    ]
    later = {name for name in others[-_MOST_FOLLOWED:] if _outlasts(history, name, judged)}
    return [name for name in others if name in later or names.is_sibling_loss(name, judged)]


def _outlasts(history: History, name: str, judged: str) -> bool:
    """By the clock if there is one, since each name may count steps of its own."""
    span, own = history.span(judged), history.span(name)
    before = history.span(judged, until=span[1] - 1) if span else None
    if span is None or own is None or before is None:
        return False
    marks = (judged, span[0]), (judged, before[1]), (judged, span[1]), (name, own[1])
    times = [_time_of(history, *mark) for mark in marks]
    first, previous, last, end = times if times[0] < times[2] else [step for _, step in marks]
    return end - last > max(_SHARE_AFTER * (last - first), _GAPS_AFTER * (last - previous))


def _time_of(history: History, metric: str, step: int) -> float:
    ranks = (rank for rank, span in history.spans(metric).items() if span[0] <= step <= span[1])
    times = history.points(metric, next(ranks, 0), step, step).times
    return float(times[0]) if len(times) else math.nan
