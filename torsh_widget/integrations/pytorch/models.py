"""What kind of model and optimizer the user has passed, and whether its waits can be told from its work."""

import gc
import sys
from typing import Any, NamedTuple

import torch
from torch.nn import Module
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from . import patches

TIMED_DEVICES = ("cpu", "cuda")
_IN_PLACE = (
    "gradient_as_bucket_view",
    "static_graph",
    "mixed_precision",
    "_delay_all_reduce_params",
    "_use_python_reducer",
)
_FSDP_MODULES = "torch.distributed.fsdp", "torch.distributed._composable.fsdp"  # the second, up to 2.5
_FSDP_CLASSES = "FSDPModule", "FullyShardedDataParallel"
_MOST_WRAPPERS = 8
_WRAPPED = frozenset({"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module", "_trained_model"})


def each_of(given: object, what: str) -> list[Any]:
    """One model or optimizer, or each of a list of them, once."""
    if not isinstance(given, list | tuple):
        return [given]
    if not given:
        raise ValueError(f"watch needs at least one {what}, but the list is empty")
    return list({id(one): one for one in given}.values())


def checked_model(model: object) -> Module:
    if not isinstance(model, Module):
        raise TypeError(f"watch needs a torch.nn.Module as its model, not a {type(model).__name__}")
    return model


def checked_optimizer(optimizer: object) -> Optimizer:
    # Wrappers, such as Accelerate's and Lightning's, pass for optimizers but run no hooks.
    inner = optimizer
    for _ in range(_MOST_WRAPPERS):  # DeepSpeed's is no optimizer, and lies between two that are
        if isinstance(inner := getattr(inner, "optimizer", None), Optimizer):
            optimizer = inner
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"watch needs a torch.optim.Optimizer as its optimizer, not a {type(optimizer).__name__}"
        )
    return optimizer


def innermost(model: Module) -> Module:
    """The user's own module, inside what DDP and `torch.compile` put around it."""
    inner = model.module if isinstance(model, DistributedDataParallel) else getattr(model, "_orig_mod", None)
    return model if inner is None else innermost(inner)


def core_of(module: Module) -> Module:
    """As `innermost`, and also inside the other wrappers that add a part to its parameters' names."""
    if isinstance(module, DistributedDataParallel | torch.nn.DataParallel):
        return core_of(module.module)
    wrapped = _WRAPPED.intersection(module._modules.keys())  # a list in TorchScript
    inner = module._modules[next(iter(wrapped))] if wrapped else None
    return module if inner is None else core_of(inner)


def is_distributed_tensor(tensor: Any) -> bool:
    return hasattr(tensor, "device_mesh")


def callback_queue() -> Any:
    """Autograd's way to run a function once a backward's graph is done, or None if it is gone."""
    engine = getattr(torch.autograd.Variable, "_execution_engine", None)
    return getattr(engine, "queue_callback", None)


class Parallelism(NamedTuple):
    device: torch.device
    several: bool  # the job has other ranks
    ddp: bool
    fsdp: bool
    why_waits_are_hidden: str | None
    ranks: int = 1  # in the default process group
    data_parallel: tuple[int, ...] = ()  # the ranks whose gradients are averaged together
    keeps_own_gradients: bool = False  # until the backward's graph is done

    @property
    def replicas(self) -> int | None:
        """How many ranks DDP keeps alike, if it wraps the model."""
        return len(self.data_parallel) if self.data_parallel and not self.fsdp else None

    @property
    def sees_waits(self) -> bool:
        return self.several and self.why_waits_are_hidden is None


def parallelism_of(model: Module, world_size: int) -> Parallelism:
    devices = (parameter.device for parameter in model.parameters())
    device = next((device for device in devices if device.type not in ("cpu", "meta")), torch.device("cpu"))
    ddp = any(isinstance(module, DistributedDataParallel) for module in model.modules())
    fsdp = _is_fsdp(model)
    distributed = torch.distributed
    group_size = (
        distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1
    )
    if max(world_size, group_size) == 1:
        why = None
    elif group_size == 1:
        why = "the ranks do not communicate through torch.distributed"
    elif device.type not in TIMED_DEVICES:
        why = f"work on {device.type} devices is not timed"
    elif not fsdp and any(map(is_distributed_tensor, model.parameters())):
        why = "the model is split by other means than FSDP"
    else:
        why = _what_is_missing(broadcasts=ddp and next(model.buffers(), None) is not None)
    group = None if group_size == 1 else _sharding_group(model) if fsdp else _replica_group(model)
    peers = () if group is None else tuple(distributed.get_process_group_ranks(group))
    several, keeps = max(world_size, group_size) > 1, why is None and not fsdp and _copies_gradients(model)
    return Parallelism(device, several, ddp, fsdp, why, group_size, peers, keeps)


def _copies_gradients(model: Module) -> bool:
    """As it comes, DDP averages copies, and writes them back at the backward's end."""
    is_usual = type(model) is DistributedDataParallel and not any(
        getattr(model, name, True) for name in _IN_PLACE
    )
    return is_usual and not any(isinstance(one, DistributedDataParallel) for one in list(model.modules())[1:])


def _sharding_group(model: Module) -> Any:
    """Whatever else a mesh of FSDP2 is split by, its first dimension is one of data."""
    sharded: Any = next(filter(is_distributed_tensor, model.parameters()), None)
    return None if sharded is None else sharded.device_mesh.get_group(0)


def _replica_group(model: Module) -> Any:
    wrappers = [module for module in model.modules() if isinstance(module, DistributedDataParallel)]
    if not wrappers:  # a module does not know what wraps it
        kinds = DistributedDataParallel, *DistributedDataParallel.__subclasses__()
        found = (one for one in gc.get_referrers(*kinds) if type(one) in kinds)
        wrappers = [one for one in found if any(module is model for module in one.modules())]
    return getattr(wrappers[0], "process_group", None) if wrappers else None


def _is_fsdp(model: Module) -> bool:
    modules = [sys.modules.get(name) for name in _FSDP_MODULES]
    kinds = tuple(getattr(one, name) for one in modules for name in _FSDP_CLASSES if hasattr(one, name))
    return any(isinstance(module, kinds) for module in model.modules())


def _what_is_missing(*, broadcasts: bool) -> str | None:
    needed = [patches.BACKWARD, patches.COLLECTIVE_WAIT, *[patches.BUFFER_BROADCAST] * broadcasts]
    missing = [target.replace(":", ".") for target in needed if not patches.is_installed(target)]
    if callback_queue() is None:
        missing.append("autograd's queue_callback")
    return f"PyTorch {torch.__version__} lacks {' and '.join(missing)}" if missing else None
