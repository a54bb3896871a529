"""Has a watch met a NaN that no metric shows, as when the loss is logged rarely or not at all?"""

from dataclasses import dataclass

from typing_extensions import Self

from ...history.stream import Stream
from ..engine import phrases
from ..engine.episodes import Evidence
from ..engine.rule import Attempt, WorkerRule
from ..finding import Finding, Severity
from ..nan_origin import origin_among
from .loop_mistakes import is_running, reached_by


@dataclass(frozen=True)
class UnloggedNan(WorkerRule):
    def findings(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Finding]:
        if attempt.live is None:  # a restart takes with it what was found of the steps that it replaces
            return []
        told = [
            (one.first_step or 0, one.last_step or 0) for one in attempt.found if one.kind == "non_finite"
        ]
        over_at: dict[int, int | None] = {}
        for stream in workers:
            for one in stream.checks.nan_origins:
                if not any(first <= one.step <= last for first, last in told):
                    over_at[one.step] = one.over_at
        # The first, and one that has not ended. Those between would say the same again.
        steps = {*sorted(over_at)[:1], *(step for step, end in over_at.items() if end is None)}
        found = []
        for step in sorted(steps)[:2]:
            if (origin := origin_among([*workers], step)) is None:
                continue
            end, reached = over_at[step], reached_by([*workers])
            last = max(step, reached if end is None else end - 2)
            evidence = Evidence(origin.step, last, {}, active=end is None and is_running(attempt))
            what = "a gradient" if origin.phase == "backward" else "the model's result"
            text = (
                f"{what} was NaN or infinite {phrases.when(evidence)}, though no logged metric shows it; "
                f"{origin.told(origin.step, ())}: {origin.advice or 'check the batch at that step'}"
            )
            severity: Severity = "error" if end is None else "info"
            found.append(
                phrases.finding(
                    "non_finite",
                    evidence,
                    text,
                    severity=severity,
                    ranks=origin.ranks,
                    phase=origin.phase,
                    where=origin.where,
                )
            )
        return found
