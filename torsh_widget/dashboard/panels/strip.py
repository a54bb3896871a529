"""The whole run in miniature, and the x axis that all plots share."""

from typing import Any

import numpy as np

from ... import metric_names as names
from ...history.buckets import Columns
from ...history.summaries import envelope
from ...history.summaries.logged import Logged
from ...run.telling import goes_by_its_loss, telling_metrics
from ..against import absence, as_drawn
from ..axis import USUAL_AXES, axis_named
from ..epochs import EVERY_STEP
from ..scene import Scene
from .learning import loss_metric


def why_by_step(scene: Scene) -> str:
    lacking = [view for view in scene.views_as_given if view.axis.lack]
    if not lacking:
        return ""
    if any(view.state.lacks_past for view in lacking):
        return "by step until the history is in"
    lack = lacking[0].axis.lack
    asked = axis_named(scene.choices.x_axis, [view.history for view in scene.views])
    if asked not in USUAL_AXES and not scene.axis.against:
        return f"by step: {absence(scene, asked)}"
    what = "zoom by step" if scene.axis.against else "by step"
    alike = [view.label for view in lacking if view.axis.lack == lack]
    if len(alike) == len(scene.views):
        return f"{what}: {lack}"
    return f"{what}: {lack} in “{alike[0]}”" + (f" and {len(alike) - 1} more" if len(alike) > 1 else "")


def _other_steps(scene: Scene) -> str:
    """Past the first run's end, the window's steps need not be those of the run that is in view."""
    window, lead = scene.choices.window, scene.views[0]
    if window is None or scene.axis.unit == "step" or window[0] <= lead.summaries.span[1]:
        return ""
    for view in scene.views[1:]:
        first, last = max(view.steps[0], view.summaries.span[0]), min(view.steps[1], view.summaries.span[1])
        if first <= last:
            return f"steps {first:,}–{last:,} of “{view.label}”"
    return ""


def _main_metric(scene: Scene) -> str:
    telling = [] if goes_by_its_loss(scene.history) else telling_metrics([scene.views[0].state])
    return next(iter(telling), loss_metric(scene.history) or names.STEP_TIME)


def strip(scene: Scene) -> dict[str, Any]:
    reader, gaps = scene.views[0].summaries, scene.axis.gaps
    quantity = as_drawn(scene.views[0], Logged(_main_metric(scene)))
    curve: Columns = {"step": np.empty(0), "value": np.empty(0)}
    if not scene.is_of_several:  # one run's curve would pass for that of all
        curve = envelope.exact(reader.buckets_apart(quantity, scene.views[0].known_steps, 256, gaps)[0], gaps)
    return {
        "unit": scene.axis.unit,
        "steps": scene.axis.steps,
        "xs": scene.axis.xs,
        "is_guessed": any(view.axis.guessed == EVERY_STEP for view in scene.views),
        "is_continued": scene.axis.is_continued,
        "axis_note": why_by_step(scene) or _other_steps(scene),
        "whole": scene.whole,
        "x": scene.axis.x(curve["step"]),
        "value": curve["value"],
        "attempt": scene.axis.attempt(curve["step"]),
    }
