"""Which name's steps are the run's, where each name is logged with steps of its own."""

from dataclasses import dataclass

from ... import metric_names as names
from ...records.numbering import RowKind

_RISES_TO_TAKE_OVER = 3  # with no value of the lead between them
_SILENT_GAPS = 4  # a lead that misses so many of its longest gaps has ended
_MOST_RIVALS = 4096


@dataclass
class Course:
    """A name's steps, or those since the lead's last."""

    name: str
    standing: int  # a loss comes before any other name, and an evaluation after
    first: int
    step: int
    at: float
    rises: int = 0
    stride: int = 0
    longest_gap: float = 0.0

    def go_to(self, step: int, now: float) -> None:
        if step > self.step:
            self.rises, self.stride = self.rises + 1, step - self.step
            self.longest_gap = max(self.longest_gap, now - self.at)
            self.step, self.at = step, now


class Lead:
    """The training loss leads, or else the name that comes most often. Others may count samples or epochs."""

    def __init__(self) -> None:
        self.course: Course | None = None
        self._rivals: dict[str, Course] = {}

    def course_in(self, logged: tuple[str, ...], kind: RowKind, step: int, now: float) -> Course | None:
        """The lead's, if the next row has the lead. It may take that over."""
        if (lead := self.course) is not None and lead.name in logged:
            lead.go_to(step, now)
        else:
            if (rival := self._rivals.get(kind.lead)) is None:
                standing = 2 if kind.is_training else int(not kind.is_evaluation)
                rival = Course(kind.lead, standing, step, step, now)
                if len(self._rivals) < _MOST_RIVALS:
                    self._rivals[kind.lead] = rival
            rival.go_to(step, now)
            if not kind.lead or not (lead is None or _takes_over(rival, lead, now)):
                return None
            self.course = rival
        self._rivals.clear()
        return self.course


def _takes_over(rival: Course, lead: Course, now: float) -> bool:
    if not lead.rises:  # nothing rests on it yet
        if rival.standing != lead.standing:
            return rival.standing > lead.standing
        # Of one loss by steps and by samples, the plainer name has the steps.
        is_plainer = rival.name in lead.name and names.is_training_loss(rival.name)
        return is_plainer or rival.rises > 0
    if rival.step < lead.step:
        return False
    if rival.standing >= lead.standing:
        return rival.standing > lead.standing or rival.rises + 1 >= _RISES_TO_TAKE_OVER
    counts_on = rival.rises > 0 and rival.first - lead.step <= 2 * max(lead.stride, rival.stride)
    return rival.standing > 0 and counts_on and now - lead.at > _SILENT_GAPS * lead.longest_gap
