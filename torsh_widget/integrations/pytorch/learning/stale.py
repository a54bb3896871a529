"""Does an optimizer's update use a gradient that an earlier update has already used?"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from ..norms import norms_of, stacked
from .check_log import CheckLog
from .readings import News, Notes, Reading

KIND = "stale_gradients"
_PROBES = 3
_SEARCHED = 16  # parameters from each end
_MOST_OPTIMIZERS = 16


class _Leftover:
    """The gradient that an update left on a few of its parameters."""

    __slots__ = ("gradient", "norms", "parameters", "version")

    def __init__(self, parameters: list[Tensor], gradient: Tensor) -> None:
        self.parameters = parameters
        self.gradient, self.version = id(gradient), gradient._version
        self.norms: list[Tensor] = []  # at the start of each backward since

    def is_untouched(self) -> bool:
        gradient = self.parameters[0].grad
        return gradient is not None and id(gradient) == self.gradient and gradient._version == self.version


class StaleGradients:
    """A gradient is stale if no backward between two updates of its optimizer found it cleared.

    That holds under accumulation, and for a GAN, whose critic is cleared only before its own turn.
    """

    def __init__(self, log: CheckLog, notes: Notes) -> None:
        self._log, self._notes = log, notes
        self._probes: dict[int, list[Tensor]] = {}  # by optimizer
        self._left: dict[int, _Leftover] = {}
        self._suspicion = 0  # updates for which the log may still hold the mistake to go on

    def forget_probes(self) -> None:
        self._probes = {}

    def before_backward(self) -> None:
        for key, left in list(self._left.items()):
            gradients = (
                [one.grad for one in left.parameters if one.grad is not None] if left.is_untouched() else []
            )
            if len(gradients) == len(left.parameters):
                # `grad.data.zero_()` leaves no trace but the zeros.
                left.norms.append(stacked(norms_of(gradients)).max())
            else:
                del self._left[key]

    def after_backward(self) -> None:
        for left in self._left.values():
            if (gradient := left.parameters[0].grad) is not None:
                left.version = gradient._version

    def after_update(self, optimizer: Optimizer) -> None:
        key = id(optimizer)
        left = self._left.pop(key, None)
        if left is not None and left.norms and id(left.parameters[0].grad) == left.gradient:
            self._suspicion = 2 * _MOST_OPTIMIZERS
            self._notes(Reading(partial(_judge, self._log), [stacked(left.norms)]))
        elif self._suspicion:
            self._suspicion -= 1
            self._notes(Reading(partial(_judge, self._log)))
        if not (probes := self._probes.get(key)) or (gradient := probes[0].grad) is None:
            probes = self._probes[key] = sorted(_with_gradients(optimizer), key=Tensor.numel)[:_PROBES]
            gradient = probes[0].grad if probes else None
        if gradient is not None and len(self._left) < _MOST_OPTIMIZERS:
            self._left[key] = _Leftover(probes, gradient)


def _with_gradients(optimizer: Optimizer) -> Iterator[Tensor]:
    for group in optimizer.param_groups:
        parameters = group["params"]
        for parameter in (*parameters[:_SEARCHED], *parameters[_SEARCHED:][-_SEARCHED:]):
            if parameter.grad is not None:
                yield parameter


def _judge(log: CheckLog, step: int, _: float, norms: list[Any]) -> News:
    is_stale = bool(norms) and 0 not in norms[0]
    return log.see(KIND, step) if is_stale else log.clear(KIND, step)
