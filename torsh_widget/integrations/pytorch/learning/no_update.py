"""Does the loop run backward passes and never call `optimizer.step()`?"""

from functools import partial
from typing import Any

from torch import Tensor

from ....protocol.training import Mistake
from ..norms import norms_of, stacked
from .check_log import CheckLog
from .layout import Layout
from .readings import News, Notes, Reading
from .untrained import KIND

_NAME = "no step"
_FIRST_LOOK, _GROWTH = 20, 1.25
_SCALED_PASSES = 100  # a loss scaler skips the updates until it has found its scale
_TENSORS = 8


class NoUpdate:
    """Counts passes until the first update. Accumulation keeps gradients, and manual updates move weights."""

    def __init__(self, layout: Layout, log: CheckLog, notes: Notes) -> None:
        trained = [one for one in layout.entries if getattr(one.tensor(), "requires_grad", False)]
        self._entries = trained[:: len(trained) // _TENSORS + 1]
        self._log, self._notes = log, notes
        self._passes = self._clearings = 0
        self._next_look = 1
        self._first: list[float] | None = None  # the sender's, as is the next
        self._is_still = self._is_cleared = False

    @property
    def _tensors(self) -> list[Tensor]:
        """As the modules hold them now, since FSDP frees the gathered ones that a validation left there."""
        return [tensor for entry in self._entries if (tensor := entry.tensor()) is not None]

    def before_backward(self) -> None:
        self._clearings += all(one.grad is None for one in self._tensors)

    def after_backward(self, *, is_scaled: bool) -> bool:
        """Whether it has made a note, which no step's end will send."""
        self._passes += 1
        if self._passes < self._next_look or not self._tensors:
            return False
        self._next_look = max(int(self._passes * _GROWTH), _SCALED_PASSES if is_scaled else _FIRST_LOOK)
        # An engine that sums the gradients elsewhere leaves none, also after the backward.
        is_cleared = 2 * self._clearings > self._passes and any(one.grad is not None for one in self._tensors)
        self._notes(
            Reading(partial(self._judge, self._passes, is_cleared), [stacked(norms_of(self._tensors))])
        )
        return self._passes > 1

    def withdraw(self) -> None:
        if self._passes >= _FIRST_LOOK:
            self._notes(Reading(lambda *_: self._log.set_lasting(_NAME, [])))

    def conclude(self) -> None:
        """The viewer knows whether the job was cut short. One that has finished was not accumulating."""
        self._notes(Reading(lambda step, *_: self._tell(step, self._passes, self._is_still)))

    def _judge(self, passes: int, is_cleared: bool, step: int, _: float, norms: list[Any]) -> News:
        self._is_still, self._is_cleared = self._first == norms[0], is_cleared
        self._first = self._first or norms[0]
        return self._tell(step, passes, self._is_still and is_cleared)

    def _tell(self, step: int, passes: int, is_seen: bool) -> News:
        detail = _NAME if self._is_cleared else "no step at the end"
        mistakes = [Mistake(KIND, step, step, passes, goes_on=True, detail=detail)] if is_seen else []
        return self._log.set_lasting(_NAME, mistakes)
