"""What each command does. One that returns nothing has succeeded."""

import logging
import signal
import time
from argparse import Namespace
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from .. import wording
from ..errors import RunNotFoundError, TorshWidgetWarning, ignoring
from ..protocol import folders
from .messages import PROGRAM, LogLines, complain, say

if TYPE_CHECKING:
    from ..run.run import Run

EXIT_CODES = {"running": 0, "finished": 0, "failed": 3, "lost": 4, "stalled": 5, "waiting": 6}


def demo(options: Namespace) -> None:
    from ..demo.launcher import run_demo
    from . import terminal, views

    steps, workers = wording.count(options.steps, "step"), wording.count(options.workers, "worker")
    say(f"Training for {steps} on {workers}.")
    say(f"To watch, run in a notebook: import torsh_widget as tw; tw.Monitor({options.name!r})")
    run_demo(options.name, options.workers, options.steps)
    try:
        terminal.show(terminal.text(), *views.status(_read(options.name, None)))
    except RunNotFoundError:  # publishing is disabled, or the workers have warned about the disk
        print("Finished. The run was not stored.")


def list_runs(options: Namespace) -> None:
    from ..run.catalogue import stored_runs
    from . import terminal, views

    if runs := stored_runs(options.address or options.dir):
        terminal.show(views.run_list(runs))
    elif options.address:
        say(f"The relay at {options.address} has no runs yet.")
    else:
        say(f"There are no runs in {folders.runs_root(options.dir)}. To make one, run: {PROGRAM} demo")


def status(options: Namespace) -> int:
    started = time.time()  # the imports take long enough for a job to start and fail
    from ..run.opening import attach
    from ..run.run import state_of
    from . import follow, terminal, views

    if not options.next and (newer := follow.newer_run(options.name, options.dir)):
        complain(f"This is {options.name!r}. A later job of that name is the run {newer!r}.")
    if options.follow or options.next:
        log = partial(follow.as_log, with_earlier=not options.next)
        plain = follow.on_screen if terminal.is_interactive() else log
        with ExitStack() as attached:
            run = attached.enter_context(attach(options.name, dir=options.dir))
            follow.refuse_several(run, options.name, options.dir)
            if options.next and (newer := follow.await_next_attempt(run, options.name, started, options.dir)):
                if options.name:
                    complain(f"The job is now the run {newer!r}.")
                run = attached.enter_context(attach(newer, dir=options.dir))
            (follow.as_json_lines if options.json else plain)(run)
    else:
        run = _read(options.name, options.dir)
        if options.json:
            print(views.as_json(run, indent=2))
        else:
            terminal.show(*views.status(run))
    has_died = run.status == "finished" and state_of(run).report.last_error
    return EXIT_CODES["failed" if has_died else run.status]


def compare(options: Namespace) -> None:
    from . import comparing

    comparing.compare(options)


def export(options: Namespace) -> None:
    from ..run.run import state_of

    run = _read(options.name, options.dir)
    run.export(options.output)
    for loss in state_of(run).losses():
        complain(loss)
    say(f"Wrote {wording.count(len(run.metrics), 'metric')} to {options.output}.")
    if names := run.media_names:
        say(f"An export is of numbers, so it leaves out the media of {wording.count(len(names), 'name')}.")


def report(options: Namespace) -> None:
    from ..dashboard.report import save_report
    from ..widget.stored_lineup import stored_lineup

    states, listing = stored_lineup(options.names, options.dir, _read)
    save_report(options.output, states, {}, listing, diff=options.diff)
    for state in states:
        if state.lacks_past:
            complain(state.shortfall())
    say(f"Wrote {options.output}.")


def notify(options: Namespace) -> int:
    started = time.time()
    from .notify import command

    return command.notify(options, started)


def relay(options: Namespace) -> None:
    from ..relay import Relay
    from .terminal import show, text

    server = Relay(options.bind, options.dir)
    logging.basicConfig(level=logging.INFO, handlers=[LogLines()])
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda *_: server.stop())
    show(
        text(f"Listening at {server.address}, and storing runs in {server.root}."),
        text("Workers:  ", "dim") + text(f"export TORSH_WIDGET_RELAY={server.address}"),
        text("Notebook: ", "dim") + text(f'tw.Monitor("{server.address}")'),
        text("Both need this user's key file, or the same TORSH_WIDGET_KEY.", "dim"),
    )
    server.serve()


def _read(name: str | None, dir: str | None) -> "Run":
    from ..run.opening import snapshot

    with ignoring(TorshWidgetWarning):  # the output tells of losses
        return snapshot(name, dir=dir)
