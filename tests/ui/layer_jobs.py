"""Stored runs with chosen samples of layers."""

import msgspec
import numpy as np

from torsh_widget.analysis.engine.rule_engine import Found, Judgement
from torsh_widget.analysis.finding import Finding
from torsh_widget.protocol import definitions
from torsh_widget.protocol.training import LayerSample
from torsh_widget.run.state import RunState

from ..streams import EPOCH, Script


class LayerScript(Script):
    def samples(self, names, steps, norms, **options):
        """`norms` is steps by layers by the norms of the gradient, the weights and the update."""
        packed = definitions.pack_names(msgspec.msgpack.encode(names))
        for step, own in zip(map(int, steps), norms, strict=True):
            sample = LayerSample(step, EPOCH + step, packed, np.asarray(own, "<f4").tobytes(), **options)
            self._add((step, step), layers=[sample])
        return self


def block_names(blocks):
    return [
        f"blocks.{block}.{part}" for block in range(blocks) for part in ("norm", "attention", "up", "down")
    ]


def calm_norms(samples, layers):
    """Each layer has a level of its own, from which it strays by a tenth."""
    random = np.random.default_rng(0)
    levels = 10 ** random.uniform(-1, 1, (layers, 3)) * [0.1, 10, 0.01]
    return levels * random.uniform(0.9, 1.1, (samples, layers, 3))


def write_layers(folder, names, steps, norms, **options):
    script = LayerScript(name=folder.name).rows(range(steps[-1] + 1), loss=1.0)
    script.samples(names, steps, norms, **options).goodbye().write(folder)


def find_divergence(monkeypatch, where, step=50, ranks=()):
    """Gives every run this one finding."""
    finding = Finding(
        "divergence", "error", ranks, None, step, step, None, "Its update ratio rose.", True, where
    )
    monkeypatch.setattr(RunState, "judgement", lambda _: Judgement([Found(finding, 0, 0, False, False)], []))
