"""Telling a job that it has begun to replace the whole of an earlier one."""

from collections.abc import Collection

from ... import metric_names as names
from ..warn_once import WarnOnce, users_site
from .schedule import Schedule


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
            had_curves = any(map(names.is_training_loss, earlier.logged)) or earlier.logged & set(logged)
            if had_curves and schedule.first_step is not None and schedule.first_step <= earlier.first_step:
                others = (
                    ", as far as that attempt has them: run.attempts lists all" if earlier.attempt else ""
                )
                self._warner.warn(
                    "rerun",
                    f"the run {self._run_name!r} exists, and this job replaces its steps from the start. "
                    f"tw.load({self._run_name!r}, attempt={earlier.attempt}) opens the earlier ones{others}. "
                    f"{self.advice}",
                    site=self._site,
                )
