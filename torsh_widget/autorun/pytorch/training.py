"""One training of a plain loop. It is measured from its first forward, and is a run from its first update."""

import math
import os
import weakref
from collections.abc import Callable
from time import perf_counter

from torch.nn import Module
from torch.optim import Optimizer

from ... import metric_names as names
from ...integrations.pytorch.growing import GrowingWatcher
from ...protocol import folders
from ...worker.bystander import held_publisher
from .. import launch
from ..arguments import parsed_arguments
from ..boot.sitecustomize import say
from ..carrying import carry_over
from ..process import process
from ..recording import Recording
from ..wrapping import harmless
from . import optimizers, resuming
from .fresh_start import WeightSamples
from .loaders import Epochs
from .loss_names import UNAPPLIED, LossNames
from .losses import Calls, GradientProbe, Site
from .optimizers import Origin
from .planning import Planner
from .totals import Totals, totals_of_loops


class Unseen(Module):
    """Stands in for the model of an optimizer whose tensors are in no module that was seen at work."""

    def __init__(self, optimizer: Optimizer) -> None:
        super().__init__()
        tensors = optimizers.tensors_of(optimizer)
        self._parameters.update({f"parameter_{n}": one for n, one in enumerate(tensors)})  # type: ignore[misc]
        weakref.finalize(optimizer, self._parameters.clear).atexit = False


