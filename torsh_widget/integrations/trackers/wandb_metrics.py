"""What `wandb.define_metric` means."""

import glob
from typing import NamedTuple

from ...metric_names import EPOCH
from ...worker.interface import Publisher


class Metric(NamedTuple):
    """One definition. A `*` at the end of its name stands for anything."""

    name: str
    step_metric: str | None = None
    step_sync: bool = True
    summary: tuple[str, ...] = ()
    goal: str | None = None

    def matches(self, name: str) -> bool:
        """wandb joins nested names with dots, and a Publisher with slashes."""
        if self.name.endswith("*"):
            return name.startswith(tuple(spelled[:-1] for spelled in self._spellings()))
        return name in self._spellings()

    def _spellings(self) -> list[str]:
        return list(dict.fromkeys([self.name, self.name.replace(".", "/")]))

    def define_in(self, pub: Publisher, epoch: str = EPOCH) -> None:
        """`epoch` is the x that stands for wandb's metric of that name."""
        ends = {*self.summary, (self.goal or "")[:3]} & {"min", "max"}
        best = None if len(ends) != 1 else "min" if "min" in ends else "max"
        x = {"_step": "step", "_runtime": "elapsed", EPOCH: epoch}.get(
            self.step_metric or "", self.step_metric
        )
        for name in self._spellings():
            pattern = glob.escape(name[:-1]) + "*" if name.endswith("*") else name
            pub.define(pattern, x=x, best=best)  # type: ignore[arg-type]


def metric_of(
    name: str,
    step_metric: object = None,
    step_sync: bool | None = None,
    hidden: bool | None = None,
    summary: str | None = None,
    goal: str | None = None,
    overwrite: bool | None = None,
) -> Metric:
    """Takes the arguments of `define_metric`."""
    if not isinstance(name, str) or not name:
        raise TypeError(f"a metric's name is a string, not {name!r:.60}")
    x = getattr(step_metric, "name", step_metric)
    aggregates = tuple(word.strip() for word in summary.lower().split(",")) if summary else ()
    goal = goal if isinstance(goal, str) else None  # newer releases have `overwrite` in its place
    return Metric(name, None if x is None else str(x), step_sync is not False, aggregates, goal)
