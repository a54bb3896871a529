"""Has a loss, a gradient or another metric become NaN or infinite, and on which rank first?"""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from typing_extensions import Self

from ... import metric_names as names, wording
from ...history.epoch_steps import counts_epochs, span_by_training_step
from ...history.grid import Flags, Grid, union
from ...history.store import History
from .. import contests
from ..engine import phrases
from ..engine.checks import Check, check, has_peers
from ..engine.climbs import Climb, climb_from, least_rise, sound_level
from ..engine.curve import Curve, median, noise
from ..engine.episodes import Episodes, Evidence
from ..engine.first_mover import what_moved_first
from ..engine.page import Page
from ..engine.rule import Job, StepRule
from ..engine.windows import Indices
from ..finding import SEVERITIES, Finding, Severity
from ..first_layer import first_layer
from ..nan_origin import nan_origin
from ..results import main_results

_MOST_SKIPPED_STEPS = 20  # a loss scaler that looks for its scale overflows several times in a row
_MOST_OF_OTHERS = 5
# A mean over no finished episode is NaN too, so a running job's result gets so many values to come back in.
_GRACE, _GRACE_AT_FIRST = 3, 100
_NOISE_MARGIN = 4.5
_STALE = "call optimizer.zero_grad(), as the gradients were piling up"
_RESUME = "resume from a checkpoint before it"


class _First(NamedTuple):
    metric: str
    value: float
    ranks: list[int]
    logged_by: int  # ranks, at that step


class _Streak(NamedTuple):
    """The values in a row, up to a metric's newest, that are not finite."""

    length: int = 0
    since: int = 0  # the step of the first
    longest_over: int = 0  # of the earlier streaks, from which it came back

    def extended(self, grid: Grid) -> "_Streak":
        finite = np.flatnonzero(~_broken(grid).any(axis=1))
        if not len(finite):
            since = int(grid.steps[0]) if len(grid.steps) and not self.length else self.since
            return _Streak(self.length + len(grid.steps), since, self.longest_over)
        over = int(np.diff(finite, prepend=-1 - self.length).max()) - 1
        rest = grid.steps[finite[-1] + 1 :]
        return _Streak(len(rest), int(rest[0]) if len(rest) else 0, max(self.longest_over, over))


class Breakdown(NamedTuple):
    """What one finding tells."""

    evidence: Evidence
    severity: Severity
    advice: str
    is_of_training: bool = False  # of a training loss
    climb: Climb | None = None  # that led up to it
    followers: tuple[str, ...] = ()  # the metrics that broke with it, or after it


