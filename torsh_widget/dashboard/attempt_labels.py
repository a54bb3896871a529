"""While superseded values are drawn, each plot says which attempt it shows."""

from ..run.replaced_steps import kept_steps, superseded_in
from . import theme
from .scene import Content, Panel, Scene

_MOST_NUMBERS = 3


def label_attempts(scene: Scene, key: str, panel: Panel, content: Content) -> None:
    # Tables and bars name the attempt of their own steps.
    if not scene.choices.superseded or content.empty or panel.kind not in ("lines", "heat", "layer_map"):
        return
    if any(key in tab.panels and not tab.has_plot_controls for tab in scene.tabs.values()):
        return  # it shows all attempts, by time
    shown, grey = scene.views[0].state.once(f"attempts in {scene.views[0].steps}", lambda: _in_view(scene))
    if not grey:
        return
    if "superseded" in content.sources:
        whose = f"{scene.views[0].label}, " if len(scene.views) > 1 else ""
        content.legend = [*content.legend, (whose + _named(grey), theme.GREY)]
    # Another run's curves are of its own attempts, and a report's zoom does not redraw its notes.
    if shown and not scene.is_report and (panel.first_run_only or len(scene.views) == 1):
        content.note = "; ".join(filter(None, (_named(shown), content.note)))


def _in_view(scene: Scene) -> tuple[list[int], list[int]]:
    first, last = scene.views[0].steps
    kept = kept_steps(scene.history)
    shown = [number for number, span in kept.items() if span[0] <= last and first <= span[1]]
    return shown, superseded_in(scene.history, first, last)


def _named(numbers: list[int]) -> str:
    if len(numbers) > _MOST_NUMBERS:
        return f"{len(numbers):,} attempts"
    return f"attempt{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))}"
