"""What the rows that are logged after a pass over a wrapped loader say about the loop.

`itertools.cycle` replays a loader's first pass from memory, so the wrapper sees no later batch. A loss
that comes once after a pass is an epoch's summary, and one that keeps coming is such a loop.
"""

from collections.abc import Callable

from ...records.numbering import RowKind
from ..warn_once import WarnOnce
from .schedule import LoaderPass
from .timer import StepTimer

_MOST_HELD = 256


class BetweenPasses:
    """Holds a repeated row until the next one, or the next step, shows which step it is of."""

    def __init__(self, timer: StepTimer, warner: WarnOnce) -> None:
        self._timer, self._warner = timer, warner
        self._held: list[Callable[[], None]] = []
        self._leads_in_steps: set[str] = set()
        self._training_pass: LoaderPass | None = None  # the last in which a loss was logged
        self._evaluated: tuple[LoaderPass, int] | None = None  # the pass and step of the last evaluation
        self._repeated: dict[str, LoaderPass] = {}  # by lead, the pass after which it last came again

    def must_hold(self, kind: RowKind, source: LoaderPass, step: int | None, is_repeat: bool) -> bool:
        """Call it for each row while a loader marks the steps. `source` is the latest pass."""
        if kind.is_evaluation:
            self._check_for_validation(source)
            return False
        if not source.has_ended:
            self._leads_in_steps.add(kind.lead)
            self._training_pass = source if kind.is_training else self._training_pass
            return False
        is_new = is_repeat if step is None else step > (self._timer.step or 0)
        if not (is_new and (kind.is_training or kind.lead in self._leads_in_steps)):
            return False
        if self._repeated.get(kind.lead) is source and (kind.is_training or self._training_pass is None):
            self._timer.count_by_logs()
            self._place_held()
            return False
        self._repeated[kind.lead] = source
        return step is None

    def hold(self, place: Callable[[], None]) -> None:
        self._held.append(place)
        self._timer.before_next_step = self._average_held
        if len(self._held) >= _MOST_HELD:
            self._average_held()

    def _average_held(self) -> None:
        self._warner.warn(
            "after the pass",
            f"{next(reversed(self._repeated))!r} was logged again after the loader's pass, so it is averaged "
            "into the last step's value. Give an epoch's figure a name of its own, such as 'epoch_loss', "
            "and put a final one in pub.summary",
            in_run=True,
        )
        self._place_held()

    def _place_held(self) -> None:
        held, self._held, self._timer.before_next_step = self._held, [], None
        for place in held:
            place()

    def _check_for_validation(self, source: LoaderPass) -> None:
        training, step = self._training_pass, self._timer.step or 0
        is_repeat, self._evaluated = self._evaluated == (source, step - 1), (source, step)
        if training is not None and (source.has_ended or is_repeat) and source.length != training.length:
            self._warner.warn(
                "validation loader",
                "a loader with no loss in its pass is wrapped in pub.batches(), so its batches count as "
                "steps and its pass as an epoch. Wrap only the training loader, or use tw.watch",
                in_run=True,
            )
