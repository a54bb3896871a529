"""What the checks have found so far. Only the sender's thread uses it."""

from collections.abc import Sequence
from itertools import chain

from msgspec.structs import replace

from ....protocol.training import MOST_LISTED, BatchMarks, Mistake, NanOrigin, TrainingChecks

_GROWTH = 1.25  # a count is sent again when it has grown by this factor
_LONGEST_NAME = 300


def listed(modules: Sequence[str]) -> list[str]:
    return [name[:_LONGEST_NAME] for name in modules[:MOST_LISTED]]


class CheckLog:
    """Each method returns all that is known if that is worth sending, and else None."""

    def __init__(self) -> None:
        self._state = TrainingChecks()
        self._spells: dict[str, Mistake] = {}
        self._lasting: dict[str, list[Mistake]] = {}  # by the check that restates them
        self._sent_steps: dict[str, int] = {}

    def everything(self) -> TrainingChecks:
        mistakes = chain(self._spells.values(), *self._lasting.values())
        return replace(self._state, mistakes=list(mistakes)[:MOST_LISTED])

    def set_coverage(self, steps: int, checked: list[str]) -> TrainingChecks:
        self._state = replace(self._state, steps=steps, checked=checked)
        return self.everything()

    def see(
        self, kind: str, step: int, modules: Sequence[str] = (), detail: str = ""
    ) -> TrainingChecks | None:
        """The mistake was made at this step."""
        if (before := self._spells.get(kind)) is None:
            more = max(len(modules) - MOST_LISTED, 0)
            before = Mistake(kind, step, step, 0, modules=listed(modules), more_modules=more, detail=detail)
        is_counted = before.steps > 0 and before.last_step == step
        steps = before.steps + (0 if is_counted else 1)
        has_gaps = before.has_gaps or (before.steps > 0 and not before.goes_on)
        self._spells[kind] = now = replace(
            before, last_step=step, steps=steps, goes_on=True, has_gaps=has_gaps
        )
        if before.goes_on and now.steps < _GROWTH * self._sent_steps.get(kind, 0):
            return None
        self._sent_steps[kind] = now.steps
        return self.everything()

    def clear(self, kind: str, step: int) -> TrainingChecks | None:
        """One of several optimizers did not make it at this step."""
        if (before := self._spells.get(kind)) is None or not before.goes_on or step <= before.last_step + 1:
            return None
        self._spells[kind] = replace(before, goes_on=False)
        return self.everything()

    def set_lasting(self, check: str, mistakes: list[Mistake]) -> TrainingChecks | None:
        before, self._lasting[check] = self._lasting.get(check, []), mistakes
        return self.everything() if before != mistakes else None

    def end(self, step: int) -> TrainingChecks:
        """The job may go on without its watch, and nothing is known of those steps."""
        self._spells = {kind: replace(one, goes_on=False) for kind, one in self._spells.items()}
        for mistakes in self._lasting.values():
            mistakes[:] = [replace(one, last_step=step, goes_on=False) for one in mistakes]
        return self.everything()

    def add_mark(self, group: int, size: int, step: int, mark: int) -> None:
        before = self._state.batches or BatchMarks(group, size, [], [])
        batches = replace(before, steps=[*before.steps, step], marks=[*before.marks, mark])
        self._state = replace(self._state, batches=batches)

    def add_origin(self, origin: NanOrigin) -> TrainingChecks:
        """A later word on a step replaces the earlier. Of many, the first and the last stay."""
        origins = [*(one for one in self._state.nan_origins if one.step != origin.step), origin]
        del origins[MOST_LISTED // 2 : -MOST_LISTED // 2]
        self._state = replace(self._state, nan_origins=origins)
        return self.everything()

    def amend_origin(self, **changes: object) -> TrainingChecks | None:
        """The newest, unless its NaN is over."""
        origins = self._state.nan_origins
        if not origins or origins[-1].over_at is not None:
            return None
        return self.add_origin(replace(origins[-1], **changes))
