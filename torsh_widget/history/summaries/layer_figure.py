"""One figure of one layer, as a series that line plots can summarise."""

from dataclasses import dataclass

import numpy as np

from ..buckets import Columns
from ..layers import FIGURES, layer_samples, layer_span
from ..points import FIRST, LAST, Combined, Points, alone
from ..store import History
from ..summary_store import Watermark
from .layer_buckets import parts_of
from .pyramid import between, joined


@dataclass(frozen=True)
class LayerFigure:
    rank: int
    layer: str
    figure: str

    def read(self, history: History, first: int, last: int) -> Combined:
        kept = history.summary(("layer", self.rank, self.layer), _OneLayer)
        samples = between(kept.samples(history, self.rank, self.layer), first, last)
        column = FIGURES.index(self.figure)
        measured = samples["measured"][:, column]
        steps, values = samples["step"][measured], samples["values"][measured, column]
        return alone(Points(steps, values, np.full(len(steps), np.nan)))


class _OneLayer:
    """Picking a layer out takes a reading of all layers, so it is done once for the three figures."""

    def __init__(self) -> None:
        self._watermark, shape = Watermark(), (0, len(FIGURES))
        self._samples: Columns = {
            "step": np.empty(0, np.int64),
            "values": np.empty(shape),
            "measured": np.empty(shape, bool),
        }

    def samples(self, history: History, rank: int, layer: str) -> Columns:
        changed_from = history.changed_from(self._watermark)
        if changed_from == LAST or (span := layer_span(history)) is None or changed_from > span[1]:
            return self._samples
        parts = [between(self._samples, FIRST, changed_from - 1)]
        for steps in parts_of((changed_from, LAST), span):
            for one in layer_samples(history, *steps):
                if one.rank == rank and layer in one.layers:
                    at = one.layers.index(layer)
                    own = {"values": one.values[:, at].copy(), "measured": one.measured[:, at].copy()}
                    parts.append({"step": one.steps} | own)
        samples = joined(parts)
        order = np.unique(samples["step"], return_index=True)[1]  # a model that changed comes in parts
        self._samples = {name: column[order] for name, column in samples.items()}
        return self._samples
