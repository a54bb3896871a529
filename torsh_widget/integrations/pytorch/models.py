"""What kind of model and optimizer the user has passed."""

import sys
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel


def checked_model(model: object) -> torch.nn.Module:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"watch needs a torch.nn.Module as its model, not a {type(model).__name__}")
    return model


def checked_optimizer(optimizer: object) -> torch.optim.Optimizer:
    # Wrappers, such as Accelerate's and Lightning's, pass for optimizers but run no hooks.
    while isinstance(inner := getattr(optimizer, "optimizer", None), torch.optim.Optimizer):
        optimizer = inner
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise TypeError(
            f"watch needs a torch.optim.Optimizer as its optimizer, not a {type(optimizer).__name__}"
        )
    return optimizer


def innermost(model: torch.nn.Module) -> torch.nn.Module:
    """The user's own module, inside what DDP and `torch.compile` put around it."""
    while True:
        inner = (
            model.module if isinstance(model, DistributedDataParallel) else getattr(model, "_orig_mod", None)
        )
        if inner is None:
            return model
        model = inner


def is_ddp(model: torch.nn.Module) -> bool:
    return any(isinstance(module, DistributedDataParallel) for module in model.modules())


def is_fsdp(model: torch.nn.Module) -> bool:
    fsdp = sys.modules.get("torch.distributed.fsdp")
    kinds = tuple(
        getattr(fsdp, name) for name in ("FSDPModule", "FullyShardedDataParallel") if hasattr(fsdp, name)
    )
    return any(isinstance(module, kinds) for module in model.modules())


def is_distributed_tensor(tensor: Any) -> bool:
    return hasattr(tensor, "device_mesh")


def device_of(model: torch.nn.Module) -> torch.device:
    devices = (parameter.device for parameter in model.parameters())
    return next((device for device in devices if device.type not in ("cpu", "meta")), torch.device("cpu"))


def process_group_size() -> int:
    distributed = torch.distributed
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1
