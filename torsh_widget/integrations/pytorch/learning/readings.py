"""Numbers on their way from the device to the sender's thread, with what is to be made of them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ....protocol.training import LayerSample, TrainingChecks
from ....worker.interface import has_happened

News = LayerSample | TrainingChecks | None
Outcome = Callable[[int, float, list[Any]], News]  # of the step, its time and the tensors as lists


class Reading:
    """Copies tensors in stream order, so that nothing waits. Nothing else may change them."""

    def __init__(self, outcome: Outcome, tensors: Sequence[Tensor] = ()) -> None:
        self._outcome = outcome
        self._copies = [one.to("cpu", non_blocking=True) if one.is_cuda else one for one in tensors]
        devices = {one.device for one in tensors if one.is_cuda}
        self._events = [torch.cuda.current_stream(device).record_event() for device in devices]

    def ready(self) -> bool:
        return all(map(has_happened, self._events))

    def result(self, step: int, time: float) -> News:
        return self._outcome(step, time, [copy.tolist() for copy in self._copies])


Notes = Callable[[Reading], None]  # takes one for the step under way, whose number may yet change
