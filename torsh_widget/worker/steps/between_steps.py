"""What the time between steps went to: validation, inference, checkpoints and the user's own phases."""

from typing import NamedTuple

from ... import metric_names as names
from ...protocol.limits import MAX_NAME_CHARS
from ...protocol.time_use import AFTER_INFERENCE, CHECKPOINTS, INFERENCE, MOST_NAMES, VALIDATION, TimeUse
from ..outbox import clock
from .activity import Activity
from .gap import Gap
from .stalls import Stalls
from .stretches import Stretch, Stretches

_SHORTEST_VALIDATION = 0.0005  # seconds. Less is only the time that it takes to log a result
_SLOW_STATE = 0.05  # loops also read a model's state to copy or average it, which takes no such time


class Block(NamedTuple):
    """Time whose start and end are stated. Of nested blocks, the innermost counts."""

    name: str
    is_phase: bool
    began: float
    waited: float


class _Forwards(NamedTuple):
    """Forwards without gradients that follow each other with no work in between."""

    began: float
    ended: float
    resembles_validation: bool  # the model is in `eval()` mode, and a loader feeds it


class BetweenSteps:
    """The training thread writes it, and the sender's reads it. A user's phase keeps all that it holds."""

    def __init__(self, activity: Activity, stalls: Stalls) -> None:
        self.is_watched = False
        self.is_open = True  # whether the next work has to call `resume`
        self.fetch_began = 0.0  # the first fetch since the last work or the end of a pass
        self.last_fetch_began = self.last_fetch_ended = 0.0
        self.compiling = 0.0  # within the first step
        self.compiles_since: float | None = None
        self.gap = Gap(activity, stalls)
        self._stack, self.stalls = activity.phases, stalls
        self._activities: dict[str, float] = {}
        self._phases: dict[str, float] = {}
        self._early: tuple[float, dict[str, float]] | None = None
        self._waited = 0.0  # for other ranks, in all
        # Since the last work.
        self._taken = Stretches()
        self._blocks: list[Block] = []
        self._forwards: _Forwards | None = None
        self._pass: Stretch | None = None  # one that may have been a validation, until its result is logged
        self._has_validated = False  # and it is known when
        self._block_after = 0.0  # when the first block after those forwards or that pass began
        self._block_ended = self._pass_ended = self._state_read_at = 0.0

    @property
    def _is_in_phase(self) -> bool:
        return any(phase not in names.STANDARD_PHASES for phase in self._stack)

    def add(self, name: str, seconds: float, *, is_phase: bool = False) -> None:
        totals = self._phases if is_phase else self._activities
        has_room = name in totals or (len(totals) < MOST_NAMES and len(name) < MAX_NAME_CHARS)
        if has_room and seconds > (_SHORTEST_VALIDATION if name == VALIDATION else 0):
            totals[name] = totals.get(name, 0.0) + seconds

    def claim(self, name: str, start: float, end: float) -> None:
        """Give an activity the time between two moments that nothing else has."""
        self.add(name, self._taken.left(start, end))
        self._taken.add(start, end)

    def note_stall(self, seconds: float) -> None:
        """One has just ended, and its time is not that of an activity around it. Safe from any thread."""
        now = clock()
        self._taken.add(now - seconds, now)
        self.is_open = True

    def note_wait(self, start: float, end: float) -> None:
        self._waited += end - start
        self.gap.note_wait(start, end)

    def begin(self, name: str, *, is_phase: bool = False, since: float = 0.0) -> Block:
        self._blocks.append(block := Block(name, is_phase, since or clock(), self._waited))
        self._block_after, self.is_open = self._block_after or block.began, True
        return block

    def end(self, block: Block, *, counts: bool = True) -> None:
        """A block that work has interrupted is left to the steps."""
        if block not in self._blocks:
            return
        del self._blocks[self._blocks.index(block) :]
        self._block_ended = now = clock()
        self._has_validated |= block.name == VALIDATION
        if block.is_phase or not self._is_in_phase:
            if counts:
                self.add(block.name, self._taken.left(block.began, now), is_phase=block.is_phase)
            self._taken.add(block.began, now)
        if block.name == CHECKPOINTS and not block.is_phase and not self.is_saving:
            own = now - block.began - (self._waited - block.waited)
            self.stalls.add(names.CHECKPOINT_PAUSE, own, self.stalls.line())

    @property
    def is_saving(self) -> bool:
        return any(map(names.is_checkpoint, [*self._stack, *(block.name for block in self._blocks)]))

    def end_phase(self, phase: str, *, counts: bool) -> None:
        """It `counts` unless a step has its time."""
        if self._blocks and (block := self._blocks[-1]).is_phase and block.name == phase:
            self.end(block, counts=counts)

    def begin_reading_state(self) -> None:
        self._state_read_at = clock()

    def end_reading_state(self) -> None:
        began, self._state_read_at = self._state_read_at, 0.0
        if began and self._taken.left(began, clock()) >= _SLOW_STATE:
            self.end(self.begin(CHECKPOINTS, since=began))

    def note_forward(self, *, is_in_eval_mode: bool) -> None:
        """One without gradients begins or ends."""
        if self._blocks or self._is_in_phase:
            return
        now, self._block_after, self.is_open = clock(), 0.0, True
        if (forwards := self._forwards) is None:
            began = max(self.fetch_began, self._block_ended) if self.fetch_began else now
            self._forwards = _Forwards(began, now, self.fetch_began > 0 and is_in_eval_mode)
        else:
            self._forwards = _Forwards(forwards.began, now, forwards.resembles_validation)

    def end_pass(self) -> None:
        self._pass_ended = now = clock()
        if (forwards := self._forwards) is not None and forwards.resembles_validation:
            self.claim(VALIDATION, forwards.began, forwards.ended if self._blocks else now)
            self._forwards, self._pass, self._block_after = None, (now, now), 0.0
        elif 0 < self.fetch_began < self.last_fetch_began:  # the training's pass ends with just one fetch
            began = self._pass[0] if self._pass and not self._block_after else self.fetch_began
            self._pass, self._block_after = (began, now), 0.0
        if self.fetch_began:
            self.gap.excused.add(self.fetch_began, now)
        self.fetch_began, self.is_open = 0.0, True

    def note_validation(self) -> None:
        """Its result is logged. It may have been of a model that is not watched, such as an averaged copy.

        It lasts until now, or until the loop went on to a checkpoint or a phase.
        """
        now = clock()
        if (seen := self._forwards or self._pass) is not None:
            self.claim(VALIDATION, seen[0], max(seen[1], self._block_after or now))
            self._forwards, self._pass, self._has_validated = None, None, True
        elif not (self._blocks or self._is_in_phase):
            self.gap.may_be_work |= not self._has_validated
            if began := self._pass_ended or self.fetch_began:
                if began < self.gap.model_seen_at < self._block_after:
                    self.claim(VALIDATION, began, self._block_after)
                else:
                    self.claim(VALIDATION, max(began, self._block_ended), now)
        self._pass_ended = self.fetch_began = 0.0

    def pause(self) -> None:
        """Nothing that is under way goes on in a later cell."""
        if (forwards := self._forwards) is not None:
            self.claim(INFERENCE, forwards.began, forwards.ended)
        self._blocks.clear()
        self._taken.clear()
        self._forwards, self._pass, self._has_validated = None, None, False
        self._block_after = self._pass_ended = self.fetch_began = 0.0
        if self.gap.began:
            self.gap.forget()

    def _end_gap(self) -> None:
        gap = self.gap
        gap.may_be_work |= self._forwards is not None
        if self._pass is not None:  # its result may have been worked out next, and only printed
            gap.excused.add(self._pass[1], self._block_after or gap.ended)
        if self.fetch_began:
            gap.excused.add(self.fetch_began, self.last_fetch_ended)
        if self._blocks:
            gap.excused.add(self._blocks[0].began, gap.ended)
        gap.end(self._taken)

    def resume(self, held: float) -> None:
        """A step's work begins, and the `held` seconds before it are the step's too."""
        if self.gap.began:
            self._end_gap()
        if (forwards := self._forwards) is not None and not self.fetch_began > forwards.ended:
            until = self._blocks[0].began if self._blocks else clock() - held
            self.add(AFTER_INFERENCE, self._taken.left(forwards.ended, until))
        self.pause()
        self.stalls.settle(is_in_step=True)
        self.is_open = False
        if self._early is None:
            self._early = sum(self._activities.values()), self._phases.copy()

    def so_far(self, *, is_in_step: bool) -> TimeUse:
        """With what is under way, so that a job that is killed in it loses little."""
        activities, phases = self._activities.copy(), self._phases.copy()
        if (forwards := self._forwards) is not None:
            name = VALIDATION if forwards.resembles_validation and VALIDATION in activities else INFERENCE
            activities[name] = activities.get(name, 0.0) + self._taken.left(forwards.began, forwards.ended)
        if (blocks := self._blocks[:]) and not is_in_step:
            block = next((one for one in reversed(blocks) if one.is_phase), blocks[-1])
            totals = phases if block.is_phase else activities
            if (block.is_phase or not self._is_in_phase) and len(totals) < MOST_NAMES:
                name = block.name[:MAX_NAME_CHARS]
                totals[name] = totals.get(name, 0.0) + self._taken.left(block.began, clock())
        early = self._early or ((sum(activities.values()), phases) if self.is_watched else (0.0, {}))
        return TimeUse(self.is_watched, activities, phases, *early, self.compiling)
