"""The steps of texts, pictures, histograms and tables. They follow the numbers' steps, and move none."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ...records.numbering import StepNumbering, kind_of
from ...records.steps import GlobalSteps
from ..warn_once import Site, WarnOnce
from .schedule import Schedule
from .timer import StepTimer

_MOST_COUNTED = 100_000
_MOST_TOLD = 5


@dataclass(slots=True, eq=False)
class LoggedItem:
    """One item on its way from `log` to a frame, which names it once it has a step and a place."""

    name: str
    kind: str
    time: float
    site: Site
    step: int | None = None
    place: tuple[int, int, int] | None = None  # its offset, size and checksum
    is_named: bool = False


class MediaSteps:
    """Reads the timer, for one thread at a time.

    Until the job has steps, a name that comes again begins one, as a job that logs only media needs. If
    steps follow after all, those items were samples from before the first, and are moved there.
    """

    def __init__(
        self, timer: StepTimer, schedule: Schedule, numbering: StepNumbering, warner: WarnOnce
    ) -> None:
        self.moved: deque[LoggedItem] = deque()  # for the sender
        self._timer, self._schedule, self._numbering, self._warner = timer, schedule, numbering, warner
        self._own = StepNumbering(GlobalSteps(schedule.start_step))
        self._counted: list[LoggedItem] = []
        self._has_counted = self._has_stated = False
        self.numbers_state_steps = False
        self._leading: dict[str, int] = {}  # names that came before their step's numbers, with that step
        self._before_loss: dict[str, int] = {}  # those that came only before its loss
        self._stepless: dict[str, LoggedItem] = {}  # each name's first, which may be misplaced if reopened

    def place(self, items: Sequence[LoggedItem], stated: int | None, epoch: float | None, at: float) -> None:
        """For a call with no number in it."""
        timer, logged = self._timer, tuple(dict.fromkeys(item.name for item in items))
        if not logged:
            return
        kind = kind_of(logged)._replace(is_training=False, is_media=True)
        is_alone = self._is_alone()
        if stated is not None:
            numbering = self._numbering.beside(self._own)
            step = numbering.global_step(kind, stated, epoch, timer.step, self._schedule.loader_epoch())
            self._has_stated = True
            self._own.mark(stated if step is None else step, logged)
        elif is_alone:
            step = self._count(items, logged)
        else:
            step = self._step_under_way(logged, is_evaluation=kind.is_evaluation)
            if timer.watched is not None:
                timer.watched.if_batch_is_trained(partial(self._move, items))
        if stated is None and not (is_alone and self._has_stated):
            self.note_stepless(items, step)
        if is_alone:
            timer.activity.last_progress = at
        for item in items:
            item.step = step

    def note_stepless(self, items: Sequence[LoggedItem], step: int | None) -> None:
        """In a reopened run, this attempt's count is not the training's, unless it follows a stated step."""
        earlier = self._schedule.earlier
        if earlier.attempt is None or (step != self._schedule.start_step and self.numbers_state_steps):
            return
        for item in items:
            if len(self._stepless) < _MOST_TOLD and (earlier.logged or item.name in earlier.media_names):
                self._stepless.setdefault(item.name, item)

    def _move(self, items: Sequence[LoggedItem], step: int) -> None:
        for item in items:
            if item.step != step:
                item.step = step
                self.moved.append(item)

    def _is_alone(self) -> bool:
        """Whether nothing else shows the steps. A constant or a final figure after counted items does not."""
        timer = self._timer
        if timer.watched is not None or not timer.counts_by_logs:
            return False
        is_at_start = timer.step == self._schedule.start_step and not timer.has_loss
        return timer.step is None or (is_at_start and (self._has_counted or self._has_stated))

    def _count(self, items: Sequence[LoggedItem], logged: tuple[str, ...]) -> int:
        start = self._schedule.start_step
        step = self._own.count(logged, start)
        self._leading.update(dict.fromkeys(logged, start))
        if step > start and not self._has_stated:
            self._has_counted = True
            if len(self._counted) < _MOST_COUNTED:
                self._counted.extend(items)
        return step

    def _step_under_way(self, logged: tuple[str, ...], *, is_evaluation: bool) -> int:
        timer = self._timer
        if timer.step is None:
            return self._schedule.start_step
        if timer.watched is not None:
            return max(timer.step + timer.watched.steps_to_log(is_evaluation), self._schedule.start_step)
        if not timer.counts_by_logs:
            return timer.step
        # A loop that logs its media before its numbers has begun the next step.
        step, has_loss = timer.step, timer.has_loss
        led = [self._leading.get(name, step - 1) >= step for name in logged]
        if any(led) or (has_loss and any(self._before_loss.get(name) == step for name in logged)):
            self._leading.update(dict.fromkeys(logged, step + 1))
            return step + 1
        if not has_loss:
            self._before_loss.update(dict.fromkeys(logged, step))
        return step

    def check_reopened(self) -> None:
        """For the end of an attempt that has not trained."""
        for item in () if self._schedule.start_step else self._stepless.values():
            self._warner.warn(
                ("media with no step", item.name),
                f"{item.name!r:.80} was logged with no step in a reopened run, so it is counted from "
                f"step {item.step:,}, as if it were made that early in the training. State step=",
                in_run=True,
                site=item.site,
            )

    def settle(self) -> None:
        """Move the counted items to the first step, once the job has steps."""
        if not self._counted or self._is_alone() or self._timer.step is None:
            return
        counted, self._counted = self._counted, []
        for item in counted:
            item.step = self._schedule.start_step
        self.moved.extend(counted)
        if len(counted) >= _MOST_COUNTED:
            text = f"of the media before the first step, all after the first {len(counted):,} count as steps"
            self._warner.warn("media counted", f"{text}. State step=", in_run=True, site=counted[-1].site)
