"""Where "show" leads: to a finding's onset, on a panel that shows it, with its run and ranks chosen."""

from typing import Any

from .. import metric_names as names
from ..analysis.engine.phrases import broken_metric
from ..analysis.engine.rule_engine import Found
from ..analysis.finding import OF_THE_LOSS, STOPS, Finding
from ..analysis.rules.memory import leaked_metric
from ..history.spans import attempt_span
from ..history.store import History
from .scene import RunView, Scene

_AROUND = 50  # logged steps on each side of a moment
_LONGEST = 200  # logged steps of a trouble that lasts
_LEAD_IN = 8  # a lasting trouble fills all but this fraction of the view, as the tables average over it
_MOST_RANKS = 64
_SAMPLED = "straggler", "input_bound", "slowdown"  # their `where` comes from the sampler
_IN_ONE_STEP = "non_finite", "loss_spike", "gradient_outlier", "desync"
_OVER_ALL_STEPS = "memory_growth", "running_out", "pauses"  # a leak or a rare stall does not show in a few


def link_to(scene: Scene, view: RunView, found: Found, *, away_from: str = "") -> dict[str, Any]:
    """The choices that show a finding, and the key of the panel to look at, which is not `away_from`."""
    finding = found.finding
    opened = _opening(scene, view)
    scene = scene.alone(view)
    tab, panel = _place(scene, found, "" if opened else away_from)
    choices = step_link(scene, view, finding.first_step)["choices"] | {"tab": tab} | opened
    if finding.kind in OF_THE_LOSS:
        choices["window"] = _with_its_past(finding, view)
    elif finding.first_step is not None and finding.kind not in (*_IN_ONE_STEP, *STOPS):
        choices["window"] = _from_onset(finding, view)
    if finding.kind in _IN_ONE_STEP and not scene.is_report:
        choices["step"] = finding.first_step
    if scene.has_several_ranks:
        # A superseded rank's curve and row would be those of a later attempt.
        choices["ranks"] = () if is_superseded(view, found) else ranks_to_choose(finding)
    if finding.first_step is None:  # there are no steps to go to
        choices |= {"window": None, "follow": True}
    if found.is_earlier and found.is_of_workers:
        choices["superseded"] = True
    picker = next((name for name, one in scene.tabs.items() if one.arrangement == "sidebar"), None)
    if picker and (metric := _unplotted_metric(found, view.history)):
        return {"choices": choices | {"tab": picker, "metrics": [metric], "no_plots": False}, "panel": ""}
    return {"choices": choices, "panel": panel}


def ranks_to_choose(finding: Finding) -> tuple[int, ...]:
    return finding.ranks if len(finding.ranks) <= _MOST_RANKS else ()


def is_superseded(view: RunView, found: Found) -> bool:
    """Whether a worker stopped after steps for which the plots now have a later attempt's values."""
    step = found.finding.first_step
    if step is None or not found.is_earlier or found.finding.kind not in STOPS:
        return False
    history = view.history
    return any(
        history.attempt_number(part.stream) == found.attempt
        and part.superseded_from <= step
        and attempt_span(part, None, part.superseded_from, step)
        for rank in found.finding.ranks[:1] or history.ranks[:1]
        for part in history.attempts(rank)
    )


def step_link(scene: Scene, view: RunView, step: int | None) -> dict[str, Any]:
    """The choices that show the steps around one."""
    first, last = view.history.span() or (0, 0)
    step, margin = first if step is None else step, _AROUND * view.logging_gap
    start = max(step - margin, min(first, step))
    choices = {
        "tab": _tab_for_steps(scene),
        "window": (start, max(min(step + margin, last), step, start + 2)),
        "follow": False,
        "step": None,
        "ranks": (),
        **_opening(scene, view),
    }
    return {"choices": choices | ({"superseded": True} if step > last else {}), "panel": ""}


def _opening(scene: Scene, view: RunView) -> dict[str, Any]:
    return {"opened": view.key, "heat_metric": None, "layer": None} if scene.is_of_several else {}


def _from_onset(finding: Finding, view: RunView) -> tuple[int, int]:
    onset, gap = finding.first_step or 0, view.logging_gap
    end = max(finding.last_step or 0, onset + 2)
    if finding.kind not in _OVER_ALL_STEPS:
        end = min(end, onset + _LONGEST * gap)
    first = (view.history.span() or (0, 0))[0]
    return max(onset - max((end - onset) // _LEAD_IN, gap), min(first, onset)), end


def _with_its_past(finding: Finding, view: RunView) -> tuple[int, int]:
    """A curve that turns shows only beside what it did before. A collapse may take a few of many steps."""
    onset, end = finding.first_step or 0, finding.last_step or 0
    first = min((view.history.span() or (0, 0))[0], onset)
    if finding.kind == "learning_rate":
        end = min(end, onset + max(3 * (onset - first), _AROUND * view.logging_gap))
    elif finding.kind == "divergence":
        first = max(first, onset - max(end - onset, _AROUND * view.logging_gap))
    return first, max(end, first + 2)


def _place(scene: Scene, found: Found, away_from: str) -> tuple[str, str]:
    """The first tab on offer with a panel that shows this finding, and that panel."""
    # The panels of one run show its workers as they are now, and not how earlier ones stopped.
    is_gone = found.is_earlier and found.finding.kind in STOPS
    names_line = found.finding.kind in _SAMPLED and found.finding.where is not None
    for name, tab in scene.tabs.items():
        for key, panel in tab.panels.items():
            fits = panel.kind == "hot_lines" if names_line else found.finding.kind in panel.shows
            has_it = not panel.first_run_only or not is_gone
            if fits and has_it and key != away_from and tab.is_offered(scene):
                return name, key
    return _tab_for_steps(scene), ""


def _tab_for_steps(scene: Scene) -> str:
    return next((name for name, tab in scene.tabs.items() if tab.opens_for == "step"), "")


def _unplotted_metric(found: Found, history: History) -> str | None:
    """The metric that a finding is about, where no fixed panel draws it."""
    finding = found.finding
    if finding.kind == "learning_rate":
        return history.role(names.LEARNING_RATE)
    if finding.kind == "non_finite":
        metric = broken_metric(finding, history)
        drawn = (history.role(role, finding.first_step or 0) for role in (names.LOSS, names.VALIDATION_LOSS))
        return None if metric in drawn else metric
    # What `watch` measures at each step shows in the process's or the GPU's memory too.
    is_by_hand = names.STEP_MEMORY in history.metrics and names.STEP_MEMORY not in history.measured
    is_by_step = leaked_metric(finding) == names.STEP_MEMORY
    return names.STEP_MEMORY if is_by_hand and is_by_step else None
