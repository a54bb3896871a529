"""The `torsh-widget` command. Each command imports what it needs, so that `--help` is quick."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from . import discovery, wording
from .errors import RunNotFoundError, TorshWidgetError, TorshWidgetWarning

if TYPE_CHECKING:
    from .run import Run

_PROGRAM = "torsh-widget"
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
    from .api import runs

    table = runs(options.dir)
    if table.empty:
        root = wording.printable(str(discovery.runs_root(options.dir)))
        print(f"There are no runs in {root}. To make one, run: {_PROGRAM} demo")
        return
    known = table.astype(object).where(table.notna(), None).assign(loss=table["loss"])
    rows = [["NAME", "STATUS", "STEPS", "LOSS", "RANKS", "STARTED", ""]]
    rows += [[wording.printable(cell) for cell in _cells(run)] for run in known.to_dict("records")]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _cells(run: dict[Any, Any]) -> list[str]:
    steps, total, loss, started = run["steps"], run["total_steps"], run["loss"], run["started"]
    return [
        run["name"],
        run["status"],
        "-" if steps is None else f"{steps:,}" + (f" / {total:,}" if total else ""),
        wording.number(loss).replace("NaN", "-"),
        str(run["ranks"] or "-"),
        "-" if started is None else f"{started.to_pydatetime().astimezone():%Y-%m-%d %H:%M}",
        run["problem"],
    ]


def _status(options: argparse.Namespace) -> None:
    from .summary import summarise

    print(summarise(_load(options.name, options.dir)._state).text())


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
    status.add_argument("name", metavar="NAME", type=_name, help="the run's name or folder")
    for reader in (listing, status):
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
