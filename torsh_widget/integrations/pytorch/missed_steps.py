"""Telling a loop whose steps a watch does not see from one that accumulates gradients for long."""

from collections.abc import Callable

from torch.nn import Module

from ...worker.interface import WarnOnce

_FEW = 50  # backward passes, below which nothing is looked at
_MANY_WITH_EVIDENCE = 101  # a WGAN's critic may take 100 for one step of its generator
_MANY = 300
_TIMES_THE_LONGEST = 3


class MissedSteps:
    """Counts the backward passes since the last watched update, and warns once if they are too many."""

    def __init__(self, warner: WarnOnce, models: Callable[[], list[Module]]) -> None:
        self.backwards = 0
        self.keeps_gradients = True  # accumulating leaves them on the parameters, unless they are sharded
        self.trains_the_model = True  # the optimizer holds some of the model's parameters
        self._warner, self.models = warner, models
        self.saw_other_update = False  # an optimizer that is not watched has stepped since
        self._longest = 0
        self._versions = 0
        self._has_warned = False

    def note_update(self) -> None:
        if self.backwards > self._longest:
            self._longest = self.backwards
        self.backwards, self.saw_other_update = 0, False

    def before_backward(self) -> None:
        self.backwards += 1
        if self.backwards < _FEW or self._has_warned:
            return
        if self.backwards == _FEW:
            self._versions = self._weight_versions()
        elif self.backwards > _TIMES_THE_LONGEST * self._longest:
            is_irregular = self.backwards >= _MANY and (self._longest > 0 or not self.trains_the_model)
            if is_irregular or (self.backwards % _MANY_WITH_EVIDENCE == 0 and not self._is_accumulating()):
                self._warn()

    def at_end(self, *, has_merged_losses: bool) -> None:
        """Of the watch, or of a cell."""
        trains_another = self.saw_other_update and self.backwards > _TIMES_THE_LONGEST * max(self._longest, 1)
        if (trains_another and has_merged_losses) or (self.backwards >= _MANY and not self._longest):
            self._warn()

    def _weight_versions(self) -> int:
        return sum(parameter._version for model in self.models() for parameter in model.parameters())

    def _is_accumulating(self) -> bool:
        """Accumulation leaves the weights as they are, and does not clear the gradients."""
        if self.saw_other_update:
            return False
        if not (self.keeps_gradients and self.trains_the_model):
            return True
        gradients = (parameter.grad for model in self.models() for parameter in model.parameters())
        return self._weight_versions() == self._versions and any(one is not None for one in gradients)

    def _warn(self) -> None:
        self._has_warned = True
        self._warner.warn(
            "no step",
            f"no optimizer step in {self.backwards} backward passes, so their values all go to one step. "
            "Was watch() given the model and the optimizer that the loop uses, and does the loop call its "
            "step()? Call watch() again for a new model",
            in_run=True,
        )
