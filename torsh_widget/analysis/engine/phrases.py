"""The parts that findings' sentences share."""

from collections.abc import Iterable

from ... import metric_names as names, wording
from ...history.epoch_steps import stated_epoch, steps_in_doubt
from ...history.store import History
from ..finding import Finding, Kind, Severity
from .episodes import Evidence

_MOST_RANKS = 6
_PHASES = {
    "data": "data loading",
    "forward": "the forward pass",
    "backward": "the backward pass",
    "optimizer": "the optimizer",
    "computation": "computation",
    "wait": "communication",
}


def ranks(numbers: Iterable[int]) -> str:
    """Such as 'ranks 0–3, 7', or a count and the first few where the list would be long."""
    numbers = sorted(set(numbers))
    text = wording.rank_list(numbers)
    if text.count(",") < _MOST_RANKS:
        return text
    return f"{wording.rank_list(numbers[:_MOST_RANKS])} and {len(numbers) - _MOST_RANKS:,} more"


def phase(name: str) -> str:
    return _PHASES.get(name, f"the phase {name!r}")


def loss(metric: str) -> str:
    """Such as 'the validation loss'. A loss with no usual name keeps its own."""
    if names.loss_label(metric) == names.LOSS:
        return "the loss"
    label = names.validation_label(metric)
    return f"the {label}" if label in ("validation loss", "test loss") else f"the metric {metric!r}"


def broken_metric(finding: Finding, history: History) -> str | None:
    """The metric that a finding of the kind `non_finite` is about."""
    return next((name for name in history.metrics if f"metric {name!r} became" in finding.message), None)


def as_logged(history: History, metric: str, step: int) -> str | None:
    """The script's own step, where a metric's steps are not plainly the training's."""
    if (own := stated_epoch(history, metric, step)) is not None:
        return f"logged with step={own}"
    if metric in steps_in_doubt(history):
        return f"logged with step={step}, which may count something else, such as epochs"
    return None


def resume(good_step: int, layer_moved_at: int | None = None, logged: str | None = None) -> str:
    """A step's loss comes before its update, so the checkpoint at the last good step's end is too late."""
    if good_step <= 1:
        return "start again"
    step = f"step {good_step:,}" + (f" ({logged})" if logged else "")
    if layer_moved_at is not None and layer_moved_at < good_step:
        return f"the last good loss was at {step}, but resume from before that layer moved"
    return f"resume from a checkpoint before {step}, whose loss was the last good one"


def told_apart(one: float, other: float) -> tuple[str, str]:
    digits = wording.digits_to_tell_apart((one, other))
    return wording.number(one, digits), wording.number(other, digits)


def milliseconds(value: float) -> str:
    return wording.duration(value / 1000)


def when(evidence: Evidence) -> str:
    if evidence.active:
        return f"since step {evidence.first_step:,}"
    if evidence.first_step == evidence.last_step:
        return f"at step {evidence.first_step:,}"
    return f"in steps {evidence.first_step:,}–{evidence.last_step:,}"


def gain(speedup: float | None, how: str, what: str = "the job") -> str:
    if speedup is None:
        return ""
    return f", and {how} {what} would run {speedup:.{1 if speedup >= 1.25 else 2}f}× faster"


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def finding(
    kind: Kind,
    evidence: Evidence,
    text: str,
    *,
    severity: Severity = "warning",
    ranks: Iterable[int] = (),
    phase: str | None = None,
    speedup: float | None = None,
    where: str | None = None,
) -> Finding:
    steps, who = (int(evidence.first_step), int(evidence.last_step)), tuple(sorted(set(ranks)))
    return Finding(kind, severity, who, phase, *steps, speedup, sentence(text), evidence.active, where)
