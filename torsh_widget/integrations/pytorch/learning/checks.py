"""Runs the checks of the learning at the moments that the watcher tells it of."""

import time
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from ....worker.interface import WatchedSteps, WorkerHandle, is_set
from ..models import TIMED_DEVICES, Parallelism
from . import batches, modes, stale, untrained
from .check_log import CheckLog
from .layer_sample import Layers, StepSample
from .layout import Layout
from .no_update import NoUpdate
from .readings import Reading
from .sampling import SampleSchedule
from .vitals import DeferredVitals, TracedVitals, Vitals
from .zeroed import ZeroedGradients

_FIRST_REVIEW, _RAREST_REVIEW = 5, 500  # steps between looks at what the model and the optimizers hold
_DEVICE_SECONDS = 2e-11  # what a sample costs a GPU for each weight, which the host's clock does not show


class Options(NamedTuple):
    norms_every: int
    trace_nan: bool | None = None  # by default, where that takes no wait


def _guarded(method: Callable[..., None]) -> Callable[..., None]:
    """A fault in a check ends the checks, and leaves the timing."""

    @wraps(method)
    def guarded(self: "LearningChecks", *args: Any) -> None:
        if self._is_on:
            try:
                method(self, *args)
            except Exception as error:
                self._warner.unexpected("checking the learning", error)
                self.close(has_failed=True)

    return guarded


