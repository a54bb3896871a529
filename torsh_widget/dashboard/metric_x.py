"""A metric as x: its value at the steps of other metrics, and whether it can stand for the steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .. import metric_names as names
from ..history.buckets import Columns
from ..history.points import FIRST, LAST, Floats, Points, Steps, combine, resolve
from ..history.restarts import RankAttempt
from ..history.spans import Span
from ..history.store import raw_points
from ..history.summaries.logged import Logged
from ..history.summaries.reader import SummaryReader
from ..history.summary_store import Watermark

_BUCKETS = 512
_MOST_VALUES_READ = 1 << 20  # of a rising metric, for one curve. Beyond that its summaries place the points
_MOST_STEPS_KEPT = 1 << 16
_SLACK = 0.02  # of the run, which may lie before the metric's first value or after its last


@dataclass
class _Found:
    """The x's that were looked up. A long run's drawn steps hardly change, so each is read once."""

    watermark: Watermark = field(default_factory=Watermark)
    steps: Steps = field(default_factory=lambda: np.empty(0, np.int64))
    xs: Floats = field(default_factory=lambda: np.empty(0))
    rests_on: Steps = field(default_factory=lambda: np.empty(0, np.int64))  # the last step that gave its x

    def keep(self, steps: Steps, xs: Floats, rests_on: Steps, rows: Steps) -> None:
        self.steps, self.xs, self.rests_on = steps[rows], xs[rows], rests_on[rows]


class MetricX:
    """One run's metric as the x of its plots. Over ranks it is what `Run.series` gives."""

    def __init__(self, reader: SummaryReader, metric: str, window: Span | None, detail: int = 1) -> None:
        self.metric, self._quantity, self._history = metric, Logged(metric), reader.history
        self._run, self._detail = reader.span, detail
        self.span = self._history.span(metric)
        spans = filter(None, (reader.span, window))
        self._buckets = [reader.buckets(self._quantity, steps, _BUCKETS * detail)[0] for steps in spans]
        self._asked = metric, window, detail

    def __eq__(self, other: object) -> bool:
        """While a history stays as it is, equal ones place its curves alike."""
        return isinstance(other, MetricX) and (self._history, self._asked) == (other._history, other._asked)

    @cached_property
    def knots(self) -> tuple[Steps, Floats]:
        """Some of its finite values, with more of them in the window."""
        return _finite_points(self._buckets, ("first", "min", "max", "last"))

    @cached_property
    def _settled_until(self) -> int:
        """Further on, the mean is of the ranks that are ahead, and may dip."""
        since = max(self._history.restart_steps(), default=FIRST)
        ends = [last for _, last in self._history.spans(self.metric).values() if last >= since]
        return min(ends, default=LAST)

    @cached_property
    def is_rising(self) -> bool:
        """It never falls, so a value that was not logged lies between its neighbours."""
        steps, xs = self.knots
        return bool((np.diff(xs[steps <= self._settled_until]) >= 0).all())

    @property
    def differs_by_rank(self) -> bool:
        whole = self._buckets[0]
        return bool(((whole["low"] < whole["min"]) | (whole["high"] > whole["max"])).any())

    @cached_property
    def slack(self) -> float:
        """How many steps may pass without a value, before it counts as not being logged."""
        return max(2 * np.diff(self.knots[0]).max(initial=0), _SLACK * (self._run[1] - self._run[0]))

    def why_no_axis(self) -> str:
        """Why a range of it is not a range of steps. Empty if it is one."""
        steps, xs = self.knots
        if len(steps) < 2:
            return f"{'one' if len(steps) else 'no'} value of “{self.metric}”"
        if (np.diff(xs[steps <= self._settled_until]) <= 0).any():
            return f"“{self.metric}” does not always rise"
        if max(steps[0] - self._run[0], self._run[1] - steps[-1]) > self.slack:
            return f"“{self.metric}” covers only steps {steps[0]:,}–{steps[-1]:,}"
        return ""

    def placed(self, columns: Columns) -> Columns:
        """The points that have an x, with it. The steps of the others are the column "unplaced"."""
        xs, is_guess = self.at(columns["step"])
        has_x = np.isfinite(xs)
        columns = columns | {"x": xs} | ({"is_guess": is_guess} if is_guess[has_x].any() else {})
        return {name: one[has_x] for name, one in columns.items()} | {"unplaced": columns["step"][~has_x]}

    def at(self, steps: Steps) -> tuple[Floats, Steps]:
        """The x at each of these ascending steps, or NaN, and whether it was not logged at that very step."""
        xs, is_guess = np.full(len(steps), np.nan), np.zeros(len(steps), np.int64)
        known, values = self.knots
        if not len(known):
            return xs, is_guess
        inside = (known[0] <= steps) & (steps <= known[-1])
        wanted = steps[inside]
        found = self._history.summaries.get((MetricX, self.metric, self.is_rising), _Found, is_of_view=True)
        is_current = found.rests_on < self._history.changed_from(found.watermark)
        is_kept = is_current & (len(found.steps) < _MOST_STEPS_KEPT or np.isin(found.steps, wanted))
        found.keep(found.steps, found.xs, found.rests_on, is_kept.nonzero()[0])
        if len(new := np.setdiff1d(wanted, found.steps)):
            if self.is_rising and self._values_in(new[0], new[-1]) > _MOST_VALUES_READ * self._detail:
                xs[inside], is_guess[inside] = np.interp(wanted, known, values), ~np.isin(wanted, known)
                return xs, is_guess
            self._look_up(new, found)
        rows = found.steps.searchsorted(wanted)
        xs[inside], is_guess[inside] = found.xs[rows], found.rests_on[rows] != wanted
        return xs, is_guess

    def in_attempt(self, ranks: Sequence[RankAttempt], steps: Steps) -> Floats:
        """The x that one attempt had at these ascending steps, though a later one may have replaced it."""
        around = int(steps[0] - self.slack), int(steps[-1] + self.slack)
        over_ranks = combine(resolve(raw_points(attempt, self.metric, *around)) for attempt in ranks)
        is_summed = self.metric in names.SUMMED_OVER_RANKS
        return self._between(over_ranks.sum if is_summed else over_ranks.mean, steps)[0]

    def _values_in(self, first: int, last: int) -> int:
        finest = self._buckets[-1]
        is_covered = (
            len(finest["step"]) and finest["first_step"][0] <= first and last <= finest["last_step"][-1]
        )
        buckets = finest if is_covered else self._buckets[0]
        touched = (buckets["last_step"] >= first) & (buckets["first_step"] <= last)
        return int(buckets["count"][touched].sum()) * len(self._history.ranks)

    def _look_up(self, steps: Steps, found: _Found) -> None:
        parts, known = [(found.steps, found.xs, found.rests_on)], self.knots[0]
        for first, last in self._history.pieces(int(steps[0]), int(steps[-1])):
            if len(some := steps[(first <= steps) & (steps <= last)]):
                before = self._history.span(self.metric, until=int(some[0])) or (first, first)
                read = self._quantity.read(self._history, before[1], int(known[known.searchsorted(some[-1])]))
                parts.append((some, *self._between(read.mean, some)))
        all_steps, xs, rests_on = map(np.concatenate, zip(*parts, strict=True))
        found.keep(all_steps, xs, rests_on, all_steps.argsort())

    def _between(self, logged: Points, steps: Steps) -> tuple[Floats, Steps]:
        """Each step's x, and the next step that has one. What may fall keeps its last value until then."""
        if not len(logged.steps):
            return np.full(len(steps), np.nan), steps
        before = np.maximum(logged.steps.searchsorted(steps, "right") - 1, 0)
        after = np.minimum(logged.steps.searchsorted(steps), len(logged.steps) - 1)
        xs = logged.values[before]
        if self.is_rising:
            share = (steps - logged.steps[before]) / np.maximum(logged.steps[after] - logged.steps[before], 1)
            xs = xs + share * (logged.values[after] - xs)
        is_inside = (logged.steps[0] <= steps) & (steps <= logged.steps[-1])
        return np.where(is_inside, xs, np.nan), logged.steps[after]


def _finite_points(buckets: Sequence[Columns], kinds: Sequence[str]) -> tuple[Steps, Floats]:
    steps, xs = (
        np.concatenate([one[kind + column] for one in buckets for kind in kinds]) for column in ("_step", "")
    )
    is_finite = np.isfinite(xs)
    unique, order = np.unique(steps[is_finite], return_index=True)
    return unique, xs[is_finite][order]
