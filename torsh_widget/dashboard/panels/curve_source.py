"""What a curve's values are, in the words of a saved file."""

from functools import partial

from ... import metric_names as names
from ...history.summaries.layer_buckets import has_estimates
from ...history.summaries.layer_figure import LayerFigure
from ...history.summaries.logged import Logged
from ...history.summaries.reader import Quantity
from ..quantities import BalancePercent, StepsASecond
from ..scene import RunView, Scene
from ..source import Source


def curve_source(scene: Scene, view: RunView, quantity: Quantity, *, is_whole: bool) -> Source:
    source = partial(
        Source,
        run=view.key,
        run_name=view.label,
        is_whole=is_whole and not view.state.lacks_past,
        window=scene.choices.window,
        against=view.axis.own_x,
    )
    match quantity:
        case Logged(metric, None) if len(view.history.spans(metric)) > 1:
            how = "sum" if metric in names.SUMMED_OVER_RANKS else "mean"
            return source("logged", metric=metric, meaning=f"{how} over ranks")
        case Logged(metric, None):
            return source("logged", metric=metric, rank=min(view.history.spans(metric), default=None))
        case Logged(metric, rank):
            return source("logged", metric=metric, rank=rank)
        case LayerFigure(rank, layer, figure):
            return source("layer", metric=figure, rank=rank, layer=layer, meaning=layer_meaning(view, figure))
        case StepsASecond():
            return source("steps_a_second", metric="steps_per_sec", meaning="from the step time")
        case BalancePercent(is_logged):
            meaning = "logged, times 100" if is_logged else "from the ranks' own times"
            return source("balance", metric="load_balance_percent", meaning=meaning)
    raise TypeError(f"{quantity!r} has no name for a saved file.")


def layer_meaning(view: RunView, figure: str) -> str:
    is_estimate = figure == "update_ratio" and has_estimates(view.history)
    return "sampled, and estimated in large layers" if is_estimate else "sampled"
