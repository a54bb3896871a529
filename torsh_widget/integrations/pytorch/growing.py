"""A watch that is told of models and optimizers one by one, as the loop shows them."""

import weakref
from collections.abc import Callable
from functools import partial
from threading import get_ident
from typing import Any

from torch.nn import Module
from torch.optim import Optimizer

from ...worker.interface import Publisher
from . import NORMS_EVERY, models, patches
from .inputs import InputCounter
from .learning.checks import LearningChecks, Options
from .optimizers import Slot
from .watcher import Watcher, alive
from .wrapped_calls import harmless


class GrowingWatcher(Watcher):
    def __init__(self, pub: Publisher, model: Module, on_update: Callable[[int], None]) -> None:
        """`on_update` is given an optimizer's index as its update ends, within that update's step."""
        self._on_update, self._updating = on_update, 0
        self._references = [weakref.ref(model)]
        super().__init__(pub, [model], [], NORMS_EVERY)
        self._models = partial(alive, self._references)
        self._missed.models = self._models
        self._ends_steps = True
        self._steps.between.stalls.trainer_line = None
        self._renew_checks()

    @property
    def models(self) -> list[Module]:
        return self._models()

    @property
    def optimizers(self) -> list[Optimizer | None]:
        return [slot.holder() for slot in self._optimizers.slots]

    @property
    def is_updating(self) -> bool:
        self._drop_dead_calls()
        return any(call.kind == "optimizer" for call in self._calls)

    @property
    def is_replicated(self) -> bool:
        """Whether every rank has the same weights."""
        how = self._parallelism
        return not how.several or how.replicas == how.ranks

    def claim_thread(self) -> None:
        patches.claim_thread(self, get_ident())

    @harmless
    def add_model(self, model: Module, in_place_of: Module | None = None) -> None:
        kept = [one for one in self._references if in_place_of is None or one() is not in_place_of]
        self._references[:] = [*kept, weakref.ref(model)]
        watched = self._models()
        self._wrapper_of = {id(models.innermost(one)): id(one) for one in watched}
        self._trains_in_eval_mode = not any(one.training for one in watched)
        self._norms.expect_models(len(watched))
        self._inputs = InputCounter(self._steps, has_several_models=len(watched) > 1)
        for slot in self._optimizers.slots:
            slot.look_at(watched)
        self._look_at(watched)
        self._hook(model)
        if (inner := models.innermost(model)) is not model:
            self._hook(inner)
        self._renew_checks()

    def _renew_checks(self) -> None:
        """They know layers by names, which change with the list of models."""
        self._checks.abandon()
        self._checks = LearningChecks(self._worker, self._steps, self._models, Options(NORMS_EVERY))
        for optimizer in self._timed:
            self._checks.note_optimizer(optimizer, True)
        if self._has_worked:
            self._checks.start(self._parallelism)
            self._checks.begin_step(self._steps_begun - 1, True)

    @harmless
    def add_optimizer(self, optimizer: Optimizer) -> None:
        slots = self._optimizers.slots
        slots.append(Slot(optimizer, self._models()))
        self._missed.trains_the_model = True
        if len(slots) > 1:
            self._steps.count_rounds(len(slots), is_led=True)
        self.time_optimizer(optimizer)

    def note_optimizer(self, optimizer: Optimizer) -> None:
        if self._optimizers.slots:
            super().note_optimizer(optimizer)

    @harmless
    def note_earlier_fetch(self, iterator: object, batch: object, seconds: float) -> None:
        self._inputs.note_fetch(iterator, batch, is_timed_by_loop=False)
        self._steps.add_earlier_fetch(seconds)

    def _after_optimizer(self, optimizer: Optimizer, *more: Any) -> None:
        self._updating = self._optimizers.slot_of(optimizer) or 0
        super()._after_optimizer(optimizer, *more)

    def end_step(self) -> None:
        self._on_update(self._updating)
        super().end_step()
