"""The optimizers that exist in this process, and when and where each was made."""

from collections.abc import Iterable
from time import perf_counter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from torch import Tensor
from torch.optim import Optimizer

from ..frames import Lines, lines_now, module_of, stack


class Origin(NamedTuple):
    time: float
    lines: Lines
    is_loaded: bool = False


_UNKNOWN = Origin(0.0, {})
_origins: "WeakKeyDictionary[Optimizer, Origin]" = WeakKeyDictionary()


def note(optimizer: Optimizer) -> None:
    if (known := _origins.get(optimizer)) is not None:
        # Accelerate moves an optimizer to the device by loading its own state.
        if not any(
            module_of(f) == "accelerate.optimizer" and f.f_code.co_name == "__init__" for f in stack()
        ):
            _origins[optimizer] = known._replace(is_loaded=True)
    else:
        _origins[optimizer] = Origin(perf_counter(), lines_now())


def origin_of(optimizer: Optimizer) -> Origin:
    return _origins.get(optimizer, _UNKNOWN)


def tensors_of(optimizer: Optimizer) -> list[Tensor]:
    return [tensor for group in getattr(optimizer, "param_groups", ()) for tensor in group["params"]]


def ids_of(tensors: Iterable[Tensor]) -> set[int]:
    return set(map(id, tensors))


def existing() -> list[Optimizer]:
    return [one for reference in _origins.keyrefs() if (one := reference()) is not None]


def holding(parameters: set[int]) -> list[Optimizer]:
    return [one for one in existing() if not parameters.isdisjoint(map(id, tensors_of(one)))]
