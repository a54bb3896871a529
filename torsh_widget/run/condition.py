"""A run's status as the screen words it, which may say more than `run.status`."""

import math
import time
from typing import NamedTuple

from .. import metric_names as names, wording
from ..analysis.endings import was_interrupted
from ..analysis.finding import Severity
from ..analysis.liveness import Liveness
from ..sources.sink import LINK, RouteReport
from .state import RunState

ERROR_IN_LOG = "error in log"
_FRESH_SECONDS = 10.0  # for so long, a run that was just read may be told in the present tense
_LONGEST_ERROR = 300
_USUAL_INTERVALS = 2, 4, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000
_SHORTEST_STEP_MS = 0.5
_STILL_OPEN = "The Publisher was left open. While its process lives it can go on, until pub.close()."


class Condition(NamedTuple):
    word: str
    reason: str = ""  # goes before every other notice
    level: Severity = "info"


def condition(state: RunState) -> Condition:
    with state.held():
        if not state.shows_the_present:
            return Condition("loading" if state.is_loading else "incomplete")
        live, report = state.liveness(), state.report
        if report.last_error:  # a job can print a traceback and go on, so this is not "failed"
            return Condition(ERROR_IN_LOG, report.last_error, "error")
        if live.workers and not live.has_ended and (stale := _stale(live, report)) is not None:
            return stale
        shown = _at_rest(live, state) if live.rest else _otherwise(live, state)
    # A failed rank has given its own reason, and its peers' ports are closed because of it.
    if (trouble := report.problems.get(LINK)) and live.status != "failed":
        return Condition(shown.word, trouble, "warning")
    return shown


def link_trouble(state: RunState) -> str:
    """What keeps the run's news from arriving, unless its own failure is the cause."""
    with state.held():
        trouble = state.report.problems.get(LINK, "")
        return trouble if trouble and trouble in condition(state).reason else ""


def _stale(live: Liveness, report: RouteReport) -> Condition | None:
    """Set if the job may have moved on since the data that is shown."""
    if report.error is not None:
        return Condition("disconnected")
    if report.stopped_at is not None and time.time() - report.stopped_at > _FRESH_SECONDS:
        when = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(report.stopped_at))
        text = f"This is the run as it was at {when}, when it was {live.status}. tw.attach follows it live."
        return Condition("snapshot", text)
    if live.is_cut_off:
        seconds = round(min(worker.silence for worker in live.workers))
        age = f"{seconds} s" if seconds < 60 else wording.duration(seconds)
        return Condition("disconnected", f"No news for {age}. {report.problems.get(LINK, '')}", "warning")
    return None


def _otherwise(live: Liveness, state: RunState) -> Condition:
    if live.status == "lost" and all(w.stream.missed_by_relay for w in live.workers if w.status == "lost"):
        return Condition("out of contact")
    if live.status == "failed" and was_interrupted(live.failed[0].stream):
        return Condition("interrupted")
    if live.status == "finished" and any(w.stream.goodbye and w.stream.goodbye.pruned for w in live.workers):
        steps = wording.count(state.progress().steps_done or 0, "step")
        return Condition("pruned", f"The search pruned this trial after {steps}.")
    if live.status == "finished" and (now := state.progress()).ended_early and not _never_updated(live):
        done = f"after {now.steps_done or 0:,} of its {now.total_steps or 0:,} steps"
        done = done if now.total_steps else f"in epoch {now.epoch_number} of {now.total_epochs}"
        return Condition("ended early", f"The job ended early, {done}.{_hint_on_sparse_logging(state)}")
    is_only_quiet = all(w.stream.goodbye is None and w.stream.source_ended for w in live.workers)
    if live.status == "finished" and is_only_quiet and not state.progress().is_complete:
        return Condition("log ended")  # a log does not say whether its job finished or died
    return Condition(live.status)


def _hint_on_sparse_logging(state: RunState) -> str:
    """A job that logs at an interval with no `step=` seems to end early, at that fraction of its total."""
    now = state.progress()
    interval = (now.total_steps or 0) / (now.steps_done or math.inf)
    if interval not in _USUAL_INTERVALS or names.phase_metric("data") in state.history.metrics:
        return ""
    if now.figures.step_ms is not None and now.figures.step_ms / interval < _SHORTEST_STEP_MS:
        return ""
    return f" If it logs only once in {interval:,.0f} steps, pass step= to log."


def _never_updated(live: Liveness) -> bool:
    """Steps are counted at `optimizer.step()`, so a loop without it ran to its end, as its finding says."""
    mistakes = (mistake for worker in live.workers for mistake in worker.stream.checks.mistakes)
    return any(mistake.detail in ("no step", "no step at the end") for mistake in mistakes)


def _at_rest(live: Liveness, state: RunState) -> Condition:
    """A notebook's Publisher that no cell is using."""
    beats = [worker.stream.heartbeat for worker in live.workers if worker.rest]
    error = next((beat.cell_error for beat in beats if beat and beat.cell_error), None)
    word = "done" if (state.progress().fraction or 0) >= 1 else live.rest or ""
    if error is None:
        place = next((beat.stack[-1] for beat in beats if beat and beat.stack), None)
        busy = f" The code that runs at {place} has not used it." if place else ""
        return Condition(word, "" if word == "done" else _STILL_OPEN + busy)
    if error.startswith("KeyboardInterrupt"):
        return Condition(word, f"The cell was interrupted. {_STILL_OPEN}", "warning")
    cause = " ".join(error.split())[:_LONGEST_ERROR].rstrip(".")
    return Condition(word, f"The cell stopped on {cause}. {_STILL_OPEN}", "error")
