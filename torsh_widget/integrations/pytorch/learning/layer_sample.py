"""The norms of every layer's gradient, weights and update at one step."""

import math
from array import array
from collections.abc import Sequence
from functools import cached_property
from sys import byteorder
from typing import Any

import torch
from msgspec import msgpack
from torch import Tensor
from torch.optim import Optimizer

from ....protocol.definitions import pack_names
from ....protocol.limits import MAX_LAYERS, MAX_NAME_CHARS
from ....protocol.training import LAYER_FIGURES, NOT_MEASURED, LayerSample
from ..models import is_distributed_tensor
from ..norms import local_part, norms_of, stacked
from ..optimizers import parameter_ids
from .layout import Entry, Layout
from .readings import Reading

_MOST_COPIED = 1 << 24  # weights, so that a sample cannot be what fills the device's memory
_GRADIENT, _WEIGHTS, _UPDATE = range(LAYER_FIGURES)

_Part = tuple[int, list[int], list[float]]  # a figure, which tensors have it, and a factor for each square


class Layers:
    """The modules that hold parameters, and the ranks over which those are spread."""

    def __init__(self, layout: Layout) -> None:
        places: dict[str, int] = {}
        self.entries = [entry for entry in layout.entries if entry.tensor() is not None]
        self.places = [places.setdefault(one.layer[:MAX_NAME_CHARS], len(places)) for one in self.entries]
        self.names = list(places)
        tensors: list[Any] = [entry.tensor() for entry in self.entries]
        meshes = {id(one.device_mesh): one.device_mesh for one in tensors if is_distributed_tensor(one)}
        self.ranks = sorted({rank for mesh in meshes.values() for rank in mesh.mesh.flatten().tolist()})
        # The viewer adds up the ranks' squares, so a part that several ranks hold counts for less on each.
        self.shares = [_shards(one) / max(len(self.ranks), 1) for one in tensors]
        self.size = sum(local_part(one).numel() for one in tensors)
        # These engines leave stand-ins or flat slices in the modules.
        is_hidden = any(hasattr(one, "ds_id") or hasattr(one, "_fsdp_flattened") for one in tensors)
        self.can_be_sampled = 0 < len(places) <= MAX_LAYERS and not is_hidden

    @cached_property
    def packed_names(self) -> bytes:
        return pack_names(msgpack.encode(self.names))


def _shards(tensor: Any) -> int:
    if not is_distributed_tensor(tensor):
        return 1
    sizes = zip(tensor.device_mesh.shape, tensor.placements, strict=True)
    return math.prod(size for size, placement in sizes if not placement.is_replicate())


