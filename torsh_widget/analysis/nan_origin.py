"""Where a NaN began, from what the ranks' watches traced."""

from collections.abc import Sequence
from typing import NamedTuple

from .. import wording
from ..history.layers import holder_of
from ..history.store import History
from ..history.stream import Stream
from ..protocol.training import NanOrigin

_MOST_NAMES = 3


class Origin(NamedTuple):
    step: int
    ranks: list[int]  # empty unless some ranks are known to have had it first
    phase: str
    where: str | None
    clause: str  # such as "it began in …"
    advice: str | None

    def told(self, step: int, ranks: Sequence[int]) -> str:
        """For a sentence that has given this step and these ranks."""
        when = f"at step {self.step:,} " if self.step != step else ""
        who = f"on {wording.rank_list(self.ranks)} " if self.ranks and self.ranks != list(ranks) else ""
        return when + who + self.clause


def nan_origin(history: History, first: int, last: int) -> Origin | None:
    """Of the NaN that a metric showed over these steps, or of the last if it came and went."""
    parts = (part for part in history.attempt_index.attempts if part.rank == part.stream.rank)
    streams = [
        part.stream for part in parts if (part.stream.plan.first_step or 0) <= first < part.superseded_from
    ]
    return origin_among(streams, last) or origin_among(streams, first)


def origin_among(streams: Sequence[Stream], step: int) -> Origin | None:
    watched = {stream.rank for stream in streams if stream.checks.steps}
    found = [
        (origin, stream.rank)
        for stream in streams
        for origin in stream.checks.nan_origins
        if origin.step <= step and (origin.over_at is None or step < origin.over_at)
    ]
    if not found:
        return None
    # Averaging gives the other ranks a NaN in their backward, whichever pass it began in.
    first = min(
        (origin for origin, _ in found),
        key=lambda origin: (origin.step, origin.source == "backward", origin.detail == "reached"),
    )
    ranks = sorted(
        rank for origin, rank in found if (origin.step, origin.source) == (first.step, first.source)
    )
    is_known = len(ranks) < len(watched)
    phase = "data" if first.source == "input" else first.source
    return Origin(first.step, ranks if is_known else [], phase, holder_of(first.modules), *_in_words(first))


def _in_words(origin: NanOrigin) -> tuple[str, str | None]:
    during = f"the {origin.source} pass"
    operation = f" ({origin.operation})" if origin.operation else ""
    guard = "guard that operation against zero, negative or huge values"
    if origin.source == "input":
        return "the model's input already held it", "check that batch and its preprocessing"
    if origin.detail == "no wait":
        return f"it began in {during} (a run with TORSH_WIDGET_TRACE_NAN=1 finds the module)", None
    if origin.detail == "compiled":
        return f"it began in {during} of compiled code (a run without torch.compile finds the module)", None
    if origin.detail == "scripted":
        return f"it began in {during} of TorchScript code, or came with that code's input", None
    if origin.detail == "checkpointed":
        return f"it began in {during} of a part under reentrant checkpointing", None
    if origin.detail == "target":
        return "the loss was given it by a target or a weighting", "check that batch's labels"
    if origin.detail == "loss":
        return f"it began in {during} of the loss{operation}, outside the model", guard
    if not origin.modules:
        return f"it began in {during}", None
    if origin.detail == "between":
        before, after = origin.modules[0], origin.modules[-1]
        sides = [f"{side} {name!r}" for side, name in (("after", before), ("before", after)) if name]
        return f"it began in {during}{operation}{' ' if sides else ''}{' and '.join(sides)}", guard
    place = _place(origin.modules)
    if origin.detail == "weights":
        return (
            f"the weights of {place} already held it",
            "check the gradient and the update of the step before",
        )
    if origin.detail == "constant":
        return (
            f"it reached {place} from a buffer or a part that has no gradient",
            "check what feeds that module",
        )
    if origin.detail == "reached":
        return f"it began in {during}, where it first reached {place}", "check what uses that module's output"
    return f"it began in {during} of {place}{operation}", guard


def _place(modules: list[str]) -> str:
    names = [repr(name) if name else "the model's own code" for name in modules]
    if len(names) > _MOST_NAMES:
        return f"one of the modules from {names[0]} to {names[-1]}"
    return wording.joined(names, "or")
