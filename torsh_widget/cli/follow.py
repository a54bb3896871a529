"""`status --follow`: a run's progress until it ends, for a screen, a log file or a script."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from ..analysis.finding import Finding
from ..errors import TorshWidgetError, TorshWidgetWarning, ignoring
from ..integrations.trackers.aliases import find_run, in_place_of
from ..protocol import folders
from ..run.condition import condition
from ..run.notices import Notice
from ..run.opening import attach, locator
from ..run.run import Run, catch_up, state_of
from ..run.summary import summarise
from ..run.sweep.run_set import is_several
from . import terminal, views
from .messages import PROGRAM, complain

_REDRAW = 0.5
_JSON_LINE = 1.0
_LOG_LINE = 30.0
_CATCHING_UP, _AWAITING, _LOOKING_AROUND = 5.0, 0.1, 1.0


def newer_run(name: str | None, dir: str | None) -> str | None:
    """The last run that asked for this name when it was taken, as a relaunch through `wandb.init` does."""
    found = find_run(folders.runs_root(dir), in_place_of(name)) if name else None
    return None if found is None or found.name == name else found.name


def refuse_several(run: Run, name: str | None, dir: str | None) -> None:
    """A pattern or a folder of runs would be awaited for ever, as the name of one run."""
    if name is not None and is_several(name, folders.checked_root(dir)):
        catch_up(run, _CATCHING_UP)
        if run.status == "waiting" and not state_of(run).is_loading and state_of(run).report.error is None:
            raise TorshWidgetError(
                f"{name!r} stands for several runs, and status follows one. Name it, or use `{PROGRAM} "
                f"compare` to see them all, or `{PROGRAM} notify` to be told as each ends."
            )


def await_next_attempt(run: Run, name: str | None, since: float, dir: str | None) -> str | None:
    """Until the newest attempt is one that began after `since`, or that is seen to be at work.

    One that was killed on another host counts as running for some seconds, so its status is not enough.
    If the job comes back as a newer run, which with no `name` is any, the result leads to that run.
    """
    catch_up(run, _CATCHING_UP)
    state, first = state_of(run), _newest_attempt(run)
    if first is None or first.started >= since:
        return None
    has_said, old, looked_at = False, None, -math.inf
    while (now := _newest_attempt(run)) is not None and now.number == first.number:
        has_gone_on = now.frames > first.frames and (first.is_running or now.is_running)
        if has_gone_on or now.started > first.started or state.report.error is not None:
            return None
        if time.monotonic() > looked_at + _LOOKING_AROUND:
            looked_at = time.monotonic()
            newer = newer_run(state.name, dir) if name else _newest_besides(run, dir)
            if newer is not None and newer != old and not now.is_running:
                if _is_current(newer, since, dir):
                    return newer
                old = newer if name else None  # any run may get another attempt
        if not (has_said or now.is_running):
            has_said = True
            other = "" if name else ", or for any other run to start"
            complain(f"Waiting for attempt {first.number + 1} of {state.name!r}{other}.")
        time.sleep(_AWAITING)
    return None


def _newest_besides(run: Run, dir: str | None) -> str | None:
    newest = locator(None, folders.checked_root(dir))()
    return None if newest is None or str(newest) == state_of(run).report.origin else str(newest)


def _is_current(name: str, since: float, dir: str | None) -> bool:
    with attach(name, dir=dir) as run:
        catch_up(run, _CATCHING_UP)
        attempt = _newest_attempt(run)
    return attempt is None or attempt.is_running or attempt.started >= since


class _Attempt(NamedTuple):
    number: int
    started: float
    frames: int
    is_running: bool


def _newest_attempt(run: Run) -> _Attempt | None:
    with (state := state_of(run)).held():
        if not (streams := state.history.attempt_index.launch(-1)):
            return None
        return _Attempt(
            state.history.attempt_number(streams[0]),
            min(stream.started or 0.0 for stream in streams),
            sum(stream.received.stop for stream in streams),
            state.liveness().status in ("running", "stalled"),
        )


def on_screen(run: Run) -> None:
    terminal.show_live(views.status(run) for _ in _moments(run, _REDRAW))


def as_json_lines(run: Run) -> None:
    for _ in _moments(run, _JSON_LINE):
        print(views.as_json(run, indent=None), flush=True)


def as_log(run: Run, *, with_earlier: bool) -> None:
    """A line now and then and when the status changes, each finding once, and all of it at the end."""

    def tell(finding: Finding) -> None:
        earlier = (one.finding for one in state_of(run).judgement().found if one.is_earlier)
        if with_earlier or finding not in earlier:
            terminal.show(views.notice(Notice(finding.severity, finding.message)))

    run.on_finding(tell)
    said, said_at = None, -math.inf
    noticed: list[Notice] = []
    for has_ended in _moments(run, _REDRAW):
        if has_ended:
            terminal.show(terminal.text(), *views.status(run))
        elif condition(state_of(run)).word != said or time.monotonic() > said_at + _LOG_LINE:
            summary = summarise(state_of(run))
            said, said_at = summary.condition, time.monotonic()
            # Findings have their own lines, as they open.
            others = [views.notice(n) for n in summary.notices if n.found is None and n not in noticed]
            noticed = summary.notices
            terminal.show(terminal.spaced(views.headline(summary), views.figures(summary)), *others)


def _moments(run: Run, seconds: float) -> Iterator[bool]:
    """Whether the run has ended: at once, then every so often until it has."""
    timeout = 0.0
    while True:
        with ignoring(TorshWidgetWarning):  # the view has them
            has_ended = run.wait(timeout)
        yield has_ended
        if has_ended:
            return
        timeout = seconds
