"""The sampled norms of a model's layers, with the ranks' shards put together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from ..protocol.training import LAYER_FIGURES, NOT_MEASURED
from .grid import Flags, union
from .points import FIRST, LAST, Floats, Steps
from .storage.layer_table import LayerTable
from .store import History

FIGURES = ("gradient_norm", "weight_norm", "update_ratio")


class LayerSamples(NamedTuple):
    """Samples of one list of layers. A job has several if its ranks hold different models."""

    rank: int  # that measured them, or the lowest of those that share a sharded model
    layers: tuple[str, ...]  # in the model's order
    steps: Steps  # ascending
    values: Floats  # steps by layers by `FIGURES`, NaN where absent
    measured: Flags  # as `values`, which can be NaN in their own right
    is_estimate: bool  # the update ratios of large layers come from a part of their weights


class _Model(NamedTuple):
    rank: int
    layers: tuple[str, ...]
    shards: int


_Parts = dict[int, list[tuple[LayerTable, int]]]  # by rank: its tables, each with its last step that counts


def layer_samples(history: History, first: int = FIRST, last: int = LAST) -> list[LayerSamples]:
    """Those in an inclusive range of steps, without what was superseded. A long range is large."""
    found = (_joined(model, parts, first, last) for model, parts in _models(history).items())
    return [samples for samples in found if len(samples.steps)]


def layer_span(history: History) -> tuple[int, int] | None:
    """The first and last step at which any rank has a sample."""
    spans = [span for table, last in _tables(history) if (span := table.rows.bounds(FIRST, last))]
    return (min(span[0] for span in spans), max(span[1] for span in spans)) if spans else None


def missing_shards(history: History) -> int:
    """How many ranks of a sharded model have sent no sample. Without them, no layer's norm is known."""
    return max((model.shards - len(parts) for model, parts in _models(history).items()), default=0)


def holder_of(modules: Iterable[str]) -> str | None:
    """The innermost module that is or holds all of these. None if that is the whole model."""
    levels = zip(*(name.split(".") for name in modules), strict=False)
    return ".".join(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)) or None


def _tables(history: History) -> Iterator[tuple[LayerTable, int]]:
    for parts in _models(history).values():
        for tables in parts.values():
            yield from tables


def _models(history: History) -> dict[_Model, _Parts]:
    models: dict[_Model, _Parts] = defaultdict(lambda: defaultdict(list))
    for attempt in history.attempt_index.attempts:
        for key, table in attempt.stream.layers.items() if attempt.rank == attempt.stream.rank else ():
            model = _Model(key.owner, table.layers, key.shards)
            models[model][attempt.rank].append((table, attempt.superseded_from - 1))
    return models


def _joined(model: _Model, parts: _Parts, first: int, last: int) -> LayerSamples:
    shards = [_of_rank(tables, first, last) for tables in parts.values()]
    steps = union([own for own, _ in shards])
    shape = len(steps), len(model.layers), LAYER_FIGURES
    squares, measured, present = np.zeros(shape), np.zeros(shape, bool), np.zeros(len(steps), int)
    for own, norms in shards:
        rows, is_measured = steps.searchsorted(own), norms != NOT_MEASURED
        squares[rows] += np.where(is_measured, norms, 0) ** 2
        measured[rows] |= is_measured
        present[rows] += 1
    is_whole = present == model.shards  # a shard's norm is not the layer's
    values, measured = np.sqrt(squares[is_whole]), measured[is_whole]
    measured[..., 2] &= values[..., 1] != 0  # weights that start at zero have no ratio yet
    with np.errstate(all="ignore"):
        values[..., 2] /= values[..., 1]
    values[~measured] = np.nan
    is_estimate = any(table.key.is_estimate for tables in parts.values() for table, _ in tables)
    return LayerSamples(model.rank, model.layers, steps[is_whole], values, measured, is_estimate)


def _of_rank(tables: list[tuple[LayerTable, int]], first: int, last: int) -> tuple[Steps, Floats]:
    """Of two samples of one step, the later counts."""
    read = [table.rows.read_columns(None, first, min(last, until)) for table, until in tables]
    steps, times, values = map(np.concatenate, zip(*read, strict=True))
    order = np.lexsort((times, steps))
    order = order[np.diff(steps[order], append=LAST + 1) != 0]
    return steps[order], values[order].reshape(len(order), len(tables[0][0].layers), LAYER_FIGURES)
