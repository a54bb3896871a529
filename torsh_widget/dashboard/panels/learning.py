"""Is it learning? The loss, the gradient norms, and any other metric."""

from collections.abc import Callable, Sequence

import numpy as np

from ... import metric_names as names, wording
from ...analysis.finding import OF_THE_LOSS, Kind
from ...history.buckets import Columns, thin
from ...history.epoch_steps import ByTrainingStep, shares_steps, superseded_by_training_step
from ...history.points import FIRST, LAST, Points, combine, resolve
from ...history.restarts import RankAttempt
from ...history.store import History, raw_points
from ...history.summaries.logged import Logged
from ...run.headline import rival_losses
from ...run.telling import goes_by_its_loss
from .. import theme
from ..against import absence, as_drawn, defined_x, with_defined_x
from ..scene import Content, RunView, Scene
from ..source import Source
from .curves import EXACT_BUCKETS, curve_name, draw_by_step, exact_curve, run_styles
from .media import has_media
from .rank_styles import rank_styles, some_ranks_note
from .speed import unmeasured

Finder = Callable[[History], str | None]  # runs may spell a metric differently

NO_LOSS = ("No loss has been logged.", "pub.log(loss=loss)")
_ONLY_MEDIA = ("Only media have been logged: see the Media tab.", "")
_NO_NORMS = ("No norms are measured.", "tw.watch(pub, model, optimizer)")
_MOST_NAMED = 4
_RIVALS_COLOURS = theme.GREEN, theme.PURPLE, theme.RED
_UNITS = {"_ms": "ms", "_mb": "MB", "samples_per_sec": "samples/s"}


def loss_metric(history: History) -> str | None:
    return history.role(names.LOSS)


def validation_metric(history: History) -> str | None:
    return history.role(names.VALIDATION_LOSS)


def loss_metrics(scene: Scene) -> list[str]:
    """What the runs on show call their loss, and then their validation loss."""
    found = (find(view.history) for find in (loss_metric, validation_metric) for view in scene.views)
    return list(dict.fromkeys(filter(None, found)))


def rivals_in_loss_plot(scene: Scene) -> list[str]:
    """A GAN's other losses. Among several runs colours tell the runs apart, so each loss needs a plot."""
    if scene.is_of_several or not goes_by_its_loss(scene.history):
        return []
    x = defined_x(scene, loss_metric(scene.history) or "")
    return [name for name in rival_losses(scene.history) if defined_x(scene, name) == x]


def named(metric: str) -> Finder:
    return lambda history: metric if metric in history.metrics else None


def _plot(
    content: Content,
    scene: Scene,
    main: Finder,
    second: Finder | None,
    kinds: Sequence[str],
    earlier: Sequence[str] = (),
    *,
    is_spare: bool = False,
    main_series: str = "",
    rivals: Sequence[str] = (),
) -> Content:
    """Curves of a main metric, and a dotted second one beside it. `earlier` are its former spellings."""
    found = (find(view.history) for find in (main, second) if find for view in scene.views)
    plotted = list(dict.fromkeys(filter(None, found)))
    scene, remark = with_defined_x(scene, plotted)
    content.note = "; ".join(filter(None, (_unnamed(scene, content.title, plotted), content.note, remark)))
    content.note = "; ".join(filter(None, (content.note, _moved_note(scene, plotted))))
    lead, metric, curves = scene.views[0], main(scene.history), []

    def add(view: RunView, quantity: Logged, label: str, colour: str, dotted: bool = False) -> None:
        curve = exact_curve(scene, view, as_drawn(view, quantity), label, colour, is_spare=is_spare)
        name = curve_name(scene, view, quantity.metric, _whose(view, quantity))
        series = _second_series(quantity.metric) if dotted else main_series
        series = quantity.metric if quantity.metric in (*earlier, *rivals) else series
        curves.append(curve._replace(name=name, dotted=dotted, series=series))

    for view, label, colour in run_styles(scene, "" if metric == content.title else metric or ""):
        if (name := main(view.history)) is not None:
            add(view, Logged(name), label, colour)
        if second is not None and (name := second(view.history)) is not None:
            style = ("", colour) if scene.is_of_several else (name, theme.ORANGE)
            add(view, Logged(name), *style, dotted=True)
    for name in earlier:
        add(lead, Logged(name), name, lead.colour)
    for name, colour in zip(rivals, _RIVALS_COLOURS, strict=False):
        add(lead, Logged(name), name, colour)
    if metric is not None:
        for rank, label, colour in rank_styles(scene):
            add(lead, Logged(metric, rank), label, colour)
        content.note = "; ".join(filter(None, (content.note, some_ranks_note(scene))))
    draw_by_step(content, scene, curves, kinds, from_zero=False, band=metric is not None, unit=_unit(metric))
    if metric is not None and scene.choices.superseded:
        content.sources["superseded"] = _superseded(lead, metric)
        content.source = Source(
            "superseded", lead.key, lead.label, metric, meaning="superseded", against=lead.axis.own_x
        )
    return content


