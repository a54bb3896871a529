"""The samples of one rank's layers, kept as rows so that they can leave memory."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...errors import FormatError
from ...protocol import definitions
from ...protocol.content import Block
from ...protocol.limits import MAX_LAYERS, MAX_NAME_CHARS
from ...protocol.training import LAYER_FIGURES, LayerSample
from .chunks import Cache
from .table import Table


class LayerKey(NamedTuple):
    """What samples must share to be rows of one table."""

    packed_names: bytes
    owner: int
    shards: int
    is_estimate: bool

    @classmethod
    def of(cls, sample: LayerSample, rank: int) -> "LayerKey":
        owner = rank if sample.owner is None else sample.owner
        return cls(sample.names, owner, sample.shards, sample.is_estimate)


class LayerTable:
    """Raises `FormatError` for names that cannot be read, and for a sample that does not fit them."""

    def __init__(self, key: LayerKey, cache: Cache) -> None:
        self.key, self.layers = key, _unpacked(key.packed_names)
        self.rows = Table((key.owner, True, _columns(len(self.layers))), cache)

    def add(self, sample: LayerSample) -> None:
        if len(sample.norms) != 4 * len(self.rows.names):
            raise FormatError("the norms do not match the layers")
        with np.errstate(invalid="ignore"):  # a signalling NaN
            values = np.frombuffer(sample.norms, "<f4").astype("<f8")
        times = np.array(sample.time, "<f8")
        self.rows.extend([Block(self.rows.names, sample.step, times.tobytes(), values.tobytes())], 1)


@lru_cache(maxsize=64)  # so that the ranks of a sharded model share one copy
def _unpacked(packed: bytes) -> tuple[str, ...]:
    names = definitions.unpack(packed)[0]
    if not isinstance(names, tuple) or not 0 < len(set(names)) == len(names) <= MAX_LAYERS:
        raise FormatError(f"a sample needs 1 to {MAX_LAYERS:,} layers of different names")
    if max(map(len, names)) > MAX_NAME_CHARS:
        raise FormatError(f"a layer's name has over {MAX_NAME_CHARS:,} characters")
    return names


@lru_cache(maxsize=64)
def _columns(layers: int) -> tuple[str, ...]:
    return ("",) * (layers * LAYER_FIGURES)
