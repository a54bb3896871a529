"""The figures at the top of a run's summary: those that were asked for, or else the most telling."""

import math
from collections.abc import Sequence

from .. import metric_names as names, wording
from ..analysis.contests import contest_losses
from ..analysis.figures import Figures
from ..analysis.progress import is_much_between_steps
from ..analysis.results import main_results, own_metrics
from ..history.points import LAST
from ..history.store import History
from ..history.summaries.logged import Logged
from ..history.training_clock import current_span
from .state import RunState
from .summed_ranks import figure_shortfall
from .telling import goes_by_its_loss, not_logged, telling_metrics

ROOM = 6  # figures in a row of the header
_MOST_UNASKED = 4
_PREFIXES = ((1e12, "T"), (1e9, "B"))  # as on the axes
NOT_LOGGED = "not logged"


def headline_figures(
    state: RunState, now: Figures, step: int | None, headline: Sequence[str], room: int
) -> dict[str, str]:
    """Labels and values. The job's speed takes the room that the chosen metrics leave."""
    history, speed = state.history, speed_figures(now, state, step)
    if headline:
        figures = {name: newest_text(state, name, step) for name in headline}
        return figures | dict(list(speed.items())[: max(room - len(figures), 0)])
    if goes_by_its_loss(history):
        figures = _losses(now, history, step)
        rivals = rival_losses(history)[: max(room - len(figures) - len(speed), 1)]
        figures |= {name: newest_text(state, name, step) for name in rivals}
        if len(figures) + len(speed) < room:
            figures |= {name: newest_text(state, name, step) for name in main_results(history)[:1]}
        return figures | speed
    unasked = usual_headline(state)[: room - len(speed)]
    return {name: newest_text(state, name, step) for name in unasked} | speed


def usual_headline(state: RunState) -> list[str]:
    if goes_by_its_loss(state.history):
        losses = filter(None, map(state.history.role, (names.LOSS, names.VALIDATION_LOSS)))
        return [*losses, *rival_losses(state.history), *main_results(state.history)[:1]]
    return telling_metrics([state])[:_MOST_UNASKED]


def rival_losses(history: History) -> tuple[str, ...]:
    """One loss of a GAN says nothing without the others."""
    loss = history.role(names.LOSS)
    return contest_losses(loss, own_metrics(history))[1:_MOST_UNASKED] if loss else ()


def newest_text(state: RunState, name: str, step: int | None = None) -> str:
    """A metric's newest value up to a step, as `Run.series` has it, or else a final figure of that name."""
    history = state.history
    if name not in history.metrics:
        if name not in state.summary:
            return "–" if state.lacks_past else NOT_LOGGED
        value = state.summary[name] if step is None else None
        if isinstance(value, float) or (type(value) is int and 10 <= abs(value) < 1e15):
            return _figure(name, float(value))
        return "–" if value is None else str(value)
    span = current_span(history, name, LAST if step is None else step)
    if span is None or span[1] < history.known_from:
        return "–"
    return _figure(name, float(Logged(name).read(history, span[1], span[1]).mean.values[0]))


def _figure(name: str, value: float) -> str:
    """A count is whole, and from a billion on it has a prefix. A loss of that size is no count."""
    rounded = abs(float(f"{value:.3g}"))
    if abs(value) >= 1e9 and rounded < 1e15 and not names.is_loss(name):
        size, prefix = next(one for one in _PREFIXES if rounded >= one[0])
        return f"{value / size:#.3g}".rstrip(".") + prefix
    is_count = math.isfinite(value) and value.is_integer() and 10 <= abs(value) < 1e9
    return f"{value:,.0f}" if is_count else wording.number(value)


def unknown_names(state: RunState, headline: Sequence[str]) -> list[str]:
    """A sentence for each of these names that the run does not have."""
    known, may_come = {*state.history.metrics, *state.summary}, not state.liveness().has_ended
    if state.lacks_past or not known:
        return []
    return [not_logged(name, known, may_come=may_come) for name in headline if name not in known]


def _losses(now: Figures, history: History, step: int | None) -> dict[str, str]:
    figures = {}
    if now.loss is not None:
        metric = history.role(names.LOSS, LAST if step is None else step)
        figures[names.loss_label(metric)] = wording.number(now.loss)
    if now.validation_loss is not None:
        label = names.validation_label(history.role(names.VALIDATION_LOSS) or "val_loss")
        figures[label.replace("validation loss", "val loss")] = wording.number(now.validation_loss)
    return figures


def rate_scope(state: RunState) -> str:
    """What follows a rate's unit where it is far above the rate by the clock."""

    def scope() -> str:
        is_far = is_much_between_steps(state.history, state.progress().figures.step_ms)
        return " within steps" if is_far else ""

    return state.once("rate scope", scope)


def speed_figures(now: Figures, state: RunState, step: int | None) -> dict[str, str]:
    figures, scope = {}, rate_scope(state)
    if now.samples_per_second is not None:
        some = figure_shortfall(state.history, now, step)
        figures[f"samples/s{scope}" + (some and f", {some}")] = wording.number(now.samples_per_second)
    elif now.step_ms:
        figures[f"steps/s{scope}"] = wording.number(1000 / now.step_ms)
    if now.step_ms is not None:
        figures["step time"] = wording.duration(now.step_ms / 1000)
    if now.balance is not None:
        figures["balance"] = wording.percent(now.balance)
    return figures
