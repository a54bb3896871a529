"""The least, greatest and first non-finite value of every layer in each bucket of steps."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ..buckets import Columns, bucket_width
from ..layers import FIGURES, LayerSamples, layer_samples
from ..points import FIRST, LAST, Floats, Steps, group_starts
from ..spans import Span
from ..storage.layer_table import LayerTable
from ..store import History
from .pyramid import Pyramid, joined

_MOST_CELLS_KEPT = 1 << 17  # layers times buckets
_LEAST_BUCKETS_KEPT = 64
_PARTS_OF_A_RUN = 64
_SAMPLES_FOR_USUAL = 64


class Layers(NamedTuple):
    """All the layers of a run: by rank, and then in the model's order."""

    ranks: tuple[int, ...]
    names: tuple[tuple[str, ...], ...]  # for each rank

    @property
    def rows(self) -> list[tuple[int, str]]:
        return [(rank, name) for rank, names in zip(self.ranks, self.names, strict=True) for name in names]

    @property
    def sizes(self) -> list[int]:
        return [len(names) for names in self.names]


def _tables(history: History) -> list[tuple[LayerTable, int]]:
    """Those with a sample that no restart has replaced, each with its last step that counts."""
    return [
        (table, attempt.superseded_from - 1)
        for attempt in history.attempt_index.attempts
        for table in attempt.stream.layers.values()
        if table.rows.bounds(FIRST, attempt.superseded_from - 1)
    ]


def layers_of(history: History) -> Layers:
    models = {(table.key.owner, table.key.packed_names): table for table, _ in _tables(history)}
    return _in_order(tuple((table.key.owner, table.layers) for table in models.values()))


def has_estimates(history: History) -> bool:
    return any(table.key.is_estimate for table, _ in _tables(history))


@lru_cache(maxsize=16)
def _in_order(models: tuple[tuple[int, tuple[str, ...]], ...]) -> Layers:
    """A layer that a model gains goes after the one that it follows there."""
    by_rank: dict[int, list[str]] = {}
    for rank, names in models:
        known = by_rank.get(rank, [])
        after: dict[str | None, list[str]] = {name: [] for name in (None, *known)}
        last_known = None
        for name in names:
            if name in after:
                last_known = name
            else:
                after[last_known].append(name)
        by_rank[rank] = after[None] + [name for one in known for name in (one, *after[one])]
    ranks = sorted(by_rank)
    return Layers(tuple(ranks), tuple(tuple(by_rank[rank]) for rank in ranks))


def neighbours(history: History, steps: Span) -> tuple[int, ...]:
    """The steps of each rank's nearest samples on either side of a range, or at its ends."""
    before: dict[int, int] = {}
    after: dict[int, int] = {}
    for table, until in _tables(history):
        rank = table.key.owner
        if span := table.rows.bounds(FIRST, min(steps[0], until)):
            before[rank] = max(before.get(rank, FIRST), span[1])
        if steps[1] <= until and (span := table.rows.bounds(steps[1], until)):
            after[rank] = min(after.get(rank, LAST), span[0])
    return tuple(sorted({*before.values(), *after.values()}))


