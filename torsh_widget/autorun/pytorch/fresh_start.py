"""Whether a model that gets a new optimizer has also been given fresh weights, as for a fold."""

import weakref

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.optim import Optimizer

from .optimizers import tensors_of

_FEWEST, _MOST = 64, 1024  # weights in a sample. Fewer would correlate by chance
_RAREST = 64  # steps between samples
_RELATED = 0.5  # trained weights correlate more than this with what they were a little earlier


class WeightSamples:
    """A few of one layer's weights, before the first update and lately. Taking them waits for no device."""

    def __init__(self, optimizer: Optimizer) -> None:
        layer = next(
            (one for one in tensors_of(optimizer) if one.requires_grad and _can_be_sampled(one)), None
        )
        self._layer = None if layer is None else weakref.ref(layer)
        self._first = self._latest = self._sample()
        self._updates = 0

    def note_update(self) -> None:
        self._updates += 1
        if self._updates % _RAREST == 0 or self._updates.bit_count() == 1:
            self._latest = self._sample()

    def has_started_over(self) -> bool:
        """Whether the weights are back at the first ones, or were drawn anew."""
        now, first, latest = self._sample(), self._first, self._latest
        if now is None or first is None or latest is None or not now.shape == first.shape == latest.shape:
            return False
        now, first, latest = (one.cpu().double() for one in (now, first, latest))
        if torch.equal(now, first):
            return not torch.equal(latest, first)
        return bool(torch.corrcoef(torch.stack([now, latest]))[0, 1] < _RELATED)

    def _sample(self) -> Tensor | None:
        if self._layer is None or (layer := self._layer()) is None or not _can_be_sampled(layer):
            return None
        return layer.detach().reshape(-1)[:: layer.numel() // _MOST + 1].clone()


def _can_be_sampled(tensor: Tensor) -> bool:
    is_plain = type(tensor) is Parameter and tensor.layout is torch.strided and tensor.is_floating_point()
    return is_plain and tensor.ndim > 1 and tensor.numel() >= _FEWEST