@dataclass(frozen=True)
class NonFinite(StepRule):
    alignment = 1
    training: Episodes = field(default_factory=lambda: Episodes(enough=1, patience=10))
    validation: Episodes = field(default_factory=lambda: Episodes(enough=1, patience=0))
    others: dict[str, Evidence] = field(default_factory=dict)  # by metric, of the whole run
    streaks: dict[str, _Streak] = field(default_factory=dict)  # of the same metrics
    loss: Curve = field(default_factory=Curve)
    last_step: int = 0
    judged: int = 0  # steps of the attempt

    def advanced(self, page: Page) -> Self:
        loss, validation = page.role(names.LOSS), page.role(names.VALIDATION_LOSS)
        # A rank's own values come first: synchronisation spreads a NaN to all the others.
        training = [loss, names.NORM_BEFORE, page.role(names.GRADIENT_NORM), names.NORM_AFTER]
        of_training = _advanced(self.training, page, training)
        of_validation = _advanced(self.validation, page, [validation])
        others, streaks = dict(self.others), dict(self.streaks)
        unsettled = {metric for metric, streak in streaks.items() if streak.length}
        for metric in page.maybe_broken(besides=[*training, validation]):
            if evidence := _of_metric(page, metric):
                others[metric] = others[metric].then(evidence) if metric in others else evidence
                unsettled.add(metric)
        for metric in sorted(unsettled):
            streaks[metric] = streaks.get(metric, _Streak()).extended(page.grid(metric))
        new = of_training.seen - self.training.seen + of_validation.seen - self.validation.seen
        return replace(
            self,
            training=of_training,
            validation=of_validation,
            others=others,
            streaks=streaks,
            loss=self.loss.extended(loss, *page.mean(loss)),
            last_step=page.last,
            judged=page.counted(self.judged, new),
        )

    def checks(self, job: Job) -> list[Check]:
        has_data = self.training.seen + self.validation.seen > 0 or job.history.role(names.LOSS) is not None
        return [check("NaN", "non_finite", has_data=has_data, has_enough=self.judged > 0)]

    def findings(self, job: Job) -> list[Finding]:
        every = [_of_training(evidence) for evidence in self.training.counted(job.is_running)]
        advice = "check the validation data, and that none of its shards is empty"
        every += [Breakdown(one, "warning", advice) for one in self.validation.counted(job.is_running)]
        results = main_results(job.history) if self.others else []
        every += [self._of_other(job, metric, metric in results) for metric in sorted(self.others)]
        told = _without_followers(every, job.history)
        minor = [one for one in told if one.evidence.first_detail.metric in self.others]
        minor.sort(key=lambda one: -SEVERITIES.index(one.severity))
        told = [one for one in told if one.evidence.first_detail.metric not in self.others]
        return [describe(self._with_climb(one, job), job) for one in told + minor[:_MOST_OF_OTHERS]]

    def _of_other(self, job: Job, metric: str, is_result: bool) -> Breakdown:
        evidence, span = self.others[metric], span_by_training_step(job.history, metric, self.last_step)
        evidence = evidence._replace(active=job.is_running and bool(span and span[1] == evidence.last_step))
        if not names.is_loss(metric):
            advice, streak = (
                "check how it is computed, as a division by zero may do that",
                self.streaks[metric],
            )
            if not (is_result and span and _is_lost(streak, metric, span[0], job.is_running)):
                return Breakdown(evidence, "info", advice)
            lost = f"this result of the job has had no finite value since step {streak.since:,}"
            return Breakdown(evidence, "warning", f"{lost}, so {advice}")
        if names.is_evaluation(metric):
            return Breakdown(evidence, "warning", "check its data, and that none of its shards is empty")
        loss, by_epoch = job.history.role(names.LOSS, evidence.first_step), counts_epochs(job.history)
        is_of_batches = loss in by_epoch and metric not in by_epoch and not names.loss_qualifiers(metric)
        # Beside a total that stays finite, a part may just have had nothing to average.
        if names.loss_label(loss) == names.LOSS and not is_of_batches:
            advice = "check that step's batch, and what this loss averages over"
            return Breakdown(evidence, "warning", advice, is_of_training=True)
        return _of_training(evidence)

    def _with_climb(self, breakdown: Breakdown, job: Job) -> Breakdown:
        """With the climb that the loss ended in, if it did not come back after this breakdown."""
        loss, evidence = self.loss, breakdown.evidence
        if (
            breakdown.severity != "error"
            or loss.count < 2
            or contests.is_contest(str(loss.metric), frozenset())
        ):
            return breakdown
        before = loss.tail.values[: loss.tail.lasts.searchsorted(evidence.first_step, "right")]
        if not len(before) or loss.lowest < 0 or loss.last_step > evidence.last_step:
            return breakdown
        best = sound_level(loss, float(loss.levels.min()))
        level = max(float(before[-1]), median(before[-3:]))
        doubt = best * np.expm1(_NOISE_MARGIN * max(noise(loss.head.values), noise(before[:-3])))
        rise = max(least_rise(loss, best, job.limits.divergence_share), doubt)
        if not level - best > rise:
            return breakdown
        return breakdown._replace(climb=climb_from(job.history, loss, best, level))


def _is_lost(streak: _Streak, metric: str, first_step: int, is_running: bool) -> bool:
    """Whether a result has stayed away for far longer than it ever did and came back."""
    if not is_running:
        grace = 0
    elif streak.since == first_step:
        grace = _GRACE if names.is_evaluation(metric) else _GRACE_AT_FIRST
    else:
        grace = 0 if names.is_evaluation(metric) else _GRACE
    return streak.length > max(grace, 2 * streak.longest_over)


