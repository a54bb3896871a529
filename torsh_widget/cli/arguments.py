"""The commands' arguments and help."""

import argparse
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NoReturn

from .. import wording
from ..errors import TorshWidgetError
from . import commands, launching, managing
from .messages import PROGRAM

_MOST_WORKERS = 64
_MOST_STEPS = 10**9
_RUN = "a run's name, folder or address, or another tool's log"
_DIR = "where runs live (default: TORSH_WIDGET_DIR, or your data folder)"
_EXAMPLE = f"""example:
  {PROGRAM} demo --name trial --workers 2 --steps 300
  {PROGRAM} list
  {PROGRAM} status trial"""
_URL = re.compile(r"(?<![\w+])(?!tcp://)[\w+]+://.*", re.DOTALL)  # and all after it, as one may hold spaces
_EXIT_CODES = """exit codes:
  0 running or finished   3 failed   4 lost   5 stalled   6 waiting
  1 not found or unreadable   2 a bad argument"""


class _Parser(argparse.ArgumentParser):
    intermixes = False  # options may stand between the items of a list
    takes_secrets = False  # so an error quotes no argument

    def parse_known_args(self, args: Sequence[str] | None = None, namespace: Any = None) -> Any:  # type: ignore[override]
        if self.takes_secrets:
            options, others = super().parse_known_args(args, namespace)
            if others:
                self.error(f"{wording.count(len(others), 'argument')} too many. Each URL needs its own --to")
            return options, others
        if not self.intermixes:
            return super().parse_known_args(args, namespace)
        self.intermixes = False  # argparse calls this method again
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self.intermixes = True

    def error(self, message: str) -> NoReturn:
        if self.takes_secrets:
            message = re.sub(r" ['\"].*|=.*", "", message, flags=re.DOTALL)
        if self.takes_secrets or self.prog == PROGRAM:  # a misspelt notify ends up here
            message = _URL.sub("URL", message)
        self.exit(2, f"{self.prog}: {wording.printable(message)}. See `{self.prog} --help`.\n")


class _Command(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, values: Any, *_: Any) -> None:
        words = values[1:] if values[:1] == ["--"] else values
        if not words or not words[0]:
            parser.error("give the command after --, as in `-- python train.py`")
        setattr(namespace, self.dest, words)


def parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    description = "Look at training runs from the terminal."
    main = _Parser(prog=PROGRAM, description=description, epilog=_EXAMPLE, formatter_class=layout)
    main.set_defaults(command=lambda _: main.print_help())
    choices = main.add_subparsers(title="commands", metavar="COMMAND")

    def add(name: str, command: Callable[[argparse.Namespace], object], text: str, example: str) -> _Parser:
        sentence, epilog = f"{text[0].upper()}{text[1:]}.", f"example:\n  {PROGRAM} {name} {example}"
        added = choices.add_parser(
            name, help=text, description=sentence, epilog=epilog, formatter_class=layout
        )
        added.set_defaults(command=command)
        return added

    purpose = "start a command, and record the training of a script that has no line of ours"
    run = add("run", launching.run, purpose, "--name resnet -- torchrun --nproc-per-node 8 train.py")
    run.usage = "%(prog)s [-h] [--name NAME] [--dir DIR] -- COMMAND ..."
    run.add_argument("--name", type=_name, help="the run's name (default: a new one for each launch)")
    run.add_argument(
        "words", metavar="COMMAND", nargs=argparse.REMAINDER, action=_Command, help="with its arguments"
    )

    demo = add("demo", commands.demo, "train a small NumPy model on several processes", "--workers 2")
    demo.add_argument("--name", type=_name, default="demo", help="the run's name (default: %(default)s)")
    demo.add_argument(
        "--workers", type=_up_to(_MOST_WORKERS), default=4, help="worker processes (default: %(default)s)"
    )
    demo.add_argument(
        "--steps", type=_up_to(_MOST_STEPS), default=2500, help="optimizer steps (default: %(default)s)"
    )

    listing = add("list", commands.list_runs, "list the stored runs, newest first", "--dir /shared/runs")
    listing.add_argument(
        "address", metavar="ADDRESS", type=_address, nargs="?", help="a relay to ask, as tcp://HOST:PORT"
    )

    status = add("status", commands.status, "show a run's progress, findings and ranks", "demo --follow")
    status.epilog = f"{_EXIT_CODES}\n\n{status.epilog}"
    status.add_argument(
        "name", metavar="NAME", type=_name, nargs="?", help=f"{_RUN} (default: the newest run)"
    )
    status.add_argument("-f", "--follow", action="store_true", help="keep showing it until the job ends")
    relaunch = "as --follow, but if the last attempt has ended, wait for a new one"
    status.add_argument("--next", action="store_true", help=relaunch)
    status.add_argument("--json", action="store_true", help="print JSON; with --follow, one object a line")

    purpose = "rank runs by their results, beside the settings that differ"
    compare = add("compare", commands.compare, purpose, "'sweep/*' --group-by lr")
    targets = f"{_RUN}, a pattern, or a folder or relay of runs (default: every run)"
    compare.add_argument("targets", metavar="TARGET", type=_name, nargs="*", default=[], help=targets)
    compare.add_argument("--sort", metavar="COLUMN", help="a result, the best first, or a setting")
    compare.add_argument("--reverse", action="store_true", help="sort the other way")
    for option, metavar, text in (
        ("--group-by", "SETTING", "give the mean, spread and count for each value; may be repeated"),
        ("--show", "COLUMN", "add a result or a setting to the table; may be repeated"),
    ):
        compare.add_argument(option, metavar=metavar, action="append", default=[], help=text)
    forms = compare.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print every column as JSON")
    forms.add_argument("--csv", action="store_true", help="print every column as CSV")
    compare.intermixes = True

    export = add("export", commands.export, "write a run's history to a file", "demo demo.csv")
    export.add_argument("name", metavar="NAME", type=_name, help=_RUN)
    export.add_argument("output", metavar="FILE", help="a name that ends in .csv, .jsonl or .parquet")

    report = add("report", commands.report, "write runs as one offline HTML page", "demo --output demo.html")
    report.add_argument("names", metavar="NAME", type=_name, nargs="+", help=_RUN)
    report.add_argument("-o", "--output", default="report.html", help="the file (default: %(default)s)")
    report.add_argument("--diff", action="store_true", help="include the code's uncommitted changes")

    tag = add("tag", managing.tag, "show or change a run's tags and note", 'demo baseline --note "Too slow."')
    tag.add_argument("name", metavar="NAME", type=_name, help="a run's name or folder, or a relay's run")
    tag.add_argument("tags", metavar="TAG", nargs="*", default=[], help="a tag to add")
    tag.add_argument("--remove", action="store_true", help="remove these tags instead")
    tag.add_argument("--note", metavar="TEXT", help='the new note, or "" for none')
    tag.intermixes = True

    rename = add("rename", managing.rename, "give a run that has ended another name", "demo first-try")
    rename.add_argument("old", metavar="OLD", type=_name, help="the run's name")
    rename.add_argument("new", metavar="NEW", type=_name, help="a name that is not in use")

    delete = add("delete", managing.delete, "delete runs that have ended, after asking", "demo")
    delete.add_argument("names", metavar="NAME", type=_name, nargs="+", help="a run's exact name")
    delete.add_argument("-y", "--yes", action="store_true", help="do not ask")

    purpose = "send findings, failures and endings to a chat, a phone or by mail"
    notify = add("notify", commands.notify, purpose, "'sweep/*' --to ntfys://ntfy.example.org/training")
    targets = "a run's name, a pattern, or a folder or relay of runs (default: every run)"
    notify.add_argument("target", metavar="TARGET", type=_no_url, nargs="?", help=targets)
    urls = "a service, as Apprise spells it; may be repeated (default: TORSH_WIDGET_NOTIFY)"
    notify.add_argument("--to", metavar="URL", action="append", default=[], help=urls)
    notify.add_argument("--once", action="store_true", help="send what is new and exit, as for cron")
    limit = "when a trouble is worth a finding, as hang_seconds=300; may be repeated"
    notify.add_argument(
        "--threshold", metavar="NAME=VALUE", type=_threshold, action="append", default=[], help=limit
    )
    notify.add_argument("--dir", type=_no_url, help=_DIR)
    notify.takes_secrets = True

    purpose = "collect runs from workers that share no folder, and serve them on one port"
    relay = add("relay", commands.relay, purpose, "--bind tcp://0.0.0.0:5570 --dir /data/runs")
    relay.add_argument("--bind", required=True, metavar="ADDRESS", help="where to listen, as tcp://HOST:PORT")

    for user in (run, listing, compare, export, status, report, tag, rename, delete, relay):
        user.add_argument("--dir", help=_DIR)
    return main


def _name(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("a name cannot be empty")
    return text


def _no_url(text: str) -> str:
    if _URL.search(text):
        raise argparse.ArgumentTypeError("the URL of a service goes after --to")
    return _name(text)


def _threshold(text: str) -> tuple[str, float]:
    """Its errors do not quote the text, which may be a misplaced URL."""
    from ..analysis.thresholds import Thresholds

    name, _, value = text.partition("=")
    if name not in (known := list(vars(Thresholds()))):
        near = "".join(f", such as {one}" for one in get_close_matches(name, known, 1) or ["hang_seconds"])
        raise argparse.ArgumentTypeError(f"it takes the name of a threshold{near}")
    try:
        Thresholds(**{name: float(value)})
    except TorshWidgetError as error:
        raise argparse.ArgumentTypeError(str(error).rstrip(".")) from None
    except ValueError:
        raise argparse.ArgumentTypeError(f"{name} needs an equals sign and a number") from None
    return name, float(value)


def _address(text: str) -> str:
    if not text.startswith("tcp://"):
        raise argparse.ArgumentTypeError(f"{text!r} does not start with tcp://. For a folder, use --dir")
    return text


def _up_to(most: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        with suppress(ValueError):
            if 1 <= (number := int(text)) <= most:
                return number
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {most:,}")

    return convert
