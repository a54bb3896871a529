"""The two kinds of rule. A rule is an immutable value: `advanced` gives it as it stands after more data.

However the data is cut up, the result must be the same, so that a live run and a loaded one agree.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from typing_extensions import Self

from ...history.store import History
from ...history.stream import Stream
from ..finding import Finding
from ..liveness import Liveness
from ..thresholds import Thresholds
from .checks import Check
from .page import Page
from .windows import WINDOW


class Job(NamedTuple):
    """What a rule over steps may consult when it words its findings."""

    history: History
    limits: Thresholds
    is_running: bool


class StepRule(ABC):
    """A rule over the values of all ranks, which it reads a page of steps at a time."""

    alignment: ClassVar[int] = WINDOW  # pages begin at a multiple of this, or where an attempt does

    @abstractmethod
    def advanced(self, page: Page) -> Self: ...

    def restarted(self) -> Self:
        """As it stands before an attempt's first page. The speed of new processes is a new matter."""
        return self

    @abstractmethod
    def findings(self, job: Job) -> list[Finding]: ...

    def checks(self, job: Job) -> list[Check]:
        """What it looks for, and whether the newest attempt let it judge. An all-clear names no more."""
        return []


class Attempt(NamedTuple):
    """What a rule over workers may consult when it judges one attempt."""

    history: History
    live: Liveness | None  # None for an earlier attempt
    found: list[Finding]  # in this attempt, by the rules over steps and by those earlier in the list
    limits: Thresholds


class WorkerRule(ABC):
    """A rule over heartbeats and goodbyes. It is advanced for each worker apart."""

    def advanced(self, history: History, limits: Thresholds, stream: Stream, start: int) -> Self:
        """Read `stream.heartbeats` from the index `start` on."""
        return self

    @abstractmethod
    def findings(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Finding]:
        """`workers` has this rule as it stands for each of the attempt's streams, by rank."""

    def checks(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Check]:
        """What it looks for, and whether it had the data to judge. Only the current attempt is asked."""
        return []
