"""Telling a job that only logs that its validation batches are taken for steps."""

from ...records.numbering import RowKind
from ..warn_once import WarnOnce


class DisplacedLossWarning:
    """A name that comes again begins a step, so a value for each validation batch moves the later losses."""

    def __init__(self, warner: WarnOnce) -> None:
        self._warner = warner
        self._loss_step = -2
        self._has_loss_each_step = False
        self._evaluation: str | None = None  # the name that has begun a step with no loss

    @property
    def is_due(self) -> bool:
        """Whether the next loss gets the warning."""
        return self._evaluation is not None

    def note_evaluation(self, kind: RowKind, step: int) -> None:
        """Call it for an evaluation that began a step."""
        if self._has_loss_each_step and step > self._loss_step + 1:
            self._evaluation = kind.lead

    def note_loss(self, step: int) -> None:
        if self._evaluation is not None:
            self._warner.warn(
                "validation batches",
                f"{self._evaluation!r} was logged several times between two losses. Each time began a step, "
                "so later steps are numbered too high. Log its mean once, or state step=",
                in_run=True,
            )
        self._has_loss_each_step, self._loss_step, self._evaluation = step == self._loss_step + 1, step, None
