"""One cause gives one finding: those that follow from another are left out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ... import metric_names as names
from ...history.epoch_steps import span_by_training_step
from ...history.store import History
from ..finding import SEVERITIES, Finding, Kind, Severity
from ..thresholds import Thresholds
from . import stalls

_NEAR = 10  # logged losses

Relation = Callable[[Finding, Finding, int], bool]  # of a cause, an effect, and how many steps are near


def covers(cause: Finding, effect: Finding, near: int) -> bool:
    """The effect ends during the cause, or near it. One that goes on without the cause is told by itself."""
    return (cause.first_step or 0) - near <= (effect.last_step or 0) <= (cause.last_step or 0) + near


def precedes(cause: Finding, effect: Finding, near: int) -> bool:
    """As `covers`, and the effect did not begin well before the cause."""
    return covers(cause, effect, near) and (cause.first_step or 0) - near <= (effect.first_step or 0)


def runs_into(cause: Finding, effect: Finding, near: int) -> bool:
    """The effect lasts up to the step before the cause, which tells of it. An earlier spike does not."""
    return covers(cause, effect, near) and (cause.first_step or 0) - near // _NEAR <= (effect.last_step or 0)


def is_note_on(cause: Finding, effect: Finding, near: int) -> bool:
    return effect.severity == "info" and precedes(cause, effect, near)


def begins_with(cause: Finding, effect: Finding, near: int) -> bool:
    """As `covers`, and the two began together."""
    return covers(cause, effect, near) and abs((cause.first_step or 0) - (effect.first_step or 0)) <= near


def overlaps(cause: Finding, effect: Finding, near: int) -> bool:
    """As `covers`, but rare stalls may be far apart, so the effect can outlast the last of them."""
    first, last = cause.first_step or 0, cause.last_step or 0
    return first - near <= (effect.last_step or 0) and (effect.first_step or 0) <= last + near


class Cause(NamedTuple):
    kind: Kind
    explains: tuple[Kind, ...]
    when: Relation = covers
    least: Severity = "warning"  # a milder finding explains nothing
    if_also: Callable[[History, Finding, Thresholds], bool] | None = None  # what the steps must show


CAUSES = (
    Cause("non_finite", ("divergence", "loss_spike"), runs_into, least="error"),
    Cause("divergence", ("loss_spike",), precedes),
    Cause("divergence", ("non_finite",), is_note_on),
    Cause("divergence", ("not_learning", "overfitting")),
    Cause("stage_imbalance", ("slowdown",), begins_with, least="info"),
    Cause(
        "pauses",
        ("straggler", "imbalance", "input_bound", "slowdown"),
        overlaps,
        least="info",
        if_also=stalls.account_for,
    ),
    Cause("learning_rate", ("not_learning",)),
    Cause("overfitting", ("not_learning",)),
    Cause("stale_gradients", ("divergence", "loss_spike", "not_learning"), precedes),
    Cause("untrained_parameters", ("not_learning",)),
)


def explained(
    findings: Sequence[Finding], causes: Sequence[Finding], history: History, limits: Thresholds
) -> list[bool]:
    """For each finding, whether one of the `causes` explains it. No two may explain each other."""
    flags = [False] * len(findings)
    for rule in CAUSES:
        grave = SEVERITIES[SEVERITIES.index(rule.least) :]
        effects = [place for place, one in enumerate(findings) if one.kind in rule.explains]
        for cause in causes if effects else ():
            if cause.kind == rule.kind and cause.severity in grave:
                near = _NEAR * _logging_gap(history, cause.first_step or 0)
                for place in effects:
                    if not flags[place] and rule.when(cause, findings[place], near):
                        flags[place] = rule.if_also is None or rule.if_also(history, findings[place], limits)
    return flags


def _logging_gap(history: History, step: int) -> int:
    """How many steps lay between the two losses up to a step."""
    metric = history.role(names.LOSS, step) or history.role(names.VALIDATION_LOSS, step)
    last = span_by_training_step(history, metric, step)
    earlier = last and span_by_training_step(history, metric, last[1] - 1)
    return last[1] - earlier[1] if last and earlier else 1
