"""The run's step and its time, in a job that makes the calls of another tracker."""

from ...records.numbering import RowKind
from ..outbox import Outbox
from .bursts import Bursts
from .lead import Course, Lead
from .schedule import Schedule


class TrackerSteps:
    """Only the lead's values are timed, so that a time covers a whole round, as of rollout and update."""

    def __init__(self, outbox: Outbox, schedule: Schedule) -> None:
        self.states_steps = False  # or else each call is a step
        self.has_one_axis = True  # or else each name may count something of its own
        self.bursts = Bursts(outbox)
        self._schedule, self._lead = schedule, Lead()

    def begins_step(
        self,
        logged: tuple[str, ...],
        kind: RowKind,
        step: int,
        now: float,
        *,
        is_stated: bool,
        is_ahead: bool,
    ) -> bool:
        """Takes the next row. It `is_ahead` if its step lies after the run's."""
        self.bursts.note_call(now)
        before = self._lead.course
        if not (is_stated and self.states_steps):
            if is_ahead and before is None:
                self.bursts.add(step, now)
            return is_ahead
        if (lead := self._lead.course_in(logged, kind, step, now)) is None:
            return is_ahead and self.has_one_axis
        if lead is not before or step < lead.step:
            self.bursts.begin_again()
        if step < max(lead.step, self._schedule.start_step):
            return is_ahead and self.has_one_axis
        self.bursts.add(step, now)
        if before is None or lead is before or before.rises or self.has_one_axis:
            return is_ahead
        self._correct_start(lead, before)
        return True

    def _correct_start(self, lead: Course, before: Course) -> None:
        """The first loss counted epochs or samples, so its step was not where this attempt began."""
        schedule = self._schedule
        if before.standing == lead.standing and schedule.first_step == before.first and not schedule.purges:
            is_resumed = (
                schedule.earlier.first_step is not None and before.first > schedule.earlier.first_step
            )
            if is_resumed or lead.first < before.first:
                schedule.first_step = lead.first
