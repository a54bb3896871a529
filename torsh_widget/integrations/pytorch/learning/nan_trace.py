"""From a graph with a NaN in it to the module where that began."""

from typing import Any, NamedTuple

from torch import Tensor

from . import suspects
from .check_log import listed
from .graph import COMPILED, Graph, can_be_read, is_finite, operation
from .layout import Entry, Layout
from .module_map import ModuleMap


class Trace(NamedTuple):
    """All that is needed to name the module, also after the graph has gone."""

    source: str
    how: str = ""
    operations: list[str] = []  # noqa: RUF012 (never changed)
    places: list[int] = []  # noqa: RUF012 (of the suspects among them)
    layers: list[str | None] = []  # noqa: RUF012 (whose parameter each operation was given)

    def described(self, layout: Layout, modules: ModuleMap | None) -> dict[str, Any]:
        """The fields of a `NanOrigin`."""
        names = sorted({self.operations[place] for place in self.places})
        if COMPILED in names:
            return {"source": self.source, "detail": "compiled"}
        if "DifferentiableGraph" in names:
            return {"source": self.source, "detail": "scripted"}
        if "CheckpointFunction" in names:
            return {"source": self.source, "detail": "checkpointed"}
        if self.source == "input" or not self.places:
            return {"source": self.source}
        known = [self._modules_at(place, layout, modules) for place in self.places]
        found = [name for own in known for name in own or ()]
        fields = {"source": self.source, "detail": self.how, "operation": names[0] if len(names) == 1 else ""}
        if None in known:
            return {**fields, "detail": "between", "modules": listed(self._neighbours())}
        if (
            self.how == "constant"
            and modules
            and (idle := modules.idle_before(self.operations, self.places[0]))
        ):
            found, fields = list(idle), {**fields, "detail": "made", "operation": ""}
        if all(name is None for name in found):
            # A sum keeps nothing for its backward, and of finite values it makes no NaN.
            is_given = self.how == "constant" or set(names) <= {"Add", "Sub", "Rsub"}
            return {**fields, "detail": "target" if is_given else "loss", "modules": []}
        return {**fields, "modules": listed([*dict.fromkeys(name for name in found if name is not None)])}

    def _modules_at(self, place: int, layout: Layout, modules: ModuleMap | None) -> list[str | None] | None:
        if self.layers[place] is not None:
            return [self.layers[place]]
        return modules.modules_of(self.operations, place, layout) if modules else None

    def _neighbours(self) -> list[str]:
        """The last layer before the suspects and the first after them. An empty name stands for none."""
        before, after = self.layers[: self.places[0]], self.layers[self.places[-1] + 1 :]
        return [next(filter(None, reversed(before)), ""), next(filter(None, after), "")]


def trace_forward(
    roots: list[Tensor], inputs: list[Tensor], layout: Layout, modules: ModuleMap | None
) -> Trace:
    graph = Graph(root.grad_fn for root in roots)
    found = suspects.in_forward(graph, roots)
    # A model may fill in missing values itself, so the input is to blame only if the search ends there.
    if found.is_at_start and any(can_be_read(one) and not is_finite(one) for one in inputs):
        return Trace("input")
    return _trace("forward", graph, found, _entries(layout, modules))


def trace_backward(roots: list[Tensor], layout: Layout, modules: ModuleMap | None) -> Trace:
    graph, entries = Graph(root.grad_fn for root in roots), _entries(layout, modules)

    def is_broken(leaf: Tensor) -> bool | None:
        gradient = getattr(entries[id(leaf)].tensor(), "grad", None) if id(leaf) in entries else None
        return not is_finite(gradient) if gradient is not None and can_be_read(gradient) else None

    return _trace("backward", graph, suspects.in_backward(graph, is_broken), entries)


def _entries(layout: Layout, modules: ModuleMap | None) -> dict[int, Entry]:
    """By the id that a parameter has in the graph."""
    by_name = {(entry.module, entry.key): entry for entry in layout.entries}
    gathered = {
        key: by_name[name] for key, name in (modules.parameters if modules else {}).items() if name in by_name
    }
    return gathered | {id(entry.tensor()): entry for entry in layout.entries}


def _trace(source: str, graph: Graph, found: suspects.Suspects, entries: dict[int, Entry]) -> Trace:
    layers: list[str | None] = []
    for node in graph.operations:
        leaves = [leaf for leaf in graph.leaves_of(node) if id(leaf) in entries]
        if found.how == "weights" and node in found.operations:
            leaves = [leaf for leaf in leaves if can_be_read(leaf) and not is_finite(leaf)]
        layers.append(entries[id(leaves[0])].layer if leaves else None)
    operations, places = [*map(operation, graph.operations)], [graph.place[node] for node in found.operations]
    if found.how == "weights":  # also a compiled graph shows which of its parameters is at fault
        operations[places[0]] = ""
    return Trace(source, found.how, operations, places, layers)
