"""Telling a job that reopened a run that its values with no step went among the training's."""

from collections.abc import Collection

from ... import metric_names as names
from ..warn_once import WarnOnce
from .schedule import Schedule

_MOST_NAMES = 4096


class SteplessWarning:
    """It waits for the end, since a training may begin with a baseline of the same name."""

    def __init__(self, schedule: Schedule, warner: WarnOnce) -> None:
        self._schedule, self._warner = schedule, warner
        self._logged: set[str] = set()
        self._counted: dict[str, int] = {}  # the first step that each name was given by counting

    def note(self, logged: Collection[str], step: int, *, is_stated: bool) -> None:
        if len(self._logged) < _MOST_NAMES:
            self._logged.update(map(str, logged))
            if not (is_stated or self._schedule.start_step):
                self._counted = dict.fromkeys(map(str, logged), step) | self._counted

    def check_at_end(self) -> None:
        earlier = self._schedule.earlier
        if not self._counted or names.is_training(self._logged, earlier.logged):
            return
        shared = [name for name in self._counted if name in earlier.every_name]
        # Of a long training only the last names are known. A viewer has them all, and tells by itself.
        if shared or not earlier.has_every_name:
            name = (shared or list(self._counted))[0]
            self._warner.warn(
                "no step",
                f"{name!r:.80} was logged with no step in a reopened run, so it went to step "
                f"{self._counted[name]:,}, in place of any value that the training had there. "
                f"Give a final figure as pub.summary[{name!r:.80}], or state step=",
                in_run=bool(shared),
            )
