"""The plots that a figure joins. It takes what an entry of `panels` takes."""

from collections.abc import Sequence

from ...errors import TorshWidgetError
from ..against import absence
from ..axis import USUAL_AXES
from ..panels import learning, speed
from ..panels.overview import MOST_CURVES, meaning_of
from ..panels.strip import why_by_step
from ..scene import Content, Scene

_LINE_PLOTS = {"Loss": learning.loss, "Throughput": speed.throughput, "Step time": speed.step_time}


def contents_of(scene: Scene, names: Sequence[str]) -> tuple[list[Content], list[str]]:
    """They share one x. With them come notes on how they fall short of what was asked for."""
    x_axis = scene.choices.x_axis
    if x_axis not in USUAL_AXES and not any(x_axis in view.history.metrics for view in scene.views):
        raise TorshWidgetError(f"x_axis: {absence(scene, x_axis)}")
    built_in: list[Content] = []
    metrics: dict[str, None] = {}
    for name in dict.fromkeys(names):
        found, lack = meaning_of(scene, name)
        if lack:
            raise TorshWidgetError(lack)
        metrics |= dict.fromkeys(found)
        built_in += [] if found else [_built_in(scene, name)]
    contents = built_in + [learning.metric(one, scene, is_shown=True) for one in list(metrics)[:MOST_CURVES]]
    xs = {content.title: content.data.get("own_x") or scene.axis.unit for content in contents}
    if len(set(xs.values())) > 1:
        each = ", ".join(f"“{title}” is against {x}" for title, x in xs.items())
        raise TorshWidgetError(f"One figure has one x axis, but {each}. Set x_axis, or draw them apart.")
    cut = f"{MOST_CURVES} of the {len(metrics):,} metrics" if len(metrics) > MOST_CURVES else ""
    return contents, [cut, "" if scene.axis.against else why_by_step(scene)]


def _built_in(scene: Scene, name: str) -> Content:
    content = _LINE_PLOTS[name](scene) if name in _LINE_PLOTS else None
    if content is None:
        raise TorshWidgetError(f"“{name}” is not a line plot of these runs. Give figure a metric's name.")
    if content.empty:
        raise TorshWidgetError(content.empty[0])
    return content
