"""What was logged? The metrics that can be picked, and the plots of those that are."""

import re
from collections import Counter
from functools import lru_cache, partial

from ... import metric_names as names
from ...history.best_end import best_end
from ..scene import Content, Panel, Scene
from . import learning
from .rank_choice import ranks_for_curves

MOST_PLOTS = 12
_PLOTS_AT_FIRST = 4
_PLOTS_IN_REPORT = 100
_LARGEST_FAMILY = 32  # more names of one pattern are detail, such as a figure for each layer or class
_LARGEST_SERIES = 8  # likewise, of names that differ only in their numbers
_ROLES = (names.LOSS, names.VALIDATION_LOSS)
_MOST_TELLING = (names.LEARNING_RATE, names.NORM_AFTER)


def all_metrics(scene: Scene) -> list[str]:
    """The most important first, so that any cut of the list keeps those."""
    main, detail = _main_and_detail(scene)
    return main + detail


def main_metrics(scene: Scene) -> list[str]:
    """Without the large families."""
    return _main_and_detail(scene)[0]


def _main_and_detail(scene: Scene) -> tuple[list[str], list[str]]:
    histories = [view.history for view in scene.views]
    losses = dict.fromkeys(filter(None, (history.role(role) for role in _ROLES for history in histories)))
    metrics = frozenset(name for history in histories for name in history.metrics)
    measured = frozenset(name for history in histories for name in history.measured)
    main, detail = (
        [name for name in part if name not in losses] for part in _by_importance(metrics, measured)
    )
    return [*losses, *main], detail


@lru_cache(maxsize=8)
def _by_importance(metrics: frozenset[str], measured: frozenset[str]) -> tuple[list[str], list[str]]:
    """Scores, then what else the user logged, then what was measured. Apart from those, large families."""
    families = {name: _family(name) for name in metrics - measured}
    sizes = Counter(families.values())
    patterns = {name: re.sub(r"\d+", "0", name) for name in families}
    lengths = Counter(patterns.values())
    detail = {
        name
        for name in families
        if sizes[families[name]] > _LARGEST_FAMILY or lengths[patterns[name]] > _LARGEST_SERIES
    }

    def place(name: str) -> tuple[bool, bool, bool, str, str]:
        in_order = re.sub(r"\d+", lambda number: number[0].zfill(12), name)  # layer2 before layer10
        if name in measured:
            return True, name not in _MOST_TELLING, False, in_order, name
        return False, best_end(name) is None, sizes[families[name]] > _LARGEST_SERIES, in_order, name

    return sorted(metrics - detail, key=place), sorted(detail, key=place)


def _family(name: str) -> tuple[str, int]:
    """Names are of one family if they begin with one word, whatever its number, and have as many words."""
    first, *others = re.split(r"[\W_]+", name)
    return first.rstrip("0123456789"), len(others)


def shown_metrics(scene: Scene) -> list[str]:
    if scene.choices.metrics or scene.choices.no_plots:
        return list(dict.fromkeys(scene.choices.metrics))[:MOST_PLOTS]
    return all_metrics(scene)[:_PLOTS_AT_FIRST]


def metric_plots(scene: Scene) -> dict[str, Panel]:
    """A report also holds plots that its reader may pick later."""
    metrics = dict.fromkeys(shown_metrics(scene) + (all_metrics(scene) if scene.is_report else []))
    return {
        f"metric:{name}": Panel("lines", partial(learning.metric, name))
        for name in [*metrics][:_PLOTS_IN_REPORT]
    }


def catalogue(scene: Scene) -> Content:
    main, detail = _main_and_detail(scene)
    if not (metrics := main + detail):
        return Content("Metrics", empty=("Nothing has been logged.", "pub.log(accuracy=0.9)"))
    data = {
        "metrics": metrics,
        "main": len(main),
        "at_first": _PLOTS_AT_FIRST,
        "most": MOST_PLOTS,
        "ranks": ranks_for_curves(scene),
        "rank_count": len(scene.history.ranks),
    }
    note = f"{len(metrics):,}"
    if scene.is_report:
        plots = metric_plots(scene)
        if (saved := sum(f"metric:{name}" in plots for name in metrics)) < len(metrics):
            note = f"{saved} of {note} saved"
    return Content("Metrics", note=note, data=data)
