"""The commands that change stored runs: tag, rename and delete."""

import sys
from argparse import Namespace

from .. import wording
from ..errors import TorshWidgetError, TorshWidgetWarning, ignoring
from ..protocol import folders
from .messages import say

_MOST_NAMED = 5


def tag(options: Namespace) -> None:
    from ..run.opening import snapshot
    from ..run.run import state_of

    if options.remove and not options.tags:
        raise TorshWidgetError("--remove needs the tags to remove.")
    with ignoring(TorshWidgetWarning):  # they are about its data
        state = state_of(snapshot(options.name, dir=options.dir))
    if options.remove and (absent := [tag for tag in options.tags if tag not in state.tags]):
        raise TorshWidgetError(f"The run has no tag {absent[0]!r}. Its tags are {state.tags}.")
    if options.tags or options.note is not None:
        add, remove = ((), options.tags) if options.remove else (options.tags, ())
        state.relabel(add=add, remove=remove, note=options.note)
    if state.labels_problem:
        raise TorshWidgetError(state.labels_problem)
    say(f"{state.name}: {', '.join(state.tags) or 'no tags'}")
    for line in state.note.splitlines():
        say(f"  {line}")


def rename(options: Namespace) -> None:
    from ..run import housekeeping

    housekeeping.rename(options.old, options.new, folders.checked_root(options.dir))
    say(f"Renamed {options.old!r} to {options.new!r}.")


def delete(options: Namespace) -> int:
    from ..run import housekeeping

    root = folders.checked_root(options.dir)
    runs = housekeeping.ended_runs(options.names, root, "delete")
    if not options.yes:
        if sys.stdin is None or not sys.stdin.isatty():
            raise TorshWidgetError("There is no terminal to ask on, so nothing was deleted. Add --yes.")
        lines = [f"In {root}:"]
        for run in runs:
            attempts = wording.count(len({journal.attempt for journal in run.journals}), "attempt")
            lines.append(f"  {run.name}   {run.condition}, {attempts}, {wording.size(run.size)}")
        total = f"{wording.count(len(runs), 'run')} ({wording.size(sum(run.size for run in runs))})"
        if not _agrees([*lines, f"Delete {total}? This cannot be undone. [y/N] "]):
            say("Nothing was deleted.")
            return 1
    for run in runs:
        others = housekeeping.delete(run)
        say(f"Deleted {run.name!r} ({wording.size(run.size)}).")
        if others:
            more = f" and {len(others) - _MOST_NAMED:,} more" if len(others) > _MOST_NAMED else ""
            say(f"Other files stay in {run.folder}: {', '.join(others[:_MOST_NAMED])}{more}.")
    return 0


def _agrees(question: list[str]) -> bool:
    """It asks on standard error, which is still on the screen if the output goes to a file."""
    print("\n".join(map(wording.printable, question)), end="", file=sys.stderr, flush=True)
    return sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes")
