"""All that is kept of a run's curves, from which the rules about learning judge."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from typing_extensions import Self

from ... import metric_names as names
from ...history.epoch_steps import counts_epochs
from ...history.points import Floats
from ...history.store import History
from .. import contests
from . import overshoot
from .curve import Curve, median
from .jumps import Jumps
from .page import Page
from .schedule import Schedule


@dataclass(frozen=True)
class TrainingCurves:
    """They go on across restarts, as the model does."""

    loss: Curve = field(default_factory=Curve)
    validation: Curve = field(default_factory=Curve)
    jumps: Jumps = field(default_factory=Jumps)
    schedule: Schedule = field(default_factory=Schedule)
    began: int = 0  # the attempt
    loss_counts_epochs: bool = False  # though its values are at the training's steps

    def advanced(self, page: Page) -> Self:
        loss, validation, rate = map(page.role, (names.LOSS, names.VALIDATION_LOSS, names.LEARNING_RATE))
        is_maximised = page.history.defined.is_maximised  # these rules take a rise for trouble
        loss, validation = (None if is_maximised(metric) else metric for metric in (loss, validation))
        (steps, losses), (evaluated, results) = page.mean(loss), page.mean(validation)
        of_loss, of_validation = self.loss, self.validation
        jumps = self.jumps.restarted() if page.begins_attempt else self.jumps
        if len(steps) and self._begins_anew(page, loss, losses):
            of_loss, of_validation = Curve(), Curve()
            evaluated, results = evaluated[evaluated >= steps[0]], results[evaluated >= steps[0]]
            jumps = replace(jumps, found=tuple(jump._replace(is_back=True) for jump in jumps.found))
        return replace(
            self,
            loss=of_loss.extended(loss, steps, losses),
            validation=of_validation.extended(validation, evaluated, results),
            jumps=jumps.extended(steps, losses, page.limits),
            schedule=self.schedule.extended(
                rate, *page.of_one_rank(rate), 1 / page.limits.learning_rate_ratio
            ),
            began=page.began,
            loss_counts_epochs=loss in counts_epochs(page.history),
        )

    def _begins_anew(self, page: Page, metric: str | None, losses: Floats) -> bool:
        """Whether a restart brought another loss, or another scale: a new stage, or a sum over more ranks."""
        curve = self.loss
        if not curve.count or curve.last_step >= page.began:
            return False
        if metric != curve.metric:
            return True
        latest = curve.tail.values[-20:]
        was_sound = median(latest[-5:]) < 1.5 * float(curve.levels.min())
        return was_sound and bool(1.2 * latest.max() < losses[0] < 5 * curve.start)

    @property
    def main(self) -> Curve:
        """The training loss, unless the validation loss goes on long after it."""
        if not self.validation.count:
            return self.loss
        if not self.loss.count:
            return self.validation
        loss, validation = self.loss, self.validation
        is_stale = validation.last_step - loss.last_step > max(loss.last_step - loss.first_step, 3 * loss.gap)
        return validation if is_stale else loss

    @property
    def is_by_epoch(self) -> bool:
        """Whether each value is an epoch's, as it must be if each has an evaluation."""
        has_every_step = self.main.gap == 1 or self.loss_counts_epochs
        return has_every_step and 5 * self.validation.count >= 4 * self.main.count > 0

    @cached_property
    def overshoots(self) -> list[overshoot.Overshoot]:
        """Where the losses went far above their start, which means something only if they must fall."""
        found = overshoot.of_training(self.loss), overshoot.of_validation(self.validation, self.loss)
        return [one for one in found if one]

    def in_attempt(self, curve: Curve) -> int:
        """How many of a curve's latest values are of the newest attempt."""
        return int((curve.tail.firsts >= self.began).sum())

    def is_contest(self, history: History) -> bool:
        """Whether the loss is that of a GAN or of reinforcement learning, and so may go any way."""
        return contests.is_contest(
            self.loss.metric or self.validation.metric or "", frozenset(history.metrics)
        )

    def must_fall(self, history: History) -> bool:
        """A loss with no floor at zero, or no true start, has no scale by which to judge a rise or a fall."""
        curves = [curve for curve in (self.loss, self.validation) if curve.count]
        is_positive = all(curve.lowest >= 0 and not curve.begins_at_zero for curve in curves)
        sums = [curve for curve in curves if curve.accumulates]
        # Evaluations that follow the training loss up can look like a sum.
        if is_positive and sums and sums[0] is self.validation and overshoot.of_training(self.loss):
            sums = []
        return is_positive and not sums and not self.is_contest(history)
