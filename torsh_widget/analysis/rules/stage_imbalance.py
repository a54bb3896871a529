"""Is one stage of a pipeline too long?"""

from dataclasses import dataclass
from typing import Self

from ..engine.page import Page
from ..engine.rule import Job, StepRule
from ..finding import Finding


@dataclass(frozen=True)
class StageImbalance(StepRule):
    def advanced(self, page: Page) -> Self:
        return self

    def findings(self, job: Job) -> list[Finding]:
        return []
