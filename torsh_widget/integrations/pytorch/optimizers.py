"""Which optimizers end a watched step, including those that replace the ones that `watch` was given."""

import weakref
from collections.abc import Iterable
from typing import Any

from torch.nn import Module
from torch.optim import Optimizer


def parameter_ids(optimizer: Optimizer) -> set[int]:
    return {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}


def part_updated(optimizer: Optimizer) -> int:
    """Tells apart the calls of one update. ZeRO shows its optimizer another part of the model in each."""
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            return id(parameter)
    return 0


class Slot:
    """One of the optimizers that `watch` was given, or whichever does its job now."""

    def __init__(self, optimizer: Optimizer, models: list[Module]) -> None:
        self.updates = 0
        self.updates_by_holder = 0
        self.earlier_holder: weakref.ref[Optimizer] | None = None
        self.holder = weakref.ref(optimizer)
        self.parameters = parameter_ids(optimizer)
        self.models = _trained(self.parameters, models)  # by index

    def look_at(self, models: list[Module]) -> None:
        self.models = _trained(self.parameters, models)


class _Other:
    """An optimizer of a watched model that holds no slot."""

    def __init__(self, parameters: set[int]) -> None:
        self.parameters = parameters
        self.is_companion = False  # it steps beside the watched one
        self.seen_at: int | None = None  # its slot's count of updates when it last stepped


class Optimizers:
    """Gives each optimizer its slot. It keeps none of them alive."""

    def __init__(self, optimizers: list[Optimizer], models: list[Module]) -> None:
        self.slots = [Slot(optimizer, models) for optimizer in optimizers]
        self._others: weakref.WeakKeyDictionary[Optimizer, _Other | None] = weakref.WeakKeyDictionary()

    def slot_of(self, optimizer: Any) -> int | None:
        for index, slot in enumerate(self.slots):
            if slot.holder() is optimizer:
                return index
        return None

    def note_update(self, index: int, *, is_rest: bool) -> list[int]:
        """Returns the models that it trains. `is_rest` says that it only goes on with the update before."""
        slot = self.slots[index]
        if not is_rest or len(self.slots) > 1:
            slot.updates += 1
            slot.updates_by_holder += 1
        return slot.models

    def adopt(self, optimizer: Optimizer, models: list[Module], *, is_new_iteration: bool) -> bool:
        """Give a slot to an optimizer that is about to step, if it has replaced that slot's holder."""
        if optimizer not in self._others:
            parameters = parameter_ids(optimizer)
            self._others[optimizer] = _Other(parameters) if _trained(parameters, models) else None
        if (other := self._others[optimizer]) is None or (slot := self._slot_for(other)) is None:
            return False
        holder = slot.holder()
        has_returned = slot.earlier_holder is not None and slot.earlier_holder() is optimizer
        if holder is not None and not has_returned and not _replaces(other, slot, is_new_iteration):
            other.is_companion, other.seen_at = True, slot.updates
            return False
        if holder is not None:
            former = self._others[holder] = _Other(slot.parameters)
            # One that had a single turn before the earlier one came back takes turns with it.
            former.is_companion = has_returned and slot.updates_by_holder == 1
            slot.earlier_holder = None if former.is_companion else slot.holder
        slot.holder, slot.parameters, slot.updates_by_holder = weakref.ref(optimizer), other.parameters, 0
        slot.models = _trained(other.parameters, models)
        return True

    def _slot_for(self, other: _Other) -> Slot | None:
        shared = max(self.slots, key=lambda slot: len(slot.parameters & other.parameters))
        if len(self.slots) == 1 or not shared.parameters.isdisjoint(other.parameters):
            return shared
        return next((slot for slot in self.slots if slot.holder() is None), None)


def _replaces(other: _Other, slot: Slot, is_new_iteration: bool) -> bool:
    """Whether an optimizer has taken over from one that still exists."""
    overlaps = not slot.parameters.isdisjoint(other.parameters)
    if other.is_companion:
        return overlaps and other.seen_at == slot.updates
    if not slot.updates:
        return overlaps
    # One that first steps right after the holder's first update is part of the same iteration.
    return is_new_iteration and (slot.updates > 1 or other.parameters >= slot.parameters)


def _trained(parameters: set[int], models: Iterable[Module]) -> list[int]:
    return [
        index for index, model in enumerate(models) if not parameters.isdisjoint(map(id, model.parameters()))
    ]
