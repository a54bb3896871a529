"""Which parameters want a gradient, yet have never been updated with one?"""

import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.optim import Optimizer

from ....protocol.training import MOST_LISTED, Mistake
from ..norms import norms_of, stacked
from ..optimizers import parameter_ids
from .check_log import CheckLog, listed
from .layout import Entry, Layout
from .readings import News, Notes, Reading

KIND = "untrained_parameters"
_MOST_GROUPS = 8


@dataclass(slots=True)
class _Suspect:
    entry: Entry
    since: int  # the count of steps when it was first seen
    has_had_gradient: bool = False
    is_held: bool = False  # by an optimizer


class _Seen(NamedTuple):
    """A suspect at one review, for the sender's thread."""

    key: tuple[str, str]
    since: int
    reason: str | None
    size: int


class _Tree(NamedTuple):
    layout: Layout
    trainable: Counter[str]  # how many tensors each module holds, with those inside it


class UntrainedParameters:
    """Each trainable parameter is a suspect until an optimizer updates it with a gradient.

    One whose weights change all the same is innocent: it is an average, or has a master copy elsewhere.
    """

    def __init__(self, log: CheckLog, notes: Notes) -> None:
        self.needs_review = self.has_seen_backward = False
        self._notes = notes
        self._suspects: dict[tuple[str, str], _Suspect] = {}
        self._trained: dict[tuple[str, str], int] = {}  # the id of the module that held it
        self._of_optimizer: dict[int, list[_Suspect]] = {}
        self._optimizers: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        self._watched: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        self._verdicts = _Verdicts(log)
        self._has_told = False

    def enlist(self, layout: Layout, steps: int) -> None:
        """Take on the parameters that are new, or newly unfrozen."""
        before, self._suspects, self._of_optimizer = self._suspects, {}, {}
        for entry in layout.entries:
            key = entry.module, entry.key
            if self._trained.get(key) != id(entry.owner()):
                if key in before and before[key].entry.owner() is entry.owner():
                    self._suspects[key] = before[key]
                elif (tensor := entry.tensor()) is not None and tensor.requires_grad:
                    self._suspects[key] = _Suspect(entry, steps)

    def note_optimizer(self, optimizer: Optimizer, *, is_watched: bool) -> None:
        self._optimizers.add(optimizer)
        if is_watched:
            self._watched.add(optimizer)

    def note_gradients(self) -> None:
        for suspect in self._suspects.values():
            suspect.has_had_gradient |= getattr(suspect.entry.tensor(), "grad", None) is not None

    def after_update(self, optimizer: Optimizer) -> None:
        if (own := self._of_optimizer.get(id(optimizer))) is None:
            held = parameter_ids(optimizer) if self._suspects else set()
            own = [one for one in self._suspects.values() if id(one.entry.tensor()) in held]
            self._of_optimizer[id(optimizer)] = own
        if own and (done := [one for one in own if getattr(one.entry.tensor(), "grad", None) is not None]):
            self._acquit(done)

    def _acquit(self, suspects: Iterable[_Suspect]) -> None:
        for suspect in suspects:
            key = suspect.entry.module, suspect.entry.key
            self._trained[key] = id(suspect.entry.owner())
            del self._suspects[key]
            self._of_optimizer = {}
            self.needs_review |= self._has_told

    def review(self, layout: Layout, steps: int) -> None:
        self.needs_review = False
        if not (self._suspects or self._has_told):
            return
        held = {one: parameter_ids(one) for one in self._optimizers}
        # What an optimizer that is not watched does with its parameters is not known.
        others = set().union(*(ids for one, ids in held.items() if one not in self._watched))
        self._acquit([one for one in self._suspects.values() if id(one.entry.tensor()) in others])
        tensors = [
            (one, tensor) for one in self._suspects.values() if (tensor := one.entry.tensor()) is not None
        ]
        # FSDP 1 and DeepSpeed leave an empty tensor for a parameter that another rank holds.
        tensors = [(one, tensor) for one, tensor in tensors if tensor.requires_grad and tensor.numel()]
        for suspect, tensor in tensors:
            suspect.is_held = any(id(tensor) in ids for ids in held.values())
        seen = [
            _Seen((one.entry.module, one.entry.key), one.since, self._reason(one, layout), tensor.numel())
            for one, tensor in tensors
        ]
        self._has_told, self.needs_review = bool(seen), False
        weights = [stacked(norms_of([tensor for _, tensor in tensors]))] if seen else []
        tree = _tree(layout) if seen else None
        judge = partial(self._verdicts.judge, seen, tree, steps, bool(self._trained))
        self._notes(Reading(judge, weights))

    def conclude(self, steps: int) -> None:
        """Without touching the device, as this may be any thread at exit."""
        if self._has_told:
            self._notes(Reading(partial(self._verdicts.conclude, set(self._suspects), steps)))

    def _reason(self, suspect: _Suspect, layout: Layout) -> str | None:
        module = suspect.entry.module
        if suspect.is_held and not self.has_seen_backward:
            return "no backward"
        if suspect.is_held:
            return "cleared" if suspect.has_had_gradient else "no gradient"
        root = [*layout.ancestry(module)][-1]
        is_helper = root and self._trained and not any(name.startswith(root) for name, _ in self._trained)
        if is_helper or not suspect.has_had_gradient:  # a teacher, or a target network
            return None
        return "unregistered" if module in layout.unregistered else "no optimizer"


