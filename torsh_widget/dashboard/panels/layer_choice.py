"""Which run and which layer the Layers tab shows, and which layers the findings name."""

from typing import NamedTuple

from ...analysis.finding import Finding, Kind
from ...analysis.rules.non_finite import climb_onset
from ...history.layers import FIGURES, layer_span
from ...history.points import LAST
from ...history.summaries.layer_buckets import Layers, layers_of
from ..scene import RunView, Scene

BLOW_UPS: tuple[Kind, ...] = ("divergence", "non_finite")


class Named(NamedTuple):
    """The layers that one finding's `where` names."""

    finding: Finding
    rows: list[int]


def sampled_view(scene: Scene) -> RunView | None:
    """The first run that has samples of layers."""
    return next((view for view in scene.views if layer_span(view.history)), None)


def _findings(scene: Scene, view: RunView) -> list[Finding]:
    """Those of the current attempt before earlier ones, and of those a blow-up first."""
    found = view.state.judgement().found if scene.with_findings else []
    in_order = sorted(found, key=lambda one: (one.is_earlier, one.finding.kind not in BLOW_UPS))
    return [one.finding for one in in_order]


def named_layers(scene: Scene, view: RunView, layers: Layers) -> list[Named]:
    named, rows = [], layers.rows
    for finding in _findings(scene, view):
        # A NaN that ends a climb also tells which layer began that, which is the one to look at.
        first = [at for at, (_, name) in enumerate(rows) if _moved_first(name, finding)]
        named += [Named(finding, first)] if first else []
        if finding.where:
            places = [at for at, (_, name) in enumerate(rows) if f"{name}.".startswith(f"{finding.where}.")]
            # The stages of a pipeline may give their layers the same names.
            own = [at for at in places if rows[at][0] in finding.ranks]
            if places:
                named.append(Named(finding, own or places))
    return named


def _moved_first(layer: str, finding: Finding) -> bool:
    return finding.kind == "non_finite" and f"{layer!r} moved first" in finding.message


def calm_until(scene: Scene, view: RunView) -> int:
    """The step at which the current attempt first diverged after a sample, or else `LAST`."""
    found = view.state.judgement().found if scene.with_findings else []
    onsets = (climb_onset(one.finding) for one in found if not one.is_earlier)
    first_sample = (layer_span(view.history) or (LAST, LAST))[0]
    return min((step for step in onsets if step is not None and step > first_sample), default=LAST)


def default_layer(layers: Layers, named: list[Named]) -> tuple[int, str]:
    return layers.rows[named[0].rows[0] if named else 0]


def default_figure(named: list[Named]) -> str:
    """The one that the finding gives as its evidence against the layer."""
    message = named[0].finding.message if named else ""
    return next((figure for figure in FIGURES[::-1] if figure.replace("_", " ") in message), FIGURES[0])


def chosen_layer(scene: Scene, view: RunView) -> tuple[int, str]:
    """Its rank and its name."""
    layers, chosen = layers_of(view.history), scene.choices.layer
    if chosen is not None and chosen in layers.rows:
        return chosen
    return default_layer(layers, named_layers(scene, view, layers))
