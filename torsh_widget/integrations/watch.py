"""One line that instruments a PyTorch training loop."""

from collections.abc import Callable
from typing import Any

from ..worker.interface import Publisher
from .pytorch import NORMS_EVERY

__all__ = ["watch"]


class Watch:
    """What `watch` returns."""

    def __init__(self, remove: Callable[[], None]) -> None:
        self._remove = remove

    def remove(self) -> None:
        """Stop measuring and take every hook away. Closing the Publisher does it too."""
        self._remove()


def watch(
    pub: Publisher,
    model: Any,
    optimizer: Any,
    *,
    norms_every: int = NORMS_EVERY,
    trace_nan: bool | None = None,
    profile: bool = True,
) -> Watch:
    """Measure each step of a plain, DDP or FSDP2 model: phases, waits, learning rate, samples and memory.

    Pass the model that the loop calls, after wrapping and compiling it. A step is then one optimizer step.
    Each of `model` and `optimizer` may be a list, and a step is then one round of all the optimizers.
    Gradient norms are taken at the first step and every `norms_every` steps from there; 0 takes none.

    It also samples each layer's norms, and looks for the usual mistakes in a loop. `trace_nan` finds the
    module that made a NaN. On CUDA that takes two waits a step, so by default it is on only on the CPU.
    `profile` samples the lines that the loop and its loader's workers are at.
    """
    if not isinstance(pub, Publisher):
        raise TypeError(f"watch(pub, model, optimizer) needs a Publisher first, not a {type(pub).__name__}")
    if not isinstance(norms_every, int) or norms_every < 0:
        raise ValueError(f"norms_every must be a whole number of steps, or 0 for none, not {norms_every!r}")
    if not (trace_nan is None or isinstance(trace_nan, bool)):
        raise TypeError(f"trace_nan must be True, False or None, not {trace_nan!r:.60}")
    if not isinstance(profile, bool):
        raise TypeError(f"profile must be True or False, not {profile!r:.60}")
    from .pytorch.models import checked_model, checked_optimizer, each_of
    from .pytorch.watcher import Watcher

    models = [checked_model(one) for one in each_of(model, "model")]
    optimizers = each_of([checked_optimizer(one) for one in each_of(optimizer, "optimizer")], "optimizer")
    return Watch(Watcher(pub, models, optimizers, norms_every, trace_nan, profile).remove)
