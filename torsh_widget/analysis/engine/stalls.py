"""The stalls that workers have timed, and how much of another finding they account for."""

import math
from dataclasses import dataclass

import numpy as np

from ... import metric_names as names
from ...history.grid import union
from ...history.points import FIRST, LAST, Floats, Steps
from ...history.store import History
from ...history.summaries.totals import rank_totals
from ...history.summary_store import Watermark
from .. import timing
from ..finding import Finding
from ..reductions import known_mean, largest, quantile
from ..thresholds import Thresholds
from .page import Page

_SAMPLE = 120  # steps at the end of a finding
_MOST_VERDICTS = 1024
_DEFAULTS = Thresholds()
_USUAL = 0.3  # a lasting trouble shows in more than the rest of the steps


def checkpoint_phases(history: History) -> dict[str, str]:
    """The user's phases that save one, with their metrics."""
    return {
        phase: metric for phase, metric in timing.work_phases(history).items() if names.is_checkpoint(phase)
    }


def metrics_of(history: History, cause: str) -> list[str]:
    """Those that hold the stalls of a cause, which is one of `names.PAUSES`."""
    phases = checkpoint_phases(history).values() if cause == names.CHECKPOINT_PAUSE else ()
    return [metric for metric in (cause, *phases) if metric in history.metrics]


def stalls(page: Page, metrics: list[str]) -> tuple[Steps, Floats]:
    """The steps that have one of these, and their sum as steps by ranks."""
    steps = union([page.grid(metric).steps for metric in metrics])
    return steps, _at(page, metrics, steps)


def _at(page: Page, metrics: list[str], steps: Steps) -> Floats:
    each = (np.nan_to_num(timing.plausible(page.grid(metric).at(steps))) for metric in metrics)
    return sum(each, np.zeros((len(steps), len(page.ranks))))


@dataclass(frozen=True)
class _BetweenSteps:
    def read(self, history: History, first: int, last: int) -> tuple[Steps, Floats]:
        grid = history.grid(names.BETWEEN_STEPS, first, last)
        return grid.steps, timing.plausible(grid.values)[:, None]


def differ_between_steps(history: History, limits: Thresholds) -> bool:
    """Whether some rank holds the others up between steps, which the steps' own times do not show."""
    span = history.span(names.BETWEEN_STEPS)
    stream = min(history.attempt_index.latest, key=lambda one: one.rank, default=None)
    if span is None or stream is None or stream.heartbeat is None or stream.started is None:
        return False
    elapsed = stream.heartbeat.time - stream.started - stream.heartbeat.paused_seconds
    steps = max([span[0], *history.restart_steps()]), span[1]
    seconds = np.ptp(rank_totals(history, _BetweenSteps(), steps)[0]) / 1000
    return bool(seconds >= max(limits.straggler_share * elapsed, 1.0))


class _Verdicts:
    """They are kept until their steps change, since a long run may have many, and old steps are on disk."""

    def __init__(self) -> None:
        self._watermark = Watermark()
        self._known: dict[tuple[Finding, Thresholds], bool] = {}

    def of(self, history: History, effect: Finding, limits: Thresholds) -> bool:
        changed = history.changed_from(self._watermark)
        if changed != LAST:
            sound = [one for one in self._known.items() if (one[0][0].last_step or 0) < changed]
            self._known = dict(sound[-_MOST_VERDICTS:])
        if (effect, limits) not in self._known:
            self._known[effect, limits] = _account_for(history, effect, limits)
        return self._known[effect, limits]


def account_for(history: History, effect: Finding, limits: Thresholds) -> bool:
    """Whether stalls took most of what a finding on speed says was lost, and leave no lasting trouble."""
    return history.summary("stalls behind findings", _Verdicts).of(history, effect, limits)


@np.errstate(all="ignore")
def _account_for(history: History, effect: Finding, limits: Thresholds) -> bool:
    first, last = effect.first_step or 0, effect.last_step or 0
    began = max((step for step in history.restart_steps() if step <= last), default=FIRST)
    earlier = history.span(names.STEP_TIME, until=last - 1)
    stride = last - earlier[1] if earlier else 1
    page = Page(history, limits, max(first - stride, last - _SAMPLE * stride, began), last, began)
    times = page.times
    if not len(times.steps):
        return False
    metrics = [metric for cause in names.PAUSES for metric in metrics_of(history, cause)]
    stalled = _at(page, metrics, times.steps)
    least = np.maximum(limits.straggler_share * times.pace, limits.straggler_ms)
    if effect.kind == "straggler":
        columns = np.searchsorted(page.ranks, effect.ranks)
        return all(_explain(stalled[:, column], times.excess[:, column], least) for column in columns)
    if effect.kind == "imbalance":
        return _explain(stalled.max(axis=1), largest(times.excess), least)
    if effect.kind == "input_bound":
        least = np.maximum(limits.input_share * times.pace, limits.input_ms)
        return _explain(stalled.mean(axis=1), known_mean(times.data), least)
    if math.inf in (limits.straggler_share, limits.straggler_ms):  # turning those off excuses no slowdown
        least = np.maximum(_DEFAULTS.straggler_share * times.pace, _DEFAULTS.straggler_ms)
    return _explain(stalled.max(axis=1), times.pace * (1 - 1 / (effect.speedup or 1.0)), least)


def _explain(stalled: Floats, lost: Floats, least: Floats) -> bool:
    lost = np.maximum(np.nan_to_num(lost), 0.0)
    # A stall right after a step may be in the time of the next.
    near = stalled + np.append(0.0, stalled[:-1])
    explained = min(np.minimum(lost, near).sum(), stalled.sum())
    return bool(explained >= lost.sum() / 2 > 0 and not quantile(lost - stalled - least, _USUAL) >= 0)
