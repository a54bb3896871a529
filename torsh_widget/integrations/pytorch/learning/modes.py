"""Does an optimizer train layers whose dropout or batch norm was left in `eval()`?"""

import weakref
from typing import NamedTuple

from torch import nn
from torch.nn import Module
from torch.optim import Optimizer

from ..models import core_of
from ..optimizers import parameter_ids
from ..torch_names import BatchNorm, Dropout
from .check_log import CheckLog
from .layout import Layout
from .readings import Notes, Reading

KIND = "eval_mode"
_CLEARINGS = 32  # updates, by which every optimizer has had its turn


class _Scan(NamedTuple):
    modes: list[bool]  # of the models, when it was made
    modules: list[str]
    first: weakref.ref[Module] | None
    detail: str


class EvalMode:
    """Single layers in `eval()`, and frozen parts, are taken to be so on purpose."""

    def __init__(self, models: list[Module], log: CheckLog, notes: Notes) -> None:
        self._cores = [weakref.ref(core_of(model)) for model in models]
        self._log, self._notes = log, notes
        self._all_train = [True] * len(models)
        self._modes = [False] * len(models)  # whether each was in `train()` at some pass of this step
        self._scans: dict[int, _Scan] = {}  # by optimizer
        self._suspicion = 0

    def forget_scans(self) -> None:
        self._scans = {}

    def begin_step(self) -> None:
        self._modes = [False] * len(self._cores)

    def note_pass(self) -> None:
        """An attack or a saliency map may take a further pass in `eval()`, so one in `train()` is enough."""
        if self._modes != self._all_train:
            self._modes = modes = self._modes.copy()  # a scan may hold the earlier list
            for place, core in enumerate(self._cores):
                modes[place] |= getattr(core(), "training", True)

    def after_update(self, optimizer: Optimizer, layout: Layout) -> None:
        scan, log = self._scans.get(id(optimizer)), self._log
        if scan is None or scan.modes != self._modes:
            scan = self._scans[id(optimizer)] = _scan(layout, optimizer, self._modes)
        if scan.first is not None and not getattr(scan.first(), "training", True):
            self._suspicion = _CLEARINGS
            self._notes(Reading(lambda step, *_: log.see(KIND, step, scan.modules, scan.detail)))
        elif self._suspicion:
            self._suspicion -= 1
            self._notes(Reading(lambda step, *_: log.clear(KIND, step)))


def _scan(layout: Layout, optimizer: Optimizer, modes: list[bool]) -> _Scan:
    in_eval = {
        name: module
        for name, reference in layout.modules.items()
        if (module := reference()) is not None and not module.training
    }
    for root, was_training in zip(layout.roots, modes, strict=True):
        if was_training and root in in_eval:  # it was put in `eval()` only after its pass
            in_eval = {name: one for name, one in in_eval.items() if root not in layout.ancestry(name)}
    if not in_eval:
        return _Scan(modes, [], None, "")
    held = parameter_ids(optimizer)
    learning = {
        ancestor
        for entry in layout.entries
        if entry.module in in_eval and id(tensor := entry.tensor()) in held
        if tensor is not None and tensor.grad is not None
        for ancestor in layout.ancestry(entry.module)
    }
    found: dict[str, str] = {}
    for name, module in in_eval.items():
        parent, root = layout.parents.get(name, name), [*layout.ancestry(name)][-1]
        if parent not in in_eval or parent not in learning:
            continue
        if _drops(module):
            found[name] = "dropout"
        # Fine-tuning often holds the statistics of a part still, so only a whole model in `eval()` counts.
        elif root in in_eval and _uses_statistics(module) and (name in learning or not module.affine):
            found[name] = "batch norm"
    first = next((layout.modules[name] for name in found), None)
    return _Scan(modes, list(found), first, " and ".join(sorted(set(found.values()), reverse=True)))


def _drops(module: Module) -> bool:
    if isinstance(module, nn.RNNBase):
        return module.dropout > 0 and module.num_layers > 1
    if isinstance(module, nn.MultiheadAttention):
        return bool(module.dropout > 0)
    return isinstance(module, Dropout) and module.p > 0


def _uses_statistics(module: Module) -> bool:
    return isinstance(module, BatchNorm) and module.track_running_stats
