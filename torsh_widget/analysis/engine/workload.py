"""Is a rank slow because it has more to do? Its time is set against its samples, tokens and the like."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from ... import metric_names as names, wording
from ...history.points import Floats
from ..reductions import known_mean
from .step_times import StepTimes
from .windows import Indices, total

_AMOUNT = re.compile(
    r"((train|data|batch|step|local|rank|num|n|total|max|mean|avg|input|padded|real|src|tgt)_?)*"
    r"(samples|examples|tokens?|frames|nodes|edges|points|patches|pixels|atoms|batch_?size|input_?size"
    r"|(seq|sequence|context|text|audio|prompt|response|completion)?_?len(gth)?s?)"
    r"(_(count|sum|max|mean|(per|in)_(batch|step|rank|gpu|device)))?"
)
_LEAST_CORRELATION = 0.7  # so the amount accounts for half of the variance
_LEAST_MORE, _LEEWAY = 1.05, 1.1
_STEEPEST = 2  # time grows at most with this power of a length, as that of attention does
_SCALE = 1e3  # `total` rounds its terms


@lru_cache(maxsize=1 << 14)
def _is_amount(metric: str) -> bool:
    return _AMOUNT.fullmatch(re.sub(r"[\W_]+", "_", metric.lower())) is not None


def _amounts(times: StepTimes, rows: Indices) -> Iterator[tuple[str, Floats]]:
    for metric in filter(_is_amount, times.history.metrics):
        amount = times.logged(metric)[rows]
        yield metric, np.where(np.isnan(times.own[rows]), np.nan, amount)


def variation_sums(times: StepTimes, rows: Indices) -> dict[str, float]:
    """Sums for the correlation of amounts and own times, both relative to their stage's mean at the step."""
    rows, sums = rows[times.is_past_warm_up[rows]], {}
    for metric, amount in _amounts(times, rows):
        own = np.where(np.isnan(amount), np.nan, times.own[rows])
        x, y = (values / times.stages.among_peers(known_mean, values) - 1 for values in (amount, own))
        for name, products in (("xx", x * x), ("xy", x * y), ("yy", y * y)):
            sums[f"{name} {metric}"] = total(_SCALE * products)
    return sums


def followed(sums: dict[str, float]) -> str | None:
    """The amount of work that the ranks' times rise and fall with, if there is one, as a clause."""

    def correlation(metric: str) -> float:
        spread = sums[f"xx {metric}"] * sums[f"yy {metric}"]
        return sums[f"xy {metric}"] / spread**0.5 if spread > 0 else 0.0

    metric = _best(sums, "xy ", correlation)
    if metric is None or correlation(metric) < _LEAST_CORRELATION:
        return None
    return f"its amount of work ({_label(metric)}, correlation {min(correlation(metric), 1):.2f})"


def surplus_sums(times: StepTimes, rows: Indices, column: int) -> dict[str, float]:
    """Sums of one rank's amounts and own times, and of those of the peers that kept the pace."""
    rows, sums = rows[times.is_past_warm_up[rows]], {}
    for metric, amount in _amounts(times, rows):
        keeps_pace = (times.excess[rows] <= 0) & (times.stages.places == times.stages.places[column])
        mine, theirs = amount[:, column], known_mean(np.where(keeps_pace, amount, np.nan))
        known = ~np.isnan(mine + theirs)
        own, pace = times.own[rows, column], times.peers_own[rows, column]
        for name, values in (("mine", mine), ("theirs", theirs), ("own", own), ("pace", pace)):
            sums[f"{name} {metric}"] = total(values[known])
        sums[f"counted {metric}"] = int(known.sum())
    return sums


def surplus(sums: dict[str, float]) -> str | None:
    """The figures of a larger amount of work, if that is enough to account for a slow rank's time."""

    def ratio(metric: str) -> float:
        return sums[f"mine {metric}"] / theirs if (theirs := sums[f"theirs {metric}"]) > 0 else 0.0

    metric = _best(sums, "mine ", ratio)
    if metric is None or ratio(metric) < _LEAST_MORE:
        return None
    power = 1 if metric == names.SAMPLES else _STEEPEST
    if _LEEWAY * ratio(metric) ** power * sums[f"pace {metric}"] < sums[f"own {metric}"]:
        return None
    mine, theirs = (sums[f"{whose} {metric}"] / sums[f"counted {metric}"] for whose in ("mine", "theirs"))
    return f"{_label(metric)}: {_count(mine)} against {_count(theirs)}"


def _best(sums: dict[str, float], prefix: str, score: Callable[[str], float]) -> str | None:
    metrics = sorted(key.removeprefix(prefix) for key in sums if key.startswith(prefix))
    return max(metrics, key=score, default=None)


def _label(metric: str) -> str:
    return {names.SAMPLES: "samples", names.INPUT_SIZE: "input size"}.get(metric, repr(metric))


def _count(mean: float) -> str:
    return f"{mean:,.0f}" if mean >= 10 or mean.is_integer() else wording.number(mean)
