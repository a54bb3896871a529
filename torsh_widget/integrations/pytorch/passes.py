"""What a watch does around the forward and backward passes."""

from abc import abstractmethod
from collections.abc import Callable
from threading import get_ident
from typing import Any

import torch
from torch.nn import Module

from . import models
from .calls import HookedCall
from .hooks import ModuleHook, leave_out_of_copies
from .memory import MemoryGauge
from .missed_steps import MissedSteps
from .patches import Call
from .torch_names import after_state_dict
from .wrapped_calls import WrappedCalls, harmless


class HookedPasses(WrappedCalls):
    """The base of `Watcher`, which sets these attributes."""

    _ends_steps: bool
    _saw_forward: bool
    _awaits_backward: bool
    _trains_in_eval_mode: bool
    _models: Callable[[], list[Module]]
    _wrapper_of: dict[int, int]
    _parallelism: models.Parallelism
    _missed: MissedSteps
    _memory: MemoryGauge
    _hooks: list[Any]
    _targets_after: tuple[int, ...] = ()  # the last two steps that a forward without gradients followed

    @abstractmethod
    def _begin_work(self, phase: str, is_new_pass: bool = False) -> None: ...

    def _hook(self, module: Any) -> None:
        if not isinstance(module, torch.jit.ScriptModule):  # it takes no hooks
            before, after = ModuleHook(self._before_forward), ModuleHook(self._after_forward)
            hooks = [
                module.register_forward_pre_hook(before, prepend=True, with_kwargs=True),
                module.register_forward_hook(after, always_call=True),
            ]
            if after_state_dict is not None:
                hooks.append(module.register_state_dict_pre_hook(ModuleHook(self._before_state)))
                hooks.append(after_state_dict(module, ModuleHook(self._after_state)))
            self._hooks += hooks
            for handle in hooks:
                leave_out_of_copies(handle.hooks_dict_ref())

    def _drop_dead_calls(self) -> None:
        while self._calls and not self._calls[-1].is_running():
            if self._calls.pop().kind != "evaluation":
                self._checks.after_forward()
                self._steps.end_work(keep=False)

    @harmless
    def _before_forward(self, module: Module, args: Any, kwargs: Any) -> None:
        if self._calls and self._calls[-1].of == self._wrapper_of.get(id(module)) != id(module):
            return  # the wrapper is calling the module inside it
        trains = torch.is_grad_enabled() and (module.training or self._trains_in_eval_mode)
        # Activation checkpointing runs forwards again. Other threads may evaluate, or run replicas.
        if self.in_backward or (self._steps.activity.thread != get_ident() and (self._calls or not trains)):
            return
        if self._calls:
            self._drop_dead_calls()
            if self._calls and self._calls[-1].kind != "optimizer":
                return
        # A model may supply its own targets, as with pseudo-labels. One of several may supply another's.
        if (
            trains
            or (module.training and (self._awaits_backward or self._makes_own_targets()))
            or (len(self._wrapper_of) > 1 and self._helps(module))
        ):
            is_fetched = self._steps.has_fetched
            is_new_pass = is_fetched or not self._awaits_backward
            self._begin_work("forward", is_new_pass)
            self._count_samples(module, args, kwargs, is_new_pass, is_fetched)
            self._checks.before_forward(module, args, kwargs, is_new_pass)
            self._saw_forward = self._awaits_backward = True
            self._calls.append(HookedCall("forward", module))
        else:
            self._awaits_backward = False
            self._saw_forward |= torch.is_grad_enabled()  # it may turn out to train in `eval()`
            self._note_evaluation(module)
            self._checks.before_evaluation()
            self._calls.append(HookedCall("evaluation", module))

    def _note_evaluation(self, module: Module) -> None:
        if self._steps.interlude():
            self._steps.between.note_forward(is_in_eval_mode=not module.training)

    def _makes_own_targets(self) -> bool:
        """Whether the last batch, too, began with a forward without gradients. A validation is rarer."""
        steps = self._steps
        if steps.has_training_batch and steps.begun not in self._targets_after:
            self._targets_after = (*self._targets_after[-1:], steps.begun)
        return steps.has_only_training_batch and steps.begun - 1 in self._targets_after

    def _helps(self, module: Module) -> bool:
        """Whether a forward without gradients is part of training: a teacher's, or one that makes fakes."""
        if self._awaits_backward:
            return not self._steps.has_fetched
        return module.training and self._steps.has_training_batch

    def _count_samples(
        self, module: Module, args: Any, kwargs: Any, is_new_pass: bool, is_fetched: bool
    ) -> None:
        inputs = self._inputs
        if inputs.sizes.is_wanted:
            inputs.add_size(args, kwargs)
        if inputs.may_be_pipelined and inputs.count_micro_batch(args, kwargs):
            return
        if not is_new_pass:
            if self._ends_steps:
                inputs.note_further_call(module, args, kwargs)
        elif self._steps.wants_input():
            is_fetched |= not (self._ends_steps or self._calls)  # a trainer's step is given each batch once
            inputs.count(module, args, kwargs, is_fetched=is_fetched, in_closure=bool(self._calls))

    @harmless
    def _after_forward(self, module: Module, _: Any, output: object) -> None:
        if not self._calls or self._calls[-1].of != id(module) or self._steps.activity.thread != get_ident():
            return
        if self._calls.pop().kind == "evaluation":
            self._note_evaluation(module)
        else:
            self._checks.after_forward(output)
            self._memory.read()  # while the activations are held
            self._steps.end_work()

    def backward(self, run: Call, args: Any, kwargs: Any) -> Any:
        undo: list[Callable[[], None]] = []
        given = args[0] if args else kwargs.get("tensors")
        roots = given if isinstance(given, (tuple, list)) else [given]
        roots = [root for root in roots if getattr(root, "grad_fn", None) is not None]
        self._before_backward(roots, undo)
        self.in_backward += 1
        try:
            return run(*args, **kwargs)
        finally:
            self.in_backward -= 1
            self._after_backward(roots, undo)

    @harmless
    def _before_backward(self, roots: list[Any], undo: list[Callable[[], None]]) -> None:
        self._begin_work("backward")
        nodes = [root.grad_fn for root in roots]
        if self.in_backward:
            self._norms.has_nested_backward = True
        else:
            self._checks.before_backward(roots, self._norms.scaler)
        if self._ends_steps and not (self.in_backward or self._calls):
            self._missed.before_backward()
        if self._norms.due:
            self._norms.before_backward(self._models(), nodes, is_stage=self._inputs.is_pipelined)
        if self._steps.sees_waits and nodes and not self._parallelism.fsdp:
            # Autograd runs callbacks in order once the graph is done. One that the first node queues
            # comes just before DDP's, which waits for the other ranks' gradients.
            def graph_done() -> None:
                if self._norms.due:
                    self._take_own_norms()
                self._enter("wait")
                undo.append(self._leave)

            undo.append(nodes[0].register_prehook(lambda _: models.callback_queue()(graph_done)).remove)

    @harmless
    def _take_own_norms(self) -> None:
        self._norms.before_synchronisation(self._models())

    @harmless
    def _after_backward(self, roots: list[Any], undo: list[Callable[[], None]]) -> None:
        while undo:
            undo.pop()()
        if not self.in_backward:
            watched = self._models()
            self._awaits_backward = False
            self._trains_in_eval_mode = not (watched[0].training or any(one.training for one in watched[1:]))
            if self._norms.due:
                self._norms.after_backward(watched)
            self._checks.after_backward(roots, self._norms.scaler)
        self._steps.end_work()
