"""`status --follow`: a run's progress until it ends, for a screen, a log file or a script."""

import math
import time
from collections.abc import Iterator

from ..errors import TorshWidgetWarning, ignoring
from ..run.condition import condition
from ..run.notices import Notice
from ..run.run import Run, state_of
from ..run.summary import summarise
from . import terminal, views

_REDRAW = 0.5
_JSON_LINE = 1.0
_LOG_LINE = 30.0


def on_screen(run: Run) -> None:
    terminal.show_live(views.status(run) for _ in _moments(run, _REDRAW))


def as_json_lines(run: Run) -> None:
    for _ in _moments(run, _JSON_LINE):
        print(views.as_json(run, indent=None), flush=True)


def as_log(run: Run) -> None:
    """A line now and then and when the status changes, each finding once, and all of it at the end."""
    run.on_finding(lambda found: terminal.show(views.notice(Notice(found.severity, found.message))))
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
