"""Plots against a metric: which one the job asked for, and what such a plot must say of its x."""

import copy

import numpy as np

from .. import metric_names as names, wording
from ..history.epoch_steps import ByTrainingStep, counts_epochs
from ..history.summaries.logged import Logged
from ..run.telling import not_logged
from .axis import USUAL_AXES, against_metric, axis_named, make_axis
from .epochs import EVERY_STEP
from .metric_x import MetricX
from .scene import Content, RunView, Scene

_MOST_RUNS_NAMED = 2


def absence(scene: Scene, metric: str) -> str:
    """That no run on show has this metric, with the names that are near it."""
    metrics = {name for view in scene.views for name in view.history.metrics}
    may_come = not scene.is_report and not all(view.state.liveness().has_ended for view in scene.views)
    return not_logged(metric, metrics, may_come=may_come)


def as_drawn(view: RunView, logged: Logged) -> Logged:
    """A metric that counts epochs lies at the training's steps, unless its x counts epochs too."""
    by_epoch, x = counts_epochs(view.history), view.axis.against
    is_moved = logged.metric in by_epoch and not (x and x.metric in by_epoch)
    return ByTrainingStep(logged.metric, logged.rank) if is_moved else logged


def defined_x(scene: Scene, metric: str) -> str | None:
    """The x that the job gave a metric. An axis that the viewer has chosen goes before it."""
    x = next(filter(None, (view.state.x_metric(metric) for view in scene.views)), None)
    if x is None or scene.choices.x_axis != "step":
        return None
    x = axis_named(x, [view.history for view in scene.views])
    return None if x in ("step", metric) else x


def _metric_of(x: str) -> str:
    return names.EPOCH if x == names.LOGGED_EPOCH else x


def view_against(scene: Scene, view: RunView, metric: str | None) -> RunView:
    """The run with its curves at a metric's values or on a usual axis, or with None as it is."""
    if metric is None or view.axis.own_x == metric:
        return view
    how = _metric_of(metric), scene.choices.window, scene.detail
    if metric in USUAL_AXES:
        axis = view.state.once(("axis", *how), lambda: make_axis(view.summaries, *how))
        return view._replace(axis=axis._replace(is_own=not axis.lack))
    return view._replace(
        axis=view.state.once(("against", *how), lambda: against_metric(view.summaries, *how))
    )


def with_defined_x(scene: Scene, metrics: list[str]) -> tuple[Scene, str]:
    """The scene in which to plot these metrics together, and a note if that is not as the job defined."""
    if (defined := {defined_x(scene, metric) for metric in metrics}) <= {None}:
        return scene, ""
    if len(defined) > 1 or (x := defined.pop()) is None:
        return scene, "by step, as their own x axes differ"
    if x not in USUAL_AXES and not any(_metric_of(x) in view.history.metrics for view in scene.views):
        return scene, f"by step: {absence(scene, _metric_of(x))}"
    views = {view.key: view_against(scene, view, x) for view in scene.views}
    if lacking := next((view for view in views.values() if view.axis.lack), None):
        whose = f" in “{lacking.label}”" if scene.is_of_several else ""
        return scene, f"by step: {lacking.axis.lack}{whose}"
    turned = copy.copy(scene)
    turned.views = list(views.values())
    turned.views_as_given = [views[view.key] for view in scene.views_as_given]
    turned.axis = turned.views[0].axis
    return turned, ""


def describe_x(content: Content, scene: Scene) -> None:
    """Names the x of a line plot, and says what it could not place."""
    content.data["axis"] = "step" if scene.axis.is_own else scene.axis.unit
    if scene.axis.is_own:
        content.data["own_x"] = unit = scene.axis.unit
        is_guessed = any(view.axis.guessed == EVERY_STEP for view in scene.views)
        content.note = "; ".join(filter(None, (content.note, f"against {'≈' if is_guessed else ''}{unit}")))
    if (against := scene.axis.against) is None:
        return
    curves, name = content.data["curves"], against.metric
    unplaced = [curve.pop("unplaced") for curve in curves]
    xs = [(view, x) for view in scene.views if (x := view.axis.against)]
    notes, caveats = [], []
    if scene.axis.unit == "step":
        content.data["own_x"] = name
        content.data["x_turns"] = any((np.diff(curve["x"]) < 0).any() for curve in curves)
        notes.append(f"against {name}")
    if lacking := [f"“{view.label}”" for view, x in xs if x.span is None]:
        is_few = len(lacking) <= _MOST_RUNS_NAMED
        notes.append(f"no {name} in {wording.joined(lacking, 'or') if is_few else f'{len(lacking)} runs'}")
    if any("is_guess" in curve for curve in curves):
        how = "interpolated" if all(x.is_rising for _, x in xs) else "estimated"
        caveats.append(f"some {name} {how}")
    if any(x.differs_by_rank for _, x in xs):
        caveats.append(f"{name} is the mean over ranks")
    if not lacking and any(len(steps) and not _await_their_x(steps, xs) for steps in unplaced):
        has_points = any(len(curve["x"]) for curve in curves)
        (caveats if has_points else notes).append(f"points with no {name} are left out")
    content.note = "; ".join(filter(None, (content.note, *notes)))
    content.data["caveats"] = [*content.data.get("caveats", ()), *caveats]


def _await_their_x(steps: np.ndarray, xs: list[tuple[RunView, MetricX]]) -> bool:
    """The newest points of a live run get their x in a moment, and a remark on them would flicker."""
    return any(
        x.span and x.span[1] < steps[0] and steps[-1] <= x.span[1] + x.slack
        for view, x in xs
        if not view.state.liveness().has_ended
    )
