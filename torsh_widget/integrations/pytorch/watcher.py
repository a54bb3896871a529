"""Turns what PyTorch does into steps and phases."""

import sys
import weakref
from collections.abc import Callable
from functools import wraps
from threading import get_ident
from types import FrameType
from typing import Any

import psutil
import torch

from ... import names
from ...worker.cuda import CudaStopwatch, CudaValues
from ...worker.laps import Stopwatch
from ...worker.publisher import Publisher
from ...worker.values import Flattened, samples_in
from ...worker.watched import WatchedSteps
from . import models, patches, sight
from .hooks import ModuleHook, uncompiled
from .norms import Norms, parameters_behind
from .patches import Call

_HOOK_CALLERS = ("torch.nn.modules.module", "torch.optim.optimizer")


def _harmless(method: Callable[..., None]) -> Callable[..., None]:
    """A fault in measuring ends the watch, not the job."""

    @wraps(method)
    def guarded(self: "Watcher", *args: Any) -> None:
        if self._active:
            try:
                method(self, *args)
            except Exception as error:
                self._trouble.unexpected("watch()", error)
                self._stop()

    return guarded


class Watcher:
    def __init__(self, pub: Publisher, model: Any, optimizer: Any, norms_every: int) -> None:
        model, optimizer = models.checked_model(model), models.checked_optimizer(optimizer)
        session = pub._session
        self.norms = Norms(norms_every)
        self.in_backward = 0
        self._pub = pub  # a Publisher that nothing refers to is closed
        self._timer, self._trouble = session.timer, session.trouble
        self._model = weakref.ref(model)
        self._process = psutil.Process()
        self._several = max(session.world_size, models.process_group_size()) > 1
        self._ddp, self._fsdp = models.is_ddp(model), models.is_fsdp(model)
        self._device = torch.device("cpu")
        self._sees_waits = self._settled = self._saw_forward = self._awaits_backward = False
        self._trains_in_eval_mode = not model.training
        self._calls: list[tuple[str, FrameType | None]] = []  # hooked calls under way, and their callers
        self._figures: dict[str, Any] = {}
        self._hooks: list[Any] = []
        self._active = session.is_recording
        if not self._active:
            return
        if self._timer.watched is not None:
            self._trouble.warn("watch twice", "a Publisher has one watch, so the earlier one was removed")
            self._timer.watched.on_finish()
        self._steps = WatchedSteps(
            self._timer,
            session.outbox,
            session.schedule,
            Stopwatch(),
            alone=not self._several,
            on_finish=self.remove,
        )
        self._timer.watch(self._steps)
        self._install(model, optimizer)

    @_harmless
    def _install(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
        patches.attach(self)
        self._look_at(model)
        if not patches.is_installed(patches.LOADER_FETCH):
            self._trouble.warn(
                "loader", "this PyTorch's DataLoader cannot be timed: wrap it in pub.batches()"
            )
        add = self._hooks.append
        add(optimizer.register_step_pre_hook(uncompiled(self._before_optimizer)))
        add(optimizer.register_step_post_hook(uncompiled(self._after_optimizer)))
        if isinstance(model, torch.jit.ScriptModule):  # it takes no hooks
            return
        add(model.register_forward_pre_hook(ModuleHook(self._before_forward), prepend=True, with_kwargs=True))
        add(model.register_forward_hook(ModuleHook(self._after_forward), always_call=True))
        if not isinstance(inner := models.innermost(model), torch.jit.ScriptModule):
            add(inner.register_state_dict_pre_hook(ModuleHook(self._interlude)))

    def _look_at(self, model: torch.nn.Module) -> None:
        """Done again at the first work, since the model may be moved or the ranks joined after `watch`."""
        device = models.device_of(model)
        if device != self._device and device.type == "cuda":
            self._steps.stopwatch = CudaStopwatch(device)
            patches.attach(self, streams=self._fsdp)
        self._device = device
        self._several = self._several or models.process_group_size() > 1
        self._sees_waits = self._several and sight.why_waits_are_hidden(model) is None

    def _settle(self) -> None:
        self._settled = True
        if (model := self._model()) is None:
            return
        self._look_at(model)
        if self._several and not self._sees_waits:
            remedy = 'so no slow rank can be named. Put `with pub.phase("wait"):` around them'
            self._trouble.warn(
                "waits",
                f"waits for other ranks cannot be seen ({sight.why_waits_are_hidden(model)}), {remedy}",
            )
        if self._device.type not in ("cpu", "cuda"):
            self._trouble.warn(
                "device", f"on {self._device.type}, phases time the launch of work, not the work"
            )

    def remove(self) -> None:
        self._stop()
        while self._hooks:
            self._hooks.pop().remove()

    def _stop(self) -> None:
        """Leaves the hooks, which PyTorch may be iterating over."""
        if self._active:
            self._active = False
            patches.detach(self)
            self.norms.release()
            self._calls.clear()
            self._steps.abandon_work()
            self._timer.unwatch()

    def _begin_work(self, phase: str, *, new_batch: bool = False, samples: int | None = None) -> None:
        if not self._settled:
            self._settle()
        if not self.in_backward:
            patches.claim_thread(self)
            self._steps.stopwatch.follow_current_stream()
        self._steps.begin_work(phase, new_batch=new_batch, samples=samples)

    def _enter_call(self, kind: str) -> None:
        caller: FrameType | None = sys._getframe(1)
        while caller is not None and not caller.f_globals.get("__name__", "").startswith(_HOOK_CALLERS):
            caller = caller.f_back
        self._calls.append((kind, caller))

    def _leave_call(self) -> None:
        if self._calls.pop()[0] == "evaluation":
            self._steps.interlude()
        else:
            self._steps.end_work()

    def _leave_dead_calls(self) -> None:
        """An interrupt, or an error in the optimizer, skips the hook that ends a call."""
        while self._calls:
            frame: FrameType | None = sys._getframe()
            while frame is not None and frame is not self._calls[-1][1]:
                frame = frame.f_back
            if frame is not None:
                return
            self._leave_call()
            self._steps.interlude()

    @_harmless
    def _before_forward(self, model: torch.nn.Module, args: Any, kwargs: Any) -> None:
        if self.in_backward or not self._is_mine(model):  # activation checkpointing runs it again
            return
        self._leave_dead_calls()
        trains = torch.is_grad_enabled() and (model.training or self._trains_in_eval_mode)
        if trains or (self._awaits_backward and model.training):
            new_batch = not self._awaits_backward
            self._saw_forward = self._awaits_backward = True
            samples = samples_in(args or kwargs) if new_batch else None
            self._begin_work("forward", new_batch=new_batch, samples=samples)
            self._enter_call("forward")
        else:
            self._awaits_backward = False
            self._steps.interlude()
            self._enter_call("evaluation")

    @_harmless
    def _after_forward(self, model: torch.nn.Module, *_: Any) -> None:
        if (
            self._calls
            and self._calls[-1][0] != "optimizer"
            and not self.in_backward
            and self._is_mine(model)
        ):
            if self._calls[-1][0] == "forward":
                self._note_memory()  # while the activations are held
            self._leave_call()

    def _is_mine(self, model: torch.nn.Module) -> bool:
        """Replicas, such as DataParallel's, share the hooks and run on other threads."""
        return model is self._model()

    def _note_memory(self) -> None:
        if self._device.type == "cuda":
            size = torch.cuda.memory_stats_as_nested_dict(self._device)["allocated_bytes"]["all"]["current"]
        else:
            size = self._process.memory_info().rss
        self._figures[names.STEP_MEMORY] = max(size / 2**20, self._figures.get(names.STEP_MEMORY, 0.0))

    def backward(self, run: Call, args: Any, kwargs: Any) -> Any:
        undo: list[Callable[[], None]] = []
        self._before_backward(args[0] if args else kwargs.get("tensors"), undo)
        self.in_backward += 1
        try:
            return run(*args, **kwargs)
        finally:
            self.in_backward -= 1
            self._after_backward(undo)

    @_harmless
    def _before_backward(self, roots: Any, undo: list[Callable[[], None]]) -> None:
        self._begin_work("backward")
        roots = roots if isinstance(roots, tuple | list) else [roots]
        nodes = [node for root in roots if (node := getattr(root, "grad_fn", None)) is not None]
        if self.norms.due and self._several and (model := self._model()) is not None:
            if self._fsdp:
                self.norms.catch_local(parameters_behind(nodes))
            elif not self.in_backward:
                self.norms.catch_local(model.parameters())
        if self._sees_waits and nodes and not self._fsdp:
            # Autograd runs callbacks in order once the graph is done. One that is queued by the first
            # node comes just before DDP's, which waits for the other ranks' gradients.
            def graph_done() -> None:
                self._enter("wait")
                undo.append(self._leave)

            undo.append(nodes[0].register_prehook(lambda _: sight.callback_queue()(graph_done)).remove)

    @_harmless
    def _after_backward(self, undo: list[Callable[[], None]]) -> None:
        while undo:
            undo.pop()()
        if not self.in_backward and (model := self._model()) is not None:
            self._awaits_backward, self._trains_in_eval_mode = False, not model.training
            if self.norms.due:
                self._take_norms(model)
        self._steps.end_work()

    def _take_norms(self, model: torch.nn.Module) -> None:
        if not self._several:
            self.norms.measure([names.NORM_BEFORE, names.NORM_AFTER], model.parameters())
            return
        self.norms.total_local()
        if self._ddp or self._fsdp:
            # The whole norm of a sharded gradient would take a collective, which could hang the job.
            self.norms.measure([names.NORM_SHARD if self._fsdp else names.NORM_AFTER], model.parameters())

    @_harmless
    def _before_optimizer(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        self._leave_dead_calls()
        self._begin_work("optimizer")
        self._enter_call("optimizer")
        if optimizer.param_groups and (rate := optimizer.param_groups[0].get("lr")) is not None:
            self._figures[names.LEARNING_RATE] = rate
        synchronised_by_hand = self._sees_waits and not (self._ddp or self._fsdp)
        if self.norms.due and synchronised_by_hand and (model := self._model()) is not None:
            scaled = getattr(optimizer, "grad_scale", None) is not None  # a fused optimizer unscales
            self.norms.measure([names.NORM_AFTER], model.parameters(), scaled=scaled)

    @_harmless
    def _after_optimizer(self, *_: Any) -> None:
        if not self._calls:
            return
        self._leave_call()
        if self._calls:  # a subclass's step has called its parent's
            return
        if not self._saw_forward:
            remedy = "Pass watch() the model that the loop calls, after compiling it"
            self._trouble.warn("forward", f"the model's forward was not seen, so it is not timed. {remedy}")
        if names.STEP_MEMORY not in self._figures:
            self._note_memory()
        figures = Flattened(self._figures | self.norms.end_step(), self._trouble)
        self._figures, self._awaits_backward = {}, False
        on_device = CudaValues(figures.on_device) if figures.on_device else None
        self._steps.end_step(figures.numbers, on_device, sees_waits=self._sees_waits)

    @_harmless
    def _enter(self, phase: str) -> None:
        self._steps.enter_phase(phase)

    @_harmless
    def _leave(self) -> None:
        self._steps.leave_phase()

    @_harmless
    def _interlude(self, *_: Any) -> None:
        if self._timer.thread == get_ident():
            self._steps.interlude()

    def wait(self, run: Call, args: Any, kwargs: Any) -> Any:
        if not self._sees_waits:
            return run(*args, **kwargs)
        self._enter("wait")
        try:
            return run(*args, **kwargs)
        finally:
            self._leave()

    def wait_for_stream(self, run: Call, args: Any, kwargs: Any) -> Any:
        """FSDP communicates on side streams. The rank waits only where the main stream waits for them."""
        in_model = self.in_backward or self._calls
        if in_model and args[0] == getattr(self._steps.stopwatch, "stream", None):
            return self.wait(run, args, kwargs)
        return run(*args, **kwargs)

    def fetch(self, run: Call, args: Any, kwargs: Any) -> Any:
        self._enter("data")
        try:
            return run(*args, **kwargs)
        except StopIteration:
            self._interlude()
            raise
        finally:
            self._leave()

    def save(self, run: Call, args: Any, kwargs: Any) -> Any:
        self._interlude()
        try:
            return run(*args, **kwargs)
        finally:
            self._interlude()
