"""What was logged? The names that the Metrics tab offers, and those that it plots."""

from ..scene import Content, Scene

MOST_PLOTS = 12
_PLOTS_AT_FIRST = 4


def all_metrics(scene: Scene) -> list[str]:
    """What the user logged comes before what was measured."""
    histories = [layer.run.history for layer in scene.layers]
    measured = set().union(*(history.measured for history in histories))
    return sorted(
        {name for history in histories for name in history.metrics}, key=lambda n: (n in measured, n)
    )


def shown_metrics(scene: Scene) -> list[str]:
    return list(scene.choices.metrics[:MOST_PLOTS]) or all_metrics(scene)[:_PLOTS_AT_FIRST]


def catalogue(scene: Scene) -> Content:
    metrics = all_metrics(scene)
    if not metrics:
        return Content("Metrics", empty=("Nothing has been logged.", "pub.log(accuracy=0.9)"))
    data = {
        "metrics": metrics,
        "at_first": _PLOTS_AT_FIRST,
        "most": MOST_PLOTS,
        "ranks": scene.history.ranks[:8],
    }
    return Content("Metrics", note=f"{len(metrics):,}", data=data)
