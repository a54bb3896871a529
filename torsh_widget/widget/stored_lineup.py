"""The runs of a report that is made with no Monitor."""

from collections.abc import Callable, Sequence
from contextlib import closing

from ..errors import RunNotFoundError
from ..protocol.folders import checked_root
from ..run.run import Run, await_history
from ..run.sweep.run_set import is_several
from .lineup import Lineup
from .shown import ShownRuns
from .wanted import MOST_OPEN


def stored_lineup(names: Sequence[str], dir: str | None, read: Callable[[str, str | None], Run]) -> Lineup:
    """Unlike a Monitor it waits for no run, so a name or a pattern that finds none is an error."""
    root = checked_root(dir)
    are_many = len(names) > MOST_OPEN
    targets = [name if are_many or is_several(name, root) else read(name, dir) for name in names]
    with closing(ShownRuns(tuple(targets), dir)) as shown:
        shown.refresh()
        if missing := shown.missing():
            raise RunNotFoundError(missing)
        for run in shown.open_runs:
            await_history(run)
        with shown.for_report() as lineup:
            return lineup
