"""Do data-parallel ranks train on the same batches, or every epoch on the same order of them?"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from typing_extensions import Self

from ... import wording
from ...history.stream import Stream
from ...protocol.training import BatchMarks
from ..engine import phrases
from ..engine.checks import Check, check, has_peers
from ..engine.episodes import Evidence
from ..engine.rule import Attempt, WorkerRule
from ..finding import Finding
from .loop_mistakes import is_running, mistakes_of, reached_by


@dataclass(frozen=True)
class SameData(WorkerRule):
    def checks(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Check]:
        if not (has_peers(attempt.history) and any(stream.checks.checked for stream in workers)):
            return []
        least = attempt.limits.same_data_batches
        counts = sorted(len(set(stream.checks.batches.marks)) for stream in workers if stream.checks.batches)
        has_data = len(counts) > 1 and (counts[-2] >= least or is_running(attempt))
        has_enough = has_data and counts[-2] >= least
        return [
            check("shared batches", "same_data", has_data=has_data, has_enough=has_enough, limits=[least])
        ]

    def findings(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Finding]:
        least = attempt.limits.same_data_batches
        found = list(_of_ranks(attempt, [*workers], least))
        for seen in mistakes_of("same_order", attempt, [*workers], least):
            text = (
                f"epochs {'repeat' if seen.evidence.active else 'repeated'} the batches of the one before in "
                f"the same order{seen.when}, as the DistributedSampler is "
                "not told the epoch: call sampler.set_epoch(epoch) before each one"
            )
            found.append(phrases.finding("same_data", seen.evidence, text, ranks=seen.ranks))
        return found


def _of_ranks(attempt: Attempt, streams: list[Stream], least: float) -> Iterator[Finding]:
    """All groups of replicas share one finding, since one loader feeds them all."""
    groups: dict[int, dict[int, BatchMarks]] = defaultdict(dict)
    for stream in streams:
        if (batches := stream.checks.batches) is not None and len(batches.marks) == len(
            batches.steps
        ) >= least:
            groups[batches.group][stream.rank] = batches
    ranks, steps, is_whole_group = [], [], False
    for members in groups.values():
        count = min(len(one.marks) for one in members.values())
        alike = defaultdict(list)
        for rank, batches in members.items():
            alike[tuple(batches.marks[:count])].append(rank)
        # One batch over and over is a benchmark, or a test of whether the model can learn it.
        for same in (same for marks, same in alike.items() if len(same) > 1 and len(set(marks)) >= least):
            ranks += same
            steps = members[same[0]].steps[:count]
            is_whole_group |= len(same) == len(members) and _are_all_in(members, attempt)
    if not ranks:
        return
    last = max(steps[-1], reached_by(streams))
    evidence = Evidence(steps[0], last, {}, active=is_running(attempt))
    checked = f"at each of the first {wording.count(len(steps), 'step')}"
    if is_whole_group:
        text = (
            f"{phrases.ranks(ranks)} got the same batch {checked}, so they repeat each other's work: "
            "split the data with a DistributedSampler, or seed each rank's data differently"
        )
    else:
        text = (
            f"{phrases.ranks(ranks)} each got the same batch as another rank {checked}: unless they share a "
            "sequence on purpose, give the sampler the global rank"
        )
    yield phrases.finding(
        "same_data", evidence, text, severity="warning" if is_whole_group else "info", ranks=ranks
    )


def _are_all_in(members: dict[int, BatchMarks], attempt: Attempt) -> bool:
    """Or else the first two ranks to report could be two that share a sequence."""
    return not is_running(attempt) or len(members) >= next(iter(members.values())).size
