"""Turns what PyTorch does into steps and phases."""

import weakref
from functools import partial
from threading import get_ident
from typing import Any

from torch.nn import Module
from torch.optim import Optimizer

from ... import metric_names as names
from ...worker.interface import Publisher, WorkerHandle
from . import models, patches, torch_names
from .calls import HookedCall
from .inputs import InputCounter
from .learning.checks import LearningChecks, Options
from .loader_workers import sample_workers
from .memory import MemoryGauge
from .missed_steps import MissedSteps
from .optimizer_hooks import hook_steps
from .optimizers import Optimizers, part_updated
from .passes import HookedPasses
from .stalls import StallWatch
from .step_norms import StepNorms
from .wrapped_calls import harmless

_STEPS_TO_REBUILD_BUCKETS = 3  # DDP asks at each forward, but communicates only once, early on
_LOOK_FOR_STALLS_EVERY = 64  # steps


def alive(references: list[weakref.ref[Module]]) -> list[Module]:
    """An empty module takes the place of one that is gone."""
    return [Module() if (model := reference()) is None else model for reference in references]


class Watcher(HookedPasses):
    """Times the models' training through hooks. Only those keep it alive, and it keeps no model alive."""

    def __init__(
        self,
        pub: Publisher,
        watched: list[Module],
        optimizers: list[Optimizer],
        norms_every: int,
        trace_nan: bool | None = None,
        profile: bool = True,
    ) -> None:
        """With no optimizers, a framework marks the steps with `begin_batch` and `end_step`."""
        self.in_backward = 0
        self._norms = StepNorms(len(watched), norms_every)
        self._worker = WorkerHandle(pub)
        self._warner = self._worker.warner
        self._models = partial(alive, [weakref.ref(model) for model in watched])
        self._wrapper_of = {id(models.innermost(model)): id(model) for model in watched}
        self._ends_steps = bool(optimizers)
        self._optimizers = Optimizers(optimizers, watched)
        self._missed = MissedSteps(self._warner, self._models)
        self._memory = MemoryGauge()
        self._on_cuda = self._has_worked = self._saw_forward = self._awaits_backward = False
        self._was_scaled = False
        self._steps_begun = 0
        self._trains_in_eval_mode = not any(model.training for model in watched)
        self._rates: dict[str, Any] = {}
        self._parts_updated: set[int] = set()  # since the last other work
        self._timed: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        self._calls: list[HookedCall] = []
        self._hooks: list[Any] = []
        self._active = self._worker.is_recording
        if self._active:
            self._steps = self._worker.watch(self.remove)
            self._activity = self._steps.activity
            self._steps.at_pause = weakref.WeakMethod(self._check_for_missed_steps)
            self._inputs = InputCounter(self._steps, has_several_models=len(watched) > 1)
            self._checks = LearningChecks(
                self._worker, self._steps, self._models, Options(norms_every, trace_nan)
            )
            # A function that trains may let go of its model before the Publisher is closed.
            weakref.finalize(self, self._checks.close).atexit = False
            age = self._worker.sample_lines() if profile else lambda: None
            self._stop_sampling_workers = weakref.finalize(self, sample_workers(age))
            self._stalls = StallWatch(self._steps, weakref.WeakMethod(self.save))
            weakref.finalize(self, self._stalls.close).atexit = False
            stalls = self._steps.between.stalls
            stalls.trainer_line = None if optimizers else stalls.line()
            self._install(watched, optimizers)

    @harmless
    def _install(self, watched: list[Module], optimizers: list[Optimizer]) -> None:
        patches.attach(self)
        for warning in torch_names.warnings():
            self._warner.warn(warning, warning, in_run=True)
        if torch_names.LoaderIterator and not patches.is_installed(patches.LOADER_FETCH):
            self._warner.warn("loader", "this PyTorch's DataLoader is not timed: wrap it in pub.batches()")
        self._look_at(watched)
        if len(optimizers) > 1:
            self._steps.count_rounds(len(optimizers))
        for optimizer in optimizers:
            self.time_optimizer(optimizer)
        for model in watched:
            self._hook(model)
            if (inner := models.innermost(model)) is not model:  # validation and checkpoints often go there
                self._hook(inner)

    @harmless
    def time_optimizer(self, optimizer: Optimizer) -> None:
        if optimizer not in self._timed:
            self._timed.add(optimizer)
            self._checks.note_optimizer(optimizer, True)
            hooks = patches.announce_unhooked, self._before_optimizer, self._after_optimizer
            self._hooks += hook_steps(optimizer, *hooks)

    def expect_accumulation_elsewhere(self) -> None:
        """The framework clears the gradients after each micro-batch, and sums them itself."""
        self._missed.keeps_gradients = False
        if self._active:
            self._checks.accumulates_elsewhere = True

    def note_optimizer(self, optimizer: Optimizer) -> None:
        """Any optimizer is about to step on this thread. Hooks that are added now still run for that step."""
        if self._ends_steps:
            if self._optimizers.slot_of(optimizer) is not None:
                return
            self._follow(optimizer)
        if optimizer not in self._timed:
            self._checks.note_optimizer(optimizer, False)

    @harmless
    def _follow(self, optimizer: Optimizer) -> None:
        self._drop_dead_calls()
        if self._calls or self.in_backward:  # it is a part of another optimizer, or of the model
            return
        if self._optimizers.adopt(optimizer, self._models(), is_new_iteration=self._steps.is_new_iteration):
            self.time_optimizer(optimizer)
        elif self._missed.backwards:
            self._missed.saw_other_update = True

    def _look_at(self, watched: list[Module]) -> None:
        each = self._norms.parallelisms = [
            models.parallelism_of(one, self._worker.world_size) for one in watched
        ]
        self._parallelism = parallelism = max(
            each, key=lambda one: (one.device.type != "cpu", one.fsdp, one.ddp)
        )
        self._inputs.look_for_pipeline()
        self._missed.keeps_gradients &= not parallelism.fsdp
        self._missed.trains_the_model = any(slot.models for slot in self._optimizers.slots)
        self._steps.alone, self._steps.sees_waits = not parallelism.several, parallelism.sees_waits
        self._steps.has_device = parallelism.device.type != "cpu"
        self._memory.gpu = parallelism.device if parallelism.device.type == "cuda" else None
        if self._memory.gpu is not None and not self._on_cuda:
            self._on_cuda = True
            self._steps.time_on_gpu(parallelism.device)
            patches.attach(self, streams=parallelism.fsdp)

    def _begin_first_work(self) -> None:
        """The model may have been moved, or the ranks joined, since `watch` was called."""
        self._has_worked = True
        self._look_at(self._models())
        patches.follow_scalers()
        patches.follow_unhooked_optimizers()
        self._checks.start(self._parallelism)
        if why := self._parallelism.why_waits_are_hidden:
            remedy = 'so no slow rank can be named. Put `with pub.phase("wait"):` around them'
            self._warner.warn("waits", f"waits for other ranks cannot be seen ({why}), {remedy}")
        if (device := self._parallelism.device.type) not in models.TIMED_DEVICES:
            self._warner.warn("device", f"on {device}, phases time the launch of work, not the work")

    def _check_for_missed_steps(self) -> None:
        if self._active:
            self._missed.at_end(has_merged_losses=self._steps.has_merged_losses)

    def remove(self) -> None:
        self._check_for_missed_steps()
        self._stop()
        while self._hooks:
            self._hooks.pop().remove()

    def _stop(self) -> None:
        """Leaves the hooks, which PyTorch may be iterating over."""
        if self._active:
            self._active = False
            patches.detach(self)
            self._stop_sampling_workers()
            self._norms.release()
            self._checks.close()
            self._stalls.close()
            self._calls.clear()
            self._worker.unwatch()

    def _begin_work(self, phase: str, is_new_pass: bool = False) -> None:
        if not self._has_worked:
            self._begin_first_work()
        if not self.in_backward:
            self._activity.thread = thread = get_ident()
            patches.claim_thread(self, thread)
            if self._on_cuda:
                self._activity.stopwatch.follow_current_stream()
        self._steps.begin_work(phase, is_new_pass)
        if self._steps.begun != self._steps_begun:
            self._begin_step()

    def _begin_step(self, *, after_backward: bool = False) -> None:
        self._steps_begun = self._steps.begun
        self._norms.begin_step(self._steps_begun - 1, after_backward=after_backward)
        self._checks.begin_step(self._steps_begun - 1, after_backward)
        if self._ends_steps:
            self._rates = {}
        if self._steps_begun % _LOOK_FOR_STALLS_EVERY == 1:
            self._stalls.follow()
        if self._steps_begun == _STEPS_TO_REBUILD_BUCKETS + 1:
            patches.restore(patches.BUCKET_REBUILD)

    @harmless
    def _before_optimizer(self, optimizer: Optimizer, *_: Any) -> None:
        index = self._optimizers.slot_of(optimizer) if self._ends_steps else 0
        if index is None:  # it has been replaced
            return
        if self._calls:
            self._drop_dead_calls()
        is_outermost, part = not self._calls, part_updated(optimizer)
        is_rest = self._ends_steps and part not in self._parts_updated and self._steps.begin_rest_of_update()
        if not is_rest:
            self._begin_work("optimizer")
            self._parts_updated.clear()
        self._parts_updated.add(part)
        self._calls.append(HookedCall("optimizer", optimizer))
        if self._ends_steps and is_outermost:
            self._steps.before_update(index)
            if self._steps.begun != self._steps_begun:  # this update shows that a new round has begun
                self._begin_step(after_backward=True)
        if (rate := optimizer.param_groups[0].get("lr")) is not None:
            name = f"{names.LEARNING_RATE}_{index}" if index else names.LEARNING_RATE
            self._rates[name] = self._rates.get(name, rate) if is_rest else rate
        trained: list[int] = []
        if self._ends_steps and is_outermost:
            trained = self._optimizers.note_update(index, is_rest=is_rest)
            self._missed.note_update()
        if self._checks.is_review:
            self._checks.before_update(optimizer)
        if self._norms.due:
            self._norms.before_optimizer(self._models(), optimizer, trained)

    @harmless
    def _after_optimizer(self, optimizer: Optimizer, *_: Any) -> None:
        if not self._calls or self._calls[-1].of != id(optimizer):
            return
        self._calls.pop()
        if not self._calls or self._calls[-1].kind != "optimizer":
            self._checks.after_update(optimizer)
        self._steps.end_work()
        if self._calls or not self._ends_steps:  # a subclass's step may have called its parent's
            return
        if not self._saw_forward:
            remedy = "Pass watch() the model that the loop calls, after compiling it"
            self._warner.warn("forward", f"the model's forward was not seen, so it is not timed. {remedy}")
        self.end_step()

    @harmless
    def begin_batch(self) -> None:
        self._steps.begin_by_hand()

    @harmless
    def end_step(self) -> None:
        self._awaits_backward = False
        self._checks.end_step()
        norms = self._norms
        values: dict[str, Any] = self._rates | norms.result() if norms.due else self._rates.copy()
        values[names.STEP_MEMORY] = self._memory.take()
        if size := self._inputs.sizes.of_step:
            values[names.INPUT_SIZE] = size
        if micro_batches := self._inputs.micro_batches:
            values[names.MICRO_BATCHES] = micro_batches
        scaler, norms.scaler = norms.scaler, None
        self._was_scaled = scaler is not None or (self._was_scaled and self._steps.has_updated)
        self._steps.end_step(values, loss_scaled=self._was_scaled)

    def note_scaler(self, scaler: Any, loss: object) -> None:
        self._norms.scaler = scaler if scaler.is_enabled() else None
        self._checks.note_unscaled(loss)
