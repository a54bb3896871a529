"""PyTorch's names that are private, or that some release lacks. Each costs a measurement if it is absent."""

import pkgutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

_lacking: dict[str, str] = {}  # what each costs


def find(*spellings: str, cost: str, otherwise: Any = None) -> Any:
    """The first that this PyTorch has. Each is written `module:name`."""
    for spelling in spellings:
        with suppress(ImportError, AttributeError):
            return pkgutil.resolve_name(spelling)
    _lacking[spellings[0].replace(":", ".")] = cost
    return otherwise


def warnings() -> list[str]:
    return [f"PyTorch {torch.__version__} lacks {name}, so {cost}" for name, cost in _lacking.items()]


class _NoHook:
    def __init__(self, *_: object) -> None:
        pass

    def remove(self) -> None:
        pass


class _NoClass:
    """Nothing is an instance of it."""


def _wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    """A hook counts its frames, so this adds one as PyTorch's own wrapper does."""
    return lambda *args, **kwargs: function(*args, **kwargs)


is_compiling: Callable[[], bool] = find(
    "torch.compiler:is_compiling",
    "torch._utils:is_compiling",
    cost="a compiled model's graph may break at the watch's hooks",
    otherwise=lambda: False,
)
is_tracing: Callable[[], bool] = find(
    "torch._C:_is_tracing", cost="torch.jit.trace may record the watch's hooks", otherwise=lambda: False
)
without_compiler: Callable[[Callable[..., Any]], Callable[..., Any]] = find(
    "torch.compiler:disable", cost="a compiled model may not be timed", otherwise=_wrapped
)
GradScaler: type[Any] = find(
    "torch.amp:GradScaler",
    "torch.cuda.amp:GradScaler",
    cost="gradient norms include a scaler's factor",
    otherwise=_NoClass,
)
before_any_optimizer = find(
    "torch.optim.optimizer:register_optimizer_step_pre_hook",
    cost="an optimizer that replaces the watched one is not followed",
    otherwise=_NoHook,
)
after_state_dict = find(
    "torch.nn:Module.register_state_dict_post_hook",
    "torch.nn:Module._register_state_dict_hook",
    cost="the time of state_dict() is not counted as a checkpoint's",
)
foreach_norm = find("torch:_foreach_norm", cost="norms take longer")
CustomBackward: type[Any] = find(
    "torch.autograd.function:BackwardCFunction",
    cost="a NaN from a custom autograd function is not told apart",
    otherwise=_NoClass,
)
is_within_vmap: Callable[[Any], bool] = find(
    "torch._C:_functorch.is_functorch_wrapped_tensor",
    cost="a NaN's origin is not traced",
    otherwise=lambda tensor: True,
)
is_lazy: Callable[[Any], bool] = find(
    "torch.nn.parameter:is_lazy",
    cost="a model with lazy modules may not be checked",
    otherwise=lambda tensor: False,
)
BatchNorm: type[Any] = find(
    "torch.nn.modules.batchnorm:_BatchNorm", cost="batch norm's mode is not checked", otherwise=_NoClass
)
Dropout: type[Any] = find(
    "torch.nn.modules.dropout:_DropoutNd", cost="dropout's mode is not checked", otherwise=_NoClass
)
LoaderIterator = find(
    "torch.utils.data.dataloader:_BaseDataLoaderIter",
    cost="a DataLoader is not timed: wrap it in pub.batches()",
)