def parts_of(steps: Span, whole: Span, width: int = 1) -> list[Span]:
    """A range cut at multiples of `width`, so that few of a long run's samples are in memory at once."""
    size = ((whole[1] - whole[0]) // _PARTS_OF_A_RUN // width + 1) * width
    first, last = max(steps[0], whole[0]), min(steps[1], whole[1])
    starts = range(first // size * size, last + 1, size) if first <= last else ()
    return [(max(start, first), min(start + size - 1, last)) for start in starts]


class LayerBuckets(Pyramid):
    """Only buckets that have a sample are listed. Beside "step", their columns are:

    - by rank: "count" of samples, "first_step" and "last_step"
    - by layer and figure: "first", "low" and "high", which are NaN without a finite value, and "bad",
      the first value that is not finite, or else 0
    - likewise "low_step", "high_step" and "bad_step"
    """

    def __init__(self, layers: Layers) -> None:
        most_kept = max(_MOST_CELLS_KEPT // sum(layers.sizes), _LEAST_BUCKETS_KEPT)
        super().__init__(partial(_summarised, layers), partial(_merged, layers), 1, most_kept)
        self.layers = layers

    def usual(self, history: History, span: Span, before: int) -> Floats:
        """By layer and figure, the median of samples above zero that are spread evenly before a step."""
        last = min(span[1], before - 1)
        width = bucket_width(span[0], last, _SAMPLES_FOR_USUAL)
        buckets = self.buckets(history, span, span[0], last, width)
        is_early = (buckets["first_step"] <= last).repeat(self.layers.sizes, axis=1)[..., None]
        counts = is_early & (buckets["first"] > 0)
        blank = np.full((1, *counts.shape[1:]), np.nan)
        ascending = np.sort(np.concatenate([np.where(counts, buckets["first"], np.nan), blank]), axis=0)
        middle = np.maximum(counts.sum(axis=0, keepdims=True) - 1, 0) // 2
        return np.asarray(np.take_along_axis(ascending, middle, axis=0)[0])

    def _read(self, history: History, first: int, last: int, width: int) -> Columns:
        # The history's own pieces are sized for single metrics, and end where those do.
        parts = parts_of((first, last), self._span, width) or [(0, -1)]
        return joined([self._summarise(history, *part, width) for part in parts])


def _summarised(layers: Layers, history: History, first: int, last: int, width: int) -> Columns:
    return _merged(layers, _one_a_step(layers, layer_samples(history, first, last)), width)


@lru_cache(maxsize=64)
def _places(layers: Layers, rank: int, names: tuple[str, ...]) -> Steps:
    row_of = {row: place for place, row in enumerate(layers.rows)}
    return np.array([row_of[rank, name] for name in names])


def _one_a_step(layers: Layers, samples: Sequence[LayerSamples]) -> Columns:
    steps = np.unique(np.concatenate([np.empty(0, np.int64), *(one.steps for one in samples)]))
    shape = len(steps), sum(layers.sizes), len(FIGURES)
    values, count = np.full(shape, np.nan), np.zeros((len(steps), len(layers.ranks)), np.int64)
    measured = np.zeros(shape, bool)
    for one in samples:
        at = steps.searchsorted(one.steps)
        cells = np.ix_(at, _places(layers, one.rank, one.layers))
        values[cells], measured[cells] = one.values, one.measured
        count[at, layers.ranks.index(one.rank)] = 1
    is_bad = measured & ~np.isfinite(values)
    finite, own_step = np.where(is_bad, np.nan, values), np.broadcast_to(steps[:, None, None], shape)
    return {
        "step": steps,
        "count": count,
        "first_step": np.where(count, steps[:, None], LAST),
        "last_step": np.where(count, steps[:, None], FIRST),
        "bad": np.where(is_bad, values, 0),
        **dict.fromkeys(("first", "low", "high"), finite),
        **dict.fromkeys(("low_step", "high_step", "bad_step"), own_step),
    }


def _merged(layers: Layers, buckets: Columns, width: int) -> Columns:
    steps = buckets["step"] // width * width
    starts = group_starts(steps)
    if len(starts) == len(steps):
        return buckets | {"step": steps}
    sizes = np.diff(starts, append=len(steps))

    def first_where(flags: np.ndarray) -> Steps:
        """The first row of each bucket that is flagged, or else its last."""
        rows, ends = (
            places.reshape(-1, *[1] * (flags.ndim - 1))
            for places in (np.arange(len(steps), dtype=np.int32), starts + sizes - 1)
        )
        return np.asarray(np.minimum(np.minimum.reduceat(np.where(flags, rows, len(steps)), starts), ends))

    merged = {
        "step": steps[starts],
        "count": np.add.reduceat(buckets["count"], starts),
        "first_step": np.minimum.reduceat(buckets["first_step"], starts),
        "last_step": np.maximum.reduceat(buckets["last_step"], starts),
    }
    earliest = first_where(buckets["count"] > 0).repeat(layers.sizes, axis=1)[..., None]
    merged["first"] = np.take_along_axis(buckets["first"], earliest, axis=0)
    chosen = {"bad": buckets["bad"] != 0}
    for name, pick in (("low", np.fmin), ("high", np.fmax)):
        chosen[name] = buckets[name] == pick.reduceat(buckets[name], starts).repeat(sizes, axis=0)
    for name, flags in chosen.items():
        rows = first_where(flags)
        merged |= {key: np.take_along_axis(buckets[key], rows, axis=0) for key in (name, f"{name}_step")}
    return merged