class LearningChecks:
    """Does nothing until `start`. A healthy step costs it a few calls, and two values read."""

    def __init__(
        self, worker: WorkerHandle, steps: WatchedSteps, models: Callable[[], list[Module]], options: Options
    ) -> None:
        self._warner, self._rank = worker.warner, worker.rank  # the handle would keep the Publisher open
        self._steps, self._models, self._options = steps, models, options
        self._log = log = CheckLog()
        self._layers: Layers | None = None
        self._schedule = SampleSchedule(options.norms_every)
        self._sample: StepSample | None = None
        self._cost = 0.0
        self._stale = stale.StaleGradients(log, steps.add_note)
        self._modes = modes.EvalMode(models(), log, steps.add_note)
        self._untrained = untrained.UntrainedParameters(log, steps.add_note)
        self._zeroed = ZeroedGradients(log, steps.add_note)
        self._order = batches.EpochOrder(log, steps.add_note)
        self._no_update: NoUpdate | None = None  # until the first update
        self._marker: batches.BatchMarker | None = None
        self._vitals: Vitals = DeferredVitals(self._schedule, log, steps.add_note)
        self._unscaled: object = None  # what a loss scaler was last given
        self._index, self._next_review, self._steps_told = -1, 0, 0
        self.is_review = self._has_backward = self._has_update = self._has_ended = False
        self._has_stepped = False  # with a backward or without
        self._is_on = True
        self.accumulates_elsewhere = False  # so passes that clear the gradients need not update

    @_guarded
    def start(self, parallelism: Parallelism) -> None:
        """At the first work, when the model is where it will train."""
        self._parallelism, self._layout = parallelism, Layout(self._models())
        notes, trace_nan = self._steps.add_note, self._options.trace_nan
        self._is_on = parallelism.device.type in TIMED_DEVICES  # others cannot be read without a wait
        self._untrained.enlist(self._layout, 0)
        if not self.accumulates_elsewhere:
            self._no_update = NoUpdate(self._layout, self._log, notes)
        if len(parallelism.data_parallel) > 1:
            self._marker = batches.BatchMarker(parallelism.data_parallel, self._log, notes)
        if trace_nan is None:
            trace_nan = parallelism.device.type == "cpu" or is_set("TORSH_WIDGET_TRACE_NAN")
        if trace_nan:
            self._vitals = TracedVitals(self._schedule, self._log, notes, lambda: self._layout)

    @_guarded
    def note_fetch(self, source: object, result: object) -> None:
        """A loader has given an iterator, or an iterator a batch."""
        if isinstance(source, DataLoader):
            self._order.begin_pass(source, result)
        elif self._order.is_in_use:
            self._order.note_fetch(source)

    @_guarded
    def note_optimizer(self, optimizer: Optimizer, is_watched: bool) -> None:
        self._untrained.note_optimizer(optimizer, is_watched=is_watched)

    def note_unscaled(self, loss: object) -> None:
        self._unscaled = loss if self._is_on else None

    @_guarded
    def begin_step(self, index: int, is_after_backward: bool) -> None:
        """With several optimizers, it may be only an update that shows a new step to have begun."""
        if self._sample is not None:
            self._end_sample()
        self._index, self._has_ended = index, False
        if not is_after_backward:
            self._has_backward = False
            self._modes.begin_step()
        self._vitals.begin_step(index)
        self.is_review = index >= self._next_review
        if self.is_review:
            self._next_review = index + min(max(index // 2, _FIRST_REVIEW), _RAREST_REVIEW)
            self._stale.forget_probes()
            self._modes.forget_scans()

    def _end_sample(self) -> None:
        size = 0 if self._layers is None or self._parallelism.device.type == "cpu" else self._layers.size
        self._sample = None
        self._schedule.note_sample(self._index, self._cost + size * _DEVICE_SECONDS)

    @_guarded
    def before_forward(self, model: Module, args: Any, kwargs: Any, is_new_pass: bool) -> None:
        self._modes.note_pass()
        self._vitals.before_forward(model, (args, kwargs), is_new_pass=is_new_pass)
        if self._marker is not None:
            self._marker.note_inputs((args, kwargs))

    @_guarded
    def after_forward(self, output: object = None) -> None:
        self._vitals.after_forward(output)

    @_guarded
    def before_evaluation(self) -> None:
        self._vitals.look_at_unused_output()

    @_guarded
    def before_backward(self, roots: list[Tensor], scaler: Any) -> None:
        # A scaler's own changes would look like jumps.
        unscaled, self._unscaled = self._unscaled, None
        loss = unscaled if scaler is not None and unscaled is not None else next(iter(roots), None)
        if not (type(loss) is Tensor and loss.numel() == 1 and loss.grad_fn is not None):
            loss = None
        self._modes.note_pass()
        self._stale.before_backward()
        if self._no_update is not None:
            self._no_update.before_backward()
        if self._order.is_in_use:
            self._order.note_backward()
        self._vitals.before_backward(roots, loss)

    @_guarded
    def after_backward(self, roots: list[Tensor], scaler: Any) -> None:
        self._stale.after_backward()
        if self.is_review:
            if not self._has_backward:
                self._layout, self._layers = Layout(self._models()), None
                self._untrained.enlist(self._layout, self._index)
                self._vitals.choose_probes(self._layout, roots)
            self._untrained.note_gradients()
            self._zeroed.after_backward(self._layout)
        self._has_backward = self._untrained.has_seen_backward = True
        if self._no_update is not None and self._no_update.after_backward(is_scaled=scaler is not None):
            self._steps.send_notes()
        self._vitals.after_backward(roots, scaler)
        if self._sample is not None or self._schedule.is_due(self._index):
            self._sample_gradients(scaler)

    def _sample_gradients(self, scaler: Any) -> None:
        began = time.thread_time()
        with torch.no_grad():
            if self._sample is None:
                if (layers := self._layers_to_sample()) is None:
                    return
                self._sample, self._cost = StepSample(layers), 0.0
            self._sample.take_gradients(scaler)
        self._cost += time.thread_time() - began

    def _layers_to_sample(self) -> Layers | None:
        """DDP's replicas are all alike, so the first speaks for them."""
        how = self._parallelism
        if self._layers is None:
            self._layers = Layers(self._layout)
        is_replica = bool(how.data_parallel) and not self._layers.ranks
        if not self._layers.can_be_sampled or (is_replica and self._rank != min(how.data_parallel)):
            self._schedule.stop()
            return None
        self._schedule.senders = how.ranks // len(how.data_parallel) if is_replica else how.ranks
        return self._layers

    @_guarded
    def before_update(self, optimizer: Optimizer) -> None:
        if self._has_backward:
            self._zeroed.before_update(optimizer, self._index)

    @_guarded
    def after_update(self, optimizer: Optimizer) -> None:
        self._stale.after_update(optimizer)
        self._untrained.after_update(optimizer)
        self._has_stepped = True
        if self._has_backward:  # or else the passes were not seen
            self._has_update = True
            self._modes.after_update(optimizer, self._layout)
        if self._sample is not None:
            self._sample.note_update(optimizer)

    @_guarded
    def end_step(self) -> None:
        """With several optimizers, after each of them."""
        if self._sample is not None:
            began = time.thread_time()
            with torch.no_grad():
                self._steps.layers_note = self._sample.reading()
            self._cost += time.thread_time() - began
        if self._has_ended:
            return
        self._has_ended = True
        if self._no_update is not None:
            self._no_update.withdraw()
            self._no_update = None
        if self._marker is not None:
            self._marker.end_step()
            self._marker = None if self._marker.is_done else self._marker
        if self._has_stepped and (self.is_review or self._untrained.needs_review):
            with torch.no_grad():
                self._untrained.review(self._layout, self._index + 1)
        if self.is_review and self._steps_told < _RAREST_REVIEW:
            self._tell_coverage()

    def _tell_coverage(self, *, has_failed: bool = False) -> None:
        checked = [stale.KIND, modes.KIND, untrained.KIND] if self._has_update and not has_failed else []
        steps = self._steps_told = self._index + 1
        self._steps.add_note(Reading(lambda *_: self._log.set_coverage(steps, checked)))

    def abandon(self) -> None:
        """Other checks take over, so these conclude nothing."""
        self.after_forward()
        self._is_on, self._sample, self._unscaled = False, None, None

    def close(self, *, has_failed: bool = False) -> None:
        if self._is_on and self._index >= 0:
            self._vitals.after_forward()
            if not has_failed:
                self.before_evaluation()
            if self._no_update is not None:
                self._no_update.conclude()
            self._untrained.conclude(self._index + 1)
            self._tell_coverage(has_failed=has_failed)
            self._steps.add_note(Reading(lambda step, *_: self._log.end(step)))
        self._is_on, self._sample, self._unscaled = False, None, None