def describe(breakdown: Breakdown, job: Job) -> Finding:
    """The finding's one sentence."""
    evidence, climb, advice = breakdown.evidence, breakdown.climb, breakdown.advice
    first: _First = evidence.first_detail
    steps = int(evidence.sums["steps"])
    text = f"the metric {first.metric!r} became {wording.number(first.value)} at step {evidence.first_step:,}"
    if len(first.ranks) < first.logged_by:
        text += f", first on {phrases.ranks(first.ranks)}"
    elif first.logged_by > 1:
        text += " on all ranks at once" if first.logged_by == len(job.history.ranks) else ""
    notes = [f"{steps:,} such steps{' so far' if evidence.active else ''}"] if steps > 1 else []
    if logged := phrases.as_logged(job.history, first.metric, evidence.first_step):
        notes.insert(0, logged)
    followers, loss = breakdown.followers, job.history.role(names.LOSS, evidence.first_step)
    if loss and breakdown.severity == "error" and not names.is_loss(first.metric) and loss not in followers:
        followers = loss, *followers
    if followers:
        more = f" and {len(followers) - 1:,} more" if len(followers) > 1 else ""
        notes.append(f"so did {followers[0]!r}{more}")
    text += f" ({'; '.join(notes)})" if notes else ""
    # Ranks that do not log the metric may have had it too, so none is named for being the only one to.
    is_blind = len(first.ranks) == first.logged_by < max(len(job.history.ranks), 1 + has_peers(job.history))
    ranks, phase, where = () if is_blind else first.ranks, None, None
    is_traced = breakdown.is_of_training or first.metric in (names.NORM_BEFORE, names.NORM_AFTER)
    if origin := nan_origin(job.history, evidence.first_step, evidence.last_step) if is_traced else None:
        text += f"; {origin.told(evidence.first_step, ranks)}"
        evidence = evidence._replace(first_step=min(origin.step, evidence.first_step))
        ranks, phase, where = origin.ranks or ranks, origin.phase, origin.where
        if origin.advice:
            advice = origin.advice + (f", and {_RESUME}" if breakdown.severity == "error" else "")
    if climb:
        layer = first_layer(job.history, climb.good_step, climb.first_step, job.limits.layer_ratio)
        text += (
            f"{'; before that' if origin else ', when'} {phrases.loss(climb.metric)} had climbed from about "
            f"{wording.number(climb.before)} to {wording.number(climb.level)} since step {climb.first_step:,}"
            f"{what_moved_first(job.history, climb)}{f', and {layer.clause}' if layer else ''}"
        )
        logged = phrases.as_logged(job.history, climb.metric, climb.good_step)
        resume = phrases.resume(climb.good_step, layer.step if layer else None, logged)
        cure = "lower the learning rate or clip gradients"
        advice = f"{resume}, and {_STALE if _is_stale(job.history, climb.first_step) else cure}"
    text, severity = f"{text}: {advice}", breakdown.severity
    return phrases.finding(
        "non_finite", evidence, text, severity=severity, ranks=ranks, phase=phase, where=where
    )


def _is_stale(history: History, step: int) -> bool:
    index = history.attempt_index
    mistakes = (one for stream in index.trainings[index.training_at(step)] for one in stream.checks.mistakes)
    return any(
        one.kind == "stale_gradients"
        and one.first_step <= step + 1
        and (one.goes_on or step <= one.last_step)
        for one in mistakes
    )


def climb_onset(finding: Finding) -> int | None:
    """Of a divergence, or of the one that one of this rule's findings tells of."""
    if finding.kind != "non_finite":
        return finding.first_step if finding.kind == "divergence" else None
    told = re.search(r"had climbed from about \S+ to \S+ since step (-?[\d,]*\d)", finding.message)
    return int(told[1].replace(",", "")) if told else None


def _broken(grid: Grid) -> Flags:
    return grid.logged & ~np.isfinite(grid.values)


def _first(page: Page, metric: str | None, step: int) -> _First:
    grid = page.grid(metric)
    row = np.searchsorted(grid.steps, step)
    places = np.flatnonzero(grid.logged[row] & ~np.isfinite(grid.values[row]))
    ranks = [page.ranks[place] for place in places]
    return _First(str(metric), float(grid.values[row, places[0]]), ranks, int(grid.logged[row].sum()))


