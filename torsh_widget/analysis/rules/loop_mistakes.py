"""Does the loop forget to clear its gradients, to leave `eval()`, or to train a part of the model?

A watch sees these in the job. The rules judge whether they have lasted, and put them into words.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from typing_extensions import Self

from ... import wording
from ...history.stream import Stream
from ...protocol.training import Mistake
from ..engine import phrases
from ..engine.checks import Check, check
from ..engine.episodes import Evidence
from ..engine.rule import Attempt, WorkerRule
from ..finding import Finding, Kind, Severity

_MOST_NAMES = 3
# While the job runs, a module with no gradient may yet get one: a head that starts late, or an idle expert.
_PATIENCE = {"no gradient": 5, "idle": 50}
_UNTRAINED = {
    "no optimizer": (
        "in no optimizer",
        "make the optimizer after the model is complete, or set requires_grad=False if that is meant",
    ),
    "unregistered": (
        "in a plain list or dict, which model.parameters() leaves out",
        "use nn.ModuleList or nn.ModuleDict",
    ),
    "cleared": (
        "left with no gradient at optimizer.step()",
        "call zero_grad() before backward(), not between it and step()",
    ),
    "no gradient": (
        "never given a gradient",
        "look for a detach(), a no_grad() or an unused output, or set requires_grad=False if that is meant",
    ),
    "idle": ("never given a gradient", "check that the router or the loop ever chooses it"),
}


class Seen(NamedTuple):
    """One mistake, on all the ranks that made it."""

    mistake: Mistake  # as the rank that saw most of it tells it
    ranks: list[int]  # empty if all that could tell made it
    evidence: Evidence

    @property
    def when(self) -> str:
        ranks = f" on {phrases.ranks(self.ranks)}" if self.ranks else ""
        return f"{ranks}{' at times' if self.mistake.has_gaps else ''} {phrases.when(self.evidence)}"


def mistakes_of(kind: str, attempt: Attempt, streams: Sequence[Stream], least: float) -> Iterator[Seen]:
    """Those of a kind that were made at `least` steps or more."""
    alike: dict[object, list[tuple[Stream, Mistake]]] = defaultdict(list)
    for stream in streams:
        for mistake in stream.checks.mistakes:
            if mistake.kind == kind and mistake.steps >= least:
                alike[mistake.detail, tuple(mistake.modules)].append((stream, mistake))
    watched = sum(1 for stream in streams if stream.checks.steps)
    for group in alike.values():
        stream, main = max(group, key=lambda one: one[1].steps)
        first, last = min(one.first_step for _, one in group), main.last_step
        is_active = main.goes_on and is_running(attempt)
        if main.goes_on:  # the job tells its extent only now and then, and may have been killed since
            span = attempt.history.spans().get(stream.rank) if is_active else None
            last = max(last, span[1] if span else reached_by([stream]))
        ranks = [stream.rank for stream, _ in group] if len(group) < watched else []
        yield Seen(main, ranks, Evidence(first, last, {}, active=is_active))


def is_running(attempt: Attempt) -> bool:
    return attempt.live is not None and not attempt.live.has_ended


def reached_by(streams: Sequence[Stream]) -> int:
    """The furthest step that their heartbeats tell of."""
    return max((stream.heartbeat.step or 0 for stream in streams if stream.heartbeat), default=0)


def _coverage(subject: str, kind: Kind, streams: Sequence[Stream], least: float) -> list[Check]:
    """Without a watch, the kinds share one short mention."""
    steps = [stream.checks.steps for stream in streams if kind in stream.checks.checked]
    if not steps and least < math.inf:
        return [check("mistakes in the loop", has_data=False)]
    return [check(subject, kind, has_data=True, has_enough=max(steps, default=0) >= least, limits=[least])]


def _named(mistake: Mistake) -> str:
    shown = [repr(name) for name in mistake.modules[:_MOST_NAMES]]
    if rest := len(mistake.modules) + mistake.more_modules - len(shown):
        shown.append(f"{rest:,} more")
    return wording.joined(shown, "and") if shown else "the model"


@dataclass(frozen=True)
class StaleGradients(WorkerRule):
    def checks(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Check]:
        return _coverage("stale gradients", "stale_gradients", [*workers], attempt.limits.stale_steps)

    def findings(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Finding]:
        return [
            phrases.finding(
                "stale_gradients",
                seen.evidence,
                f"gradients {'are' if seen.evidence.active else 'were'} not cleared between updates"
                f"{seen.when}, so each update also applies earlier batches' "
                "again: call optimizer.zero_grad() after every optimizer.step()",
                ranks=seen.ranks,
            )
            for seen in mistakes_of("stale_gradients", attempt, [*workers], attempt.limits.stale_steps)
        ]


@dataclass(frozen=True)
class EvalMode(WorkerRule):
    def checks(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Check]:
        return _coverage("eval mode", "eval_mode", [*workers], attempt.limits.eval_mode_steps)

    def findings(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Finding]:
        found = []
        for seen in mistakes_of("eval_mode", attempt, [*workers], attempt.limits.eval_mode_steps):
            mistake, evidence = seen.mistake, seen.evidence
            text = (
                f"the model {'trains' if evidence.active else 'trained'} with {mistake.detail} left in eval()"
                f"{seen.when} ({_named(mistake)}): call model.train() before training and after "
                "each validation"
            )
            where = next(iter(mistake.modules), None)
            found.append(phrases.finding("eval_mode", evidence, text, ranks=seen.ranks, where=where))
        return found


@dataclass(frozen=True)
class UntrainedParameters(WorkerRule):
    def checks(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Check]:
        return _coverage(
            "untrained layers", "untrained_parameters", [*workers], attempt.limits.untrained_steps
        )

    def findings(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Finding]:
        least, found = attempt.limits.untrained_steps, []
        has_finished = all(stream.has_finished for stream in workers)
        for seen in mistakes_of("untrained_parameters", attempt, [*workers], least):
            mistake, evidence = seen.mistake, seen.evidence
            if (of_all := _of_the_whole_model(seen, has_finished)) is not None:
                found.append(phrases.finding("untrained_parameters", evidence, of_all, ranks=seen.ranks))
            if mistake.detail not in _UNTRAINED:  # or it is a later release's
                continue
            reason, advice = _UNTRAINED[mistake.detail]
            is_sure = has_finished or mistake.steps >= least * _PATIENCE.get(mistake.detail, 1)
            severity: Severity = "warning" if is_sure else "info"
            text = (
                f"the {wording.count(mistake.parameters, 'parameter')} of {_named(mistake)} "
                f"{'stay' if evidence.active else 'stayed'} unchanged{seen.when}, "
                f"being {reason}: {advice}"
            )
            where = next(iter(mistake.modules), None)
            found.append(
                phrases.finding(
                    "untrained_parameters", evidence, text, severity=severity, ranks=seen.ranks, where=where
                )
            )
        return found


def _of_the_whole_model(seen: Seen, has_finished: bool) -> str | None:
    if seen.mistake.detail == "zeroed":
        what = f"gradients {'are' if seen.evidence.active else 'were'} zeroed before the update{seen.when}"
        return f"{what}, so it learns nothing from them: {_UNTRAINED['cleared'][1]}"
    if seen.mistake.detail == "no backward":
        what = f"the optimizer {'steps' if seen.evidence.active else 'stepped'} with no gradients{seen.when}"
        return f"{what}, and changed no weight: call loss.backward() before optimizer.step()"
    if seen.mistake.detail == "no step" or (seen.mistake.detail == "no step at the end" and has_finished):
        return (
            f"{seen.mistake.steps:,} backward passes led to no optimizer step and changed no weight, "
            f"so they all count as step {seen.mistake.first_step:,}: call optimizer.step() after backward()"
        )
    return None
