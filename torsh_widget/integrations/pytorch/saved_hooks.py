"""Whether a tensor that autograd has saved would be read through a hook, as a checkpointed one is."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from .torch_names import is_compiling

PYTORCH_TELLS = hasattr(getattr(torch._C._autograd, "SavedTensor", None), "unpack_hook")
ENTRY = "torch.autograd.graph:saved_tensors_hooks.__enter__"

_may_be_in_use = True


def may_have_hook(saved: object) -> bool:
    """An earlier PyTorch does not tell. There any tensor may, once the watched code has used such hooks."""
    if PYTORCH_TELLS:
        return getattr(saved, "unpack_hook", True) is not None
    return _may_be_in_use or not isinstance(saved, torch._C._autograd.SavedTensor)


def noting_use(enter: Callable[..., Any]) -> Callable[..., Any]:
    global _may_be_in_use
    _may_be_in_use = False

    @wraps(enter)
    def noted(hooks: object) -> Any:
        global _may_be_in_use
        if not is_compiling():
            _may_be_in_use = True
        return enter(hooks)

    return noted
