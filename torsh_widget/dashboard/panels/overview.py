"""What is on the Overview: the plots that were asked for, or else those that tell most about this job.

`static/overview.js` puts them in order and joins the metrics of one plot, so that it can with no kernel.
"""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import Any

from ... import metric_names as names
from ...analysis import timing
from ...analysis.results import main_results
from ...run import headline
from ...run.summary import summarise
from ...run.telling import goes_by_its_loss, telling_metrics
from .. import theme
from ..against import absence, defined_x
from ..scene import Content, Panel, Scene
from . import learning
from .catalogue import all_metrics, main_metrics, metric_plots
from .media import has_media
from .phases import NO_PHASES
from .speed import NO_STEPS

Entry = str | tuple[str, ...]

MOST_PANELS = 16
MOST_CURVES = 8  # metrics in one plot
MOST_IN_HEADLINE = 12
_FULL_PAGE, _CROWDED_PAGE = 4, 6  # plots
_RUNS_ASKED = 8  # of a sweep, for what its jobs log
# What `panels` calls the plots that are not of one metric, and their keys.
BUILT_IN = {
    "Loss": "loss",
    "Throughput": "throughput",
    "Own time": "own_time",
    "Step time": "step_time",
    "Phases": "phases",
}


def _any_has(scene: Scene, *metrics: str) -> bool:
    return any(metric in view.history.metrics for view in scene.views for metric in metrics)


def _built_in_name(scene: Scene, name: str) -> str:
    """A metric of the same name goes before it, so the plot then needs another."""
    return f"{name} (built in)" if _any_has(scene, name) else name


def _built_in(scene: Scene) -> dict[str, str]:
    return {_built_in_name(scene, name): key for name, key in BUILT_IN.items()}


def _has_phases(scene: Scene) -> bool:
    return bool(timing.work_phases(scene.history) or timing.sees_waits(scene.history))


def _speed_plots(scene: Scene) -> list[str]:
    """Those that have data. Of several runs, the plots of one run's ranks are not shown."""
    is_timed, is_alone = _any_has(scene, names.STEP_TIME), not scene.is_of_several
    shown = {
        "Throughput": _any_has(scene, names.STEP_TIME, names.THROUGHPUT),
        "Own time": is_timed and scene.has_several_ranks and is_alone,
        "Step time": is_timed and not (scene.has_several_ranks and is_alone),
        "Phases": is_timed and _has_phases(scene) and is_alone,
    }
    return [name for name, has_data in shown.items() if has_data]


def _usual(scene: Scene) -> list[Entry]:
    if not any(view.history.metrics for view in scene.views):
        return ["Loss"] if has_media(scene) else ["Loss", "Throughput"]  # these say what is awaited
    asked = scene.views[:_RUNS_ASKED]
    losses, speed, main = learning.loss_metrics(scene), _speed_plots(scene), set(main_metrics(scene))
    loss: Entry = _built_in_name(scene, "Loss")
    if len({defined_x(scene, metric) for metric in losses}) > 1:
        loss = tuple(losses)
    together = [*losses, *(learning.rivals_in_loss_plot(scene) if isinstance(loss, str) else ())]
    others = [
        loss if name in together else name
        for name in telling_metrics([view.state for view in asked])
        if name in main and name != scene.choices.x_axis
    ]
    is_by_loss = any(goes_by_its_loss(view.history) for view in asked)
    plots = list(dict.fromkeys([*[loss] * is_by_loss, *others, *[loss] * bool(losses)]))
    room = _FULL_PAGE if is_by_loss and speed else _CROWDED_PAGE
    rivals = [name for view in asked for name in headline.rival_losses(view.history)[:1] if name in others]
    scores = [name for view in asked for name in main_results(view.history) if name in others]
    if is_by_loss and (rivals or scores):
        plots = list(dict.fromkeys([loss, *rivals[:1], *scores[:1], *plots]))
        # Step time and throughput tell much the same, and the header has both.
        if len(speed) + 2 > room and "Step time" in speed:
            speed.remove("Step time")
        room = max(room, len(speed) + 2)
    speed = [_built_in_name(scene, name) for name in speed]
    return [*plots[: room - len(speed)], *speed] or list(all_metrics(scene)[:_FULL_PAGE])