class Training:
    def __init__(self, model: Module, on_update: Callable[["Training", int], None]) -> None:
        self.unseen = model if isinstance(model, Unseen) else None
        self.recording = Recording(held_publisher())
        self.recording.names.add(names.LOSS)
        self.worker = worker = self.recording.worker
        worker.warner.silence("forward")  # its remedy is a call of `watch`
        self.epochs, self.gradients = Epochs(worker), GradientProbe()
        self.planner = Planner(worker, self.epochs)
        self.watcher = GrowingWatcher(worker.pub, model, lambda index: on_update(self, index))
        self.is_run = self.has_other_optimizers = False
        self.updated_at = -math.inf
        self.steps_done = 0
        self._losses = LossNames()
        self._weights: WeightSamples | None = None

    @property
    def optimizers(self) -> list[Optimizer]:
        return [one for one in self.watcher.optimizers if one is not None]

    def parameter_ids(self) -> set[int]:
        return optimizers.ids_of(tensor for model in self.watcher.models for tensor in model.parameters())

    def trains_with(self, optimizer: Optimizer) -> bool:
        if any(optimizer is one for one in self.watcher.optimizers):
            return True
        return not self.parameter_ids().isdisjoint(map(id, optimizers.tensors_of(optimizer)))

    def has(self, module: Module) -> bool:
        return any(module is one for model in self.watcher.models for one in model.modules())

    def is_older(self, optimizer: Optimizer) -> bool:
        """Whether the optimizer was there before the last update. If not, it is for what comes after."""
        return optimizers.origin_of(optimizer).time < self.updated_at

    def has_started_over(self) -> bool:
        """Whether its model has a new optimizer and fresh weights."""
        if self._weights is None or all(map(self.is_older, optimizers.holding(self.parameter_ids()))):
            return False
        return self._weights.has_started_over()

    def add_model(self, module: Module) -> None:
        """A wrapper takes the place of what it wraps."""
        parts = optimizers.ids_of(module.parameters())
        covered = (one for one in self.watcher.models if parts >= optimizers.ids_of(one.parameters()))
        self.watcher.add_model(module, next(covered, self.unseen))
        self.unseen = None

    def expect(self, candidates: list[Optimizer]) -> None:
        """Each that trains other tensors than those before it has its turn in a step."""
        taken = optimizers.ids_of(t for one in self.optimizers for t in optimizers.tensors_of(one))
        for optimizer in candidates:
            if taken.isdisjoint(own := optimizers.ids_of(optimizers.tensors_of(optimizer))):
                taken |= own
                self.watcher.add_optimizer(optimizer)

    def drop(self) -> None:
        """It proved to be no training, and leaves no trace."""
        self.watcher.remove()
        self.worker.close()

    def begin_run(self, trainers: list[Optimizer], earlier: "Training | None") -> None:
        """`earlier` is a training of the same optimizer, which another has interrupted."""
        rank, world = self.worker.place
        if not process.may_begin(world):
            return
        name = earlier.recording.name if earlier else launch.claim_name(rank, world)
        self._folder = folders.run_folder(folders.runs_root(None), name)
        step = earlier.steps_done if earlier else self._first_step(trainers)
        with process.making_publisher():
            self.worker.start(name, step or 0)
        self.is_run, self.steps_done = True, step or 0
        self.watcher.claim_thread()
        if self.watcher.is_replicated:  # or else the ranks might disagree
            self._weights = WeightSamples(trainers[0])
        if rank == 0:
            self._tell_of_numbering(step)
            self._record_arguments()
        process.add(self.recording)
        if step:
            carry_over(self.recording)

    @harmless
    def _record_arguments(self) -> None:
        if settings := parsed_arguments():
            self.worker.pub.config.update(settings)

    def _first_step(self, trainers: list[Optimizer]) -> int | None:
        # Ranks that send to a relay may have no folder in common, and must number their steps alike.
        may_differ = launch.spans_hosts(self.worker.place[1]) and os.environ.get("TORSH_WIDGET_RELAY")
        if self.watcher.is_replicated and not may_differ:
            step = resuming.saved_at(self._folder, trainers[0])
            if step is not None:
                return step
        return resuming.updates_counted(trainers)

    def _tell_of_numbering(self, step: int | None) -> None:
        name, earlier = self.recording.name, self.worker.schedule.earlier.attempt
        opening = f"tw.load({name!r}, attempt={earlier}) opens the earlier steps"
        if step is None:
            text = "the optimizer's state was loaded, but not how many steps were done, so steps count from 0"
            self.worker.warner.warn("resumed", text + (f". {opening}" * (earlier is not None)), in_run=True)
        elif not step and earlier is not None:
            say(f"the run {name!r} exists, and this job replaces its steps from the start. {opening}.")

    @harmless
    def plan(self) -> None:
        """Call it within the first update."""
        origin = optimizers.origin_of(self.optimizers[0])
        self.planner.begin(self._read_totals(origin), origin)

    def _read_totals(self, origin: Origin) -> Totals:
        return totals_of_loops(
            origin, self.parameter_ids(), self.epochs.in_use, is_only_optimizer=not self.has_other_optimizers
        )

    @harmless
    def _plan_again(self, step: int) -> None:
        origin = optimizers.origin_of(self.optimizers[0])
        if self.planner.is_outrun(step, origin) and (watched := self.worker.timer.watched) is not None:
            watched.leave_out(lambda: self.planner.go_on(lambda: self._read_totals(origin), step, origin))

    def record_update(self, calls: dict[Site, Calls], optimizer: int) -> None:
        step, schedule = self.worker.timer.step or 0, self.worker.schedule
        self.updated_at, self.steps_done = perf_counter(), step + 1
        values = self._losses.values(calls, optimizer, has_rivals=self.has_other_optimizers)
        self.recording.names.update(values)
        if self._weights is not None:
            self._weights.note_update()
        schedule.reach(step, trains=True)  # the step's own report waits for the next, which may never come
        self.worker.put(values, step)
        if not optimizer:
            self._plan_again(step)
        self.planner.note_update(step)

    def record_unapplied(self, calls: dict[Site, Calls]) -> None:
        """A GradScaler skips every update once the loss is NaN, which must not go unseen."""
        if self.is_run and (value := self._losses.mean(calls)) is not None:
            self.worker.put({UNAPPLIED: value}, self.worker.timer.step or 0)

    def note_saving(self) -> None:
        if self.worker.place[0] == 0 and self.optimizers and self.watcher.is_replicated:
            resuming.note_save(self._folder, self.optimizers[0], self.steps_done)
