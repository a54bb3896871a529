"""What is wrong with the job? The engine runs the rules that it is given over what is new."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ... import metric_names as names
from ...history.epoch_steps import counts_epochs
from ...history.points import FIRST, LAST
from ...history.spans import attempt_span
from ...history.store import History
from ...history.stream import Stream
from ..finding import Finding
from ..liveness import Liveness, Worker
from ..stages import all_stages
from ..thresholds import Thresholds
from ..timing import work_phases
from . import phrases
from .causes import explained
from .checkpoints import RuleCheckpoints
from .checks import Check, merged
from .page import lowest_rank
from .rule import Attempt, StepRule, WorkerRule

_ROLES = names.LOSS, names.VALIDATION_LOSS, names.GRADIENT_NORM, names.LEARNING_RATE
_LAGGING_SECONDS = 5.0  # a rank that is idle or silent for longer has no steps on their way


class Found(NamedTuple):
    """A finding, and where in the run it belongs."""

    finding: Finding
    attempt: int  # in which it began
    last_attempt: int
    is_earlier: bool  # the current attempt has no part in it
    is_of_workers: bool  # and so it stays when a restart supersedes its steps


class Judgement(NamedTuple):
    found: list[Found]  # the oldest first
    checks: list[Check]  # of the current attempt


class _Scan(NamedTuple):
    """The rules over workers, as they stand after the first `read` heartbeats of a stream."""

    rules: list[WorkerRule]
    read: int
    revision: int


class RuleEngine:
    """Runs rules over one run. It keeps only caches, so its answer depends only on its arguments."""

    def __init__(self, rules: Sequence[StepRule | WorkerRule]) -> None:
        groups: dict[int, list[StepRule]] = defaultdict(list)
        for rule in rules:
            if isinstance(rule, StepRule):
                groups[rule.alignment].append(rule)
        self._by_alignment = {repr(group): group for group in groups.values()}
        self._worker_rules = [rule for rule in rules if isinstance(rule, WorkerRule)]
        self._premises: object = None
        self._scans: dict[Stream, _Scan] = {}
        self._answered_for: object = None
        self._answer = Judgement([], [])

    def findings(self, history: History, live: Liveness, limits: Thresholds) -> list[Finding]:
        return [found.finding for found in self.judge(history, live, limits).found]

    def judge(self, history: History, live: Liveness, limits: Thresholds) -> Judgement:
        conditions = [(w.status, w.silence < _LAGGING_SECONDS, w.stream.process_alive) for w in live.workers]
        if (question := (history, history.version, limits, live.status, conditions)) != self._answered_for:
            self._answer, self._answered_for = self._evaluate(history, live, limits), question
        return self._answer

    def _evaluate(self, history: History, live: Liveness, limits: Thresholds) -> Judgement:
        roles = [history.role(role, step) for step in (FIRST, *history.restart_steps()) for role in _ROLES]
        rates = [lowest_rank(history, rate) for rate in roles[len(_ROLES) - 1 :: len(_ROLES)]]
        rising = list(filter(history.defined.is_maximised, roles))
        by_epoch = sorted(counts_epochs(history))
        premises = history, limits, roles, rates, rising, work_phases(history), all_stages(history), by_epoch
        if premises != self._premises:
            self._scans = {}
        self._premises = None  # an interrupted call must leave no half-updated cache
        of_steps = self._of_steps(history, live, self._checkpoints(history, limits, premises[2:]))
        self._scans = {s: self._scanned(history, limits, s) for s in history.attempt_index.streams}
        found, checks = self._with_those_of_workers(of_steps, history, live, limits)
        self._premises = premises
        return _without_effects(Judgement(sorted(found, key=_order), merged(checks)), history, limits)

    def _checkpoints(self, history: History, limits: Thresholds, premises: object) -> list[RuleCheckpoints]:
        """The history keeps them with its summaries, so they can outlive the process."""
        return [
            history.summary((key, limits, repr(premises)), partial(RuleCheckpoints, rules, limits))
            for key, rules in self._by_alignment.items()
        ]

    def _of_steps(self, history: History, live: Liveness, groups: list[RuleCheckpoints]) -> Judgement:
        if (span := history.span()) is None:
            return Judgement([], [])
        settled = _settled_step(history, live)
        for _, last in history.stages()[:-1] if any(group.is_new for group in groups) else ():
            for checkpoints in groups:
                checkpoints.findings(history, span, last if settled is None else min(last, settled))
        judgement = Judgement([], [])
        for checkpoints in groups:
            judgement.found.extend(
                _placed(one, history) for one in checkpoints.findings(history, span, settled)
            )
            judgement.checks.extend(checkpoints.checks(history, is_running=settled is not None))
        return judgement

    def _scanned(self, history: History, limits: Thresholds, stream: Stream) -> _Scan:
        # Reading the heartbeats may thin them, so the revision is taken second.
        count, revision = len(stream.heartbeats), stream.heartbeat_log.revision
        if (scan := self._scans.get(stream)) is None or scan.revision != revision:
            scan = _Scan(self._worker_rules, 0, revision)
        if scan.read == count:
            return scan
        return _Scan(
            [rule.advanced(history, limits, stream, scan.read) for rule in scan.rules], count, revision
        )

    def _with_those_of_workers(
        self, of_steps: Judgement, history: History, live: Liveness, limits: Thresholds
    ) -> Judgement:
        found, checks = list(of_steps.found), list(of_steps.checks)
        current, newest = {worker.stream for worker in live.workers}, set(history.attempt_index.launch(-1))
        attempts: dict[int, list[Stream]] = defaultdict(list)  # the current one is `LAST`
        for stream in sorted(self._scans, key=lambda stream: stream.rank):
            attempts[LAST if stream in current else stream.attempt].append(stream)
        for key, streams in sorted(attempts.items()):
            number = max(map(history.attempt_number, streams))
            own = [one.finding for one in of_steps.found if one.attempt <= number <= one.last_attempt]
            is_aside = key != LAST and current.isdisjoint(newest) and not newest.isdisjoint(streams)
            for index, rule in enumerate(self._worker_rules):
                workers = {stream: self._scans[stream].rules[index] for stream in streams}
                attempt = Attempt(history, live if key == LAST else None, own, limits)
                new = rule.findings(attempt, workers)
                checks += rule.checks(attempt, workers) if key == LAST else []
                for one in new:
                    if is_aside and one.kind in ("crash", "lost", "hang") and one.severity == "error":
                        found.append(_of_untrained_attempt(one, number))
                    else:
                        found.append(Found(one, number, number, key != LAST, is_of_workers=True))
                own = own + new
        return Judgement(found, checks)


def _of_untrained_attempt(finding: Finding, number: int) -> Found:
    """The run keeps the training's status, so this is the alarm until a later attempt."""
    message = (
        f"Attempt {number} did not train, so the results and the status are the training's. {finding.message}"
    )
    return Found(replace(finding, message=message, active=True), number, number, False, is_of_workers=True)


