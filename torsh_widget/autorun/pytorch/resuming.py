"""At which step a script goes on that has loaded a checkpoint."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

import torch
from torch.optim import Optimizer

from .optimizers import origin_of, tensors_of

_FILE = "saved-weights.json"  # in the run's folder: the steps that were done, by a mark of the weights
_MOST_SAVES = 1000
_TENSORS, _ELEMENTS = 16, 1 << 14


def note_save(folder: Path, optimizer: Optimizer, steps: int) -> None:
    """It waits for the device, as the saving that is under way does."""
    if (mark := _mark(optimizer)) is not None:
        saves = [*_saves(folder).items(), (mark, steps)][-_MOST_SAVES:]
        draft = (folder / _FILE).with_suffix(".draft")
        with suppress(OSError):  # the journal reports a disk that cannot be used
            draft.write_text(json.dumps({"version": 1, "steps": dict(saves)}))
            os.replace(draft, folder / _FILE)


def saved_at(folder: Path, optimizer: Optimizer) -> int | None:
    """If an earlier attempt saved the weights that the optimizer now holds."""
    saves = _saves(folder)
    return saves.get(_mark(optimizer) or "") if saves else None


def updates_counted(optimizers: list[Optimizer]) -> int | None:
    """By optimizers such as Adam. None if they have a past, but no count of it on which they agree."""
    counts = set(map(_count, optimizers))
    return counts.pop() if len(counts) == 1 else None


def _count(optimizer: Optimizer) -> int | None:
    states = list(getattr(optimizer, "optim", optimizer).state.values())  # ZeRO keeps another within it
    steps = [state["step"] for state in states[:_TENSORS] if isinstance(state, dict) and "step" in state]
    if steps:
        return max(max(map(int, steps)), 0)
    return None if origin_of(optimizer).is_loaded else 0


def _saves(folder: Path) -> dict[str, int]:
    try:
        steps = json.loads((folder / _FILE).read_bytes())["steps"]
        return {mark: step for mark, step in steps.items() if type(step) is int and 0 <= step < 1 << 48}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def _mark(optimizer: Optimizer) -> str | None:
    plain = (torch.Tensor, torch.nn.Parameter)
    tensors = [one for one in tensors_of(optimizer) if type(one) in plain and one.layout is torch.strided]
    digest = hashlib.sha256()
    for tensor in (chosen := tensors[:: -(len(tensors) // _TENSORS + 1)]):
        part = tensor.detach().reshape(-1)[:_ELEMENTS].cpu().contiguous()
        digest.update(bytes(part.view(torch.uint8).tolist()))
    return digest.hexdigest()[:32] if chosen else None
