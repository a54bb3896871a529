"""Whether the waits of a rank can be told from its work."""

from typing import Any

import torch

from . import models, patches


def callback_queue() -> Any:
    """Autograd's way to run a function once a backward's graph is done, or None if it is gone."""
    engine = getattr(torch.autograd.Variable, "_execution_engine", None)
    return getattr(engine, "queue_callback", None)


def why_waits_are_hidden(model: torch.nn.Module) -> str | None:
    """For a job of several ranks."""
    if models.process_group_size() == 1:
        return "the ranks do not communicate through torch.distributed"
    if (device := models.device_of(model).type) not in ("cpu", "cuda"):
        return f"work on {device} devices is not timed"
    if not models.is_fsdp(model) and any(map(models.is_distributed_tensor, model.parameters())):
        return "the model is split by other means than FSDP"
    needed = [patches.BACKWARD, patches.COLLECTIVE_WAIT]
    if models.is_ddp(model) and next(model.buffers(), None) is not None:
        needed.append(patches.BUFFER_BROADCAST)
    missing = [target.replace(":", ".") for target in needed if not patches.is_installed(target)]
    if callback_queue() is None:
        missing.append("autograd's queue_callback")
    return f"PyTorch {torch.__version__} lacks {' and '.join(missing)}" if missing else None