def _without_effects(judgement: Judgement, history: History, limits: Thresholds) -> Judgement:
    """Without the findings that another explains. Nor can an all-clear say that there is no sign of them."""
    # What befell an earlier attempt's processes says nothing of the steps that have replaced theirs.
    causes = [one.finding for one in judgement.found if not (one.is_earlier and one.is_of_workers)]
    is_explained = explained([one.finding for one in judgement.found], causes, history, limits)
    flags = list(zip(judgement.found, is_explained, strict=True))
    hidden = {one.finding.kind for one, is_effect in flags if is_effect and not one.is_earlier}
    checks = [one if hidden.isdisjoint(one.kinds) else one.excused("left out") for one in judgement.checks]
    return Judgement([one for one, is_effect in flags if not is_effect], checks)


def _placed(finding: Finding, history: History) -> Found:
    index = history.attempt_index
    metric = _told_of(finding, history)
    places = [_training_of(history, metric, step or 0) for step in (finding.first_step, finding.last_step)]
    first, last = (history.attempt_number(index.trainings[place][0]) for place in places)
    return Found(finding, first, last, places[1] < len(index.trainings) - 1, is_of_workers=False)


def _told_of(finding: Finding, history: History) -> str | None:
    """The metric of a finding, if that may have steps of its own, as an evaluation's batches do."""
    if finding.kind == "non_finite":
        metric = phrases.broken_metric(finding, history)
    elif finding.kind in ("overfitting", "divergence"):
        metric = history.role(names.VALIDATION_LOSS)
        metric = metric if metric and phrases.loss(metric)[1:] in finding.message else None
    else:
        metric = None
    return None if metric in counts_epochs(history) else metric


def _training_of(history: History, metric: str | None, step: int) -> int:
    """The place of the training that took a step, or of a later one that logged the metric there."""
    index = history.attempt_index
    later = (
        place
        for place, ranks in enumerate(index.training_ranks if metric else ())
        if any(step < one.superseded_from and attempt_span(one, metric, step, step) for one in ranks)
    )
    return max(index.training_at(step), max(later, default=0))


def _order(found: Found) -> tuple[int, bool, str, tuple[int, ...]]:
    """Within a step, what brought a rank down comes last."""
    finding = found.finding
    step = -LAST if finding.first_step is None else finding.first_step
    return step, finding.kind in ("crash", "lost"), finding.kind, finding.ranks


def _settled_step(history: History, live: Liveness) -> int | None:
    """The step up to which every rank's data is in, or None if no rank runs any more."""
    alive, spans = [worker for worker in live.workers if worker.is_alive], history.spans()
    lasts = (span[1] for worker in alive if _is_sending(worker) and (span := spans.get(worker.stream.rank)))
    return min(lasts, default=LAST) if alive else None


def _is_sending(worker: Worker) -> bool:
    heartbeat = worker.stream.heartbeat
    return worker.silence < _LAGGING_SECONDS and not (heartbeat and heartbeat.idle >= _LAGGING_SECONDS)
