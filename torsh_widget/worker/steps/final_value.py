"""Telling a job that its final score was averaged with that of its last evaluation."""

from collections.abc import Collection
from dataclasses import dataclass

from ...metric_names import is_evaluation
from ..warn_once import WarnOnce

_MOST_NAMES = 256


@dataclass(slots=True)
class _Score:
    step: int
    value: float | None  # the first at that step; None for one on a device
    count: int = 1
    differs: bool = False
    was_single: bool | None = None  # at every earlier step; None if there was none


class FinalValueWarning:
    """A score that is logged for each batch repeats at every evaluation, and is meant to be averaged."""

    def __init__(self, warner: WarnOnce) -> None:
        self._warner = warner
        self._scores: dict[str, _Score] = {}

    def note_evaluation(self, logged: Collection[str], numbers: dict[str, float], step: int) -> None:
        for name in logged:
            value = numbers.get(name)
            if (score := self._scores.get(name)) is None:
                if len(self._scores) < _MOST_NAMES and type(name) is str and is_evaluation(name):
                    self._scores[name] = _Score(step, value)
            elif step == score.step:
                score.count += 1
                score.differs |= value is None or repr(value) != repr(score.value)
            else:
                was_single = score.count == 1 and score.was_single is not False
                self._scores[name] = _Score(step, value, was_single=was_single)

    def check_at_end(self) -> None:
        for name, score in self._scores.items():
            if score.was_single and score.count == 2 and score.differs:
                self._warner.warn(
                    "final value",
                    f"{name!r:.80} was logged twice at its last step, {score.step:,}, so the two values are "
                    f"averaged. Give a final figure as pub.summary[{name!r:.80}]",
                    in_run=True,
                )
