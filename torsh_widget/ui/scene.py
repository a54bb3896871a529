"""What every panel is drawn from, and what every panel gives back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import msgspec

from ..analysis.finding import Finding
from ..analysis.liveness import Liveness
from ..history.buckets import Columns
from ..history.store import History


class Choices(msgspec.Struct, frozen=True):
    """What the user picked in the page."""

    tab: str = "Overview"
    rank: int | None = None
    heat_metric: str | None = None  # None is own time


@dataclass(frozen=True)
class Scene:
    history: History
    live: Liveness
    findings: list[Finding]
    choices: Choices

    @property
    def has_several_ranks(self) -> bool:
        return max(self.live.world, len(self.history.ranks)) > 1

    @cached_property
    def steps(self) -> tuple[int, int]:
        """The range of steps that all plots share."""
        return self.history.span() or (0, 0)


class Content(msgspec.Struct, omit_defaults=True):
    """A panel's state. Text from the run goes only where the page sets it as text."""

    title: str
    note: str = ""
    x_unit: str = "step"
    legend: list[tuple[str, str]] = []  # label and colour
    empty: tuple[str, str] | None = None  # a sentence, and the line of code that would fill the panel
    sources: dict[str, Columns] = {}  # data for the plot's named sources
    properties: dict[str, dict[str, Any]] = {}  # values for the plot's named models
    data: Any = None  # for the page's own drawing of this kind of panel


class Panel(Protocol):
    @property
    def kind(self) -> str:
        """Which of the page's views draws it: "lines", "heat", "bars", "table" or "events"."""

    def content(self, scene: Scene) -> Content | None:
        """None leaves the panel out."""
