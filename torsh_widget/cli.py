"""The `torsh-widget` command. Each command imports what it needs, so that `--help` is quick."""

import argparse
import dataclasses
import io
import json
import os
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn

from . import discovery, wording
from .errors import RunNotFoundError, TorshWidgetError, TorshWidgetWarning

if TYPE_CHECKING:
    from .api import StoredRun
    from .run import Run

_PROGRAM = "torsh-widget"
_WIDEST_COLUMN = 40  # one long name must not spread every row
_MOST_WORKERS = 64
_MOST_STEPS = 10**9
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE
_EXAMPLE = """example:
  torsh-widget demo --name trial --workers 2 --steps 300
  torsh-widget list
  torsh-widget status trial"""


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options.command(options)
        sys.stdout.flush()
    except TorshWidgetError as error:
        print(f"{_PROGRAM}: {wording.printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:  # as under `| head`; the interpreter flushes once more at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    return 0


def _demo(options: argparse.Namespace) -> None:
    from .demo.launcher import run_demo
    from .summary import summarise

    print(
        f"Training for {wording.count(options.steps, 'step')} on {wording.count(options.workers, 'worker')}."
    )
    print(f"To watch, run in a notebook: import torsh_widget as tw; tw.Monitor({options.name!r})", flush=True)
    run_demo(options.name, options.workers, options.steps)
    try:
        print(summarise(_load(options.name, None)._state).text())
    except RunNotFoundError:  # publishing is disabled, or the workers have warned about the disk
        print("Finished. The run was not stored.")


def _list(options: argparse.Namespace) -> None:
    from .api import stored_runs

    runs = stored_runs(options.dir)
    if not runs:
        root = wording.printable(str(discovery.runs_root(options.dir)))
        print(f"There are no runs in {root}. To make one, run: {_PROGRAM} demo")
        return
    rows = [["NAME", "STATUS", "STEPS", "LOSS", "RANKS", "STARTED", ""]]
    rows += [[wording.printable(cell) for cell in _cells(run)] for run in runs]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _cells(run: "StoredRun") -> list[str]:
    total = f" / {run.total_steps:,}" if run.total_steps else ""
    return [
        run.name,
        run.status,
        "-" if run.steps is None else f"{run.steps:,}{total}",
        "-" if run.loss is None else wording.number(run.loss),
        str(run.ranks or "-"),
        "-" if run.started is None else time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started)),
        run.problem,
    ]


def _status(options: argparse.Namespace) -> None:
    from .summary import summarise

    run = _load(options.name, options.dir)
    print(_as_json(run) if options.json else summarise(run._state).text())


def _export(options: argparse.Namespace) -> None:
    run = _load(options.name, options.dir)
    run.export(options.output)
    for loss in run._state.losses():
        print(f"{_PROGRAM}: {wording.printable(loss)}", file=sys.stderr)
    print(wording.printable(f"Wrote {wording.count(len(run.metrics), 'metric')} to {options.output}."))


def _report(options: argparse.Namespace) -> None:
    from .ui.picker import MOST_RUNS
    from .ui.report import save_report

    if len(options.names) > MOST_RUNS:
        raise TorshWidgetError(f"A report shows up to {MOST_RUNS} runs, not {len(options.names)}.")
    save_report(options.output, [_load(name, options.dir)._state for name in options.names], {})
    print(f"Wrote {wording.printable(options.output)}")


def _as_json(run: "Run") -> str:
    from .analysis.progress import progress

    now = progress(run._state.history, run._state.liveness())
    report = {
        "name": run.name,
        "status": run.status,
        "error": run.error,
        "steps": now.steps_done,
        "total_steps": now.total_steps,
        "progress": json.loads(run.progress.to_json()),
        "findings": [dataclasses.asdict(finding) for finding in run.findings],
        "problems": run._state.losses(),
    }
    # JSON has no NaN or infinity. Escaping all but ASCII keeps control characters off the terminal.
    strict = json.loads(json.dumps(report), parse_constant=lambda _: None)
    return json.dumps(strict, indent=2)


def _load(name: str, dir: str | None) -> "Run":
    from .api import load

    with warnings.catch_warnings(action="ignore", category=TorshWidgetWarning):  # the output tells of losses
        return load(name, dir=dir)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(wording.printable(message))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog=_PROGRAM,
        description="Look at training runs from the terminal.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(command=lambda _: parser.print_help())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def add(name: str, command: Callable[[argparse.Namespace], None], text: str, example: str) -> _Parser:
        epilog = f"example: {_PROGRAM} {name} {example}"
        added = commands.add_parser(
            name, help=text, description=f"{text[0].upper()}{text[1:]}.", epilog=epilog
        )
        added.set_defaults(command=command)
        return added

    demo = add("demo", _demo, "train a small NumPy model on several processes", "--workers 2 --steps 300")
    demo.add_argument("--name", type=_name, default="demo", help="the run's name (default: %(default)s)")
    demo.add_argument(
        "--workers", type=_up_to(_MOST_WORKERS), default=4, help="worker processes (default: %(default)s)"
    )
    demo.add_argument(
        "--steps", type=_up_to(_MOST_STEPS), default=2500, help="optimizer steps (default: %(default)s)"
    )
    listing = add("list", _list, "list the stored runs, newest first", "--dir /shared/runs")
    status = add("status", _status, "show a run's progress and findings", "demo")
    export = add("export", _export, "write a run's history to a file", "demo demo.csv")
    for reader in (status, export):
        reader.add_argument("name", metavar="NAME", type=_name, help="the run's name or folder, or a log")
    export.add_argument("output", metavar="FILE", help="a name that ends in .csv, .jsonl or .parquet")
    status.add_argument("--json", action="store_true", help="print one JSON object, for scripts")
    report = add("report", _report, "write runs as one offline HTML page", "demo --output demo.html")
    report.add_argument("names", metavar="NAME", type=_name, nargs="+", help="a run's name, folder or log")
    report.add_argument("-o", "--output", default="report.html", help="the file (default: %(default)s)")
    for reader in (listing, export, status, report):
        reader.add_argument("--dir", help="where runs live (default: TORSH_WIDGET_DIR, or your data folder)")
    return parser


def _name(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("a name cannot be empty")
    return text


def _up_to(most: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        try:
            if 1 <= (number := int(text)) <= most:
                return number
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {most:,}")

    return convert
