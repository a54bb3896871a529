"""Which layer moved first, and which is dead? A map of layers by steps, and the curves of one layer."""

import numpy as np

from ... import wording
from ...history.layers import missing_shards
from ...history.points import LAST, Floats, Steps
from ...history.summaries.layer_buckets import has_estimates, layers_of
from ...history.summaries.layer_figure import LayerFigure
from ...run.attempt_notices import missing_steps
from .. import theme
from ..scene import Content, RunView, Scene
from ..source import Source
from .curve_source import layer_meaning
from .curves import curve_name, draw_by_step, exact_curve, marks, run_styles
from .layer_cells import cells_in_view
from .layer_choice import (
    BLOW_UPS,
    calm_until,
    chosen_layer,
    default_figure,
    default_layer,
    named_layers,
    sampled_view,
)

TITLES = {"gradient_norm": "Gradient norm", "weight_norm": "Weight norm", "update_ratio": "Update ratio"}
_LONGEST_HOLD = 4  # times the usual distance between samples


def layer_map(scene: Scene) -> Content | None:
    if (view := sampled_view(scene)) is None:
        return None
    history, layers = view.history, layers_of(view.history)
    cells, lacking = cells_in_view(scene, view), missing_shards(history)
    shards = f"no sample from {wording.count(lacking, 'rank')} of the sharded model" if lacking else ""
    if lacking and not len(cells.contents["step"]):
        why = f"There is {shards}. No layer's norm is known until all its ranks watch."
        return Content("Layers", empty=(why, "tw.watch(pub, model, optimizer)"))
    content = Content("Layers", note=f"“{view.label}” only" if len(scene.views) > 1 else "")
    content.sources = marks(scene.led_by(view), BLOW_UPS)
    named, until, holes = named_layers(scene, view, layers), calm_until(scene, view), _holes(view)
    content.source = Source("layers", view.key, view.label, "")
    content.data = {
        "edges": [_edges(view, first, last, cells.spacing, holes) for first, last in cells.steps],
        "holes": list(view.axis.x(holes)),
        "knots": [view.axis.steps, view.axis.xs],
        "named": [{"kind": one.finding.kind.replace("_", " "), "rows": one.rows} for one in named],
        "default": default_layer(layers, named),
        "default_figure": default_figure(named),
        "calm_until": None if until == LAST else until,
        "is_estimate": has_estimates(history),
        "shards": shards,
        "titles": TITLES,
        "meanings": {figure: layer_meaning(view, figure) for figure in TITLES},
        "palettes": theme.LAYER_PALETTES,
        # For the curves that the page makes by itself.
        "run": view.label if len(scene.views) > 1 else "",
        "colour": view.colour,
        "window": scene.choices.window,
    }
    return content


def _holes(view: RunView) -> Floats:
    """The steps on either side of each stretch of x in which the job did not train."""
    axis = view.axis
    if axis.origin is None:
        holes = [(first - 0.5, last + 0.5) for first, last in missing_steps(view.history).values()]
    else:
        afters = np.clip(axis.steps.searchsorted(axis.gaps), 1, len(axis.steps) - 1)
        holes = [(axis.steps[after - 1], axis.steps[after]) for after in afters]
    return np.array(holes, np.float64).reshape(-1, 2)


def _edges(view: RunView, first: Steps, last: Steps, spacing: int, holes: Floats) -> dict[str, Floats]:
    """A cell reaches on to the next sample, so that no change shows before it was measured.

    It stops at a restart, at the run's end, and where the sampling did.
    """
    if not len(first):
        return {"left": np.empty(0), "right": np.empty(0)}
    reach = np.minimum(np.append(first[1:], np.inf), last + _LONGEST_HOLD * float(spacing)) - 0.5
    restarts = np.array(view.history.restart_steps()) - 0.5
    stops = np.sort([*restarts, *holes[:, 0], max(view.known_steps[1], last[-1]) + 0.5, np.inf])
    right = np.minimum(reach, stops[stops.searchsorted(last)])
    left = np.where(np.isin(first, holes[:, 1]), first, first - 0.5)  # not into a downtime
    return {"left": view.axis.x(left), "right": view.axis.x(right)}


def layer_curves(figure: str, scene: Scene) -> Content | None:
    """The chosen layer, in every run that has one of its name."""
    if (lead := sampled_view(scene)) is None:
        return None
    rank, layer = chosen_layer(scene, lead)
    curves = []
    for view, label, colour in run_styles(scene):
        layers = layers_of(view.history)
        owners = [own for own, names in zip(layers.ranks, layers.names, strict=True) if layer in names]
        if owners:
            owner = rank if rank in owners else owners[0]
            curve = exact_curve(scene, view, LayerFigure(owner, layer, figure), label, colour)
            name = curve_name(scene, view, f"rank {owner}" if len(layers.ranks) > 1 else "", layer)
            curves.append(curve._replace(name=name, dotted=len(scene.views) == 1))
    content = draw_by_step(Content(TITLES[figure]), scene, curves, BLOW_UPS, from_zero=False, band=False)
    content.data |= {"figure": figure, "layer": (rank, layer)}
    return content
