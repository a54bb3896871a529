"""`wandb.watch`: histograms of a model's gradients and parameters."""

import weakref
from typing import Any

from ...worker.media.histogram import Histogram
from ..trackers.unserved import guarded

KINDS = {"gradients": ("gradients",), "parameters": ("parameters",), "all": ("gradients", "parameters")}


class _GradientHook:
    """It returns nothing, so the gradient stays as it is."""

    __torch_unserializable__ = True  # or `torch.save(model)` would warn

    def __init__(
        self, name: str, parameter: Any, kinds: tuple[str, ...], every: int, taken: dict[str, Any]
    ) -> None:
        self._name, self._parameter = name, weakref.ref(parameter)
        self._kinds, self._every, self._taken = kinds, every, taken
        self._passes = 0

    def __call__(self, gradient: Any) -> None:
        self._passes += 1
        if self._passes % self._every == 0:
            self._watch(gradient)

    @guarded
    def _watch(self, gradient: Any) -> None:
        for kind in self._kinds:
            values = gradient if kind == "gradients" else self._parameter()
            self._taken[f"{kind}/{self._name}"] = Histogram(values)


class ModelWatch:
    """The hooks may run on autograd's threads, so what they take waits for the next `log`."""

    def __init__(self) -> None:
        self._taken: dict[str, Any] = {}
        self._handles: dict[int, list[Any]] = {}  # by the model's id
        self._models = 0

    def add(self, models: Any, kinds: tuple[str, ...], every: int, index: int | None) -> None:
        first = self._models if index is None else index
        for number, model in enumerate(_each_of(models), first):
            self.remove(model)
            self._models += 1
            prefix = f"graph_{number}" if number else ""
            self._handles[id(model)] = [
                parameter.register_hook(_GradientHook(prefix + name, parameter, kinds, every, self._taken))
                for name, parameter in model.named_parameters()
                if parameter.requires_grad
            ]

    def remove(self, models: Any = None) -> None:
        for key in list(self._handles) if models is None else map(id, _each_of(models)):
            for handle in self._handles.pop(key, ()):
                handle.remove()

    def take(self) -> dict[str, Any]:
        return {name: self._taken.pop(name) for name in list(self._taken)}


def _each_of(models: Any) -> list[Any]:
    return list(models) if isinstance(models, list | tuple) else [models]