def _tree(layout: Layout) -> _Tree:
    trainable: Counter[str] = Counter()
    for entry in layout.entries:
        if isinstance(tensor := entry.tensor(), Tensor) and tensor.requires_grad:
            trainable.update(layout.ancestry(entry.module))
    return _Tree(layout, trainable)


class _Verdicts:
    """The sender's part: it compares the weights with those of the first review, and names the modules."""

    def __init__(self, log: CheckLog) -> None:
        self._log = log
        self._first: dict[tuple[tuple[str, str], int], float] = {}  # a suspect's norm
        self._step_at: dict[int, int] = {}  # by the count of steps
        self._moved: set[tuple[str, str]] = set()
        self._still: list[_Seen] = []
        self._tree: _Tree | None = None

    def judge(
        self,
        seen: list[_Seen],
        tree: _Tree | None,
        steps: int,
        sees_gradients: bool,
        step: int,
        _: float,
        weights: list[Any],
    ) -> News:
        self._still, self._tree = [], tree
        for one, norm in zip(seen, weights[0] if seen else (), strict=True):
            self._step_at.setdefault(one.since, step)
            if (first := self._first.get((one.key, one.since))) is None:
                self._first[one.key, one.since] = norm
            elif first != norm:
                self._moved.add(one.key)
            elif one.reason and one.key not in self._moved:
                self._still.append(one)
        if self._moved and not sees_gradients:  # an engine takes the gradients away, and updates by itself
            self._still = []
        return self._report(steps, step)

    def conclude(self, suspects: set[tuple[str, str]], steps: int, step: int, *_: object) -> News:
        self._still = [one for one in self._still if one.key in suspects]
        return self._report(steps, step)

    def _report(self, steps: int, step: int) -> News:
        groups = defaultdict(list)
        for one in self._still:
            groups[one.since, str(one.reason)].append(one)
        mistakes = []
        for (since, reason), group in list(groups.items())[:_MOST_GROUPS]:
            assert self._tree is not None
            modules = _largest_modules(group, self._tree)
            if reason == "no gradient" and all(
                _has_working_twin(name, modules, self._tree) for name in modules
            ):
                reason = "idle"
            more, size = max(len(modules) - MOST_LISTED, 0), sum(one.size for one in group)
            first, count = self._step_at[since], steps - since
            mistakes.append(
                Mistake(KIND, first, step, count, True, False, listed(modules), more, size, reason)
            )
        return self._log.set_lasting(KIND, mistakes)


def _largest_modules(group: list[_Seen], tree: _Tree) -> list[str]:
    """Each suspect's outermost module in which nothing is trained, short of the whole model."""
    inside = Counter(name for one in group for name in tree.layout.ancestry(one.key[0]))
    found: dict[str, None] = {}
    for module, key in (one.key for one in group):
        whole = [
            name for name in tree.layout.ancestry(module) if name and inside[name] == tree.trainable[name]
        ]
        found[whole[-1] if whole else module or key] = None
    return list(found)


def _has_working_twin(name: str, idle: list[str], tree: _Tree) -> bool:
    """As an expert has, or the head of one task: its turn may yet come."""
    parents = tree.layout.parents
    if name not in parents or not issubclass(tree.layout.kinds[parents[name]], nn.ModuleList | nn.ModuleDict):
        return False
    twins = (other for other, parent in parents.items() if parent == parents[name] and other not in idle)
    return any(tree.layout.kinds.get(other) is tree.layout.kinds[name] for other in twins)
