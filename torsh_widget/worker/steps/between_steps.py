"""What the time between steps went to: validation, inference, checkpoints and the user's own phases."""

from typing import NamedTuple

from ... import metric_names as names
from ...protocol.limits import MAX_NAME_CHARS
from ...protocol.time_use import AFTER_INFERENCE, CHECKPOINTS, INFERENCE, MOST_NAMES, VALIDATION, TimeUse
from ..outbox import clock
from .stalls import Stalls

_SHORTEST_VALIDATION = 0.0005  # seconds. Less is only the time that it takes to log a result
_SLOW_STATE = 0.05  # loops also read a model's state to copy or average it, which takes no such time


class _Moment(NamedTuple):
    at: float
    claimed: float  # the seconds of all blocks that had ended

    def since(self, earlier: "_Moment") -> float:
        """The seconds in between that no block took."""
        return max(self.at - earlier.at - (self.claimed - earlier.claimed), 0.0)


class Block(NamedTuple):
    """Time whose start and end are stated. Of nested blocks, the innermost counts."""

    name: str
    is_phase: bool
    began: _Moment
    waited: float


class _Forwards(NamedTuple):
    """Forwards without gradients that follow each other with no work in between."""

    began: _Moment
    ended: _Moment
    resembles_validation: bool  # the model is in `eval()` mode, and a loader feeds it


class BetweenSteps:
    """The training thread writes it, and the sender's reads it. A user's phase keeps all that it holds."""

    def __init__(self, phases: list[str], stalls: Stalls) -> None:
        self.is_watched = False
        self.is_open = True  # whether the next work has to call `resume`
        self.fetch_began = 0.0  # the first fetch since the last work or the end of a pass
        self.waited = 0.0  # for other ranks, in all
        self.compiling = 0.0  # within the first step
        self.compiles_since: float | None = None
        self._stack, self.stalls = phases, stalls
        self._activities: dict[str, float] = {}
        self._phases: dict[str, float] = {}
        self._early: tuple[float, dict[str, float]] | None = None
        self._blocks: list[Block] = []
        self._forwards: _Forwards | None = None
        self._claimed = self._claimed_until = 0.0
        self._pass_began = self._state_read_at = 0.0

    @property
    def _is_in_phase(self) -> bool:
        return any(phase not in names.STANDARD_PHASES for phase in self._stack)

    def _now(self) -> _Moment:
        return _Moment(clock(), self._claimed)

    def _back_to(self, at: float) -> _Moment:
        """An earlier moment, or the end of what was counted since."""
        return _Moment(max(at, self._claimed_until), self._claimed) if at else self._now()

    def add(self, name: str, seconds: float, *, is_phase: bool = False) -> None:
        totals = self._phases if is_phase else self._activities
        has_room = name in totals or (len(totals) < MOST_NAMES and len(name) < MAX_NAME_CHARS)
        if has_room and seconds > (_SHORTEST_VALIDATION if name == VALIDATION else 0):
            totals[name] = totals.get(name, 0.0) + seconds

    def begin(self, name: str, *, is_phase: bool = False) -> Block:
        """A checkpoint begins where the model's state was read for it."""
        since = self._state_read_at if name == CHECKPOINTS and not is_phase else 0.0
        self._blocks.append(block := Block(name, is_phase, self._back_to(since), self.waited))
        self.is_open = True
        return block

    def end(self, block: Block, *, counts: bool = True) -> None:
        """A block that work has interrupted is left to the steps."""
        if block not in self._blocks:
            return
        del self._blocks[self._blocks.index(block) :]
        now = self._now()
        if block.is_phase or not self._is_in_phase:
            self.add(block.name, now.since(block.began) if counts else 0.0, is_phase=block.is_phase)
            self._claimed += now.since(block.began)
        self._claimed_until, self._state_read_at = now.at, 0.0
        if block.name == CHECKPOINTS and not block.is_phase and not self.is_saving:
            own = now.at - block.began.at - (self.waited - block.waited)
            self.stalls.add(names.CHECKPOINT_PAUSE, own, self.stalls.line())

    @property
    def is_saving(self) -> bool:
        return any(map(names.is_checkpoint, [*self._stack, *(block.name for block in self._blocks)]))

    def end_phase(self, phase: str, *, counts: bool) -> None:
        """It `counts` unless a step has its time."""
        if self._blocks and (block := self._blocks[-1]).is_phase and block.name == phase:
            self.end(block, counts=counts)

    def begin_reading_state(self) -> None:
        self._state_read_at, self.is_open = clock(), True

    def end_reading_state(self) -> None:
        if self._state_read_at and clock() - self._state_read_at >= _SLOW_STATE:
            self.end(self.begin(CHECKPOINTS))
            self._state_read_at = clock()

    def note_forward(self, *, is_in_eval_mode: bool) -> None:
        """One without gradients begins or ends."""
        self._state_read_at = 0.0
        if self._blocks or self._is_in_phase:
            return
        if (forwards := self._forwards) is None:
            began, is_fed = self._back_to(self.fetch_began), self.fetch_began > 0
            self._forwards, self.is_open = _Forwards(began, self._now(), is_fed and is_in_eval_mode), True
        else:
            self._forwards = _Forwards(forwards.began, self._now(), forwards.resembles_validation)

    def end_pass(self) -> None:
        if (forwards := self._forwards) is not None and forwards.resembles_validation:
            self._end_forwards(VALIDATION, until=self._now())
        self._pass_began, self.fetch_began, self.is_open = self.fetch_began or self._pass_began, 0.0, True

    def note_validation(self) -> None:
        """Its result is logged. It may have been of a model that is not watched, such as an averaged copy."""
        if self._forwards is not None:
            self._end_forwards(VALIDATION, until=self._now())
        elif not (self._blocks or self._is_in_phase):
            self.add(VALIDATION, self._now().since(self._back_to(self._pass_began or self.fetch_began)))
        self._pass_began = self.fetch_began = 0.0

    def _end_forwards(self, name: str, until: _Moment | None = None) -> None:
        if (forwards := self._forwards) is not None:
            self._forwards = None
            ended = forwards.ended if until is None or self._blocks else until
            self.add(name, ended.since(forwards.began))
            self._claimed_until = max(self._claimed_until, ended.at)

    def pause(self) -> None:
        """Nothing that is under way goes on in a later cell."""
        self._end_forwards(INFERENCE)
        self._blocks.clear()
        self._pass_began = self._state_read_at = self.fetch_began = 0.0

    def resume(self, held: float) -> None:
        """A step's work begins, and the `held` seconds before it are the step's too."""
        if (forwards := self._forwards) is not None and not self.fetch_began > forwards.ended.at:
            until = self._blocks[0].began if self._blocks else _Moment(clock() - held, self._claimed)
            self.add(AFTER_INFERENCE, until.since(forwards.ended))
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
            activities[name] = activities.get(name, 0.0) + forwards.ended.since(forwards.began)
        if (blocks := self._blocks[:]) and not is_in_step:
            block = next((one for one in reversed(blocks) if one.is_phase), blocks[-1])
            totals = phases if block.is_phase else activities
            if (block.is_phase or not self._is_in_phase) and len(totals) < MOST_NAMES:
                name = block.name[:MAX_NAME_CHARS]
                totals[name] = totals.get(name, 0.0) + self._now().since(block.began)
        early = self._early or ((sum(activities.values()), phases) if self.is_watched else (0.0, {}))
        return TimeUse(self.is_watched, activities, phases, *early, self.compiling)
