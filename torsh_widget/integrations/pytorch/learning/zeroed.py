"""Does the loop zero the gradients between the backward and the update, and leave the tensors there?"""

from functools import partial
from itertools import islice
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from ....protocol.training import Mistake
from ..norms import norms_of, stacked
from ..optimizers import parameter_ids
from .check_log import CheckLog
from .layout import Layout
from .readings import News, Notes, Reading
from .untrained import KIND

_PROBES = 8


class ZeroedGradients:
    """Compares a few gradients after the backward and at the update. It is asked only at some steps."""

    def __init__(self, log: CheckLog, notes: Notes) -> None:
        self._log, self._notes = log, notes
        self._probed: tuple[list[Tensor], Tensor] | None = None  # parameters, and their gradients' norms
        self._since: tuple[int, int] | None = None  # the sender's: a step, and the count of steps before it

    def after_backward(self, layout: Layout) -> None:
        probes = list(islice((one for one in layout.tensors() if one.grad is not None), _PROBES))
        self._probed = (probes, _norms(probes)) if probes else None

    def before_update(self, optimizer: Optimizer, index: int) -> None:
        probed, self._probed = self._probed, None
        if probed is not None:
            held, (probes, norms) = parameter_ids(optimizer), probed
            if all(id(one) in held and one.grad is not None for one in probes):
                self._notes(Reading(partial(self._judge, index), [norms, _norms(probes)]))

    def _judge(self, index: int, step: int, _: float, norms: list[Any]) -> News:
        if not any(norms[0]):
            return None
        if any(norms[1]):
            self._since = None
            return self._log.set_lasting("zeroed", [])
        first, before = self._since = self._since or (step, index)
        mistake = Mistake(KIND, first, step, index + 1 - before, goes_on=True, detail="zeroed")
        return self._log.set_lasting("zeroed", [mistake])


def _norms(parameters: list[Tensor]) -> Tensor:
    return stacked(norms_of([one.grad for one in parameters if one.grad is not None]))
