"""Which metrics are a job's results beside its loss: its main reward or score."""

import re
from collections.abc import Iterable
from functools import lru_cache

from .. import metric_names as names
from ..history.best_end import best_end
from ..history.store import History

RETURN = re.compile(r"(^|_)(returns?|ep_ret)(_(mean|avg))?$")
# A figure about the reward, or a part of it, does not tell whether an agent learns.
_ABOUT_A_REWARD = re.compile(
    r"(^|_)(std|var|variance|min|max|len|length|frac|scale|coef|weight|clip|kl|non_score|penalty|time|ms"
    r"|loss|norm|acc|accuracies|margins?|chosen|rejected)(_|$)"
)
_PLAIN = {"train", "charts", "rollout", "objective", "env", "runners", "ep", "episode", "episodic", "mean"}
PACE = re.compile(r"(^|_)(time|timers?|timestamp|runtime|elapsed|seconds|fps|sps|per_sec(ond)?|perf)(_|$)")
_NO_MAIN_SCORE = re.compile(
    r"(^|_)(throughput|latency|(class|label|cls)(es|s)?_?\d*)(_|$)|(?<!top)(?<!at)_\d+$"
)


@lru_cache(maxsize=1 << 14)
def is_outcome(name: str) -> bool:
    """An agent's reward or return itself."""
    words = names.spelling(name)
    return bool(names.is_reward(name) or RETURN.search(words)) and not _ABOUT_A_REWARD.search(words)


def rewards(metrics: Iterable[str]) -> list[str]:
    """The main reward of the training, then that of the evaluation. A job that is no agent has none."""
    return _plainest(filter(is_outcome, metrics))


def _plainest(metrics: Iterable[str]) -> list[str]:
    """The name with the fewest qualifiers among those of the training, then among those of the evaluation."""

    def qualifiers(name: str) -> tuple[int, int, str]:
        words = names.spelling(name).split("_")
        return len(set(words) - _PLAIN), len(words), name

    found = sorted(metrics, key=qualifiers)
    kinds = ([name for name in found if names.is_evaluation(name) == held_out] for held_out in (False, True))
    return [kind[0] for kind in kinds if kind]


def own_metrics(history: History) -> frozenset[str]:
    """What the job logged itself, less its position and its timings."""
    return frozenset(history.metrics.keys() - history.measured - names.MEASURED)


def main_results(history: History) -> list[str]:
    """An agent's rewards, or else the main scores with the held-out one first, and those the job defined."""
    metrics = own_metrics(history)
    defined = (one.pattern for told in history.defined.told for one in told if one.best)
    named = [name for name in defined if name in metrics and not names.is_loss(name)]
    return list(dict.fromkeys([*_results_by_name(metrics), *named]))


@lru_cache(maxsize=128)
def _results_by_name(metrics: frozenset[str]) -> list[str]:
    return rewards(metrics) or _plainest(filter(_is_score, metrics))[::-1]


def _is_score(name: str) -> bool:
    """Of the whole model. A speed is none, and nor is the figure of one class, which may have no samples."""
    words = names.spelling(name.replace("@", "_at_"))
    is_other = names.is_loss(name) or names.is_reward(name) or PACE.search(words)
    return bool(best_end(name)) and not (is_other or _NO_MAIN_SCORE.search(words))
