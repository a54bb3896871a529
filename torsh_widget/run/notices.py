"""What a reader of one run should be told, the most important first."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from .. import wording
from ..analysis import timing
from ..analysis.engine import phrases
from ..analysis.engine.rule_engine import Found
from ..analysis.finding import SEVERITIES, Finding, Severity
from ..analysis.liveness import Liveness, logs_alone
from ..analysis.rules.running_out import tells_of
from ..sources.sink import LINK
from .attempt_notices import other_counts
from .condition import condition
from .earlier_trouble import earlier_trouble
from .record_notices import alert_notices, unmeasured_notices
from .start_up import absent_ranks, standstill
from .state import RunState

_MOST_UNWELL = 3
_MOST_FINDINGS = 3
_LONGEST_REASON = 300
_NO_WAITS = (
    "Waits between ranks are not measured, so a slow rank cannot be named: "
    'use tw.watch, or put pub.phase("wait") around the synchronisation.'
)

_NO_EPOCH = (
    "total_epochs gives no progress or ETA until the epoch is known: "
    "log epoch=, or wrap the loader in pub.batches()."
)


class Notice(NamedTuple):
    level: Severity | Literal["calm"]
    text: str
    found: Found | None = None  # the finding that it tells of
    brief: str = ""  # for where the text would be cut short
    is_aside: bool = False  # nothing is amiss, so the all-clear goes first

    @property
    def step(self) -> int | None:
        return None if self.found is None else self.found.finding.first_step

    @property
    def is_past(self) -> bool:
        """Whether it tells what an earlier attempt had, and the run has got over."""
        return self.found is not None and self.found.is_earlier and not self.is_alarm

    @property
    def is_alarm(self) -> bool:
        return self.level in ("warning", "error")


def notices(state: RunState, *, with_findings: bool) -> list[Notice]:
    return state.once(f"notices, {with_findings=}", lambda: _notices(state, with_findings))


def _notices(state: RunState, with_findings: bool) -> list[Notice]:
    if not state.shows_the_present:
        faults = [str(state.report.error or ""), *state.losses()]
        loading = [_loading(state)] if state.is_loading else []
        return [*loading, *(Notice("warning", text) for text in faults if text)]
    live, now, shown = state.liveness(), state.progress(), condition(state)
    told = [Notice(shown.level, shown.reason)] if shown.reason else []
    if state.report.error is not None:
        told.append(Notice("error", str(state.report.error)))
    elif live.status == "waiting":
        told.append(Notice("info", state.report.waiting_for))
    if still := standstill(state):
        told.append(Notice(*still))
    if state.is_loading:
        told.append(_loading(state))
    elif with_findings:
        told += _main_findings(state.judgement().found, live)
    else:
        told.append(Notice("info", "Looking for trouble…"))
    problems = [*state.losses(), state.notifier.failure, *_health(live), *alert_notices(state.history)]
    if (link := state.report.problems.get(LINK)) and link in shown.reason:
        problems = [text for text in problems if text != link]
    told += [Notice("warning", text) for text in problems if text]
    blamed = {rank for one in told if one.found and one.is_alarm for rank in one.found.finding.ranks}
    if (absent := absent_ranks(state)) and not blamed.issuperset(absent):
        verb = "never appeared" if live.has_ended else f"{'has' if len(absent) == 1 else 'have'} not appeared"
        text = (
            f"{phrases.ranks(absent)} {verb}, so only {live.world - len(absent):,} of {live.world:,} ranks "
            "can be judged"
        )
        # Ranks that sit in a collective may be waiting for the absent ones.
        if not any(worker.stream.heartbeat and worker.stream.heartbeat.collective for worker in live.workers):
            text += ". That is as it should be if only some ranks publish"
            if logs_alone(live.workers):
                text = f"only rank {live.workers[0].stream.rank} logs to this run, so no other can be judged"
        told.append(Notice("info", phrases.sentence(text)))
    if len(now.ranks) > 1 and now.figures.step_ms is not None and not timing.sees_waits(state.history):
        told.append(Notice("info", _NO_WAITS))
    if now.total_epochs and not now.total_steps and now.epoch is None and (now.steps_done or 0) > 1:
        told.append(Notice("info", _NO_EPOCH))
    if not (live.has_ended or now.total_steps or now.total_epochs):
        reasons = [reason for worker in live.workers if (reason := worker.stream.plan.why_no_total)]
        told += [
            Notice("info", f"There is no ETA, since {reason[:_LONGEST_REASON]}.") for reason in reasons[:1]
        ]
    if not now.has_begun and live.workers and state.history.span() is not None:
        told.append(Notice("info", "This attempt has no step: those on record are from earlier attempts."))
    remarks = [*state.attempt_notices(), *unmeasured_notices(state.history), state.report.remark]
    told += [Notice("info", text) for text in remarks if text]
    told += [Notice("info", text, is_aside=True) for text in other_counts(state.history)]
    found = state.judgement().found if with_findings and not state.is_loading else []
    if past := list(filter(_is_of_ended_workers, found)):
        told.append(Notice("info", *earlier_trouble(state.history, past)))
    return in_order(told)


def main_finding(state: RunState) -> Notice | None:
    """The finding that the banner tells first, unless the run has got over it."""
    for notice in in_order(_main_findings(state.judgement().found, state.liveness())):
        if notice.found and not notice.is_past and (notice.is_alarm or notice.found.finding.active):
            return notice
    return None


def has_diverged(state: RunState) -> bool:
    """Whether the loss blew up and stayed so, whatever then ended the run."""
    has_ended = state.liveness().has_ended
    found = (one.finding for one in state.judgement().found if not one.is_earlier)
    return any(
        finding.kind in ("divergence", "non_finite") and finding.severity == "error"
        for finding in found
        if finding.active or has_ended
    )


def _loading(state: RunState) -> Notice:
    share = int((state.report.loading or 0) * 100)
    if not state.shows_the_present:
        what = "Reading the log" if state.report.route == "log" else "Loading the history"
        return Notice("info", f"{what}: {share}%.")
    meanwhile = "The figures are current, and only the newest steps are plotted. Findings follow."
    return Notice("info", f"Loading the history: {share}%. {meanwhile}")


def in_order(told: Iterable[Notice]) -> list[Notice]:
    """Alarms first. What an earlier attempt got over goes last, or it would be taken for news of this one."""
    return sorted(told, key=lambda notice: (notice.is_past, notice.is_aside, not notice.is_alarm))


def kind_in_words(finding: Finding) -> str:
    return finding.kind.replace("_", " ")


def _health(live: Liveness) -> list[str]:
    """What Rust nodes say of themselves."""
    unwell = [worker.stream for worker in live.workers if worker.stream.reports.health]
    texts = [f"Rank {s.rank} reports its health as {s.reports.health}." for s in unwell[:_MOST_UNWELL]]
    if untold := unwell[_MOST_UNWELL:]:
        texts.append(f"Bad health is reported by {wording.count(len(untold), 'more rank')}.")
    return texts


def _main_findings(every: list[Found], live: Liveness) -> list[Notice]:
    """Active ones first and the worst first, and of those that are over the main trouble of each kind."""

    crashes = [one.finding for one in every if one.finding.kind == "crash" and not one.is_earlier]

    def is_active(found: Found) -> bool:
        return found.finding.active and not found.is_earlier

    def level(found: Found) -> Severity:
        # What a job got over is no alarm, but what cost or spoiled a job that has ended still is.
        outlived = ("crash", "lost", "hang") if live.status == "finished" else ("crash", "lost")
        still_counts = live.has_ended and found.finding.kind not in outlived
        return found.finding.severity if is_active(found) or still_counts else "info"

    def importance(found: Found) -> tuple[bool, bool, bool, int, float, int]:
        finding = found.finding
        steps = (finding.last_step or 0) - (finding.first_step or 0) + 1
        steps_lost = steps * (1 - 1 / finding.speedup) if finding.speedup else math.inf
        gravity = SEVERITIES.index(level(found))
        has_run_out = finding.kind == "running_out" and finding.severity == "error"
        is_first = not found.is_earlier and (has_run_out or any(_led_to(finding, one) for one in crashes))
        return is_first, is_active(found), not found.is_earlier, gravity, steps_lost, finding.last_step or 0

    def text(found: Found) -> str:
        return (
            f"In the earlier attempt {found.attempt}: " if found.is_earlier else ""
        ) + found.finding.message

    shortages = [one for one in every if one.finding.kind == "running_out" and not one.is_earlier]
    every = [one for one in every if not any(tells_of(other.finding, one.finding) for other in shortages)]
    main: list[Found] = []
    for found in sorted(
        (one for one in every if not _is_of_ended_workers(one)), key=importance, reverse=True
    ):
        is_told = any(
            other.finding.kind == found.finding.kind and not _are_side_by_side(other, found) for other in main
        )
        if is_active(found) or not (is_told or found.finding.severity == "info"):
            main.append(found)
    told = [Notice(level(found), text(found), found) for found in main[:_MOST_FINDINGS]]
    rest, kinds = main[_MOST_FINDINGS:], {found.finding.kind for found in main[:_MOST_FINDINGS]}
    if untold := sum(map(is_active, rest)):
        told.append(Notice("info", f"run.findings has {wording.count(untold, 'more active finding')}."))
    elif untold := sum(found.finding.kind in kinds for found in rest):
        told.append(Notice("info", f"run.findings has {wording.count(untold, 'more such finding')}."))
    return told


def _are_side_by_side(one: Found, other: Found) -> bool:
    """Whether they blame different ranks for the same steps, so that neither stands for the other."""
    a, b = one.finding, other.finding
    if a.first_step is None or b.first_step is None or one.is_earlier != other.is_earlier:
        return False
    overlap = a.first_step <= (b.last_step or 0) and b.first_step <= (a.last_step or 0)
    return overlap and bool(a.ranks and b.ranks) and set(a.ranks).isdisjoint(b.ranks)


def _led_to(finding: Finding, crash: Finding) -> bool:
    """Whether it is a NaN at which the loop raised."""
    if finding.kind != "non_finite" or finding.severity != "error" or crash.first_step is None:
        return False
    return (finding.last_step or 0) >= crash.first_step - 1


def _is_of_ended_workers(found: Found) -> bool:
    """Whether it befell an earlier attempt's processes, and not steps that are still part of the run."""
    return found.is_earlier and found.is_of_workers