def _hint(scene: Scene) -> tuple[str, str] | None:
    """The one thing to say of what the job does not log."""
    if scene.choices.panels or scene.lacks_past or scene.history.span() is None:
        return None
    if not telling_metrics([view.state for view in scene.views[:_RUNS_ASKED]]) and not learning.loss_metrics(
        scene
    ):
        return learning.NO_LOSS if scene.has_publisher else (learning.NO_LOSS[0], "")
    if not scene.live.workers or not scene.has_publisher or scene.is_of_several:
        return None  # another tool's log cannot be made to time its steps
    if not _speed_plots(scene):
        return NO_STEPS
    return None if _has_phases(scene) else NO_PHASES


def _names(entries: tuple[Entry, ...] | list[Entry]) -> Iterator[str]:
    for entry in entries:
        yield from [entry] if isinstance(entry, str) else entry


@lru_cache(maxsize=4 * MOST_PANELS)
def _matching(pattern: str, metrics: tuple[str, ...]) -> list[str]:
    return [metric for metric in metrics if fnmatchcase(metric, pattern)]


def _found(scene: Scene, entries: tuple[Entry, ...] | list[Entry]) -> dict[str, list[str]]:
    """The metrics that each name or pattern stands for. A built-in plot is left out."""
    metrics, built_in = tuple(all_metrics(scene)), _built_in(scene)
    return {
        name: [name] if name in metrics else _matching(name, metrics)
        for name in _names(entries)
        if name in metrics or name not in built_in
    }


def overview_plots(scene: Scene) -> dict[str, Panel]:
    entries = scene.choices.panels or _usual(scene)
    found, plots = _found(scene, entries), {}
    for entry in entries:
        metrics = dict.fromkeys(metric for name in _names([entry]) for metric in found.get(name, ()))
        for metric in list(metrics)[:MOST_CURVES]:
            plots[f"metric:{metric}"] = Panel("lines", partial(learning.metric, metric, is_shown=True))
    return plots


def all_plots_of_metrics(scene: Scene) -> dict[str, Panel]:
    """The Metrics tab's. A report has each plot once, and must have the Overview's in full."""
    return metric_plots(scene) | (overview_plots(scene) if scene.is_report else {})


def _why_none(scene: Scene, name: str) -> str:
    if scene.lacks_past:
        return f"“{name}” shows once the history is in."
    return f"No metric matches “{name}”." if {"*", "?"} & set(name) else absence(scene, name)


def meaning_of(scene: Scene, name: str) -> tuple[list[str], str]:
    """The metrics that a name in `panels` stands for, or why there are none. A built-in plot has neither."""
    metrics = _found(scene, [name]).get(name)
    return metrics or [], _why_none(scene, name) if metrics == [] else ""


def _header_of_a_report(scene: Scene) -> dict[str, Any]:
    """With these the page can change the headline by itself."""
    state = scene.views[0].state
    saved = [key.removeprefix("metric:") for key in all_plots_of_metrics(scene)]
    usual = summarise(state, with_findings=False).figures
    return {
        "usual": list(usual.items()),
        "newest": [(name, headline.newest_text(state, name)) for name in (*saved, *scene.choices.headline)],
        "speed": list(headline.speed_figures(state.progress().figures, state, None).items()),
        "ranks": [figure for figure in usual.items() if figure[0] in ("ranks", "ranks seen", "logged by")],
        "room": headline.ROOM,
    }


def overview(scene: Scene) -> Content:
    usual = _usual(scene)
    found = _found(scene, [*usual, *scene.choices.panels])
    unknown = [
        name
        for name in scene.choices.headline
        if not any(name in view.history.metrics or name in view.state.summary for view in scene.views)
    ]
    has_begun = any(view.history.metrics for view in scene.views) and not scene.lacks_past
    data = {
        "usual": usual,
        "usual_headline": headline.usual_headline(scene.views[0].state),
        "built_in": list(_built_in(scene).items()),
        "losses": learning.loss_metrics(scene),
        "found": [
            (name, metrics[:MOST_CURVES], len(metrics), "" if metrics else _why_none(scene, name))
            for name, metrics in found.items()
        ],
        "hint": (absence(scene, unknown[0]), "") if unknown and has_begun else _hint(scene),
        "colours": theme.SERIES,
        "most": {"panels": MOST_PANELS, "curves": MOST_CURVES, "headline": MOST_IN_HEADLINE},
        "header": _header_of_a_report(scene) if scene.is_report and not scene.is_of_several else None,
    }
    return Content("Overview", data=data)
