"""A model's modules and parameters under the names that its author knows, without keeping it alive."""

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import Module

from ....worker.interface import as_text
from ..models import core_of
from ..torch_names import is_lazy


class Entry(NamedTuple):
    """One parameter. A strong reference would keep it alive, and a weak one would hinder `Module.to`."""

    module: str
    key: str
    owner: weakref.ref[Module]

    @property
    def layer(self) -> str:
        """The root's own parameters have no module's name to go by."""
        return self.module or self.key

    def tensor(self) -> Tensor | None:
        owner = self.owner()
        # TorchScript has a mapping of its own here, with no `get`.
        return owner._parameters[self.key] if owner is not None and self.key in owner._parameters else None


class Layout:
    def __init__(self, models: list[Module]) -> None:
        self.modules: dict[str, weakref.ref[Module]] = {}
        self.kinds: dict[str, type] = {}  # these are still known when the model has gone
        self.parents: dict[str, str] = {}
        self.entries: list[Entry] = []  # in the model's order, and a shared parameter once
        self.unregistered: set[str] = set()  # modules in a plain list, which `parameters()` does not find
        self.roots = _root_names([core_of(model) for model in models])
        self.is_of_keras = False  # whose layers are not modules
        seen: set[int] = set()
        for name, model in zip(self.roots, models, strict=True):
            self._add(name, model, seen)
        if self.is_of_keras:
            self._name_as_keras_does(models)

    def _name_as_keras_does(self, models: list[Module]) -> None:
        """It keeps all weights in one dictionary, sorted by paths such as `mlp/dense_1/kernel`."""
        weights: list[Any] = [one for model in models for one in getattr(core_of(model), "weights", ())]
        order = {weight.path: place for place, weight in enumerate(weights) if weight.trainable}
        entries = sorted((one for one in self.entries if one.key in order), key=lambda one: order[one.key])
        self.entries = [one._replace(module=one.key.rpartition("/")[0]) for one in entries]

    def _add(self, name: str, module: Module, seen: set[int], *, is_registered: bool = True) -> None:
        if id(module := core_of(module)) in seen or name in self.modules:
            return
        seen.add(id(module))
        self.is_of_keras |= name.endswith("_torch_params")
        self.modules[name] = reference = weakref.ref(module)
        self.kinds[name] = type(module)
        if not is_registered:
            self.unregistered.add(name)
        for key, tensor in module._parameters.items():
            if tensor is not None and id(tensor) not in seen and _has_values(tensor):
                seen.add(id(tensor))
                self.entries.append(Entry(name, as_text(key), reference))
        children = [
            (key, child, is_registered) for key, child in module._modules.items() if child is not None
        ]
        for key, child, registered in (*children, *_in_plain_containers(module)):
            inner = as_text(f"{name}.{key}" if name else key)
            self.parents[inner] = name
            self._add(inner, child, seen, is_registered=registered)

    def tensors(self) -> Iterator[Tensor]:
        """The parameters that are still there, in the model's order."""
        return (tensor for entry in self.entries if (tensor := entry.tensor()) is not None)

    def ancestry(self, name: str) -> Iterator[str]:
        """The module, then each that holds it."""
        yield name
        while name in self.parents:
            yield (name := self.parents[name])

    def names_by_id(self) -> dict[int, str]:
        return {id(module): name for name, one in self.modules.items() if (module := one()) is not None}


def _root_names(models: list[Module]) -> list[str]:
    """Several models are told apart by their classes, and where those are the same by their places."""
    kinds = [type(model).__name__ for model in models]
    if len(models) == 1:
        return [""]
    return [kind if kinds.count(kind) == 1 else f"{kind}{place}" for place, kind in enumerate(kinds)]


def _has_values(tensor: Any) -> bool:
    return not (is_lazy(tensor) or tensor.is_meta) and (tensor.is_floating_point() or tensor.is_complex())


def is_stock(kind: type) -> bool:
    """PyTorch's own modules always run the same operations."""
    return kind.__module__.startswith("torch.nn.")


def _in_plain_containers(module: Module) -> Iterator[tuple[str, Module, bool]]:
    for attribute, held in () if is_stock(type(module)) else vars(module).items():
        if type(held) in (list, tuple, dict) and not attribute.startswith("_"):
            for key, item in held.items() if isinstance(held, dict) else enumerate(held):
                if not isinstance(item, Module):
                    break
                yield f"{attribute}.{key}", item, False