def _advanced(episodes: Episodes, page: Page, metrics: list[str | None]) -> Episodes:
    """The first of `metrics` is the loss."""
    grids = [page.grid(metric) for metric in metrics]
    steps = union([grid.steps for grid in grids])
    by_metric = np.zeros((len(steps), len(grids)), bool)
    for column, grid in enumerate(grids):
        by_metric[np.searchsorted(steps, grid.steps[_broken(grid).any(axis=1)]), column] = True

    def evidence_of(_: int, which: Indices) -> Evidence:
        firsts = [_first(page, metrics[at], steps[which[0]]) for at in np.flatnonzero(by_metric[which[0]])]
        # A loss that is averaged over ranks, or that one rank logs, cannot tell which had it first.
        first = next((one for one in firsts if len(one.ranks) < one.logged_by), firsts[0])
        sums = {"steps": float(len(which)), "losses": float(by_metric[which, 0].sum())}
        return Evidence.between(steps[which[[0, -1]]], sums, first)

    is_broken = np.asarray(by_metric.any(axis=1))
    return episodes.advanced(is_broken.astype(np.intp), is_broken, evidence_of)


def _of_metric(page: Page, metric: str) -> Evidence | None:
    grid = page.grid(metric)
    if not len(steps := grid.steps[_broken(grid).any(axis=1)]):
        return None
    sums = dict.fromkeys(("steps", "losses"), float(len(steps)))
    return Evidence.between(steps[[0, -1]], sums, _first(page, metric, steps[0]))


def _of_training(evidence: Evidence) -> Breakdown:
    if evidence.sums["losses"]:
        advice = f"check that step's batch and the learning rate, and {_RESUME}"
        return Breakdown(evidence, "error", advice, is_of_training=True)
    if evidence.sums["steps"] > _MOST_SKIPPED_STEPS:
        advice = "the model may not be learning, so check the loss scale and the inputs"
        return Breakdown(evidence, "warning", advice)
    return Breakdown(
        evidence, "info", "a loss scaler skips such steps, and without one check that step's batch"
    )


def _without_followers(every: list[Breakdown], history: History) -> list[Breakdown]:
    """What breaks together with another metric, or while the training is broken, is part of that finding."""
    told: list[Breakdown] = []
    cause = None  # the place of the latest that was of the training
    for one in sorted(every, key=lambda one: (one.evidence.first_step, -SEVERITIES.index(one.severity))):
        step = one.evidence.first_step
        if told and told[-1].evidence.first_step == step:
            told[-1] = _followed(told[-1], one)
        elif cause is not None and _leads_to(told[cause], one, history):
            told[cause] = _followed(told[cause], one)
        else:
            cause = len(told) if one.is_of_training else cause
            told.append(one)
    return told


def _leads_to(cause: Breakdown, later: Breakdown, history: History) -> bool:
    step, evidence = later.evidence.first_step, cause.evidence
    # A part of the loss that is NaN now and then is not what broke anything else.
    if cause.severity != "error" and evidence.sums["steps"] <= evidence.last_step - evidence.first_step:
        return False
    if cause.severity != "error" and step > evidence.first_step + 1:
        return False
    if step <= evidence.last_step:
        return True
    logged = span_by_training_step(history, evidence.first_detail.metric, step)
    return not later.is_of_training and logged is not None and logged[1] <= evidence.last_step


def _followed(cause: Breakdown, later: Breakdown) -> Breakdown:
    followers = tuple(dict.fromkeys((*cause.followers, later.evidence.first_detail.metric)))
    if not later.is_of_training:
        return cause._replace(followers=followers)
    evidence = cause.evidence._replace(
        last_step=max(cause.evidence.last_step, later.evidence.last_step),
        active=cause.evidence.active or later.evidence.active,
    )
    graver = max(cause, later, key=lambda one: SEVERITIES.index(one.severity))
    return graver._replace(evidence=evidence, followers=followers, is_of_training=True)