class StepSample:
    """Made after a step's first backward, when the weights are still as the step found them."""

    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self._tensors = [_required(entry) for entry in layers.entries]
        self._weights = stacked(norms_of(self._tensors))
        self._gradients: list[tuple[list[int], Tensor]] = []  # of two for one tensor, the earlier counts
        self._latest: tuple[list[int], Tensor] | None = None
        self._is_scaled = False
        self._held: set[int] = set()  # by the optimizers that have updated
        self._trainable = [
            place for place, one in enumerate(self._tensors) if one.requires_grad or one.grad is not None
        ]
        sizes = [local_part(self._tensors[place]).numel() for place in self._trainable]
        self._strides = _strides(sizes)
        copied = self._copied_parts()
        self._negated = torch._foreach_neg(copied) if copied else ()
        self._scales = [size / max(part.numel(), 1) for size, part in zip(sizes, copied, strict=True)]

    def _copied_parts(self) -> list[Tensor]:
        parts = [local_part(self._tensors[place]) for place in self._trainable]
        return [part if n == 1 else _flat(part)[::n] for part, n in zip(parts, self._strides, strict=True)]

    def take_gradients(self, scaler: Any) -> None:
        """After each backward, which comes before any clipping."""
        found = {place: one.grad for place, one in enumerate(self._tensors) if one.grad is not None}
        found = {place: gradient for place, gradient in found.items() if not _awaits_sum(gradient)}
        if found:
            norms = stacked(norms_of(list(found.values())))
            self._is_scaled |= scaler is not None
            self._latest = list(found), norms if scaler is None else norms / scaler.scale(norms.new_ones(()))

    def note_update(self, optimizer: Optimizer) -> None:
        """A generator's backward also leaves gradients on its critic, so each is kept as it was applied."""
        if self._latest is not None:
            held, (places, norms) = parameter_ids(optimizer), self._latest
            self._held |= held
            self._gradients.append(([p if id(self._tensors[p]) in held else -1 for p in places], norms))

    def reading(self) -> Reading:
        shares, every = self._layers.shares, list(range(len(self._tensors)))
        parts: list[_Part] = [(_WEIGHTS, every, shares)]
        tensors = [self._weights]
        for places, norms in [*self._gradients, *([self._latest] if self._latest else [])]:
            parts.append((_GRADIENT, places, [shares[place] for place in places]))
            tensors.append(norms)
        # With no gradient in sight, the update may have been made within the backward.
        if self._negated and self._latest is not None:
            changes = torch._foreach_add(self._negated, self._copied_parts())
            factors = [
                shares[place] * scale for place, scale in zip(self._trainable, self._scales, strict=True)
            ]
            parts.append((_UPDATE, self._trainable, factors))
            tensors.append(stacked(norms_of(changes)))
        layers, is_scaled, is_estimate = self._layers, self._is_scaled, max(self._strides, default=1) > 1
        # An optimizer that holds master copies changes the model only after its step, if at all.
        is_updated = any(id(one) in self._held for one in self._tensors)

        def sample(step: int, time: float, norms: list[Any]) -> LayerSample:
            if parts[-1][0] == _UPDATE and not (is_updated or any(norms[-1])):
                del parts[-1], norms[-1]
            packed, ranks = _by_layer(layers, parts, norms, is_scaled), layers.ranks
            owner, shards = (ranks[0], len(ranks)) if ranks else (None, 1)
            return LayerSample(step, time, layers.packed_names, packed, owner, shards, is_estimate)

        return Reading(sample, tensors)


def _required(entry: Entry) -> Tensor:
    """A parameter that has gone since the layout was made has no weights."""
    return torch.zeros(0) if (tensor := entry.tensor()) is None else tensor


def _awaits_sum(gradient: Any) -> bool:
    return is_distributed_tensor(gradient) and any(one.is_partial() for one in gradient.placements)


def _strides(sizes: Sequence[int]) -> list[int]:
    """1 for a tensor that is copied whole. A stride that shared a factor with its size would skip columns."""
    most = _MOST_COPIED // len(sizes) if sum(sizes) > _MOST_COPIED else _MOST_COPIED
    strides = [math.ceil(size / most) or 1 for size in sizes]
    for place, size in enumerate(sizes):
        while math.gcd(strides[place], size) > 1:
            strides[place] += 1
    return strides


def _flat(tensor: Tensor) -> Tensor:
    """A view, also of a tensor whose channels come last."""
    return tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True)).reshape(-1)


def _by_layer(layers: Layers, parts: list[_Part], norms: list[list[float]], is_scaled: bool) -> bytes:
    squares: dict[int, float] = {}
    counted = set()
    for (figure, places, factors), own in zip(parts, norms, strict=True):
        for place, factor, norm in zip(places, factors, own, strict=True):
            if place >= 0 and (figure, place) not in counted:
                counted.add((figure, place))
                cell = layers.places[place] * LAYER_FIGURES + figure
                squares[cell] = squares.get(cell, 0.0) + factor * norm * norm
    values = array("f", [NOT_MEASURED]) * (len(layers.names) * LAYER_FIGURES)
    for cell, square in squares.items():
        # A scaled loss is meant to overflow now and then, which says nothing of the true gradient.
        if math.isfinite(square) or not (is_scaled and cell % LAYER_FIGURES == _GRADIENT):
            values[cell] = math.sqrt(square)
    if byteorder == "big":
        values.byteswap()
    return values.tobytes()
