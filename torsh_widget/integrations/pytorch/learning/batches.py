"""Does the model see the same data as its replicas do, or as it did in the epoch before?"""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils.data import DataLoader, DistributedSampler

from ..models import is_distributed_tensor
from .check_log import CheckLog
from .readings import News, Notes, Reading

KIND, ORDER = "same_data", "same_order"
MARKED_STEPS = 16
_MOST_PARTS = 16  # of a step's inputs
_ELEMENTS = 64  # of each tensor, beside its sum
_DEEPEST = 3
_MOST_LOADERS = 16


class BatchMarker:
    """Takes checksums of the first steps' inputs. The viewer compares them, so no rank waits for another."""

    def __init__(self, replicas: tuple[int, ...], log: CheckLog, notes: Notes) -> None:
        self._group, self._log, self._notes = (min(replicas), len(replicas)), log, notes
        self._parts: list[Tensor | str | None] = []
        self._steps = 0

    @property
    def is_done(self) -> bool:
        return self._steps >= MARKED_STEPS

    def note_inputs(self, inputs: object) -> None:
        for part in parts_of(inputs):
            if len(self._parts) >= _MOST_PARTS:
                return
            self._parts.append(_digest(part) if isinstance(part, Tensor) else part)

    def end_step(self) -> None:
        parts, self._parts = self._parts, []
        self._steps += 1
        if parts and all(part is not None for part in parts):
            texts = [part for part in parts if isinstance(part, str)]
            tensors = [part for part in parts if isinstance(part, Tensor)]
            self._notes(Reading(partial(self._mark, texts), tensors))

    def _mark(self, texts: list[str], step: int, _: float, numbers: list[Any]) -> News:
        self._log.add_mark(*self._group, step, zlib.crc32(ascii((texts, numbers)).encode()))
        return self._log.everything()


def parts_of(inputs: Any, depth: int = 0) -> Iterator[Tensor | str | None]:
    """None stands for what cannot be read, and so may differ between the ranks."""
    if isinstance(inputs, Tensor):
        is_plain = inputs.layout is torch.strided and not (inputs.is_nested or is_distributed_tensor(inputs))
        yield inputs if is_plain and not (inputs.is_complex() or inputs.is_quantized) else None
    elif isinstance(inputs, str):
        yield inputs
    elif isinstance(inputs, Mapping | list | tuple) and depth <= _DEEPEST:
        for part in inputs.values() if isinstance(inputs, Mapping) else inputs:
            yield from parts_of(part, depth + 1)
    elif not (inputs is None or isinstance(inputs, int | float | Module) or callable(inputs)):
        yield None


def _digest(tensor: Tensor) -> Tensor:
    flat = tensor.detach().reshape(-1)
    some = flat[:: len(flat) // _ELEMENTS | 1].float()
    return torch.cat([some, flat.sum(dtype=torch.float32)[None]])


@dataclass(slots=True)
class _Pass:
    sampler: DistributedSampler[Any]
    batches: int  # in a whole pass
    trained: int = 0
    order: tuple[int, int] | None = None  # the sampler's seed and epoch
    repeats: int = 0  # earlier passes in a row with that order
    is_repeat: bool = False


class EpochOrder:
    """Notices a shuffling `DistributedSampler` that begins a pass of training in the order of the last."""

    def __init__(self, log: CheckLog, notes: Notes) -> None:
        self.is_in_use = False
        self._log, self._notes = log, notes
        self._passes: dict[int, _Pass] = {}  # by the id of the loader's iterator
        self._fetched: _Pass | None = None  # since the last backward
        self._last: dict[int, _Pass] = {}  # by data set
        self._has_repeated = False

    def begin_pass(self, loader: DataLoader[Any], iterator: object) -> None:
        self._passes.pop(id(iterator), None)
        sampler: Any = getattr(loader.batch_sampler, "sampler", loader.sampler)
        if getattr(type(sampler), "__iter__", None) is DistributedSampler.__iter__ and sampler.shuffle:
            self._passes[id(iterator)], self.is_in_use = _Pass(sampler, len(loader)), True
            if len(self._passes) > _MOST_LOADERS:
                del self._passes[next(iter(self._passes))]

    def note_fetch(self, iterator: object) -> None:
        if (current := self._passes.get(id(iterator))) is not None:
            self._fetched = current

    def note_backward(self) -> None:
        current, self._fetched, log = self._fetched, None, self._log
        if current is None:
            return
        current.trained += 1
        if current.trained == 1:
            self._compare(current)
        elif current.trained == 2:  # one batch may be a look at the data, or a validation's last
            self._remember(current)
        if current.is_repeat:
            self._has_repeated = True
            self._notes(Reading(lambda step, *_: log.see(ORDER, step)))
        elif self._has_repeated and current.trained == 2:
            self._notes(Reading(lambda step, *_: log.clear(ORDER, step)))

    def _compare(self, current: _Pass) -> None:
        sampler = current.sampler
        current.order = sampler.seed, sampler.epoch
        if (last := self._last.get(id(sampler.dataset))) is not None and last.order == current.order:
            # One short pass before the first epoch is a warm-up, or a search for the learning rate.
            current.repeats = last.repeats + 1
            current.is_repeat = current.repeats > 2 or 2 * last.trained > last.batches

    def _remember(self, current: _Pass) -> None:
        self._last[id(current.sampler.dataset)] = current
        if len(self._last) > _MOST_LOADERS:
            del self._last[next(iter(self._last))]
