"""`watch` for a trainer that has a `training_step` method, and says itself where a step ends."""

from collections.abc import Callable, Iterable
from typing import Any

from torch.nn import Module

from ...worker.interface import Publisher
from ..recorder import Recorder
from . import NORMS_EVERY
from .models import checked_optimizer
from .watcher import Watcher


class TrainingStep(Module):
    """Stands in for the model, whose `forward` a training step need not call. The model gets no hooks."""

    def __init__(self, model: Module, take_result: Callable[[Any], None]) -> None:
        super().__init__()
        self._trained_model = model
        self._take_result = take_result

    def forward(self, training_step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = training_step(*args, **kwargs)
        self._take_result(result)
        return result


def can_be_timed(optimizer: object) -> bool:
    """Some engines bring an optimizer that is not PyTorch's, and Lightning has a placeholder for none."""
    try:
        return bool(getattr(checked_optimizer(optimizer), "param_groups", None))
    except TypeError:
        return False


def time_method(recorder: Recorder, watcher: Watcher, owner: object, method: str, activity: str) -> None:
    """Until the fit ends, calls of the trainer's method are a validation or a checkpoint."""

    def timed(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with watcher.timing(activity):
            return original(*args, **kwargs)

    if hasattr(owner, method):
        recorder.intercept(owner, method, timed)


def watch_trainer(
    recorder: Recorder, pub: Publisher, owner: object, step: TrainingStep, optimizers: Iterable[object]
) -> Watcher:
    """Time `owner.training_step` as the forward, less the backward, waits and optimizer steps within it."""
    recorder.intercept(owner, "training_step", step.__call__)
    watcher = Watcher(pub, [step], [], NORMS_EVERY)
    for optimizer in optimizers:
        if can_be_timed(optimizer):
            watcher.time_optimizer(checked_optimizer(optimizer))
    return watcher
