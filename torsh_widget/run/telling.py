"""Which of a job's own metrics tell most about it, going by their names."""

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from .. import metric_names as names, wording
from ..analysis.results import PACE, RETURN, is_outcome, own_metrics, rewards
from ..history.best_end import best_end
from ..history.store import History
from .state import RunState

_BESIDE_A_REWARD = re.compile(r"(^|_)((ep|episode|episodic|completions?)(_mean)?_(len|length)|kl)(_mean)?$")
_COUNT = re.compile(
    r"^((n|num|total|global|train|env|current)_)*((time)?steps?|iter(ation)?s?|epochs?|episodes?|updates|tokens)$"
    r"|(^|_)(n|num|count|seen|timesteps|iterations?|total_(steps|episodes|tokens)|(steps|episodes)_total"
    r"|(global|env)_steps?|flos|pid|seed|clip_range)(_|$)"
)
_MOST_LOOKED_AT = 200  # metrics, for what the job has defined about them
_LONGEST_COMPARED = 200  # characters; finding near names takes the square of it


@lru_cache(maxsize=1 << 14)
def _is_bookkeeping(name: str) -> bool:
    """It counts or times the job, and says nothing of what it has learned."""
    words = names.spelling(name)
    if names.is_loss(name) or is_outcome(name):
        return False
    return bool(PACE.search(words) or (_COUNT.search(words) and not best_end(name)))


def most_telling(metrics: Iterable[str]) -> list[str]:
    """Rewards, losses and scores, then the other figures, and last those that only count or time the job."""
    return list(_most_telling(frozenset(metrics)))


@lru_cache(maxsize=128)
def _most_telling(metrics: frozenset[str]) -> tuple[str, ...]:
    outcomes = rewards(metrics)
    losses = [names.find_role(role, metrics) for role in (names.LOSS, names.VALIDATION_LOSS)]

    def place(name: str) -> tuple[int, bool, str]:
        words, is_score = names.spelling(name), best_end(name) and not names.is_loss(name)
        if name in outcomes:
            kind = 0
        elif name in losses:
            kind = 3 if outcomes else 1  # a policy's loss does not fall as it learns
        elif _is_bookkeeping(name):
            kind = 7
        elif names.is_learning_rate(name):
            kind = 6
        elif outcomes and (names.is_reward(name) or RETURN.search(words)):
            kind = 5
        elif is_score:
            kind = 2
        else:
            kind = 2 if outcomes and _BESIDE_A_REWARD.search(words) else 4
        is_second = not is_score if kind == 2 else names.is_evaluation(name)
        return kind, is_second, re.sub(r"\d+", lambda number: number[0].zfill(12), name)

    return tuple(sorted(metrics, key=place))


def goes_by_its_loss(history: History) -> bool:
    """Whether it has a loss, and is no agent, whose reward tells more."""
    has_loss = history.role(names.LOSS) or history.role(names.VALIDATION_LOSS)
    return bool(has_loss) and not _has_rewards(own_metrics(history))


@lru_cache(maxsize=128)
def _has_rewards(metrics: frozenset[str]) -> bool:
    return bool(rewards(metrics))


def telling_metrics(states: Sequence[RunState]) -> list[str]:
    """Those worth showing unasked. One whose best end the job has defined comes right after the main ones."""
    metrics = frozenset().union(*(own_metrics(state.history) for state in states))
    ranked = _most_telling(metrics)[:_MOST_LOOKED_AT]
    axes = {state.x_metric(name) for state in states for name in ranked if state.x_metric(name) != name}
    defined = [name for name in ranked if not best_end(name) and any(s.best_end(name) for s in states)]
    worth = [name for name in ranked if name not in axes and not _is_bookkeeping(name)]
    return list(dict.fromkeys([*(name for name in worth[:1] if best_end(name)), *defined, *worth]))


def not_logged(name: str, metrics: Iterable[str], *, may_come: bool) -> str:
    """A sentence on a name that no metric has, with those that are near it."""
    lowered = {metric.lower(): metric for metric in metrics if len(metric) <= _LONGEST_COMPARED}
    near = _near(name[:_LONGEST_COMPARED].lower(), frozenset(lowered))
    hint = f" Did you mean {wording.joined([f'“{lowered[one]}”' for one in near], 'or')}?" if near else ""
    return f"“{name}” has not been logged{' yet' if may_come else ''}.{hint}"


@lru_cache(maxsize=64)
def _near(name: str, metrics: frozenset[str]) -> list[str]:
    holding = sorted((metric for metric in metrics if name in metric), key=lambda one: (len(one), one))
    return list(dict.fromkeys([*difflib.get_close_matches(name, metrics, 2), *holding]))[:2]
