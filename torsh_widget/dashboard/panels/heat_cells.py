"""The heat map's cells: which steps each stands for, and where it lies."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from ... import metric_names as names
from ...history.buckets import Columns
from ...history.points import FIRST, LAST, Floats, Steps, group_starts
from ...history.restarts import first_step_of
from ...history.spans import Span, attempt_span
from ...history.store import History
from ...history.summaries.pyramid import joined
from ...history.summaries.reader import RankQuantity
from ...history.summary_store import Watermark
from ..axis import Axis
from ..quantities import Clock
from ..scene import RunView

_MOST_CELLS_KEPT = 1 << 19
_FINER = 8  # buckets in one that is cut


@dataclass
class _Parts:
    """The sums of the parts of buckets that hold a restart, which take a reading of rows."""

    watermark: Watermark = field(default_factory=Watermark)
    sums: dict[Span, Columns] = field(default_factory=dict)


def cells_of(view: RunView, quantity: RankQuantity, group: int, width: int) -> Columns:
    """Each from "step" to "last". A row of several ranks shows their highest, so that a slow one shows."""
    ranks, sums = np.array(view.history.ranks), _sums_apart(view, quantity, width)
    means = sums["total"] / sums["count"]
    means[~np.isfinite(means)] = -np.inf
    edges = pairwise([*group_starts(ranks // group).tolist(), len(ranks)])
    highest = np.column_stack([start + means[:, start:stop].argmax(axis=1) for start, stop in edges])
    values = np.take_along_axis(means, highest, axis=1)
    known = values > -np.inf
    first, last = (ends[known.nonzero()[0]] for ends in _taken(view.history, sums["step"], sums["last"]))
    return {"step": first, "last": last, "rank": ranks[highest[known]], "value": values[known]}


def by_ends_of_steps(view: RunView, width: int) -> Axis:
    """The view's axis, with each step at its end. An axis of time goes by the loss, which may come early."""
    axis, timed = view.axis, view.history.spans(names.STEP_TIME)
    if axis.origin is None or not timed:
        return axis
    around = view.steps[0] - width, view.steps[1] + width
    clock = Clock(names.STEP_TIME, min(timed))
    buckets, _ = view.summaries.buckets_apart(clock, around, (around[1] - around[0]) // width + 2, axis.gaps)
    steps, times = (np.append(buckets[f"first{end}"], buckets[f"last{end}"]) for end in ("_step", ""))
    is_known = np.isfinite(times)
    steps, once = np.unique(steps[is_known], return_index=True)
    # The axis's own knots stay, but not between two of these in one attempt.
    attempts = np.array([-1, *axis.attempt(steps), -2])
    before, after = steps.searchsorted(axis.steps, "right"), steps.searchsorted(axis.steps) + 1
    stays = attempts[before] != attempts[after]
    steps, xs = (
        np.append(steps, axis.steps[stays]),
        np.append(times[is_known][once] - axis.origin, axis.xs[stays]),
    )
    order = steps.argsort()
    return axis._replace(steps=steps[order], xs=np.maximum.accumulate(xs[order]))


def placed(axis: Axis, cells: Columns, group: int) -> Columns:
    left, right = _edges(axis, cells["step"], cells["last"])
    middle = cells["rank"] // group * group + (group - 1) / 2
    return cells | {"x": (left + right) / 2, "width": right - left, "y": middle}


def _edges(axis: Axis, first: Steps, last: Steps) -> tuple[Floats, Floats]:
    """In time, a step reaches back to the end of the one before, but not into a downtime."""
    if axis.origin is None:
        return axis.x(first - 0.5), axis.x(last + 0.5)
    after_gaps = np.clip(axis.steps.searchsorted(axis.gaps), 1, len(axis.steps) - 1)
    starts = np.array([min(axis.steps[0], first.min(initial=LAST)), *axis.steps[after_gaps]])
    ends, attempt = np.array([*axis.steps[after_gaps - 1], np.inf]), axis.attempt(first)
    left, right = (np.clip(steps, starts[attempt], ends[attempt]) for steps in (first - 1, last))
    return axis.x(left), axis.x(right)


def _taken(history: History, first: Steps, last: Steps) -> tuple[Steps, Steps]:
    """Narrows each range, so that it neither begins nor ends at steps that no attempt took."""
    for before, after in _holes(history):
        first = np.where((before < first) & (first < after) & (after <= last), after, first)
        last = np.where((first <= before) & (before < last) & (last < after), before, last)
    return first, last


def _holes(history: History) -> list[Span]:
    """The steps on either side of those that are missing: before, between and after the attempts."""
    index, (oldest, newest) = history.attempt_index, history.span() or (0, 0)
    holes, later_start = [(FIRST - 1, oldest), (newest, LAST + 1)], None
    for launch, own in zip(reversed(index.trainings), reversed(index.training_ranks), strict=True):
        if (start := first_step_of(launch)) is None or (later_start is not None and start >= later_start):
            continue
        if later_start is not None:
            ends = (span[1] for attempt in own if (span := attempt_span(attempt, None)))
            holes.append((max(ends, default=start), later_start))
        later_start = start
    return [(before, after) for before, after in holes if after - before > 1]


def _sums_apart(view: RunView, quantity: RankQuantity, width: int) -> Columns:
    """A bucket that holds a downtime gives way to its parts."""
    sums, gaps = _sums(view, quantity, view.steps, width), view.axis.gaps
    is_cut = view.axis.attempt(sums["step"]) != view.axis.attempt(sums["last"])
    if not is_cut.any():
        return sums
    spans = [
        (first, stop - 1)
        for start in sums["step"][is_cut].tolist()
        for first, stop in pairwise([start, *(gap for gap in gaps if 0 < gap - start < width), start + width])
    ]
    kept = view.history.summary((quantity, "parts of buckets"), _Parts)
    changed_from = view.history.changed_from(kept.watermark)
    sound = {span: part for span, part in kept.sums.items() if span[1] < changed_from}
    kept.sums = {span: sound.get(span) or _part(view, quantity, span, width) for span in spans}
    return joined([{name: column[~is_cut] for name, column in sums.items()}, *kept.sums.values()])


def _part(view: RunView, quantity: RankQuantity, steps: Span, width: int) -> Columns:
    """One row for exactly these steps of a bucket, added up from narrower buckets."""
    (first, last), narrower = steps, max(width // _FINER, 1)
    finer = _sums(view, quantity, steps, narrower)
    is_inside = (first <= finer["step"]) & (finer["last"] <= last)
    parts = [{name: column[is_inside] for name, column in finer.items()}]
    for start in finer["step"][~is_inside].tolist():
        parts.append(_part(view, quantity, (max(start, first), min(start + narrower - 1, last)), narrower))
    sums = {name: joined(parts)[name].sum(axis=0, keepdims=True) for name in ("total", "count")}
    return sums | {"step": np.array([first]), "last": np.array([last])}


def _sums(view: RunView, quantity: RankQuantity, steps: Span, width: int) -> Columns:
    most_kept = max(_MOST_CELLS_KEPT // len(view.history.ranks), 4)
    sums = view.summaries.rank_sums(quantity, steps, width, most_kept)
    return sums | {"last": sums["step"] + width - 1}
