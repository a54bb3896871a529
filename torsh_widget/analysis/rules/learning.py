"""Is it learning? One rule keeps the curves, and a module for each kind of finding judges them."""

from dataclasses import dataclass, field, replace

from typing_extensions import Self

from ... import metric_names as names
from ..engine.checks import Check
from ..engine.folds import Folds
from ..engine.page import Page
from ..engine.rule import Job, StepRule
from ..engine.training_curves import TrainingCurves
from ..finding import Finding
from . import divergence, learning_rate, loss_spikes, not_learning, overfitting

_JUDGES = loss_spikes, divergence, not_learning, overfitting, learning_rate
_MOST_FOLDS = 20  # that are over; each is judged again at every refresh


@dataclass(frozen=True)
class Learning(StepRule):
    alignment = 1
    curves: TrainingCurves = field(default_factory=TrainingCurves)
    folds: Folds = field(default_factory=Folds)
    of_earlier_folds: tuple[TrainingCurves, ...] = ()

    def advanced(self, page: Page) -> Self:
        folds, begins = self.folds.advanced(page)
        curves, earlier, first = self.curves, self.of_earlier_folds, page.first
        for begin in begins:
            ended = curves.advanced(page.part(first, begin - 1)) if first < begin else curves
            curves, earlier, first = TrainingCurves(), (*earlier, ended)[-_MOST_FOLDS:], begin
        curves = curves.advanced(page.part(first, page.last))
        return replace(self, curves=curves, folds=folds, of_earlier_folds=earlier)

    def findings(self, job: Job) -> list[Finding]:
        over = job._replace(is_running=False)
        judged = [*((curves, over) for curves in self.of_earlier_folds), (self.curves, job)]
        return [finding for fold in judged for judge in _JUDGES for finding in judge.findings(*fold)]

    def checks(self, job: Job) -> list[Check]:
        history = job.history
        rises = history.defined.is_maximised
        blind = [overfitting] if rises(history.role(names.VALIDATION_LOSS)) else []
        if rises(history.role(names.LOSS)):
            blind = [judge for judge in _JUDGES if judge is not learning_rate]
        checks = {judge: judge.checked(self.curves, job) for judge in _JUDGES}
        if not history.role(names.VALIDATION_LOSS) and any(map(names.is_held_out_loss, history.metrics)):
            for judge in (divergence, not_learning, overfitting):
                if checks[judge].coverage == "no data":
                    checks[judge] = checks[judge]._replace(coverage="no main loss")
        return [one.excused("need not fall") if judge in blind else one for judge, one in checks.items()]
