"""Telling a job that it has begun to replace the whole of an earlier one."""

from collections.abc import Collection

from ... import metric_names as names, wording
from ..warn_once import WarnOnce, users_site
from .schedule import Schedule

_MOST_NAMES = 3


class RerunWarning:
    def __init__(self, run_name: str, schedule: Schedule, warner: WarnOnce) -> None:
        self._run_name, self._schedule, self._warner = run_name, schedule, warner
        self.is_due = True  # until the attempt is known to be a rerun or a resume
        self.advice = "To resume, pass start_step=. To keep both in view, use another name"
        self._site = users_site()  # the check may run on the sender's thread

    def check(self, logged: Collection[str]) -> None:
        schedule, earlier = self._schedule, self._schedule.earlier
        if earlier.first_step is None:
            self.is_due = False
        elif schedule.has_trained and logged and names.is_training([*map(str, logged)], earlier.logged):
            self.is_due = False
            if schedule.first_step is not None and (start := self._start(schedule.first_step, logged)):
                self._warn(start, logged)

    def _start(self, step: int, logged: Collection[str]) -> str | None:
        """From where this job replaces the earlier steps, in words. None if it resumes, or hides no curve."""
        earlier = self._schedule.earlier
        first, is_same_work = earlier.first_step or 0, not earlier.logged.isdisjoint(logged)
        has_loss = any(map(names.is_training_loss, earlier.logged))
        has_curves = earlier.last_step > first and bool(earlier.logged)
        if step <= first:
            return "the start" if has_loss or is_same_work or has_curves else None
        # A second phase has other names, and may count from 1 where the first did from 0.
        is_other_phase = has_curves and earlier.every_name.isdisjoint(logged)
        return f"step {step:,}" if is_other_phase and step - first <= earlier.last_step - step else None

    def _warn(self, start: str, logged: Collection[str]) -> None:
        earlier = self._schedule.earlier
        others = ", as far as that attempt has them: run.attempts lists all" if earlier.attempt else ""
        hidden = [f"{name!r:.60}" for name in sorted(earlier.logged - {*logged} - names.MEASURED)]
        if len(hidden) > _MOST_NAMES:
            hidden[_MOST_NAMES:] = ["more"]
        also = (
            f". That hides {wording.joined(hidden, 'and')} too, unless it logs the same names"
            if hidden
            else ""
        )
        self._warner.warn(
            "rerun",
            f"the run {self._run_name!r} exists, and this job replaces its steps from {start}{also}. "
            f"tw.load({self._run_name!r}, attempt={earlier.attempt}) opens the earlier ones{others}. "
            f"{self.advice}",
            site=self._site,
        )
