"""Counting a step's samples from what its model is called with, each batch once."""

import sys
import weakref
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from torch import Tensor
from torch.nn import Module

from ...worker.interface import LoaderSamples, WatchedSteps, samples_in, samples_in_call
from .input_sizes import InputSizes
from .pipelines import PIPELINING, pipeline_frames, running_micro_batches, running_stage

_MOST_PARTS = 8


class InputCounter:
    """Tells `steps` of the samples in each forward that is the first on its batch."""

    def __init__(self, steps: WatchedSteps, *, has_several_models: bool) -> None:
        self.may_be_pipelined = self.is_pipelined = False
        self.micro_batches = 0.0
        self.sizes = InputSizes()
        self._fetched: list[
            int | None
        ] = []  # the samples of the last two batches of a DataLoader, until used
        self._steps, self._has_several_models = steps, has_several_models
        self._saw_whole_batch = False
        self._input: weakref.ref[Tensor] | None = None
        self._version = 0
        self._is_constant = False  # one tensor feeds every step, as in a benchmark
        self._loader = LoaderSamples(None)
        self._iterator = 0  # its id, since the loader's workers end only when it is dropped
        self._misread: int | None = None  # what the last batch's shapes say, if its loader rules that out
        self._is_sequence_first: bool | None = None  # a layer of the model is
        self._called = 0  # the id of the model whose input was counted, until the next pass

    def look_for_pipeline(self) -> None:
        """Call it as the first work begins, which is a backward if the model's forward is not seen."""
        self.may_be_pipelined = PIPELINING in sys.modules
        if self.may_be_pipelined and (stage := running_stage()) is not None:
            self._steps.note_stage(stage)
            self.micro_batches = float(running_micro_batches() or 0)

    def note_fetch(self, iterator: object, batch: object, *, is_timed_by_loop: bool) -> None:
        if id(iterator) != self._iterator:
            self._iterator, self._loader = id(iterator), LoaderSamples(iterator)
        self._misread = None
        if is_timed_by_loop and self._loader.is_stacked:
            return
        samples = self._loader.count(batch)
        self._fetched = [*self._fetched[-1:], samples]
        if not self._loader.is_stacked and (by_shape := samples_in(batch)) != samples:
            self._misread = by_shape

    def end_pass(self) -> None:
        """A loader that fetches one batch ahead, as Accelerate's does, has its last forward still to come."""
        self._fetched, self._saw_whole_batch = [], False

    def count(self, model: Module, args: Any, kwargs: Any, *, is_fetched: bool, in_closure: bool) -> None:
        """Call it for the first forward after a backward, a step or a fetch."""
        steps, tensor, self._called = self._steps, _first_tensor(args or kwargs), 0
        version = 0 if tensor is None or tensor.is_inference() else tensor._version
        is_same = self._input is not None and self._input() is tensor is not None and version == self._version
        if not is_same:
            self._input, self._version = None if tensor is None else weakref.ref(tensor), version
            self._is_constant = False
        if not steps.has_input:
            self._is_constant = is_same
        elif not is_fetched:
            # After an update, the round's next network works on the same batch, or on noise.
            if steps.has_updated:
                steps.note_turn_input(self._read(args, kwargs, tensor, []))
                return
            if self._saw_whole_batch:
                return
            if is_same and (in_closure or steps.is_fed or not _has_gradients(model)):
                return
            if in_closure or self._has_several_models or (is_same and not self._is_constant):
                steps.add_input(None)  # this may be the batch again, or another part of it
                return
        # After several fetches, the forwards to come are on the other batches.
        fetched, self._fetched = [count for count in self._fetched if count is not None], []
        samples = self._read(args, kwargs, tensor, fetched)
        if not fetched and tensor is not None and tensor.dim() > 1 and self._may_be_sequence_first(model):
            samples = None
        self._saw_whole_batch = is_fetched and fetched == [samples]
        if samples not in fetched:
            self._called = id(model)
        steps.add_input(samples)

    def _may_be_sequence_first(self, model: Module) -> bool:
        if self._is_sequence_first is None:
            self._is_sequence_first = any(vars(one).get("batch_first") is False for one in model.modules())
        return self._is_sequence_first

    def add_size(self, args: Any, kwargs: Any) -> None:
        self.sizes.add(self._steps.begun, max(_sizes((args, kwargs)), default=0))

    def _read(self, args: Any, kwargs: Any, first: Tensor | None, fetched: list[int]) -> int | None:
        samples = samples_in_call(args, kwargs)
        if samples in fetched:
            return samples
        # A vector of floats is more often one sample's features than a batch of numbers.
        is_vector = first is not None and first.dim() == 1 and first.is_floating_point()
        is_bare = is_vector and any(one is first for one in args or kwargs.values())
        return None if is_bare or samples == self._misread else samples

    def note_further_call(self, model: Module, args: Any, kwargs: Any) -> None:
        """Another input before the backward may be more samples, as in an episode, or a view of the same."""
        if id(model) == self._called and (self._input and self._input()) is not _first_tensor(args or kwargs):
            self._called = 0
            self._steps.add_input(None)

    def count_micro_batch(self, args: Any, kwargs: Any) -> bool:
        """Whether a pipeline makes this call. Ranks' samples add up, so only the first stage counts them."""
        is_in_pipeline = False
        for frame in pipeline_frames():
            if not self.is_pipelined:  # the first work may have been a trial outside the pipeline
                self.look_for_pipeline()
            is_in_pipeline = self.is_pipelined = True
            if frame.f_code.co_name == "forward_one_chunk":  # other calls only find out shapes
                if frame.f_locals["self"].is_first:
                    self._steps.add_input(samples_in_call(args, kwargs))
                self._steps.count_only_inputs()
                break
        if self._steps.begun > 1:  # a job that only imports pipelines pays for no more searches
            self.may_be_pipelined = self.is_pipelined
        return is_in_pipeline


def _has_gradients(model: Module) -> bool:
    return any(parameter.grad is not None for parameter in model.parameters())


def _sizes(inputs: Any, depth: int = 0) -> Iterator[int]:
    if isinstance(inputs, Tensor):
        yield inputs.numel()
    elif depth < 3 and (type(inputs) in (tuple, list) or isinstance(inputs, Mapping)):
        for part in islice(inputs.values() if isinstance(inputs, Mapping) else inputs, _MOST_PARTS):
            yield from _sizes(part, depth + 1)


def _first_tensor(inputs: Any, depth: int = 0) -> Tensor | None:
    if type(inputs) is tuple or type(inputs) is list:
        parts: Any = inputs[:4]
    else:
        parts = inputs.values() if isinstance(inputs, Mapping) else ()
    for part in parts:
        if isinstance(part, Tensor):
            return part
        if depth < 2 and (found := _first_tensor(part, depth + 1)) is not None:
            return found
    return None
