"""Will memory or the disk be full before the job ends?"""

from dataclasses import dataclass
from typing import Self

from ...history.stream import Stream
from ..engine.rule import Attempt, WorkerRule
from ..finding import Finding


@dataclass(frozen=True)
class RunningOut(WorkerRule):
    def findings(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Finding]:
        return []
