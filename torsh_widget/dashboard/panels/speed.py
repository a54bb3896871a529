"""How fast is it going? Throughput, step time, communication against computation, and balance."""

from ... import metric_names as names
from ...analysis import timing
from ...analysis.stages import all_stages, stages_at
from ...history.points import LAST
from ...history.summaries.logged import Logged
from ...run.headline import rate_scope
from ...run.summed_ranks import curve_shortfall
from .. import theme
from ..quantities import BalancePercent, StepsASecond
from ..scene import Content, RunView, Scene
from .curves import draw_by_step, run_styles, trend_curve, trend_note
from .rank_styles import rank_styles, some_ranks_note

SPEED_FINDINGS = (
    "straggler",
    "imbalance",
    "stage_imbalance",
    "input_bound",
    "slowdown",
    "pauses",
    "hang",
    "lost",
)
NO_STEPS = ("No step has been timed.", "for batch in pub.batches(loader):")
NO_WAITS = ("Waits for other ranks are not measured.", "tw.watch(pub, model, optimizer)")


def unmeasured(scene: Scene, advice: tuple[str, str]) -> tuple[str, str]:
    """Measurements come as a step ends, so until one has, there is no telling what the job lacks."""
    if scene.is_of_several or not scene.live.workers or scene.history.span() is not None:
        return advice
    return "No step ended." if scene.live.has_ended else "No step has ended yet.", ""


def _last_whole_step(run: RunView) -> int:
    """The last step that all ranks have reported. Beyond it, a sum over ranks would dip."""
    workers = run.state.liveness().workers
    owing = [w for w in workers if w.is_alive] or [w for w in workers if w.status != "finished"]
    spans = run.history.spans(names.THROUGHPUT)
    return min((span[1] for worker in owing if (span := spans.get(worker.stream.rank))), default=LAST)


def _runs_with(scene: Scene, metric: str) -> list[tuple[RunView, str, str]]:
    """A run with no curve must not be in the legend."""
    return [style for style in run_styles(scene) if metric in style[0].history.metrics]


def throughput(scene: Scene) -> Content:
    timed = [view.history for view in scene.views if names.STEP_TIME in view.history.metrics]
    if _runs_with(scene, names.THROUGHPUT) and all(names.THROUGHPUT in run.metrics for run in timed):
        unit, curves, whose = "samples/s", [], " of all ranks" if scene.has_several_ranks else ""
        for view, label, colour in _runs_with(scene, names.THROUGHPUT):
            if some := curve_shortfall(view.history, view.steps):
                # In an overlay the legend says it, as the note is of all the runs.
                label, whose = (f"{label} ({some})", "") if label else ("", f" of {some}")
            until = _last_whole_step(view)
            curves.append(trend_curve(scene, view, Logged(names.THROUGHPUT), label, colour, until=until))
    elif timed:
        unit, whose = "steps/s", ""
        curves = [
            trend_curve(scene, view, StepsASecond(), *style)
            for view, *style in _runs_with(scene, names.STEP_TIME)
        ]
    else:
        return Content("Throughput", empty=unmeasured(scene, NO_STEPS))
    scope = next(filter(None, (rate_scope(view.state) for view in scene.views)), "")
    content = Content("Throughput", note=trend_note(unit + scope + whose, curves))
    return draw_by_step(content, scene, curves, SPEED_FINDINGS, from_zero=True, unit=unit)


def step_time(scene: Scene) -> Content | None:
    """Stands in for the heat map in a job of one process, and for several runs."""
    has_heat_map = scene.has_several_ranks and not scene.is_of_several
    if has_heat_map or not _runs_with(scene, names.STEP_TIME):
        return None
    curves = [
        trend_curve(scene, view, Logged(names.STEP_TIME), *style)
        for view, *style in _runs_with(scene, names.STEP_TIME)
    ]
    content = Content("Step time", note=trend_note("ms", curves))
    return draw_by_step(content, scene, curves, SPEED_FINDINGS, from_zero=True, unit="ms")


def communication(scene: Scene) -> Content:
    title, lead = "Compute and wait", scene.views[0]
    if not timing.sees_waits(scene.history):
        return Content(title, empty=unmeasured(scene, NO_WAITS))
    curves = [
        trend_curve(scene, lead, Logged(names.COMPUTE_TIME), "compute", theme.BLUE),
        trend_curve(scene, lead, Logged(names.WAIT_TIME), "wait", theme.ORANGE),
    ]
    for rank, label, colour in rank_styles(scene):
        curves.append(trend_curve(scene, lead, Logged(names.WAIT_TIME, rank), f"{label} wait", colour))
    content = Content(title, note="; ".join(filter(None, ("ms", some_ranks_note(scene)))))
    return draw_by_step(
        content, scene, curves, SPEED_FINDINGS, from_zero=True, band=False, unit="ms", every_run=False
    )


def balance(scene: Scene) -> Content:
    curves = [
        trend_curve(
            scene,
            view,
            BalancePercent(names.BALANCE in view.history.metrics, all_stages(view.history)),
            *style,
        )
        for view, *style in run_styles(scene)
        if names.BALANCE in view.history.metrics
        or (timing.sees_waits(view.history) and len(view.history.ranks) > 1)
    ]
    if not curves and not timing.sees_waits(scene.history):
        return Content("Load balance", empty=unmeasured(scene, NO_WAITS))
    stages = stages_at(scene.history)
    if (
        len(stages.numbers) == len(stages.of_ranks) > 1
        and len(scene.views) == 1
        and names.BALANCE not in scene.history.metrics
    ):
        return Content(
            "Load balance", empty=("Each stage has one rank, so there are no peers to compare.", "")
        )
    within = ", in the least even stage" if any(stages_at(v.history).are_several for v in scene.views) else ""
    content = Content("Load balance", note=f"%, 100 is even{within}")
    draw_by_step(content, scene, curves, ("straggler", "imbalance"), from_zero=True, unit="%")
    content.data["reaches"] = [100]  # so that a poor balance looks poor
    return content
