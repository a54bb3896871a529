"""The gradient norms of a step, over all the models that it updates."""

from collections.abc import Collection
from typing import Any

from torch import Tensor
from torch.nn import Module

from .models import Parallelism
from .norms import Norms, combined


class StepNorms:
    """Takes norms on the steps that are `due`. Counting steps, not time, makes all ranks take the same."""

    def __init__(self, models: int, every: int) -> None:
        self.due = every > 0
        self.scaler: Any = None  # the GradScaler that scaled the latest loss
        self.parallelisms: list[Parallelism] = []  # by model
        self.has_nested_backward = False  # as reentrant checkpointing makes
        self._every, self._index = every, 0
        self._each = [Norms() for _ in range(models)]
        # A generator's backward also leaves gradients on its critic, so each model's are kept at its update.
        self._applied: dict[int, dict[str, Tensor]] = {}

    def expect_models(self, models: int) -> None:
        self._each += [Norms() for _ in range(models - len(self._each))]

    def begin_step(self, index: int, *, after_backward: bool = False) -> None:
        """A step that is noticed only after its backward has norms only if that backward was measured."""
        self._index = index
        if after_backward and self._every > 0 and index % self._every == 0:
            self._applied = {}
            return
        if self.due:
            self._applied = {}
            for norms in self._each:
                norms.clear()
        self.due = self._every > 0 and index % self._every == 0

    def before_backward(self, models: list[Module], roots: list[Any], *, is_stage: bool) -> None:
        for norms, model, parallelism in zip(self._each, models, self.parallelisms, strict=True):
            norms.scaler, norms.is_stage = self.scaler, is_stage
            norms.is_one_graph = self._index > 0 and not self.has_nested_backward
            norms.before_backward(model, parallelism, roots)

    def before_synchronisation(self, models: list[Module]) -> None:
        for norms, model in zip(self._each, models, strict=True):
            norms.before_synchronisation(model)

    def after_backward(self, models: list[Module]) -> None:
        for norms, model, parallelism in zip(self._each, models, self.parallelisms, strict=True):
            norms.after_backward(model, parallelism)

    def note_exchange(self, group: Any, *arguments: Any) -> None:
        if group.size() == self.parallelisms[0].ranks:
            size = max(map(_elements, arguments), default=0)
            for norms in self._each:
                norms.exchanged += size

    def before_optimizer(self, models: list[Module], optimizer: object, trained: Collection[int]) -> None:
        for index in trained or range(len(models)):
            norms = self._each[index]
            norms.before_optimizer(models[index], self.parallelisms[index], optimizer)
            if norms.totals:
                self._applied[index] = dict(norms.totals)

    def result(self) -> dict[str, Tensor]:
        if len(self._each) == 1:
            return dict(self._each[0].totals)
        return combined(list(self._applied.values())) if self._applied else {}

    def release(self) -> None:
        for norms in self._each:
            norms.release()


def _elements(tensors: Any) -> int:
    if isinstance(tensors, list | tuple):
        return sum(map(_elements, tensors))
    return tensors.numel() if isinstance(tensors, Tensor) else 0