def _unnamed(scene: Scene, title: str, metrics: list[str]) -> str:
    """The legend of several runs names the runs, so the note names the metrics that the title does not."""
    if not scene.is_of_several or set(metrics) <= {title, title.lower(), names.NORM_BEFORE, names.NORM_AFTER}:
        return ""
    more = len(metrics) - _MOST_NAMED
    return ", ".join(metrics[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _moved_note(scene: Scene, metrics: list[str]) -> str:
    moved = [(view, name) for view in scene.views for name in metrics if _is_moved(view, name)]
    if not moved:
        return ""
    which = list(dict.fromkeys(name for _, name in moved))
    note = ("" if which == metrics else f"{wording.joined(which, 'and')} ") + "placed where logged"
    is_partial = any(shares_steps(view.history, name) for view, name in moved)
    return note + (", and of several after one step the last" if is_partial else "")


def _is_moved(view: RunView, metric: str) -> bool:
    return isinstance(as_drawn(view, Logged(metric)), ByTrainingStep)


def _second_series(metric: str) -> str:
    if metric == names.NORM_AFTER:
        return "synced"
    return "test" if names.validation_label(metric) == "test loss" else "validation"


def _whose(view: RunView, quantity: Logged) -> str:
    if quantity.rank is not None:
        return f"rank {quantity.rank}"
    ranks = view.history.spans(quantity.metric)
    if len(ranks) > 1:
        return "sum over ranks" if quantity.metric in names.SUMMED_OVER_RANKS else "mean over ranks"
    return wording.rank_list(ranks) if ranks and len(view.history.ranks) > 1 else ""


def _unit(metric: str | None) -> str:
    return next((unit for ending, unit in _UNITS.items() if metric and metric.endswith(ending)), "")


def superseded_attempts(view: RunView, metric: str, most: int = LAST) -> dict[int, Columns]:
    """Each earlier attempt's replaced values, thinned to `most`."""
    (first, last), axis, history = view.steps, view.axis, view.history
    by_attempt: dict[int, list[Points]] = {}
    attempts: dict[int, list[RankAttempt]] = {}
    for rank in history.ranks:
        for attempt in history.attempts(rank):
            if _is_moved(view, metric):
                points = superseded_by_training_step(history, attempt, metric)
                points = points.take((first <= points.steps) & (points.steps <= last))
            else:
                points = resolve(raw_points(attempt, metric, max(first, attempt.superseded_from), last))
            attempts.setdefault(history.attempt_number(attempt.stream), []).append(attempt)
            if len(points.steps):
                by_attempt.setdefault(history.attempt_number(attempt.stream), []).append(points)
    curves = {}
    for number, of_ranks in by_attempt.items():
        ranks, clock = combine(of_ranks), of_ranks[0]
        steps, values, _ = thin(ranks.sum if metric in names.SUMMED_OVER_RANKS else ranks.mean, most)
        # The axis has these steps at the times of the attempt that replaced them.
        x = axis.x(steps) if axis.origin is None else np.interp(steps, clock.steps, clock.times) - axis.origin
        x = axis.against.in_attempt(attempts[number], steps) if axis.against else x
        if (has_x := np.isfinite(x)).any():
            curves[number] = {"x": x[has_x], "step": steps[has_x], "value": values[has_x]}
    return curves


def _superseded(view: RunView, metric: str) -> Columns:
    """As one line, with a gap between attempts."""
    parts = [np.empty((3, 0))]
    for curve in superseded_attempts(view, metric, 2 * EXACT_BUCKETS).values():
        x, steps, values = curve["x"], curve["step"], curve["value"]
        parts += [np.array([x, steps, values]), np.array([[x[-1]], [steps[-1]], [np.nan]])]
    return dict(zip(("x", "step", "value"), np.hstack(parts), strict=True))


def _over_ranks(scene: Scene, metric: str = "") -> str:
    if not scene.has_several_ranks:
        return ""
    if metric in names.SUMMED_OVER_RANKS:
        return "sum over ranks"
    return "mean and range over ranks" if len(scene.views) == 1 else "mean over ranks"


def _earlier_losses(scene: Scene) -> list[str]:
    """What earlier attempts called the loss, where their steps are still part of the run."""
    history = scene.history
    spellings = dict.fromkeys(history.role(names.LOSS, step) for step in (FIRST, *history.restart_steps()))
    return [name for name in spellings if name and name != loss_metric(history) and history.span(name)]


def loss(scene: Scene) -> Content:
    if not loss_metrics(scene):
        has_only_media = has_media(scene) and not any(view.history.metrics for view in scene.views)
        return Content("Loss", empty=_ONLY_MEDIA if has_only_media else NO_LOSS)
    content = Content("Loss", note=_over_ranks(scene))
    marked, earlier = (*OF_THE_LOSS, "loss_spike", "crash"), _earlier_losses(scene)
    rivals = [name for name in rivals_in_loss_plot(scene) if name not in earlier]
    return _plot(
        content, scene, loss_metric, validation_metric, marked, earlier, main_series="training", rivals=rivals
    )


def norms(scene: Scene) -> Content:
    def local(history: History) -> str | None:
        return named(names.NORM_BEFORE)(history) or history.role(names.GRADIENT_NORM)

    synchronised = named(names.NORM_AFTER)
    if not any(local(view.history) or synchronised(view.history) for view in scene.views):
        return Content("Gradient norm", empty=unmeasured(scene, _NO_NORMS))
    content = Content("Gradient norm")
    _plot(
        content, scene, local, synchronised, ("gradient_outlier", "desync", "divergence"), main_series="local"
    )
    short = {names.NORM_BEFORE: "local", names.NORM_AFTER: "synced"}
    content.legend = [(short.get(label, label), colour) for label, colour in content.legend]
    return content


def metric(name: str, scene: Scene, *, is_shown: bool = False) -> Content:
    """One metric's plot. In a report, one that is not shown is there in case it is picked."""
    if not any(name in view.history.metrics for view in scene.views):
        return Content(name, empty=(absence(scene, name), ""))
    content = Content(name, note=_over_ranks(scene, name))
    is_spare = not is_shown and name not in (*scene.choices.metrics, loss_metric(scene.history))
    return _plot(content, scene, named(name), None, _kinds_about(name, scene), is_spare=is_spare)


def _kinds_about(metric: str, scene: Scene) -> tuple[Kind, ...]:
    """The findings to mark on a metric's own plot."""
    histories = [view.history for view in scene.views]
    if any(metric == history.role(names.LEARNING_RATE) for history in histories):
        return "learning_rate", "divergence"
    is_loss = any(metric in (loss_metric(history), validation_metric(history)) for history in histories)
    return OF_THE_LOSS if is_loss else ()
