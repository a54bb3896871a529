"""The headline figures: as they are now, or as they were at some step."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from .. import metric_names as names
from ..history.grid import column_means
from ..history.points import FIRST, LAST, Floats
from ..history.spans import Span
from ..history.store import History
from ..history.training_clock import current_span
from . import timing

RECENT_STEPS = 20
_MOST_STEPS_APART = 100  # ranks that are further apart are read apart


class Figures(NamedTuple):
    """The headline figures. One that was not measured is None."""

    loss: float | None
    validation_loss: float | None
    samples_per_second: float | None
    step_ms: float | None
    balance: float | None
    rates: dict[int, float]  # samples a second, by rank


@np.errstate(all="ignore")  # a diverged job logs anything
def figures(history: History, timed: Mapping[int, Span], rated: Mapping[int, Span], until: int) -> Figures:
    """Each rank counts with the end of its span: `timed` of step times, and `rated` of throughput."""
    step_times = dict(_by_rank(history, names.STEP_TIME, timed))
    # Weighted by time, this is samples over seconds; a plain mean would flatter uneven steps.
    rates = dict(_by_rank(history, names.THROUGHPUT, rated, weighted_by=names.STEP_TIME))
    return Figures(
        loss=latest_mean(history, history.role(names.LOSS, until), until),
        validation_loss=latest_mean(history, history.role(names.VALIDATION_LOSS, until), until),
        samples_per_second=sum(rates.values()) if rates else None,
        step_ms=sum(step_times.values()) / len(step_times) if step_times else None,
        balance=_recent_balance(history, until),
        rates=rates,
    )


def figures_at(history: History, step: int) -> Figures:
    spans = dict.fromkeys(history.ranks, (step - RECENT_STEPS + 1, step))
    return figures(history, spans, spans, step)


def memory_in_use(system: Mapping[str, float]) -> float | None:
    """Of a heartbeat's process with its DataLoader workers, in MB."""
    return system[names.MEMORY] + system.get(names.LOADER_MEMORY, 0.0) if names.MEMORY in system else None


def latest_mean(history: History, metric: str | None, until: int = LAST) -> float | None:
    """The mean over ranks at the metric's newest step."""
    if (
        metric is None
        or (span := current_span(history, metric, until)) is None
        or span[1] < history.known_from
    ):
        return None
    return float(history.across_ranks(metric, span[1], span[1]).mean.values[0])


def _by_rank(
    history: History, metric: str, spans: Mapping[int, Span], weighted_by: str | None = None
) -> Iterator[tuple[int, float]]:
    """Each rank's mean of the finite values in its last steps."""
    if history.known_from != FIRST:
        spans = {rank: span for rank, span in spans.items() if span[1] >= history.known_from}
    ranks = np.fromiter(spans, np.int64)
    lasts = np.array([last for _, last in spans.values()], np.int64)
    firsts = np.maximum([first for first, _ in spans.values()], lasts - RECENT_STEPS + 1)
    while len(ranks):
        near = lasts >= lasts.max() - _MOST_STEPS_APART
        where = int(firsts[near].min()), int(lasts.max()), ranks[near].tolist()
        steps, values, _ = history.grid(metric, *where)
        counts = (steps[:, None] >= firsts[near]) & (steps[:, None] <= lasts[near]) & np.isfinite(values)
        values = np.where(counts, values, np.nan)
        means = column_means(values)
        if weighted_by is not None:
            means = _weighted(values, history.grid(weighted_by, *where).at(steps), means)
        known = counts.any(axis=0)
        yield from zip(ranks[near][known].tolist(), means[known].tolist(), strict=True)
        ranks, firsts, lasts = ranks[~near], firsts[~near], lasts[~near]


def _weighted(values: Floats, weights: Floats, plain: Floats) -> Floats:
    """A rank that lacks a weight for one of its values keeps its plain mean."""
    absent = np.isnan(values)
    has_weights = (absent | ((weights > 0) & (weights < np.inf))).all(axis=0)
    total, weight = (np.where(absent, 0.0, terms).sum(axis=0) for terms in (values * weights, weights))
    return np.where(has_weights, total / weight, plain)


def _recent_balance(history: History, until: int) -> float | None:
    span = history.span(names.BALANCE, until=until) or history.span(names.STEP_TIME, until=until)
    values = timing.balance(history, span[1] - RECENT_STEPS + 1, until).values if span else np.empty(0)
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else None
